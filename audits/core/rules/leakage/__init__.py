"""Rules that detect information from the validation patients in the signature or the plan."""
