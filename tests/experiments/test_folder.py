import json
import shlex

import pytest

import currl
from currl.experiments import folder as names


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def claimed(out, name="run"):
    folder, lock = names.claim(out, name)
    lock.release()
    return folder


def test_a_long_name_is_still_numbered():
    folders = [claimed(None, "x" * 150).name for _ in range(3)]
    assert folders == ["x" * 100, "x" * 98 + "-2", "x" * 98 + "-3"]


@pytest.mark.parametrize("make", [lambda path: path.symlink_to("gone"), lambda path: path.touch()])
def test_a_runs_folder_that_is_none_is_named(make, tmp_path):
    make(tmp_path / "runs")
    with pytest.raises(currl.CurrlError, match=r"Cannot create runs.*--out"):
        claimed(None)


def test_the_hint_to_resume_can_be_pasted(tmp_path):
    (claimed("my run; ls") / names.CONFIG).touch()
    with pytest.raises(currl.CurrlError) as error:
        claimed("my run; ls")
    assert shlex.split(str(error.value).split("`")[1]) == ["currl", "resume", "my run; ls"]


def test_a_folder_that_is_no_run_is_explained(tmp_path):
    with pytest.raises(currl.CurrlError, match="There is no folder runs"):
        currl.resume("runs")
    (claimed(None, "first") / names.CONFIG).write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(currl.CurrlError, match=r"Did you mean runs/first\?"):
        currl.resume("runs")
    with pytest.raises(currl.CurrlError, match="currl did not write"):
        currl.resume("runs/first")
