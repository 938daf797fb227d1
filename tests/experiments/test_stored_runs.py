"""Runs that earlier versions stored go on opening. Add a folder for each new format; never remake one."""

import json
import shutil

import pytest
from small_runs import ROOT

import currl


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests" / "stored").glob("format-*")), ids=lambda path: path.name
)
def test_a_stored_comparison_is_evaluated_reported_and_continued(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "copy")
    run = folder / "auto" / "seed-0"
    result = json.loads((run / "result.json").read_text())
    assert result["score"] > 0.7  # far above an untrained learner's
    assert currl.evaluate(run)["score"] == pytest.approx(result["score"], abs=0.1)
    assert currl.report(folder).read_text().count("<img") == 3

    resumed = currl.resume(folder, steps=result["steps"] + 512, workers=1).summary["teachers"]["auto"]
    assert resumed["steps"] == [result["steps"] + 512]
    assert resumed["score"][0] == pytest.approx(result["score"], abs=0.15)
