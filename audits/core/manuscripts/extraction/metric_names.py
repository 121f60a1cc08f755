"""The names by which manuscripts refer to metrics."""

import re
from dataclasses import dataclass

from audits.core.manuscripts.extraction.numbers import Value
from evaluations.core.metrics import METRICS

C_INDEX = "c_index"
"""A concordance that may be Harrell's C, Uno's C or the AUC."""
DIFFERENCE = "difference"
"""A difference in a metric that is named elsewhere."""
OTHER_QUANTITY = "other"
"""A quantity that Prespec does not estimate. Its numbers must not be assigned to a metric that is named earlier."""
OUTCOME_METRICS = ("risk", "survival")
"""The metrics whose names also name an endpoint, as in `the hazard ratio for overall survival`."""

_C = (
    r"(?:c[- –]?(?:index(?:es)?|indices|statistics?)|concordance(?: (?:index(?:es)?|indices|statistics?|probability))?)"
)
_NRI = r"(?:net reclassification(?: (?:improvement|index))?(?: \(NRI\))?|(?-i:NRIs?))"
_ADJUSTED = r"(?:(?:multivaria\w+|fully)[- ])?adjusted "
_HAZARD_RATIO = r"(?:hazards?[- ]ratios?|(?-i:(?:cs|u|c)?HRs?)(?![+-]|[- ](?:positive|negative|status)))"
_ODDS_RATIO = r"(?:odds[- ]ratios?|(?-i:[uc]?ORs?))"
_PER_SD = r"(?: \(\w+\))?,? (?:per|for each) (?:(?:1|one)[- ])?(?:SD|standard[- ]deviation)"
_NAME_PATTERNS = {
    OTHER_QUANTITY: r"(?:mean |average |median )?(?:predicted|expected) (?:\d+-year )?(?:risks?|probabilit\w+|survival)"
    r"|relative risks?|risk ratios?|rate ratios?|(?-i:a?RRs?|IRRs?|s?SHRs?|sHRs?|AUPRC|AUCPR|PR[- ]?AUC|AUC-PR"
    r"|MCC|F1|DOR)"
    r"|sub-?distribution hazard ratios?|(?:positive|negative) likelihood ratios?|diagnostic odds ratios?"
    r"|area under the precision[- –]recall curve|youden(?:'s)?(?: index)?|prevalence|(?:regression "
    r"|beta )?coefficients?|beta(?= ?=)"
    r"|(?:median|mean) (?:\S+ )?(?:age|survival|OS|PFS|time|duration)|power|cut-?offs?|cut[- ]points?|standard errors?",
    "adjusted_hazard_ratio_per_sd": rf"{_ADJUSTED}{_HAZARD_RATIO}{_PER_SD}",
    "adjusted_odds_ratio_per_sd": rf"{_ADJUSTED}{_ODDS_RATIO}{_PER_SD}",
    "hazard_ratio_per_sd": rf"{_HAZARD_RATIO}{_PER_SD}",
    "odds_ratio_per_sd": rf"{_ODDS_RATIO}{_PER_SD}",
    "interaction": r"ratio of (?:the )?(?:hazard ratios|odds ratios|HRs|ORs)"
    rf"|interaction(?: {_HAZARD_RATIO}| {_ODDS_RATIO})?|{_HAZARD_RATIO} for (?:the )?interaction",
    "adjusted_hazard_ratio": rf"{_ADJUSTED}{_HAZARD_RATIO}|(?-i:[aA]HRs?|HRadj)",
    "adjusted_odds_ratio": rf"{_ADJUSTED}{_ODDS_RATIO}|(?-i:[aA]ORs?|ORadj)",
    "hazard_ratio": rf"{_HAZARD_RATIO}|(?:times|fold) (?:the|higher|increased|increase in(?: the)?) hazard",
    "odds_ratio": rf"{_ODDS_RATIO}|(?:times|fold) (?:the|higher|increased|increase in(?: the)?) odds",
    "harrell_c": rf"harrell?(?:'s?)? (?:{_C}|c)(?: \({_C}\))?|{_C} (?:\(|of )harrell(?:'s)?(?: c)?\)?",
    "uno_c": rf"uno(?:'s)? (?:{_C}|c)(?: \({_C}\))?|{_C} (?:\(|of )uno(?:'s)?(?: c)?\)?",
    "ccc": r"(?:lin's )?concordance correlation(?: coefficient)?|(?-i:CCC)",
    C_INDEX: rf"{_C}|(?-i:C)(?= ?=| (?:of|was) | 0[.·])|discrimination(?= (?:[\w ]{{0,40}} )?(?:was|of) 0[.·])",
    "auc": (
        r"areas? under (?:the )?(?:[\w()–-]+ ){0,6}?(?:curves?|ROC)|(?:ROC[- ]?|t|td"
        r"|i)?AU-?(?:RO)?C(?:[- ]?ROC)?s?|ROC areas?"
    ),
    "scaled_brier": r"scaled brier(?: scores?)?|brier skill score|index of prediction accuracy|(?-i:IPA)",
    "brier": r"brier(?: scores?)?",
    "oe_ratio": r"(?-i:O ?[/:] ?E)(?: ratios?)?|observed(?: ?[/:–-] ?|[- ]to[- ]| over | versus )expected(?: ratios?)?",
    "calibration_intercept": r"calibration[- ]in[- ]the[- ]large|(?:calibration )?intercepts?|(?-i:CITL)",
    "discrimination_slope": r"discrimination slopes?",
    "calibration_slope": r"(?:calibration )?slopes?",
    "ici": r"(?-i:ICI)",
    "e50": r"(?-i:E50)",
    "e90": r"(?-i:E90)",
    "hosmer_lemeshow": r"hosmer[- –]+(?:and )?lemeshow",
    "le_cessie": r"le cessie",
    "net_benefit": r"net benefits?",
    "sensitivity": r"sensitivit(?:y|ies)(?! analys)|true[- ]positive (?:rate|fraction)|(?-i:TPR|Sens?|Se)(?![a-z])",
    "specificity": r"specificit(?:y|ies)|true[- ]negative (?:rate|fraction)|(?-i:TNR|Spec?|Sp)(?![a-z])",
    "ppv": r"positive predictive values?|(?-i:PPVs?)|positive(?= and negative predictive)",
    "npv": r"negative predictive values?|(?-i:NPVs?)",
    "balanced_accuracy": r"balanced accurac(?:y|ies)",
    "f_test": r"(?-i:F)[- ]test",
    "partial_r": r"partial correlation(?: coefficient)?",
    "accuracy": r"accurac(?:y|ies)",
    "kappa": r"(?:cohen's )?(?:kappa|κ)",
    "pdi": r"polytomous discrimination index|(?-i:PDI)",
    "r_squared": (
        r"(?-i:R(?:²|\^?2))|r[- ]squared|coefficient of determination|(?:explained variance|variance explained)"
    ),
    "rmse": r"root[- ]mean[- ]squared? error|(?-i:RMSE)",
    "mae": r"mean absolute error|(?-i:MAE)",
    "mean_error": r"mean (?:prediction )?(?:error|bias)",
    "spearman_r": r"spearman(?:'s)?(?: rank)?(?: correlation(?: coefficient)?)?(?: \(?(?:r|rho|ρ)\)?)?|rho|ρ",
    "pearson_r": r"pearson(?:'s)?(?! chi| χ)(?: correlation(?: coefficient)?)?(?: \(?r\)?)?|(?-i:r)(?= ?=)",
    "test_tradeoff": r"test trade-?off",
    "nri_continuous": rf"(?:continuous|category-(?:free|less)) {_NRI}|(?-i:cNRI|cfNRI)",
    "nri_nonevents": rf"non-?events? {_NRI}|{_NRI},? (?:in|for|among) non-?events",
    "nri_events": rf"events? {_NRI}|{_NRI},? (?:in|for|among) events",
    "nri": _NRI,
    "idi": r"integrated discrimination(?: (?:improvement|index))?|(?-i:IDIs?)",
    "median_follow_up": r"median (?:(?:duration|length) of |potential )?follow[- ]?up|followed(?: up)? for a median",
    "logrank": r"log[- –]?rank",
    "gray": r"gray's(?: test)?",
    "proportional_hazards": r"(?:non-?)?proportional[- ]hazards?(?! (?:model|regression|analys))|schoenfeld|grambsch",
    "likelihood_ratio": r"likelihood[- ]ratio(?: test)?|(?-i:LRT|LR(?= ?(?:test|χ)))",
    "qualitative_interaction": r"qualitative interaction|gail[- –]+(?:and )?simon",
    "replicate_icc": r"intra-?class correlation(?: coefficient)?|(?-i:ICC)",
    "risk_difference": r"(?:absolute )?risk (?:differences?|reductions?)|absolute (?:reduction|benefit)|(?-i:ARR|RD)",
    DIFFERENCE: (
        r"differences?|improvements?|gains?|advantage|increments?|(?:increase|decrease|reduction|change)(?= (?:in"
        r"|of)\b)|delta|Δ"
    ),
    "survival": r"survival(?! (?:analys|curve|model|time|data|benefit))|(?-i:OS|[RDPEM]FS|DMFS|DRFS|DSS|CSS|BCSS)"
    r"|(?:free (?:of|from)|freedom from)|alive|(?<=[a-z]-)free(?! survival)",
    "risk": (
        r"(?<!high[- ])(?<!low[- ])(?<!intermediate[- ])(?<!at )risks?(?![- ](?:group|score|categor|model|factor"
        r"|strat"
        r"|threshold|predict|class|patient|of bias))|cumulative incidences?|event rates?|mortality"
        r"|(?:recurrence|relapse|death|malignancy) rates?"
    ),
}
"""A regular expression for the usual names of each metric. The longest match wins, and then the first listed."""
_METRICS_BY_SPELLING = {
    spelling.casefold().replace("–", dash): name
    for name, metric in METRICS.items()
    for spelling in (name, metric.title)
    for dash in "–-"
    if "_" in spelling or (spelling != name and name not in ("survival", "harrell_c", "uno_c"))
}
"""The names and report titles of the metrics. They share one pattern, because each pattern is a pass over the text."""
_SPELLINGS = "|".join(map(re.escape, sorted(_METRICS_BY_SPELLING, key=len, reverse=True)))
_PATTERNS = [
    (name, re.compile(rf"(?<![A-Za-z])(?:{pattern})(?![A-Za-z])", re.IGNORECASE))
    for name, pattern in (*_NAME_PATTERNS.items(), (None, _SPELLINGS))
]
_DIFFERENCE_PREFIX_PATTERN = re.compile(
    r"(?:Δ ?|delta[ -]|(?:difference|change|improvement|increase|gain|increment|reduction)s? (?:in"
    r"|of) (?:the )?(?:\S+-year )?)$",
    re.IGNORECASE,
)
_DIFFERENCE_METRICS = {C_INDEX: "delta_harrell_c", "risk": "risk_difference", "survival": "risk_difference"}


@dataclass(frozen=True)
class MetricMention:
    metric: str
    start: int
    end: int


def find_metric_mentions(text: str) -> list[MetricMention]:
    """Return the names of metrics in `text`, in order and without overlaps."""
    matches = [
        MetricMention(name or _METRICS_BY_SPELLING.get(match[0].casefold(), OTHER_QUANTITY), *match.span())
        for name, pattern in _PATTERNS
        for match in pattern.finditer(text)
        if match[0]
    ]
    mentions: list[MetricMention] = []
    for mention in sorted(matches, key=lambda mention: (mention.start, -mention.end)):
        if mentions and mention.start < mentions[-1].end:
            continue
        suffix = re.match(r" (?:change|difference|improvement|gain|advantage)s?\b", text[mention.end :])
        if (
            suffix
            and (difference_metric := get_difference_metric(mention.metric))
            and mention.metric not in OUTCOME_METRICS
        ):
            mentions.append(MetricMention(difference_metric, mention.start, mention.end + suffix.end()))
            continue
        prefix = _DIFFERENCE_PREFIX_PATTERN.search(text, max(mention.start - 40, 0), mention.start)
        is_negated = prefix and re.search(r"\b(?:no|any)(?: \w+){0,2} $", text[: prefix.start()])
        if prefix and not is_negated and (difference_metric := get_difference_metric(mention.metric)):
            mentions = [earlier for earlier in mentions if earlier.end <= prefix.start()]
            mentions.append(MetricMention(difference_metric, prefix.start(), mention.end))
        else:
            mentions.append(mention)
    return mentions


def get_difference_metric(metric: str) -> str | None:
    """Return the metric that is a difference in `metric`, or None if there is none."""
    name = metric if metric.startswith("delta_") else _DIFFERENCE_METRICS.get(metric, f"delta_{metric}")
    return name if name in METRICS else None


def is_test(metric: str | None) -> bool:
    return metric in METRICS and METRICS[metric].scale == "test"


def is_plausible(metric: str, value: Value) -> bool:
    """Return whether `value` is in the range and the notation of `metric`."""
    magnitude = value.magnitude
    if metric == "median_follow_up":
        return magnitude is not None and not value.is_percentage
    if magnitude is None or metric == OTHER_QUANTITY:
        return True
    if metric == DIFFERENCE:
        return abs(magnitude) < 0.5 or value.is_percentage or value.unit == "points"
    if value.unit not in (None, "points"):
        return False
    scale = METRICS[metric].scale if metric in METRICS else "probability" if metric == C_INDEX else "number"
    if scale == "probability":
        is_concordance = metric in (C_INDEX, "harrell_c", "uno_c", "auc")
        is_small_percentage = 1 < magnitude < 30 and is_concordance
        return 0 <= magnitude <= 100 and (value.unit == "points" or not is_small_percentage)
    return scale == "number" or (magnitude >= 0 and not value.is_percentage and value.unit is None)
