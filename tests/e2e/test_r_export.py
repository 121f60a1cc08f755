"""Tests that the R export examples in docs/signatures.md reproduce R's predicted risks."""

import io
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from prespec.cli import main
from tests.support.signature_factories import SIGNATURE_METADATA

SIGNATURES_PAGE = (Path(__file__).parents[2] / "docs" / "signatures.md").read_text(encoding="utf-8")
SCRIPTS_BY_MODEL_TYPE = {
    "glmnet": (
        "set.seed(1); x <- matrix(rnorm(3000, 8), 100, dimnames = list(NULL, paste0(1:30, '_at')))\n"
        "y <- rbinom(100, 1, plogis(2 * (x[, 1] - x[, 2])))",
        "data <- x; risk <- predict(fit, x, s = 'lambda.min', type = 'response')",
    ),
    "coxph": (
        "",
        "data <- gbsg[c('age', 'nodes', 'pgr')]\n"
        "risk <- 1 - summary(survfit(fit, newdata = data), times = 5 * 365.25)$surv",
    ),
}


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
@pytest.mark.parametrize("model_type", SCRIPTS_BY_MODEL_TYPE)
def test_documented_r_export_reproduces_r_risks(model_type, tmp_path):
    script, signature = re.search(
        rf"### {model_type}\n.*?```r\n(.*?)```\s*```yaml\n(.*?)```", SIGNATURES_PAGE, re.DOTALL
    ).groups()
    setup_script, prediction_script = SCRIPTS_BY_MODEL_TYPE[model_type]
    output_script = "write.csv(data, 'data.csv'); write.csv(c(risk), 'risks.csv')"
    (tmp_path / "export.R").write_text("\n".join([setup_script, script, prediction_script, output_script]))
    r_result = subprocess.run(["Rscript", "export.R"], cwd=tmp_path, capture_output=True, text=True)
    if "there is no package called" in r_result.stderr:
        pytest.skip("a required R package is not installed")
    assert r_result.returncode == 0, r_result.stderr
    # The coxph script prints the baseline survival that the documented signature uses.
    assert re.findall(r"\d\.\d{7}", r_result.stdout) == re.findall(r"\d\.\d{7}", signature)

    (tmp_path / "signature.yaml").write_text(yaml.safe_dump(SIGNATURE_METADATA) + signature)
    score_result = CliRunner().invoke(main, ["score", str(tmp_path / "signature.yaml"), str(tmp_path / "data.csv")])
    assert score_result.exit_code == 0, score_result.stderr
    expected = pd.read_csv(tmp_path / "risks.csv").x
    assert expected.std() > 0.05
    assert pd.read_csv(io.StringIO(score_result.stdout)).risk.tolist() == pytest.approx(expected.tolist(), abs=1e-6)
