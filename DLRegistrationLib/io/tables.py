"""Tables as people and spreadsheets save them: any usual separator, letter case, empty rows, a title on top."""

import csv
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from ..words import Table, as_cell

_MOST_BYTES = 50_000_000
_MOST_TITLE_LINES = 50
_SUMMARIES = {"total", "sum", "mean", "average", "sd"}
_UNIT = re.compile(r"[_\W]*mm\W*$")


@dataclass(frozen=True)
class Row:
    where: str  # the file and line, for messages
    cells: dict[str, str]  # by column, in lower case with underscores
    titles: dict[str, str] = field(default_factory=dict)  # each column's name as it was written
    problem: str = ""  # only in a table that is read leniently

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def is_summary(self) -> bool:
        """Such as a spreadsheet adds below the rows."""
        return any(cell.casefold().strip(":") in _SUMMARIES for cell in self.cells.values())


Found = tuple[Sequence[str], list[Row]]


def read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES // 10**6} MB, which is the limit for a table.")
        return path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def read_table(path: Path, *headers: Sequence[str], lenient: bool = False) -> Found:
    """The first of `headers` whose columns the table has, and its rows."""
    if table := table_in(path, read_lines(path), *headers, lenient=lenient):
        return table
    raise InputError(f"{path} has no header line with the columns {' or '.join(', '.join(h) for h in headers)}.")


def table_in(path: Path, lines: list[str], *headers: Sequence[str], lenient: bool = False) -> Found | None:
    try:
        for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
            for separator in ",;\t| ":
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                columns = [_column(cell) for cell in cells]
                found = next((header for header in headers if set(header) <= set(columns)), None)
                # A title can have the columns' names among its words.
                if found and (separator != " " or len(line.split()) <= len(found) + 1):
                    return found, _rows(path, lines, number, separator, cells, lenient)
    except csv.Error as error:
        raise InputError(f"{path} is not a well-formed table: {error}.") from error
    return None


def _column(cell: str) -> str:
    return re.sub(r"[_\W]+", "_", _UNIT.sub("", cell.casefold())).strip("_")


def _rows(
    path: Path, lines: list[str], header_line: int, separator: str, header: list[str], lenient: bool
) -> list[Row]:
    columns = list(map(_column, header))
    titles = dict(zip(columns, header, strict=True))
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path} has the column '{twice[0]}' twice.")
    rows = []
    body = lines[header_line + 1 :]
    # A stray quote must not swallow the rows below it.
    for first, part in enumerate(
        [[line] for line in body] if lenient and not _is_well_quoted(body, separator) else [body]
    ):
        reader = csv.reader(part, delimiter=separator, skipinitialspace=True)
        for line in reader:
            cells, where = [cell.strip() for cell in line], f"{path}, line {header_line + 1 + first + reader.line_num}"
            is_comment, problem = not any(cells[1:]) and "".join(cells).startswith("#"), ""
            if any(cells[len(columns) :]) and not is_comment:
                problem = f"{where} has more cells than the header. Put quotes around a cell that holds '{separator}'."
            if problem and not lenient:
                raise InputError(problem)
            if any(cells) and not is_comment and [_column(cell) for cell in cells] != columns:
                rows.append(Row(where, dict(zip(columns, cells, strict=False)), titles, problem))
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    return rows


def _is_well_quoted(lines: list[str], separator: str) -> bool:
    with suppress(csv.Error):
        return bool(list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)))
    return False


def numbers(rows: list[Row], columns: Collection[str]) -> list[list[float]]:
    """With a decimal point or a decimal comma. A table that has both might be grouping thousands, so it is refused."""
    mark = "." if any("." in row[column] for row in rows for column in columns) else ","
    pattern = re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d\d?)?", re.IGNORECASE)

    def number(row: Row, column: str) -> float:
        text = row[column].replace("\N{MINUS SIGN}", "-")
        if not pattern.fullmatch(text):
            raise InputError(f"{row.where}: '{row[column]}' in the column {column} is not a plain number.")
        return float(text.replace(",", "."))

    return [[number(row, column) for column in columns] for row in rows]


def write_table(table: Table, path: Path) -> None:
    rows = [list(table), *([as_cell(cell) for cell in row] for row in zip(*table.values(), strict=True))]
    # A spreadsheet takes text for UTF-8 only after a byte-order mark, which other readers do not expect.
    with path.open("w", newline="", encoding="utf-8" if str(rows).isascii() else "utf-8-sig") as file:
        csv.writer(file).writerows(rows)
