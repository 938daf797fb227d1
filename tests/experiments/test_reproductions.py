import json

import pytest

import currl
from currl.experiments.reproducing import reproduction_names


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
