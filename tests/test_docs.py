"""Every snippet, config and `currl` command in the docs runs, and every link leads somewhere."""

import re
import runpy
import shlex
import shutil
import sys
from types import SimpleNamespace

import pytest
from sklearn.datasets import load_digits
from small_runs import ROOT, TEMPLATE

import currl
from currl.cli import app, main
from currl.experiments import reporting
from currl.experiments.evaluation import Evaluator
from currl.experiments.mastery import Mastery
from currl.experiments.problems import load, resolved
from currl.experiments.reproductions import REPRODUCTIONS
from currl.experiments.run import Run
from currl.experiments.training import started

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def page_id(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def pages_with(language):
    return [pytest.param(page, id=page_id(page)) for page in PAGES if blocks(page, language)]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CURRL_WORKERS", "1")
    monkeypatch.setattr(currl.teachers.TEACHERS, "_entries", dict(currl.teachers.TEACHERS._entries))
    return tmp_path


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_snippets_run(page, scratch, monkeypatch):
    monkeypatch.setitem(sys.modules, "corridor", SimpleNamespace(**runpy.run_path(str(TEMPLATE))))
    script = scratch / "snippets.py"  # a real file, since currl reads environments' source
    script.write_text("\n".join(blocks(page, "python")), "utf-8")
    exec(compile(script.read_text("utf-8"), script, "exec"), {"__name__": "snippets"})


@pytest.mark.parametrize("page", pages_with("toml"))
def test_configs_build_their_run(page, tmp_path):
    for text in blocks(page, "toml"):
        (tmp_path / "run.toml").write_text(text, "utf-8")
        config, problem = load(tmp_path / "run.toml")
        with started(problem, resolved(problem, config)) as (_, training):
            assert training.steps == 0


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) or [""] for line in lines]


def scaled_down(words):
    """The same command for one rollout and one seed, on this machine."""
    changes = {"--steps": "1", "--seeds": "1", "--workers": "1", "--ray": None}
    if words[0] == "resume":
        changes = {"--steps": "10000" if "--steps" in words else None, "--ray": None}
    elif words[0] != "compare":
        changes = {"--steps": "1"} if words[0] == "train" else {}
    for option, value in changes.items():
        at = words.index(option) if option in words else len(words)
        words = [*words[:at], *([option, value] if value else []), *words[at + 2 :]]
    return words


def lay_out_files(page, folder):
    """The files that a page's commands take for granted."""
    (folder / "envs").symlink_to(ROOT / "envs")
    shutil.copy(TEMPLATE, folder / "my_env.py")
    text = page.read_text("utf-8")
    for name in re.findall(r"Save it as `(\w+\.py)`", text):
        (folder / name).write_text("\n".join(blocks(page, "python")), "utf-8")
    for name, content in zip(re.findall(r"--tasks (\w+\.json)", text), blocks(page, "json"), strict=False):
        (folder / name).write_text(content, "utf-8")
    if "digits.csv" in text:
        load_digits(n_class=2, as_frame=True).frame[:60].to_csv(folder / "digits.csv", index=False)


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_run(page, scratch, monkeypatch):
    # An untrained learner plays every episode to its limit, so most of a short run would be its evaluation.
    monkeypatch.setattr(Evaluator, "__init__", on_few_episodes(Evaluator.__init__))
    monkeypatch.setattr(Mastery, "measure", lambda _: None)
    if page.stem != "tutorial":  # one page draws for all
        monkeypatch.setattr(Run, "_draw", lambda *_, **__: None)
        monkeypatch.setattr(reporting, "_saved", lambda *_: "")
    lay_out_files(page, scratch)
    for program, *words in commands(page):
        if program == "currl":
            app.parse_args(words, exit_on_error=False)
            if words[0] == "reproduce":  # test_reproductions.py runs each
                assert words[1] in REPRODUCTIONS
            elif "envs/atari.py" not in words:  # test_example_envs.py runs it, which takes long
                assert main(scaled_down(words)) == 0, words
        elif program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        for script in (word for word in words if re.fullmatch(r"(benchmarks|agents|envs)/\w+\.py", word)):
            assert (ROOT / script).exists()


def on_few_episodes(build):
    return lambda self, problem, training: build(self, FewEpisodes(problem), training)


class FewEpisodes:
    def __init__(self, problem):
        self.problem = problem

    def __getattr__(self, name):
        return 8 if name == "eval_episodes" else getattr(self.problem, name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)", prose(page)):
        goal = page.parent / path if path else page
        if not goal.exists() or (anchor and anchor not in anchors(goal)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_index_of_results_has_every_page():
    index = ROOT / "docs" / "results" / "README.md"
    linked = set(re.findall(r"\]\(([\w-]+\.md)", prose(index)))
    assert linked == {page.name for page in index.parent.glob("*.md")} - {index.name}
    assert all((ROOT / script).exists() for script in re.findall(r"benchmarks/\w+\.py", prose(index)))
