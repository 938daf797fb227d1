import json
import pkgutil

import pytest

import currl
from currl.experiments import reproductions
from currl.experiments.reproducing import reproduction_names
from currl.experiments.reproductions._running import by_seed, trace
from currl.experiments.training import training_on


@pytest.mark.parametrize("name", reproduction_names())
def test_the_quick_form_writes_its_claims_and_figure(name, tmp_path, monkeypatch):
    monkeypatch.setenv("CURRL_WORKERS", "1")
    currl.reproduce(name, quick=True, out=tmp_path)
    claims = json.loads((tmp_path / "result.json").read_text())["claims"]
    assert claims and all(set(claim) == {"claim", "paper", "measured", "holds"} for claim in claims)
    assert all(isinstance(claim["holds"], bool) for claim in claims)
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_data_folder_is_explained_and_leaves_nothing(tmp_path):
    with pytest.raises(currl.CurrlError, match="absent"):
        currl.reproduce("sp-dtl", data=tmp_path / "absent", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_every_module_is_registered_and_described():
    modules = [each.name for each in pkgutil.iter_modules(reproductions.__path__) if each.name[0] != "_"]
    described = [name.replace("-", "_") for name, line in reproduction_names().items() if line]
    assert sorted(described) == sorted(modules)
    with pytest.raises(currl.CurrlError, match="Did you mean 'diayn'"):
        currl.reproduce("dyain")


def test_results_come_back_by_arm_and_seed(monkeypatch):
    monkeypatch.setenv("CURRL_WORKERS", "1")
    results = by_seed(lambda *job: "".join(map(str, job)), ["ax", "ay", "bx"], range(3, 5), "!")
    assert results == {"a": {"x": ["ax3!", "ax4!"], "y": ["ay3!", "ay4!"]}, "b": {"x": ["bx3!", "bx4!"]}}


@pytest.mark.parametrize(
    ("until", "steps"), [(9, [128, 256, 320, 448, 512]), (3, [128, 256, 320]), (5, [128, 256, 320, 448, 512])]
)
def test_a_curve_follows_its_grid_and_ends_where_the_run_does(until, steps):
    scores = iter(range(1, 9))
    with training_on("addition", learner_options={"round_batches": 1}) as training:  # rounds of 64
        curve = trace(training, 450, 100, lambda: next(scores), until)
    assert curve.steps == steps and training.steps == steps[-1]
    assert curve.steps_to(2) == 256 and curve.steps_to(6) is None
