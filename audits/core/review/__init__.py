"""The records of a review, and the referee report."""
