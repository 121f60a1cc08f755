"""Template filters for plans and their preflights."""
