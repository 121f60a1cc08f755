"""The allowlist of non-identifying words. A label made only of these is shown without the authors' approval."""

import re

_GENERIC_WORDS = frozenset(
    """
    a an and any are as at by for from had has in is it met no non none not of on or other others per than that the to
    was were with without yes
    absent false missing na neg negative pos positive present true unknown
    average bad favorable favourable good high higher int intermediate large low lower medium mid moderate poor small
    unfavorable unfavourable very early late long short old older young younger
    call class combined final gene genes group groups index level linear lp marker model prediction
    predictor probability raw risk rs score scores signature step sum total value comparator baseline clinical
    alive benign cancer case cases censored complete control controls dead death deaths dfs died disease dmfs efs event
    events failure free healthy malignant metastasis mortality normal os outcome overall partial pcr pfs progression
    recurrence relapse responder response rfs specific status survival
    age bmi ecog er ethnicity female gender grade her2 histology male men meno menopausal menopause node nodal nodes pgr
    post pr pre race sex size smoker smoking stage subtype tumor tumour type women current former never
    arm chemo chemotherapy endocrine hormonal placebo standard therapy treat treated treatment untreated
    assay batch center centre cohort date hospital id instrument lot operator patient patients plate reagent run sample
    site specimen technician
    day days follow followup horizon month months time up week weeks year years
    accuracy auc harrell npv ppv sensitivity specificity uno hypothesis primary secondary simulated ii iii iv
    """.split()  # noqa: SIM905
)
_TOKEN_PATTERN = re.compile(r"[^\W_]+")
_SHORT_CODE_PATTERN = re.compile(r"\d{1,4}|[a-z]|[a-z]{1,2}\d{1,2}[a-c]?|\d[a-c]")
"""Matches a short code, such as `3`, `A`, `H1` or `pT2a`."""
_DATE_PATTERN = re.compile(r"\d+[-/.]\d+[-/.]\d+")


def is_generic(text: str) -> bool:
    """Return whether `text` consists only of allowlisted words, short codes and punctuation, and has no date."""
    tokens = _TOKEN_PATTERN.findall(text.casefold())
    return all(
        token in _GENERIC_WORDS or _SHORT_CODE_PATTERN.fullmatch(token) for token in tokens
    ) and not _DATE_PATTERN.search(text)
