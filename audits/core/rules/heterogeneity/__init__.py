"""Rules that test whether the pooled result holds in each site, cohort and subgroup."""
