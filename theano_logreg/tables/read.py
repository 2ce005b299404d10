"""Turn a file into a DataFrame, once its layout is known."""

import io
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import Refusal, listed
from .cells import MISSING, interpret, is_number, is_whole, refuse_dot_thousands
from .footer import TOTAL, without_footer
from .layout import SPACES, Layout, find_layout, records

_SMALL = 5_000_000  # bytes; a larger file gets a second, line-by-line look only if it needs one


def read_table(
    path: str | os.PathLike[str], *, encoding: str = "utf-8", na: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Read a table separated by commas, semicolons, tabs or spaces.

    A title, empty rows, a footer and an unnamed index column are left out. Without a header, the
    columns are x1, x2, …, y.

    Args:
        path: a text file.
        encoding: the file's, such as "cp1252".
        na: one or more marks of a missing value, beside blanks and NA.

    >>> _ = Path("doses.csv").write_text("dose;cured\\n0,5;no\\n?;yes\\n1,5;yes\\n")
    >>> tl.read_table("doses.csv", na="?")["dose"].tolist()
    [0.5, nan, 1.5]
    """
    return File(path, encoding, na).table().reset_index(drop=True)


class File:
    """A table's text and layout.

    For a file of rows to predict, give the model's column `names` and the `decimal` mark of the
    file that it was fitted on. No row of such a file is left out, however empty, and its text
    keeps an index column, which may be all that tells its rows apart.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        encoding: str,
        na: str | Sequence[str] | None,
        names: Sequence[str] = (),
        decimal: str | None = None,
    ) -> None:
        extra = [] if na is None else na if isinstance(na, list | tuple) else [na]
        self.missing = MISSING + list(map(str, extra))
        self.every_row = bool(names)
        try:
            # Reading as text turns every kind of line end into \n.
            text = Path(path).expanduser().read_text(encoding).replace("\ufeff", "")
            if "\0" in text:
                raise UnicodeError("it has NUL characters")
            head = [line[0] for line in itertools.islice(re.finditer(r".*\n|.+", text), 100)]
            self.layout = layout = find_layout(head, self.missing, names)
        except (UnicodeError, LookupError) as error:
            raise Refusal(
                f"{path} is not {encoding} text ({error}). Save a spreadsheet as CSV, or give the "
                "file's encoding, such as cp1252 or utf-16,",
                "with encoding=.",
                "with --encoding.",
            ) from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        body = text[len("".join(head[: layout.skip])) :]
        self.body = without_footer(body, layout, only_notes=self.every_row).encode()

        # None leaves each column to prove its own mark, or to be refused if it is ambiguous.
        self.decimal = min(layout.marks) if len(layout.marks) == 1 else None
        if not layout.marks:
            commas = layout.delimiter == ";" and re.search(r"\d,\d", text)
            usual = "." if layout.delimiter == "," else "," if commas else None
            hints = {usual, decimal} - {None}
            self.decimal = hints.pop() if len(hints) == 1 else None

    def table(self, *, as_text: bool = False) -> pd.DataFrame:
        """The rows, indexed by their lines in the file."""
        layout = self.layout
        if as_text:
            table = self._parse(dtype=str, na_values=[""])
        else:
            table = self._parse(na_values=self.missing, decimal=self.decimal or ".")
        table.index = pd.RangeIndex(len(table), name="line") + layout.skip + 1
        last, spare = table.iloc[:, -2], table.iloc[:, -1]
        uneven = len(table) <= self.body.count(b"\n")
        doubtful = last.isna() | spare.notna() | last.eq((layout.header or [""])[-1])
        if len(self.body) < _SMALL or uneven or doubtful.any():
            kept = pd.Series(self._rows(), dtype=bool).rename_axis("line")
            if len(kept) != len(table):
                raise ValueError("The file is not a table: its quotes do not pair up.")
            table = table.set_axis(kept.index)[kept]
        if table.empty:
            raise ValueError("The file has a header but no rows.")
        table = self._named(table.iloc[:, :-1], with_index=as_text and self.every_row)
        if as_text:
            return table
        if self.decimal is None and layout.delimiter == ";":
            refuse_dot_thousands(self.table(as_text=True))
        for name, column in table.items():
            if column.dtype.kind == "O":
                table[name] = column = interpret(column, self.missing, self.decimal)
            if is_whole(column):
                table[name] = column.astype(np.int64)
        return table

    def _parse(self, **options: Any) -> pd.DataFrame:
        delimiter = self.layout.delimiter
        try:
            return pd.read_csv(
                io.BytesIO(self.body),
                sep=r"\s+" if delimiter == SPACES else delimiter,
                names=range(self.layout.width + 1),  # one spare, for a delimiter at a line's end
                quotechar=self.layout.quote,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                low_memory=False,
                **options,
            )
        except pd.errors.ParserError as error:
            self._rows()  # names the line, if one is too long
            reason = "A quote is never closed." if "EOF inside" in str(error) else str(error)
            raise ValueError(f"The file is not a table. {reason}") from None

    def _rows(self) -> dict[int, bool]:
        """Each row's line, and whether it is one to keep. Refuses ragged rows."""
        delimiter, quote, _, skip, header, width = self.layout
        found = {}
        lines = list(map(bytes.decode, io.BytesIO(self.body)))
        start = 0
        label = ""  # of the row before
        for line, cells in records(lines, delimiter, quote):
            if line > start + 1 and _are_rows(lines[start:line], cells, self.layout):
                raise ValueError(
                    f"A quote opens on line {start + skip + 1} and closes on line {line + skip}, "
                    "which makes one cell of whole rows. Remove those quotes."
                )
            # Between spaces a blank leaves no trace, so there is no telling which cell it was.
            short = delimiter == SPACES and any(cells) and len(cells) < width
            if short or any(cells[width:]) or len(cells) > width + 1:
                raise ValueError(
                    f"Line {line + skip} has {len(cells)} cells, but the table has {width} "
                    "columns. Look for a missing or extra delimiter, or text that needs quotes."
                )
            # Among rows to predict, and in a single column, an empty one is a missing value.
            is_row = any(cells) or self.every_row and (len(cells) > 1 or width == 1)
            # Where files were joined, the header comes again.
            is_header = cells == header and width > 1 and not all(map(is_number, cells))
            if is_header and TOTAL.match(label):
                raise ValueError(
                    f"Line {line + skip} repeats the header, below a total, as where files were "
                    "joined. Remove the totals."
                )
            label = cells[0] if any(cells) else label
            found[line + skip] = is_row and not is_header
            start = line
        return found

    def _named(self, table: pd.DataFrame, with_index: bool) -> pd.DataFrame:
        index: dict[int, str] = {}
        if self.layout.header is None:
            filled = np.flatnonzero(table.notna().any() | self.every_row)
            kept = range(filled[0], filled[-1] + 1) if len(filled) else table.columns
            names = {j: f"x{i + 1}" for i, j in enumerate(kept)} | {kept[-1]: "y"}
        else:
            header = enumerate(" ".join(name.split()) for name in self.layout.header)
            names = {j: name for j, name in header if name or table[j].notna().any()}
            unnamed = re.compile(r"|Unnamed: 0(\.\d+)?").fullmatch  # an index, from R or pandas
            index = dict(itertools.takewhile(lambda item: unnamed(item[1]), names.items()))
            names = {j: name for j, name in names.items() if j not in index}
        columns = pd.Index([name or f"x{j + 1}" for j, name in names.items()])
        if not columns.is_unique:
            raise ValueError(f"The header repeats {listed(columns[columns.duplicated()])}.")
        shown = (index if with_index else {}) | dict(zip(names, columns, strict=True))
        return table[list(shown)].set_axis(list(shown.values()), axis=1)


def _are_rows(lines: list[str], cells: list[str], layout: Layout) -> bool:
    """Whether, but for the quotes, most of these lines would be rows like the one they make."""
    rows = [row for _, row in records(lines, layout.delimiter, "\0") if len(row) == layout.width]
    alike = [row for row in rows if any(map(is_number, row)) >= any(map(is_number, cells))]
    return layout.width > 1 and len(alike) > max(1, len(lines) / 2)
