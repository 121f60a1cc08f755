"""Write the results of two simulated studies that differ by one patient.

Run it with the Python of a checkout of Prespec 0.1.0, from that checkout's root, as `python - OUTPUT_DIRECTORY < FILE`.
"""

import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import django
from audits.core.release import release
from evaluations.core.patients import gather
from registry.core.study_folder import load_study

from audits.core.engine import assess
from audits.core.history import History


def write_results(output_directory):
    from tests import factories as make

    samples = make.simulate_samples(seed=1, patients=120)
    samples["age"] = samples["age"].where(samples.index > 0)
    for name, keys in {"everyone": {}, "with_age": {"include": "age > 0"}}.items():
        plan = make.PLAN | {"signature": "signature.yaml", "cohorts": "cohort.yaml"} | keys
        specs = {"plan.yaml": json.dumps(plan).encode(), "signature.yaml": json.dumps(make.SIGNATURE).encode()}
        with TemporaryDirectory() as directory:
            for path, content in (make.cohort_files(samples) | specs).items():
                Path(directory, path).write_bytes(content)
            inputs = load_study(Path(directory))
        results = assess(inputs, History(locked_at=datetime(2026, 1, 1, tzinfo=UTC)))
        Path(output_directory, f"{name}.json").write_text(release(results, gather(inputs), minimum=5).model_dump_json())


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    write_results(sys.argv[1])
