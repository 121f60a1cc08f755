from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from tests.support.signature_factories import (
    get_error_message,
    load_signature_files,
    make_cohort,
    make_signature,
    predict_cohort,
    simulate_genes,
)


def test_score_is_difference_of_template_matching_scores(tmp_path):
    data = simulate_genes(20, 6).round()
    table = pd.DataFrame(combinations(data.columns, 2), columns=["first", "second"])
    table[["event", "no_event"]] = np.random.default_rng(1).integers(0, 2, (len(table), 2))
    spec = load_signature_files(
        tmp_path, {"kind": "dirac", "templates": "t.csv"}, files={"t.csv": table.to_csv(index=False)}
    )
    is_greater = data[table["first"]].to_numpy() > data[table["second"]].to_numpy()
    match_fractions = {name: (is_greater == table[name].to_numpy()).mean(axis=1) for name in ("event", "no_event")}
    assert predict_cohort(spec, make_cohort(data)).score == pytest.approx(
        match_fractions["event"] - match_fractions["no_event"]
    )


def test_non_integer_template_is_rejected():
    assert "not an integer" in get_error_message(
        make_signature, {"kind": "dirac", "templates": [["a", "b", "0.8", "0"]]}
    )
