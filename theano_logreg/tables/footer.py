"""Take notes and totals off the end of a table, and no row of its data."""

import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence

from .cells import is_number, parse_number
from .layout import Layout, records

MOST_LINES = 20  # of a footer
ROUNDED = 1e-3  # how far a total may be from the sum of cells that were rounded for show
_NOTE = re.compile(r"\"?(# |```|(sources?|notes?):)", re.IGNORECASE)
_TOTAL = re.compile(r"[\"']?((grand )?totals?|sum)\b", re.IGNORECASE)
_LONGER_LABEL = re.compile(_TOTAL.pattern + r"[^(]*\w", re.IGNORECASE)  # but not "Total (n = 9)"


def without_footer(body: str, layout: Layout, only_notes: bool) -> str:
    """`body` is the text below the header."""
    end = len(body)
    for _ in range(MOST_LINES):
        start = body.rfind("\n", 0, end) + 1
        line = body[start:end].strip()
        is_footer = not line or bool(_NOTE.match(line) and not _NOTE.match(body))
        if not (is_footer or only_notes) and layout.width > 1:
            alone = layout.delimiter not in line.replace("\t", layout.delimiter)
            is_words = alone and not is_number(line) and line[-1] != '"'
            is_total = bool(_TOTAL.match(line)) and _is_total(line, body[:start], layout)
            is_footer = is_words or is_total
        if not (is_footer and end):
            break
        end = max(start - 1, 0)
    return body[:end]


def _is_total(line: str, above: str, layout: Layout) -> bool:
    """A label that rows above have is a level. One such as "Total knee" needs a sum beside it."""

    def rows(text: str) -> Iterator[list[str]]:
        return (row for _, row in records(io.StringIO(text), layout.delimiter, layout.quote))

    label, *cells = next(rows(line))
    if label in above and any(row[:1] == [label] for row in rows(above)):
        return False
    if not _LONGER_LABEL.match(label):
        return True
    columns = list(itertools.zip_longest(*rows(above), fillvalue=""))[1:]
    return any(map(_is_sum, cells, columns, strict=False))


def _is_sum(cell: str, column: Sequence[str]) -> bool:
    for mark in ".,":
        total = parse_number(cell, mark) or 0
        values = [parse_number(each, mark) or 0 for each in column if total]
        if values and total > max(values) and math.isclose(total, sum(values), rel_tol=ROUNDED):
            return True
    return False
