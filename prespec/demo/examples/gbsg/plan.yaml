# The hypotheses are this example's own, and not those of the paper that published the models.
title: The Rotterdam breast cancer model with progesterone receptor, validated in the GBSG trial
signature: signature.yaml
comparator: comparator.yaml
cohorts: [cohort.yaml]
endpoints: [recurrence or death]
horizons: [5 years]
covariates: [tsize, tgrade, pnodes]
subgroups: [menostat]
thresholds: [0.23]
hypotheses:
  - {id: H1, role: primary, metric: harrell_c, above: 0.6, assume: 0.67}
  - {id: H2, role: secondary, metric: delta_harrell_c, where: {against: comparator}, significant: true}
  - {id: H3, role: secondary, metric: survival, where: {group: low}, above: 0.8}
disclosures:
  funding: None
  conflicts: None
  prior_outcome_access: true
  data: Public, as the GBSG2 data set in lifelines
