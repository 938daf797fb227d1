"""`currl select`: the rows of a table that a model needs."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from currl.supervised.row_selection import RowSelection


def select(
    data: Path,
    *,
    target: str,
    out: Path,
    size: int | None = None,
    tolerance: float = 0.01,
    method: Literal["auto", "greedy", "filtered", "genetic", "top-error", "random"] = "auto",
    model: Literal["forest", "linear", "neighbours"] = "forest",
    kind: Literal["auto", "classes", "numbers"] = "auto",
    held_out: float = 0.2,
    ignore: tuple[str, ...] = (),
    categorical: tuple[str, ...] = (),
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    seed: int = 0,
) -> None:
    """Choose the rows of a table that a model needs, and report how good they are on held-out rows.

    Parameters
    ----------
    data
        A CSV file with a header. Commas, semicolons, tabs or bars may separate its columns.
    target
        The column to predict: classes or numbers.
    out
        A new file, for the header and the chosen rows exactly as they are in DATA.
    size
        How many rows to choose. By default, as few as stay within the tolerance.
    tolerance
        The validation accuracy or R² that may be lost against training on all rows.
    method
        The selector. "filtered" is greedy on the rows whose targets are predictable, for noisy tables.
        "auto" picks among filtered, greedy and random on validation rows.
    model
        The model that the rows are chosen for.
    kind
        What the target holds. "auto" takes text, and up to 20 different whole numbers, as classes.
    held_out
        The share of rows kept for the report. They are never chosen, and never guide the choice.
    ignore
        A column not to predict from, such as a row number. Repeat it for more.
    categorical
        A column whose cells are categories, even if they look like numbers. Repeat it for more.
    decimal
        The decimal mark, for a table in which it is ambiguous.
    encoding
        The text encoding of DATA and of the output.
    seed
        The seed of the split, the selector and the model.
    """
    from currl.supervised.row_selection import choose_rows
    from currl.supervised.tables import check_new_file, read_table

    check_new_file(out)
    target = target.strip()
    table = read_table(data, target, encoding=encoding, decimal=decimal, text={*ignore, *categorical})
    selection = choose_rows(
        table,
        target,
        size=size,
        tolerance=tolerance,
        method=method,
        model=model,
        kind=kind,
        held_out=held_out,
        ignore=ignore,
        seed=seed,
    )
    table.write(selection.rows, out)
    written = f"{len(selection.rows):,} of {len(table.records):,} rows"
    print(f"Wrote {written} to {out} (method: {selection.method}).", *_report(selection, model), sep="\n")


def _report(selection: "RowSelection", model: str) -> list[str]:
    size, held_out, lines = len(selection.rows), len(selection.held_out_rows), []
    for measure, chosen, everything, random in zip(
        selection.measures,
        selection.chosen_scores,
        selection.all_scores,
        selection.random_scores.T,
        strict=True,
    ):
        spread = f"mean of {len(random)}, from {random.min():.3f} to {random.max():.3f}"
        lines += [
            f"{measure.capitalize()} of the {model} model on {held_out:,} held-out rows:",
            f"  chosen rows    {size:>10,}  {chosen:6.3f}",
            f"  all rows       {selection.available:>10,}  {everything:6.3f}",
            f"  random subset  {size:>10,}  {random.mean():6.3f}  ({spread})",
        ]
        if chosen <= random.max():
            lines.append("The chosen rows did not beat every random subset of their size.")
    return lines + selection.notes
