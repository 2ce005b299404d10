"""Work out a file's delimiter, title lines and header from its first lines."""

import collections
import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .cells import MISSING, decimal_marks, is_number

SPACES = " "  # any run of spaces or tabs
Record = tuple[int, list[str]]  # the number of a row's last line, and its cells


class Layout(NamedTuple):
    delimiter: str
    decimal: str | None  # None if nothing in these lines tells
    skip: int  # the lines above the first row of data
    header: list[str] | None
    width: int


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, [cell.strip() for cell in row]


def find_layout(lines: list[str], missing: list[str]) -> Layout:
    tables = {d: [r for r in records(lines, d) if any(r[1])] for d in ("\t", ";", ",", "|", SPACES)}
    if not all(tables.values()):
        raise ValueError("The file is empty.")
    delimiter = max(tables, key=lambda d: _merit(tables[d], d))
    if not _merit(tables[delimiter], delimiter)[0]:
        delimiter = "\t"  # one column
    rows = tables[delimiter]
    skip, header = _find_header(rows, missing)
    body = [cells for line, cells in rows if line > skip]
    marks = decimal_marks(cell for cells in body for cell in cells)
    decimal = marks.pop() if len(marks) == 1 else "." if delimiter == "," else None
    if decimal is None and not marks:
        has_comma = any("," in cell and is_number(cell) for cells in body for cell in cells)
        decimal = "." if not has_comma else "," if delimiter == ";" else None
    return Layout(delimiter, decimal, skip, header, len(header) if header else _width(rows))


def _width(rows: list[Record]) -> int:
    """The commonest number of cells. Later rows win a tie, since titles come first."""
    return collections.Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]


def _merit(rows: list[Record], delimiter: str) -> tuple[float, float]:
    """How many rows a delimiter splits, and how cleanly. Ties go to the earlier delimiter."""
    late = rows[len(rows) // 2 :]
    cells = [cell for _, row in late for cell in row]
    splits = sum(len(row) > 1 for _, row in late) > len(late) / 2
    # With the wrong delimiter, the right one is left between the numbers in a cell.
    mixed = sum(not is_number(c) and bool(re.search(r"[;\t|]|\d[ ,]+[-\d]|\w,$", c)) for c in cells)
    if delimiter == SPACES:
        splits = splits and any(map(is_number, cells)) and not any(c.endswith(",") for c in cells)
        mixed += sum("," in cell and not is_number(cell) for cell in cells)
    even = sum(len(row) == _width(rows) for _, row in rows) / len(rows)
    return splits, even - (mixed > 0) * (0.3 + mixed / len(cells)) - 0.01 * (delimiter == SPACES)


def _find_header(rows: list[Record], missing: list[str]) -> tuple[int, list[str] | None]:
    """The lines to skip and the column names. A header is a row of words above the numbers."""
    width = _width(rows)
    if len(rows) == 1 and not any(map(is_number, rows[0][1])):
        return rows[0]
    full = [cells for _, cells in rows if len(cells) == width]
    columns = [
        [c for c in column if c not in missing] for column in zip(*full[1:] or full, strict=True)
    ]
    numeric = [2 * sum(map(is_number, c[len(c) // 2 :])) > len(c[len(c) // 2 :]) for c in columns]
    used = sum(map(bool, columns))
    above = 0
    for i, (line, cells) in enumerate(rows[:30]):
        if cells[0].startswith("# ") and len(cells) >= width > 1:  # as numpy.savetxt writes it
            cells = [cells[0][2:], *cells[1:]]
        elif cells[0] == "#" and len(cells) == width + 1:
            cells = cells[1:]
        if len(cells) == width - 1 > 1 and not any(map(is_number, cells)):
            # R leaves out the name of its index. Or every row but this ends in a delimiter.
            if not columns[-1]:
                cells = [*cells, ""]
            elif len(set(columns[0])) == len(columns[0]) and not any("." in c for c in columns[0]):
                cells = ["", *cells]
        role = _role(cells, columns, numeric, used)
        following = rows[i + 1][1] if i + 1 < len(rows) else []
        if (
            role == "header"
            and any(numeric)
            and _role(following, columns, numeric, used) == "header"
        ):
            # Of two rows of words, the first is a title if it reads like one; else the second
            # holds units or stray words, and is reported as such.
            role = (
                "title"
                if len(cells) != width
                or "" in cells[1:used]
                or rows[i + 1][0] > line + 1
                or width < 3
                or sum(map(is_number, cells))
                else role
            )
        if role == "header":
            return line, cells
        if role == "data":
            if above and (words := rows[i - 1][1]) and _could_be_header(words, width):
                raise ValueError(
                    f"Line {above} looks like a header of {len(words)} names, but the rows below "
                    f"have {width} cells. Check the delimiters, and quote names with spaces."
                )
            return above, None
        above = line
    raise ValueError("Found no table in the first 30 lines of the file.")


def _could_be_header(cells: list[str], width: int) -> bool:
    return len(cells) != width and len(cells) > 1 and all(cells) and not cells[0].startswith("#")


def _role(cells: list[str], columns: list[list[str]], numeric: list[bool], used: int) -> str:
    """Whether a row near the top is a 'title', the 'header' or 'data'."""
    filled = [cell for cell in cells if cell]
    if filled and all(is_number(cell) or cell in MISSING for cell in filled):
        counting = filled == [str(j) for j in range(len(filled))] and len(filled) > 1
        fractions = any(re.search(r"[.,]", cell) for column in columns[:-1] for cell in column)
        return "header" if counting and (fractions or not cells[0]) else "data"  # pandas' 0, 1, 2
    if len(cells) < len(columns) or 2 * len(filled) <= used or len(filled) == 1 < used:
        return "title"
    if len(cells) > len(columns) and any(map(is_number, cells)):
        return "data" if is_number(cells[0]) else "title"
    pairs = list(zip(cells, columns, numeric, strict=False))
    if not any(numeric):
        recurs = any(column.count(cell) for cell, column, _ in pairs if cell)
        return "data" if recurs else "header"
    over_numbers = [cell for cell, _, is_numeric in pairs if is_numeric]
    words = [cell for cell in over_numbers if cell not in MISSING and not is_number(cell)]
    years = [cell for cell in over_numbers if re.fullmatch(r"(19|20)\d\d", cell)]
    return "header" if words and sum(map(is_number, over_numbers)) == len(years) else "data"
