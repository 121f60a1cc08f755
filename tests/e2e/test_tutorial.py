"""Runs the tutorial's commands and code blocks verbatim."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

from click.testing import CliRunner
from pypdf import PdfReader

from prespec.cli import main
from tests.registry.core.scaffolding.test_init import fill_placeholders
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text("utf-8")


def extract_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def run_console_block(block):
    command, _, expected_output = block.partition("\n")
    result = CliRunner().invoke(main, shlex.split(command.removeprefix("$ prespec ")), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert expected_output in result.output


@needs_reference
def test_tutorial_commands_produce_documented_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (study_directory := Path("ovarian")).mkdir()
    shutil.copy(REFERENCE_DIRECTORY / "formats" / "GSE19161_series_matrix.txt.gz", study_directory)
    (study_directory / "coefficients.csv").write_text(extract_blocks("csv")[0])
    init, check, rehearse = extract_blocks("console")

    run_console_block(init)
    assert extract_blocks("yaml")[0] in (study_directory / "cohort.yaml").read_text()
    fill_placeholders(study_directory, dict(re.findall(r"\| `(\w+)` \| `(.*?)` \|\n", TUTORIAL)))
    run_console_block(check)
    run_console_block(rehearse)

    results = json.loads((study_directory / "report" / "results.json").read_text("utf-8"))
    concordance = next(
        estimate for estimate in results["estimates"] if (estimate["metric"], estimate["where"]) == ("harrell_c", {})
    )
    assert "{estimate:.3f} ({lower:.3f} to {upper:.3f})".format(**concordance) in TUTORIAL
    assert (results["flow"]["analysed"], results["hypotheses"][0]["verdict"]) == (61, "not-met")
    assert "GSE19161" in PdfReader(study_directory / "report" / "report.pdf").pages[0].extract_text()

    Path("script.py").write_text(extract_blocks("python")[0])
    script_globals = runpy.run_path("script.py")
    assert script_globals["concordance"]["estimate"].tolist() == [concordance["estimate"]]
    assert "prior-access" in set(script_globals["flagged"]["rule"])
    assert (study_directory / "again" / "report.pdf").exists()
