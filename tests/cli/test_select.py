import re

import numpy as np
import pandas as pd
import pytest

from currl import CurrlError
from currl.cli.select import select


def xor_table(rows=500):
    frame = pd.DataFrame(np.random.default_rng(0).random((rows, 2)).round(4), columns=["a", "b"])
    return frame.assign(label=np.where((frame.a > 0.5) ^ (frame.b > 0.5), "odd", "even"))


@pytest.fixture
def run(tmp_path, capsys):
    """Runs the command on a frame; returns the chosen rows, the report's scores, and its text."""

    def run(frame, saved_with=None, **options):
        data, out = tmp_path / "data.csv", tmp_path / "chosen.csv"
        frame.to_csv(data, index=False, **(saved_with or {}))
        out.unlink(missing_ok=True)
        select(data, **{"target": "label", "out": out, "model": "neighbours", **options})
        assert set(out.read_text().splitlines()) < set(data.read_text().splitlines())
        report = capsys.readouterr().out
        scores = re.findall(r"^  (chosen|all|random) \w+ +[\d,]+ +(\S+)", report, re.MULTILINE)
        return pd.read_csv(out, **(saved_with or {})), {name: float(score) for name, score in scores}, report

    return run


def test_classes_with_the_default_model(run):
    chosen, scores, report = run(xor_table(), model="forest")
    assert len(chosen) < 100
    assert f"Wrote {len(chosen)} of 500 rows" in report
    assert scores["chosen"] > max(scores["random"], scores["all"] - 0.03)


def test_numbers(run):
    frame = xor_table()
    chosen, scores, report = run(frame.assign(label=np.tanh(20 * (frame.a - 0.5))), size=40, method="greedy")
    assert len(chosen) == 40
    assert "R²" in report
    assert scores["chosen"] > scores["random"]


def test_semicolons_and_decimal_commas_give_the_same_rows(run):
    plain, european = run(xor_table()), run(xor_table(), {"sep": ";", "decimal": ","})
    assert plain[0].equals(european[0])
    assert plain[2] == european[2]


def test_noisy_labels_are_not_collected(run):
    frame = xor_table(1000).assign(wrong=np.arange(1000) % 5 == 0)
    frame["label"] = (frame.label == "odd") ^ frame.wrong
    greedy, auto = (run(frame, size=100, ignore=("wrong",), method=method) for method in ("greedy", "auto"))
    assert "method: filtered" in auto[2]
    assert auto[0].wrong.mean() < 0.2 < greedy[0].wrong.mean()
    assert auto[1]["chosen"] > greedy[1]["chosen"]


def test_held_out_rows_play_no_part(run):
    frame = xor_table(100)
    chosen, *_ = run(frame, size=80, method="random")
    assert len(chosen) == 80
    frame.loc[~frame.a.isin(chosen.a), "b"] += 100
    assert run(xor_table(100), size=20)[0].equals(run(frame, size=20)[0])


def test_text_missing_cells_and_row_numbers(run):
    frame = xor_table(200).sort_values("label", ignore_index=True)
    frame = frame.assign(
        Id=range(200), name=[f"n{row}" for row in range(200)], a=np.where(frame.a > 0.5, "R", "L")
    )
    frame.loc[:2, "b"] = frame.loc[5, "a"] = frame.loc[9, "label"] = None
    chosen, scores, report = run(frame)
    assert "identifiers or free text: 'Id', 'name'" in report
    assert "Read as categories, not as numbers: 'a'" in report
    assert "Missing cells: 4." in report
    assert "no 'label': 1, the first on line 11" in report
    assert chosen.label.notna().all()
    assert scores["chosen"] > 0.85


@pytest.mark.parametrize("options", [{}, {"method": "random", "size": 10}, {"model": "linear", "size": 10}])
def test_a_rare_class_is_kept_and_measured(run, options):
    frame = xor_table(200)
    frame.loc[7, "label"] = "rare"
    chosen, _, report = run(frame, **options)
    assert "rare" in set(chosen.label)
    assert "Balanced accuracy" in report


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (xor_table().assign(label="a"), {}, "one class"),
        (xor_table(30), {"held_out": 0.7}, "too few to set .* aside"),
        (xor_table(10), {}, "20 or more"),
        (xor_table(), {"target": "lable"}, "Did you mean 'label'"),
        (xor_table(), {"kind": "numbers"}, "holds text"),
        (xor_table(), {"target": "a", "kind": "classes"}, "too many for classes"),
        (xor_table(), {"ignore": ("a", "b")}, "No column is left"),
        (xor_table(), {"ignore": ("c",)}, "Unknown column 'c'"),
        (xor_table(), {"size": 450}, "--size"),
        (xor_table(), {"size": 3}, "Raise --size"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(run, tmp_path, frame, options, message):
    with pytest.raises(CurrlError, match=message):
        run(frame, **options)
    assert not (tmp_path / "chosen.csv").exists()


@pytest.mark.filterwarnings("error")
def test_many_classes_raise_no_warning(run):
    classes = np.arange(300) % 30
    chosen, *_ = run(
        pd.DataFrame({"a": classes + np.arange(300) / 1000, "label": [f"c{each}" for each in classes]})
    )
    assert chosen.label.nunique() == 30


def test_no_file_is_overwritten(tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("kept")
    with pytest.raises(CurrlError, match="never overwritten"):
        select(data, target="label", out=data)
    assert data.read_text() == "kept"
    with pytest.raises(CurrlError, match="Cannot read"):
        select(tmp_path / "absent.csv", target="label", out=tmp_path / "out.csv")
