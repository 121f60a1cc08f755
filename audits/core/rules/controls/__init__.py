"""Rules that detect a missing comparison, record or safeguard that the claim requires."""
