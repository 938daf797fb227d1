"""Delimited text tables, read so that their rows can be written back exactly as they were."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from currl.errors import CurrlError, unknown

MAX_BYTES = 2_000_000_000
DELIMITERS = ",;\t|"
TITLE_LINES = 50  # how far down the header may be
SAMPLED_ROWS = 2000  # that decide the decimal mark
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "?", "-"]
TOTAL = re.compile(r'\W*(grand )?(totals?|sum|mean|average)[ :"]*[,;\t|]', re.IGNORECASE)
UNITS = r"[\s%$€£¥'’]"  # spaces and apostrophes group digits


def _number_pattern(decimal: str) -> re.Pattern[str]:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?")


NUMBER = {decimal: _number_pattern(decimal) for decimal in ".,"}


@dataclass(frozen=True)
class Table:
    path: Path
    encoding: str
    header: str  # as in the file, like each of `records`
    records: list[str]
    lines: np.ndarray  # where each record starts in the file, from 1
    frame: pd.DataFrame  # float columns, and text columns with plain single spaces; missing cells are NaN

    def write(self, rows: np.ndarray, out: Path) -> None:
        """Write the header and `rows`, in the table's order, to a new file."""
        check_new_file(out)
        text = self.header + "".join(self.records[row] for row in np.sort(rows))
        try:
            with out.open("xb") as file:
                file.write(text.encode(self.encoding))
        except OSError as error:
            raise CurrlError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None


def check_new_file(out: Path) -> None:
    if out.exists() or out.is_symlink():
        raise CurrlError(f"{out} already exists, and is never overwritten. Choose another --out.")
    if not out.parent.is_dir():
        raise CurrlError(f"There is no folder {out.parent} to write {out.name} in. Create it first.")


def read_table(
    path: Path,
    column: str,
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    text: Collection[str] = (),
) -> Table:
    """Read a table whose header names `column`, which is how the header and the delimiter are found.

    Its letter case may differ. Title lines and empty rows are skipped. The columns in `text` are never
    read as numbers.
    """
    lines = _read_lines(path, encoding)
    mark = "\ufeff" if lines[0].startswith("\ufeff") else ""
    lines[0] = lines[0].removeprefix(mark)
    first, delimiter = _find_header(path, lines, column)
    parsed = _records(path, lines, first, delimiter)
    _, header, names = next(parsed)
    names = [name.strip() for name in names]
    if column not in names:
        names = [column if name.casefold() == column.casefold() else name for name in names]
    if twice := [name for name, count in pd.Series(names).value_counts().items() if name and count > 1]:
        raise CurrlError(f"The header of {path} has two columns named {twice[0]!r}. Rename one.")
    for name in text:
        if name not in names:
            raise unknown("column", name, filter(None, names))
    width = max(at for at, name in enumerate(names, 1) if name)  # a trailing delimiter adds no column
    starts, records = [], []
    sample: set[str] = set()
    for start, record, cells in parsed:
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise CurrlError(
                f"Line {start} of {path} has {len(cells)} cells, but the header has {width}: "
                f"{record.strip()[:60]!r}. Remove the line if it is a note, write missing cells as empty "
                f"ones, and quote cells that hold {delimiter!r}."
            )
        if record.strip() != header.strip():  # tables joined end to end repeat it
            starts.append(start)
            records.append(record)
            if len(records) <= SAMPLED_ROWS:
                sample.update(cell for name, cell in zip(names, cells, strict=False) if name not in text)
    if not records:
        raise CurrlError(f"{path} has a header but no rows.")
    if TOTAL.match(records[-1]) and not any(map(TOTAL.match, records[:-1])):
        raise CurrlError(
            f"Line {starts[-1]} of {path} sums up the table: {records[-1].strip()[:60]!r}. Remove it."
        )
    decimal = decimal or _decimal_mark(path, sample, delimiter)
    # A column without a name is an index that was saved with the table.
    named = [at for at, name in enumerate(names) if name]
    frame = pd.read_csv(
        io.BytesIO("".join(records).encode()),
        sep=delimiter,
        header=None,
        usecols=named,
        dtype={names.index(name): str for name in text},
        decimal=decimal,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    ).set_axis([names[at] for at in named], axis=1)
    table = Table(path, encoding, mark + header, records, np.array(starts), frame)
    for name in frame:
        frame[name] = _typed(table, name, decimal, name in text)
    return table


def _read_lines(path: Path, encoding: str) -> list[str]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CurrlError(f"{path} is over {MAX_BYTES / 1e9:g} GB, the limit. Take a sample of it first.")
        with path.open(encoding=encoding, newline="") as file:
            lines = file.readlines()
    except OSError as error:
        raise CurrlError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, LookupError) as error:
        raise CurrlError(
            f"Cannot read {path} as {encoding} text ({error}). Save it as CSV in UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    if not lines:
        raise CurrlError(f"{path} is empty.")
    return lines


def _records(
    path: Path, lines: list[str], first: int, delimiter: str
) -> Iterator[tuple[int, str, list[str]]]:
    """The line number, text and cells of each row that is not empty. A quoted cell may span lines."""
    reader = csv.reader(
        itertools.islice(lines, first, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    start = first
    try:
        for cells in reader:
            end = first + reader.line_num
            if any(map(str.strip, cells)):
                yield start + 1, "".join(lines[start:end]), cells
            start = end
    except csv.Error as error:
        raise CurrlError(
            f"Line {start + 1} of {path} is not valid CSV ({error}). Check its quotes."
        ) from None


def _find_header(path: Path, lines: list[str], column: str) -> tuple[int, str]:
    """The line and delimiter that split off `column` as a name, with the most other names."""
    splits = [
        (
            [
                cell.strip()
                for cell in next(csv.reader([line[:100_000]], delimiter=mark, skipinitialspace=True))
            ],
            at,
            mark,
        )
        for at, line in enumerate(lines[:TITLE_LINES])
        for mark in DELIMITERS
    ]
    # The first name counts even if it is empty, as that of a saved index is. Of equals, the top line wins.
    splits.sort(key=lambda split: -sum(map(bool, split[0][1:])))
    for names, at, delimiter in splits:
        if column and column.casefold() in map(str.casefold, names) and len(names) > 1:
            return at, delimiter
    if sum(map(bool, splits[0][0])) < 2:
        raise CurrlError(f"{path} is not a table with commas, semicolons, tabs or bars between its columns.")
    raise unknown("column", column, filter(None, splits[0][0]))


def _bare(cells: pd.Series) -> pd.Series:
    """Cells without units, and with a plain minus for the typographer's and the accountant's."""
    cells = cells.str.replace(UNITS, "", regex=True).str.replace("−", "-")
    return cells.str.replace(r"^\((.*)\)$|^(.+)-$", r"-\1\2", regex=True)


def _decimal_mark(path: Path, sample: set[str], delimiter: str) -> str:
    cells = _bare(pd.Series(sorted(cell for cell in sample if "," in cell or "." in cell), dtype=object))
    point, comma = (cells.str.fullmatch(NUMBER[mark]).astype(bool) for mark in ".,")
    votes = (point & ~comma).sum() - (comma & ~point).sum()
    doubtful = cells[point & comma & (cells.str.contains(",") | (delimiter == ";"))]
    if votes == 0 and len(doubtful):
        raise CurrlError(
            f"In {path}, the mark in {doubtful.iloc[0]!r} could be a decimal mark or group thousands. "
            "Say which is the decimal mark, with --decimal . or --decimal ,"
        )
    return "," if votes < 0 else "."


def _typed(table: Table, name: str, decimal: str, keep_text: bool) -> pd.Series:
    column = table.frame[name]
    if column.dtype.kind not in "iuf":
        # Work on the distinct cells: a column of categories has few.
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        cells = pd.Series(distinct, dtype=object).fillna("").map(lambda cell: " ".join(str(cell).split()))
        cells = cells if keep_text else _as_numbers(table, name, cells, codes, decimal)
        column = cells.mask(cells.isin([""] if keep_text else MISSING)).take(codes).set_axis(column.index)
    if column.dtype.kind not in "iuf":
        return column
    huge = np.abs(column.to_numpy(float)) > np.finfo(np.float32).max
    if huge.any():
        raise CurrlError(
            f"Line {table.lines[huge.argmax()]} of {table.path}: {column.iloc[huge.argmax()]} in column "
            f"{name!r} is infinite or too large. Correct the cell, or empty it."
        )
    return column.astype(float)


def _as_numbers(table: Table, name: str, cells: pd.Series, codes: np.ndarray, decimal: str) -> pd.Series:
    """`cells` as floats if all are numbers or missing, and unchanged if they are categories."""
    bare = _bare(cells)
    is_number = bare.str.fullmatch(NUMBER[decimal]).astype(bool)
    strays = ~is_number & ~cells.isin(MISSING)
    if not strays.any():
        plain = bare.str.replace("," if decimal == "." else ".", "").str.replace(",", ".")
        return plain.where(is_number).astype(float)
    # A few numbers among words are categories, such as 1, 2, "more". Many are a damaged column of numbers.
    numbers = (is_number | bare.str.fullmatch(NUMBER["," if decimal == "." else "."]).astype(bool)).sum()
    if numbers > max(10, len(cells) / 2):
        row = strays.to_numpy()[codes].argmax()
        raise CurrlError(
            f"Line {table.lines[row]} of {table.path}: {cells[codes[row]]!r} in column {name!r} is not a "
            f"number with the decimal mark {decimal!r}, as the other cells are. Correct or empty the cell, "
            f"or pass --categorical {name!r} or --ignore {name!r}."
        )
    return cells
