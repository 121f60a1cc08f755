"""Forms. They validate input and delegate every write to an action."""
