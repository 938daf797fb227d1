"""`currl report`: one self-contained page, with its figures and numbers as files beside it."""

import base64
import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from currl.experiments import figures
from currl.experiments.comparison import Comparison, RunRecord
from currl.experiments.pooling import PooledMastery, pooled_mastery, task_shares
from currl.experiments.problems import short_name
from currl.experiments.verdict import METRICS, summarise, table_rows
from currl.storage import replacing

PAGE = "report.html"
FILES = "report"
MAX_FORGOTTEN_ROWS = 50

# Users' names are text, even with dollar signs in them, and stay text in an SVG.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "currl", "font.size": 10}


def report(folder: str | Path) -> Path:
    """Write report.html for a comparison or a run, finished or not. Returns its path."""
    comparison = Comparison.read(Path(folder))
    return write_report(comparison, summarise(comparison))


def write_report(comparison: Comparison, summary: dict[str, Any]) -> Path:
    files = comparison.folder / FILES
    files.mkdir(exist_ok=True)
    horizon, runs = comparison.horizon, comparison.runs
    shares = {arm: each for arm in runs if (each := task_shares(runs[arm], horizon))}
    mastery = {arm: each for arm in runs if (each := pooled_mastery(runs[arm], horizon))}  # type: ignore[assignment]
    for name, rows in _tables(comparison, summary, shares, mastery):
        _write_csv(files / f"{name}.csv", rows)

    # A teacher may add dimensions of its own, such as skills, so each arm has only some of these.
    dimensions = list(dict.fromkeys(name for each in shares.values() for name in each))
    groups = [
        dimensions[at : at + figures.PANELS_ACROSS] for at in range(0, len(dimensions), figures.PANELS_ACROSS)
    ]
    episodes = min((_episodes(runs[arm]) for arm in shares), default=0)
    with matplotlib.rc_context(_STYLE):
        pictures = {
            "curves": [_saved(figures.learning_curves(comparison), files / "curves")],
            "sampling": [
                _saved(figures.sampling(shares, names, horizon, episodes), files / f"sampling-{number}")
                for number, names in enumerate(groups, 1)
            ],
            "mastery": [_saved(figures.mastery(mastery, horizon), files / "mastery")] if mastery else [],
        }
    forgotten = sorted((row for row in _mastery_rows(mastery) if row[-1] > 0), key=lambda row: -row[-1])
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__ or "", "."), autoescape=True)
    page = environment.get_template(PAGE).render(
        title=short_name(comparison.arms[0].config),
        summary=summary,
        table=table_rows(summary),
        stops_early=comparison.arms[0].config.until is not None,
        pictures=pictures,
        forgotten=forgotten[:MAX_FORGOTTEN_ROWS],
        configs={
            arm.name: json.dumps(arm.config.model_dump(exclude_none=True), indent=2, ensure_ascii=False)
            for arm in comparison.arms
        },
        versions=comparison.versions,
    )
    with replacing(comparison.folder / PAGE) as file:
        file.write(page.encode())
    return comparison.folder / PAGE


def _episodes(runs: list[RunRecord]) -> int:
    """How many tasks an arm has played."""
    return int(sum(run.record["tasks"]["totals"][:, :1, 0].sum() for run in runs if run.record))


def _saved(figure: Figure, stem: Path) -> str:
    """Write the figure as PNG and SVG. Returns the PNG in base 64."""
    figure.savefig(stem.with_suffix(".png"), dpi=110)
    figure.set_layout_engine(None)  # laying it out again would cost as much as drawing it
    figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None})
    return base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()


def _tables(
    comparison: Comparison, summary: dict[str, Any], shares: dict[str, dict], mastery: dict[str, Any]
) -> Iterator[tuple[str, list[Sequence[Any]]]]:
    arms, columns = summary["teachers"].items(), (*METRICS, "steps", "seconds")
    parts = [(key, part) for key in METRICS for part in ("value", "low", "high")]
    yield (
        "summary",
        [
            (
                "teacher",
                "verdict",
                "p_value",
                *(f"{key}_{part}".removesuffix("_value") for key, part in parts),
            ),
            *(
                (
                    name,
                    arm["verdict"],
                    arm["p_value"],
                    *(arm["estimates"].get(key, {}).get(part) for key, part in parts),
                )
                for name, arm in arms
            ),
        ],
    )
    yield (
        "runs",
        [
            ("teacher", "seed", *columns),
            *(
                (name, *row)
                for name, arm in arms
                for row in zip(comparison.seeds, *map(arm.get, columns), strict=True)
            ),
        ],
    )
    yield (
        "curves",
        [
            ("teacher", "seed", "steps", "seconds", "score"),
            *(
                (name, run.seed, int(steps), round(seconds, 3), score)
                for name, runs in comparison.runs.items()
                for run in runs
                for steps, seconds, score in run.curve.tolist()
            ),
        ],
    )
    yield (
        "sampling",
        [
            ("teacher", "dimension", "value", "from_steps", "share"),
            *(
                (name, dimension, label, comparison.horizon * period // len(row), share)
                for name, dimensions in shares.items()
                for dimension, (labels, table) in dimensions.items()
                for label, row in zip(labels, table.round(5).tolist(), strict=True)
                for period, share in enumerate(row)
                if share >= 0  # NaN after an arm has stopped
            ),
        ],
    )
    yield "mastery", [("teacher", "task", "best_score", "last_score", "forgetting"), *_mastery_rows(mastery)]


def _mastery_rows(mastery: dict[str, PooledMastery]) -> list[tuple[Any, ...]]:
    return [
        (name, label, *(round(float(number), 5) for number in numbers))
        for name, each in mastery.items()
        for label, *numbers in zip(each.labels, each.best, each.last, each.forgetting, strict=True)
    ]


def _write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula, unless a quote comes first."""
    is_number = text[1:].replace(".", "", 1).isdigit() and text[0] == "-"
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text
