"""Sessions, sign-in, account email and rate limits."""
