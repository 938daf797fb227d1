"""A fault elsewhere: a documented config is rejected. So every snippet and config in the docs runs."""

import re
import shlex

import pytest
from small_runs import ROOT

import currl
from currl.cli import app
from currl.experiments.problems import load, resolved
from currl.experiments.training import started

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return [pytest.param(page, id=page.stem) for page in PAGES if blocks(page, language)]


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CURRL_WORKERS", "1")
    monkeypatch.setattr(currl.teachers.TEACHERS, "_entries", dict(currl.teachers.TEACHERS._entries))
    script = tmp_path / "snippets.py"  # a real file, since currl reads environments' source
    script.write_text("\n".join(blocks(page, "python")), "utf-8")
    exec(compile(script.read_text("utf-8"), script, "exec"), {"__name__": "snippets"})


@pytest.mark.parametrize("page", pages_with("toml"))
def test_configs_build_their_run(page, tmp_path):
    for text in blocks(page, "toml"):
        (tmp_path / "run.toml").write_text(text, "utf-8")
        config, problem = load(tmp_path / "run.toml")
        with started(problem, resolved(problem, config)) as (_, training):
            assert training.steps == 0


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_parse(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if (words := shlex.split(line, comments=True))[:1] == ["currl"]:
            app.parse_args(words[1:], exit_on_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    )
    assert [link for link in links if not (page.parent / link).exists()] == []
