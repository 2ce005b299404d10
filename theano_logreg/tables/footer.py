"""Take notes and totals off the end of a table, and no row of its data."""

import io
import itertools
import math
import re
from collections.abc import Iterator

from ..arguments import brief
from .cells import fold, is_number, parse_number
from .layout import Layout, records

MOST_LINES = 20  # of a footer
ROUNDED = 1e-3  # how far a total may be from the sum of cells that were rounded for show
_NOTE = re.compile(r"\"?(# |```|(sources?|notes?):)", re.IGNORECASE)
TOTAL = re.compile(r"[\"']?((grand )?totals?|sum)\b", re.IGNORECASE)
_PLAIN_TOTAL = re.compile(TOTAL.pattern + r"\W*(\(.*\d.*\))?", re.IGNORECASE)  # Total (n = 9)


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
            is_total = bool(TOTAL.match(line)) and _is_total(line, body[:start], layout)
            is_footer = is_words or is_total
        if not (is_footer and end):
            break
        end = max(start - 1, 0)
    return body[:end]


def _is_total(line: str, above: str, layout: Layout) -> bool:
    """A label that rows above have is a level. One such as "Total knee" goes by its numbers."""

    def rows(text: str) -> Iterator[list[str]]:
        return (row for _, row in records(io.StringIO(text), layout.delimiter, layout.quote))

    label, *cells = next(rows(line))
    may_recur = label.casefold() in above.casefold()  # far quicker than reading the rows
    is_level = may_recur and any(row and fold(row[0]) == fold(label) for row in rows(above))
    if is_level or not above.strip():
        return False
    if _PLAIN_TOTAL.fullmatch(label) or not any(cells):
        return True
    labels, *columns = itertools.zip_longest(*rows(above), fillvalue="")
    mark = "," if layout.marks == {","} else "."
    pairs = [
        (number, [x for each in column if (x := parse_number(each, mark)) is not None])
        for cell, column in zip(cells, columns, strict=False)
        if (number := parse_number(cell, mark)) is not None
    ]
    if any(itertools.starmap(_is_sum, pairs)) or all(map(is_number, filter(None, labels))):
        return True
    if all(itertools.starmap(_is_usual, pairs)):
        return False
    raise ValueError(
        f"The row {brief(label)!r} at the end of the file may be a total, or data. If it is a "
        "total, remove it. If it is data, move it higher up."
    )


def _is_sum(number: float, values: list[float]) -> bool:
    return math.isclose(number, sum(values), rel_tol=ROUNDED) and number > max(values, default=0)


def _is_usual(number: float, values: list[float]) -> bool:
    """Not far from the others, and no fraction among whole numbers, as their mean would be."""
    if not values:  # a count under a column of words
        return False
    low, high = min(values), max(values)
    is_near = 2 * low - high <= number <= 2 * high - low
    return is_near and (number.is_integer() or not all(x.is_integer() for x in values))
