"""Turn a file into a DataFrame, once its layout is known."""

import csv
import io
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checks import listed
from .cells import MISSING, interpret, is_number
from .layout import SPACES, Layout, find_layout, records

_TOTALS = ("total", "totals", "grand total", "sum")
_SMALL = 5_000_000  # bytes; a larger file gets a second, line-by-line look only if it needs one


def read_table(
    path: str | os.PathLike[str], *, encoding: str = "utf-8", na: str | list[str] | None = None
) -> pd.DataFrame:
    """Read a table separated by commas, semicolons, tabs or spaces.

    A title, empty rows, a footer and an unnamed index column are left out. Without a header, the
    columns are x1, x2, …, y. `na` is text that marks a missing value, beside blanks, NA and NaN.
    """
    return File.open(path, encoding, na).table().reset_index(drop=True)


@dataclass
class File:
    content: bytes
    encoding: str
    missing: list[str]
    layout: Layout = Layout(",", ".", 0, None, 0)

    @classmethod
    def open(cls, path: Any, encoding: str, na: str | list[str] | None) -> "File":
        extra = [na] if isinstance(na, str) else [str(text) for text in na or []]
        # utf-8-sig is UTF-8 that skips a byte-order mark.
        codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        file = cls(Path(path).expanduser().read_bytes(), codec, MISSING + extra)
        try:
            text = file.content.decode(codec)
            if "\0" in text:
                raise UnicodeError("it has NUL characters")
            file.layout = find_layout(list(itertools.islice(file._text(), 200)), file.missing)
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{path} is not {encoding} text ({error}). Save a spreadsheet as CSV, or give the "
                "file's encoding, such as cp1252 or utf-16, with --encoding (encoding= in Python)."
            ) from None
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{path}: {error}") from None
        return file

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding)

    def table(self, *, as_text: bool = False, keep_blank: bool = False) -> pd.DataFrame:
        """The rows, indexed by line. `keep_blank` keeps rows of empty cells between the others."""
        layout, small = self.layout, len(self.content) < _SMALL
        options: dict[str, Any] = {"dtype": str, "na_values": [""]}
        if not as_text:
            options = {"na_values": self.missing, "decimal": layout.decimal or "."}
        table = self._parse(options)
        table.index = pd.RangeIndex(len(table), name="line") + layout.skip + 1
        if small or table.iloc[:, layout.width - 1].isna().any() or table.iloc[:, -1].notna().any():
            table = self._check_rows(table, keep_blank)
        table = self._without_footer(table)
        if table.empty:
            raise ValueError("The file has a header but no rows.")
        table = self._named(table.iloc[:, : layout.width])
        if as_text:
            return table
        for name, column in table.items():
            if column.dtype.kind == "O":
                table[name] = column = interpret(column, self.missing, layout.decimal)
            if column.dtype.kind == "f" and all(map(_is_whole, (column[:9], column))):
                table[name] = column.astype(np.int64)
        return table

    def _parse(self, options: dict[str, Any]) -> pd.DataFrame:
        text, layout = self._text(), self.layout
        for _ in range(layout.skip):
            text.readline()
        try:
            return pd.read_csv(
                text,
                sep=r"\s+" if layout.delimiter == SPACES else layout.delimiter,
                names=range(layout.width + 1),  # one spare, for a delimiter at the end of a line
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

    def _rows(self) -> list[tuple[int, int, bool]]:
        """Each row's line, its number of cells and whether any is filled. Refuses ragged rows."""
        delimiter, _, skip, _, width = self.layout
        found = []
        try:
            for line, cells in records(itertools.islice(self._text(), skip, None), delimiter):
                # Between spaces a blank leaves no trace, so there is no telling which cell it was.
                short = delimiter == SPACES and any(cells) and len(cells) < width
                if short or any(cells[width:]) or len(cells) > width + 1:
                    raise ValueError(
                        f"Line {line + skip} has {len(cells)} cells, but the table has {width} "
                        "columns. Look for a missing or extra delimiter, or text that needs quotes."
                    )
                found.append((line + skip, len(cells), any(cells)))
        except csv.Error as error:
            raise ValueError(f"The file is not a table: {error}. Is a quote left open?") from None
        return found

    def _check_rows(self, table: pd.DataFrame, keep_blank: bool) -> pd.DataFrame:
        lines, counts, filled = np.array(self._rows(), int).reshape(-1, 3).T
        if len(lines) != len(table):
            raise ValueError("The file is not a table: its quotes do not pair up.")
        keep = filled > 0
        if keep_blank and keep.any():
            between = (lines > lines[keep][0]) & (lines < lines[keep][-1])
            keep |= (counts > 1) | (between & (self.layout.width == 1))
        return table.set_axis(pd.Index(lines, name="line"))[keep]

    def _without_footer(self, table: pd.DataFrame) -> pd.DataFrame:
        """Drop a last row of totals, and notes that stand alone below the last full row."""
        tail = self.content[-2000:].decode(self.encoding, "ignore").splitlines()[1:]
        notes = {line.strip() for line in tail if self.layout.delimiter not in line}
        while len(table) > 1 and self.layout.width > 1:
            first = str(table.iat[-1, 0]).strip()
            is_total = first.casefold() in _TOTALS and (table[0] == table.iat[-1, 0]).sum() == 1
            if not is_total and (first not in notes or is_number(first)):
                break
            table = table[:-1]
        return table

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        header = [" ".join(name.split()) for name in self.layout.header or [""] * table.shape[1]]
        blank = [not name and table[j].isna().all() for j, name in enumerate(header)]
        if self.layout.header is None:
            blank = [all(blank[: j + 1]) or all(blank[j:]) for j in range(len(blank))]
        names = {j: name for j, name in enumerate(header) if not blank[j]}
        if self.layout.header is None:
            names = {j: f"x{i + 1}" for i, j in enumerate(names)} | {max(names, default=0): "y"}
        for j in list(names)[:-1]:
            if not re.fullmatch(r"|Unnamed: 0(\.\d+)?", names[j]):
                break
            del names[j]  # an index, as R and pandas write it
        columns = pd.Index([name or f"x{j + 1}" for j, name in names.items()])
        if not columns.is_unique:
            raise ValueError(f"The header repeats {listed(columns[columns.duplicated()])}.")
        return table[list(names)].set_axis(columns, axis=1)


def _is_whole(column: pd.Series) -> bool:
    values = column.to_numpy()
    return bool(((np.abs(values) < 2**53) & (values == np.rint(values))).all())
