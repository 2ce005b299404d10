"""Work out a file's delimiter, title lines and header from its first lines."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .cells import decimal_marks, is_number

SPACES = " "  # any run of spaces or tabs
DELIMITERS = ("\t", ";", ",", "|", SPACES)  # the earlier wins a tie
type Record = tuple[int, list[str]]  # the number of a row's last line, and its cells
_SINGLE_QUOTED = re.compile(r"(^|[\n\t;,|] *)'[^'\n]*'( *[\n\t;,|]| '| \d|$)")
csv.field_size_limit(2**31 - 1)  # the wrong delimiter makes one vast cell of a line


class Layout(NamedTuple):
    delimiter: str
    quote: str
    marks: set[str]  # the decimal marks that these lines prove
    skip: int  # the lines above the first row of data
    header: list[str] | None
    width: int


def records(lines: Iterable[str], delimiter: str, quote: str) -> Iterator[Record]:
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, [cell.strip() for cell in row]


def find_layout(lines: list[str], missing: list[str], names: Sequence[str] = ()) -> Layout:
    """`names` are columns that the file is expected to have. A row with them all is the header."""
    wrapped = _SINGLE_QUOTED.search("".join(lines[:1] + lines[-1:]))
    quote = "'" if wrapped and '"' not in "".join(lines) else '"'
    tables = {d: [row for row in records(lines, d, quote) if any(row[1])] for d in DELIMITERS}
    if not all(tables.values()):
        raise ValueError("The file is empty.")
    named = [
        (d, row)
        for d, rows in tables.items()
        for row in rows[:30]
        if names and {*names} <= {*row[1]}
    ]
    delimiter = named[0][0] if named else max(tables, key=lambda d: _merit(tables[d], d))
    top = _Top(tables[delimiter], missing, lines[-1].startswith(quote))
    skip, header = named[0][1] if named else top.header()
    if named and header and header[1:]:
        header = top.aligned(header)
    body = [row for row in top.rows if row[0] > skip]
    if header and body and re.fullmatch(r"[-=:+]{3,}", "".join(body[0][1])) and len(header) > 1:
        skip = body[0][0]  # the header is underlined
    marks = decimal_marks(cell for _, cells in body for cell in cells)
    return Layout(delimiter, quote, marks, skip, header, len(header or ()) or top.width)


def _width(rows: list[Record]) -> int:
    """The commonest number of cells in the later rows, which are past any title."""
    late = rows[len(rows) // 2 :]
    return collections.Counter(len(cells) for _, cells in late).most_common(1)[0][0]


def _merit(rows: list[Record], delimiter: str) -> float:
    """How evenly a delimiter splits the rows, and into how many numbers; 0 if it does not."""
    late = rows[len(rows) // 2 :]
    width = _width(rows)
    cells = [cell for _, row in late for cell in row if cell]
    numbers = sum(map(is_number, cells)) / len(cells)
    others = sum(bool(re.search("[,;|]", c)) and (c[-1] == "," or not is_number(c)) for c in cells)
    # Text has spaces too, so to split at those takes numbers, and no other delimiter.
    if width == 1 or delimiter == SPACES and (not numbers or others >= len(late)):
        return 0
    return round(sum(len(row) == width for _, row in rows) / len(rows) + numbers, 6)


class _Top:
    """The first rows of a file, and what its columns seem to hold."""

    def __init__(self, rows: list[Record], missing: list[str], quoted: bool) -> None:
        self.rows = rows
        self.missing = missing
        self.quoted = quoted
        self.width = _width(rows)
        full = [cells for _, cells in rows[1:] or rows if len(cells) == self.width]
        self.columns = [[c for c in cells if c not in missing] for cells in zip(*full, strict=True)]
        halves = [column[len(column) // 2 :] for column in self.columns]
        self.numeric = [2 * sum(map(is_number, half)) > len(half) for half in halves]

    def header(self) -> tuple[int, list[str] | None]:
        """The lines to skip, and the names: the last row above the data that could be names."""
        if len(self.rows) == 1 and not any(map(is_number, self.rows[0][1])):
            return self.rows[0]
        above: list[Record] = []
        for line, cells in self.rows[:30]:
            if self._is_data(cells, after_names=any(self._is_names(c) for _, c in above)):
                break
            above.append((line, self.aligned(cells)))
        else:
            if len(self.rows) > 30:
                raise ValueError("Found no table in the first 30 lines of the file.")
        if names := [(line, cells) for line, cells in reversed(above) if self._is_names(cells)]:
            return min(names, key=lambda row: row[1].count(""))
        # With no header, only a line that starts with text can be a title.
        titles = [(line, cells) for line, cells in above if cells[0] and not is_number(cells[0])]
        line, cells = titles[-1] if titles else (0, [""])
        if len(cells) > self.width and any(len(c) == len(cells) for n, c in self.rows if n > line):
            return line, cells  # most rows leave off their last cells, which are blank
        if len(cells) > 1 and all(cells) and not cells[0].startswith("#"):
            raise ValueError(
                f"Line {line} looks like a header of {len(cells)} names, but the rows below have "
                f"{self.width} cells. Check the delimiters, and quote any name with a space in it."
            )
        return line, None

    def aligned(self, cells: list[str]) -> list[str]:
        """A row of names, adjusted for the habits of NumPy, R and spreadsheets."""
        if cells[0].startswith("#") and len(cells) > 1 and cells[0] != "#":
            cells = [re.sub("^# (?!of )", "", cells[0]), *cells[1:]]
        elif cells[0] == "#" and len(cells) == self.width + 1:
            cells = cells[1:]
        if not any(self.columns[len(cells) :]) and len(cells) > 1:  # rows end in spare delimiters
            return cells + [""] * (self.width - len(cells))
        if len(cells) == self.width - 1 > 1:  # R gives its index no name
            index = self.columns[0]
            counts = any(index == [str(i + k) for i in range(len(index))] for k in (0, 1))
            if counts or (len({*index}) == len(index) and (self.quoted or not self.numeric[0])):
                return ["", *cells]
        return cells

    def _words(self, cells: list[str]) -> int:
        """How many cells have words where the rows below have numbers."""
        pairs = zip(cells, self.numeric, strict=False)
        return sum(n and cell not in self.missing and not is_number(cell) for cell, n in pairs)

    def _numbers_are_names(self, cells: list[str]) -> bool:
        """As in 0, 1, target or in country, 2019, 2020."""
        numbers = [cell for cell in cells if is_number(cell)]
        if not all(cell.isdecimal() for cell in numbers):
            return False
        first = int(numbers[0])
        counting = numbers == [str(first + i) for i in range(len(numbers))]
        counting = counting and (len(numbers) > 1 or cells[0] == "0") and first < 2
        if self._words(cells):
            return counting or all(1900 <= int(cell) < 2100 for cell in numbers)
        # 0, 1, 2 could be data, unless the columns below hold fractions or other labels.
        below = [(cell, c) for cell, c in zip(cells, self.columns, strict=True) if cell in numbers]
        fractions = first == 0 and any(re.search("[.,]", "".join(c)) for _, c in below)
        no_label = any(1 < len({*c}) <= len(c) * 2 / 3 and cell not in c for cell, c in below[-1:])
        return counting and len(numbers) > 1 and (fractions or no_label or not cells[0])

    def _is_data(self, cells: list[str], after_names: bool) -> bool:
        numbers = sum(map(is_number, cells))
        if len(cells) != self.width:
            return numbers == len(cells) > 1
        if numbers and self._numbers_are_names(cells) and not after_names:
            return False
        # A level recurs in its column, and a name does not. Only the first row is not counted.
        itself = cells is not self.rows[0][1]
        levels = zip(cells, self.columns, self.numeric, strict=True)
        recurs = [column.count(cell) > itself for cell, column, n in levels if cell and not n]
        if recurs and all(recurs) and self._words(cells) < 2:
            return True
        if not any(self.numeric):
            return after_names or any(recurs)
        values = itertools.compress(cells, self.numeric)
        given = any(is_number(cell) or (cell and cell in self.missing) for cell in values)
        alone = sum(map(bool, cells)) == 1 < sum(map(bool, self.columns))
        return given and (after_names or not alone)

    def _is_names(self, cells: list[str]) -> bool:
        """Not a title padded with blanks, nor a row of units or of marks for missing values."""
        if len(cells) < self.width or any(cells[self.width :]):
            return False
        if any(self.numeric) and not self._words(cells) and not any(map(is_number, cells)):
            return False
        most = max(map(len, self.columns), default=0)  # a column of a few spilt cells has no name
        names = [cell for cell, c in zip(cells, self.columns, strict=False) if 2 * len(c) > most]
        filled = sum(bool(re.match(r"(?![(\[]).*\w", name)) for name in names)
        return filled >= max(len(names) - (not cells[0] or len(names) > 2), 1)
