"""The allocation of the audit's false-positive rate among its statistical rules."""

FAMILYWISE_ALPHA = 0.05
"""The maximum probability that a study with no flaw gets a critical or major finding."""
STATISTICAL_RULE_COUNT = 10
"""The number of rules that can raise such a finding by chance:
 outcome-proxy, batch-confounding, assay-reproducibility,
specimen-attrition, miscalibration, reversed-direction, site-heterogeneity, absolute-risk-shift,
subgroup-heterogeneity and subgroup-proxy."""
ALPHA = FAMILYWISE_ALPHA / STATISTICAL_RULE_COUNT
"""Each rule's significance level, which the rule divides among its tests."""
