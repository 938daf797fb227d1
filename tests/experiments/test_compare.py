import csv
import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree

import pytest
from small_runs import TEMPLATE, assert_same_state, events, final_state, scalars
from tensorboard.plugins.custom_scalar import layout_pb2

import currl
from currl.experiments.problems import load_problem

HOSTILE = ["=1+1", "<script>document.title='ran'</script>", "$\\frac{$"]


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    return currl.compare(
        TEMPLATE,
        "target,auto",
        5,
        steps=9000,
        out=tmp_path_factory.mktemp("compared"),
        workers=1,
        target={"length": 16},
    )


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    problem = load_problem(TEMPLATE)
    problem.space, problem.target = currl.TaskSpace(**{"@name<b>": currl.Choice(HOSTILE)}), None
    problem.apply = lambda env, task: setattr(env, "length", 1 + HOSTILE.index(task["@name<b>"]))
    folder = tmp_path_factory.mktemp("hostile")
    sweep = {"learner.policy_kwargs": [{}, {"net_arch": [8]}]}
    return currl.compare(problem, "uniform", 1, steps=2000, out=folder, workers=1, sweep=sweep).folder


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_verdict_judges_each_teacher_against_uniform(compared):
    summary = json.loads((compared.folder / "summary.json").read_text())
    assert summary == compared.summary and list(summary["teachers"]) == ["target", "auto", "uniform"]
    assert summary["teachers"]["target"]["solved_at"] == [None] * 5
    assert summary["teachers"]["target"]["estimates"]["solved_at"]["value"] is None
    assert [arm["verdict"] for arm in summary["teachers"].values()] == ["worse", "better", None]
    assert compared.verdict.startswith("auto: better than uniform; target: worse than uniform")


def test_an_arm_is_the_run_that_train_gives(compared, tmp_path):
    alone = currl.train(TEMPLATE, teacher="auto", seed=3, steps=9000, target={"length": 16}, out=tmp_path)
    assert alone.score == compared.summary["teachers"]["auto"]["score"][3]
    assert_same_state(final_state(tmp_path), final_state(compared.folder / "auto" / "seed-3"))


def test_all_arms_are_scored_on_the_same_tasks_and_seeds(tmp_path):
    """A fault elsewhere: arms are scored on different difficulties."""
    problem = load_problem(TEMPLATE)
    problem.target, problem.score = None, lambda info: info["task"]["length"]
    teachers = currl.compare(problem, "naive", 2, steps=1, out=tmp_path, workers=1).summary["teachers"]
    assert len({*teachers["naive"]["score"], *teachers["uniform"]["score"]}) == 1
    assert 9 < teachers["naive"]["score"][0] < 12 and teachers["naive"]["worst_tenth_score"] == [1.5, 1.5]


def test_tensorboard_sets_the_teachers_side_by_side(compared):
    logged = events(compared.folder)
    assert compared.verdict.encode() in logged["verdict"][0][1].tensor.string_val[0]
    layout = layout_pb2.Layout.FromString(logged["custom_scalars__config__"][0][1].tensor.string_val[0])
    band = layout.category[0].chart[0].margin.series[0]
    for name, arm in compared.summary["teachers"].items():
        low, mean, high = (
            scalars(compared.folder / name, tag)[-1][1] for tag in (band.lower, band.value, band.upper)
        )
        assert low <= mean <= high and mean == pytest.approx(sum(arm["score"]) / 5)
    assert b"target/score" in logged["_hparams_/experiment"][0][1].metadata.plugin_data.content


def test_the_reports_numbers_are_those_of_the_runs(compared):
    files = compared.folder / "report"
    scores = [float(row["score"]) for row in rows(files / "runs.csv") if row["teacher"] == "auto"]
    assert scores == compared.summary["teachers"]["auto"]["score"]
    shares = rows(files / "sampling.csv")
    assert {row["value"] for row in shares if row["teacher"] == "target" and float(row["share"])} == {"16"}
    mastery = {(row["teacher"], row["task"]): float(row["last_score"]) for row in rows(files / "mastery.csv")}
    assert mastery["auto", "length=5"] > 0.5 > mastery["target", "length=5"]
    for name in ("curves", "sampling-1", "mastery"):
        assert (files / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert xml.etree.ElementTree.parse(files / f"{name}.svg").getroot().tag.endswith("svg")


def test_an_unfinished_comparison_can_be_reported_and_then_resumed(compared, tmp_path, capsys):
    folder = shutil.copytree(compared.folder, tmp_path / "copy")
    shutil.rmtree(folder / "auto" / "seed-4")
    (folder / "uniform" / "seed-4" / "result.json").unlink()
    page = currl.report(folder).read_text()
    assert "Too few seeds for a verdict: 4" in page and "2 of the runs are unfinished" in page

    untouched = (folder / "auto" / "seed-0" / "result.json").stat().st_mtime_ns
    resumed = currl.resume(folder, workers=1)
    assert "Skipping 13 finished runs; 2 remain" in capsys.readouterr().err
    assert (folder / "auto" / "seed-0" / "result.json").stat().st_mtime_ns == untouched
    for name, arm in resumed.summary["teachers"].items():
        assert arm["area"] == compared.summary["teachers"][name]["area"]


def test_a_report_needs_no_finished_run_and_serves_a_single_one(compared, tmp_path):
    shutil.copy(compared.folder / "comparison.json", tmp_path)
    assert "15 of the runs are unfinished" in currl.report(tmp_path).read_text()
    run = shutil.copytree(compared.folder / "auto" / "seed-0", tmp_path / "run")
    assert currl.report(run).read_text().count("<img") == 3


def test_arms_may_differ_in_their_dimensions(tmp_path):
    options = {"learner_options": {"n_envs": 16}, "eval_episodes": 200}
    currl.compare("room", "diayn", 1, steps=4096, out=tmp_path, workers=1, **options)
    sampled = {(row["teacher"], row["dimension"]) for row in rows(tmp_path / "report" / "sampling.csv")}
    assert ("diayn", "skill") in sampled and ("uniform", "skill") not in sampled


def test_a_bad_arm_is_found_before_anything_runs(tmp_path):
    with pytest.raises(currl.CurrlError, match="Teachers that can"):
        currl.compare(TEMPLATE, "auto,greedy", out=tmp_path / "out", workers=1)
    assert not (tmp_path / "out").exists()


def test_task_names_stay_text_in_the_files(hostile):
    shares = rows(hostile / "report" / "sampling.csv")
    assert {row["dimension"] for row in shares} == {"'@name<b>"}
    assert {row["value"] for row in shares} >= {"'=1+1", HOSTILE[2]}
    drawn = xml.etree.ElementTree.parse(hostile / "report" / "mastery.svg").getroot()
    assert f"@name<b>={HOSTILE[1]}" in "".join(drawn.itertext())
    assert "<script" not in (hostile / "report.html").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_page_opens_alone_in_a_browser(compared, tmp_path):
    # A page of the test's own frames the report, and says what the browser made of it.
    shutil.copy(compared.folder / "report.html", tmp_path)
    (tmp_path / "frame.html").write_text(
        """<iframe src="report.html" onload="const page = this.contentDocument;
        document.title = JSON.stringify([
        page.getElementById('verdict').innerText, page.querySelectorAll('#summary tr').length,
        [...page.images].map(image => image.naturalWidth > 500)])"></iframe>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    page = subprocess.run(
        [*command, (tmp_path / "frame.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    assert json.loads(re.search("<title>(.*)</title>", page.stdout)[1]) == [compared.verdict, 4, [True] * 3]
