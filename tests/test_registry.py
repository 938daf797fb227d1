import runpy
import sys

import pytest

import currl
from currl.teachers import TEACHERS

SPACE = currl.TaskSpace(size=currl.Int(1, 9))
SOURCE = """
import currl

class Fixed(currl.Teacher):
    def propose(self, n):
        return self.space.tasks([{{"size": {size}}}] * n)
"""


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(TEACHERS, "_entries", dict(TEACHERS._entries))
    yield
    sys.modules.pop("toy_teachers", None)


def load(folder, size, module):
    path = folder / "mine.py"
    path.write_text(SOURCE.format(size=size) + "currl.register_teacher('fixed', Fixed)")
    runpy.run_path(str(path), run_name=module)


def first_size(name):
    return currl.make_teacher(name, SPACE).ask(1)[0]["size"]


@pytest.mark.parametrize("first_module", ["mine", "__main__", "currl_problem_mine"])
def test_a_file_loaded_twice_registers_its_new_class(tmp_path, first_module):
    load(tmp_path, 3, first_module)
    assert first_size("fixed") == 3 and "fixed" in currl.teacher_names(SPACE)
    load(tmp_path, 4, "mine")
    assert first_size("fixed") == 4


def test_a_name_is_not_taken_from_another_class(tmp_path):
    load(tmp_path, 3, "mine")
    with pytest.raises(currl.CurrlError, match="'fixed' is taken"):
        load(tmp_path, 4, "theirs")
    with pytest.raises(currl.CurrlError, match="'uniform' is taken"):
        currl.register_teacher("uniform", type("Uniform", (TEACHERS["fixed"],), {"__module__": "__main__"}))
    assert first_size("fixed") == 3


def test_only_a_named_teacher_class_registers():
    with pytest.raises(currl.CurrlError, match=r"subclass of currl\.Teacher"):
        currl.register_teacher("mine", currl.make_teacher("uniform", SPACE))
    with pytest.raises(currl.CurrlError, match="must be a string"):
        currl.register_teacher(None, TEACHERS["uniform"])


def test_an_installed_package_adds_teachers_and_a_broken_one_harms_only_itself(tmp_path, monkeypatch):
    (tmp_path / "toy_teachers.py").write_text(SOURCE.format(size=7))
    info = tmp_path / "toy_teachers-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-teachers\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[currl.teachers]\ntoy = toy_teachers:Fixed [extra]\nbroken = toy_teachers:Gone\n"
        "uniform = toy_teachers:Fixed\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "toy" in currl.teacher_names() and "toy_teachers" not in sys.modules
    assert first_size("toy") == 7
    assert TEACHERS["uniform"].__name__ == "Uniform"
    assert {"toy", "broken"} & set(currl.teacher_names(SPACE)) == {"toy"}
    with pytest.raises(currl.CurrlError, match="'toy_teachers:Gone', which does not load"):
        first_size("broken")


def test_the_classes_are_public():
    from currl.teachers import Exp3S, Staged, TsclWindow

    assert [Exp3S, Staged, TsclWindow] == [TEACHERS[name] for name in ("exp3s", "staged", "tscl-window")]
