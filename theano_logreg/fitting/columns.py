"""What a column holds: numbers, the levels of a category, or nothing that can be fitted."""

import datetime
import itertools
import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arguments import Array, Refusal, brief, listed, require_finite, row_name
from ..tables.cells import is_number, parse_number

MOST_LEVELS = 1000  # of text that is not declared a category
USUAL_LEVELS = 20  # beyond these, text must have two rows a level, and not be numbers
MOST_STRAYS = 3  # different words, such as 'unknown', in a column of numbers
MOST_DOSES = 5  # cells such as "10 mg" with more values than this are a measurement

_TIMES = datetime.date, datetime.time, datetime.timedelta, pd.Period
_DATE = re.compile(
    r"\d{1,4}([-/.])(\d\d?|[a-z]{3,9})\1\d{1,4}([ T].*)?|\d\d:\d\d(:\d\d)?|\d\d?:\d\d ?[ap]m"
    r"|\d\d? [a-z]{3,9}\.?,? \d{4}|[a-z]{3,9}\.? \d\d?, \d{4}",
    re.IGNORECASE,
)
# A number with a unit on one side. A band such as 20-24, or a place such as 2nd, is a level.
_QUANTITY = re.compile(
    r"(?!.*\d\D{0,3}(-|–|to)\D{0,2}\d|\d+(st|nd|rd|th)\b)"
    r"(\W{0,3}\d.*|(USD|EUR|GBP|INR|CHF|JPY|CAD|AUD|Rs\.?|kr\.?|R\$) ?\d.*|\D+ \d+[.,]\d+)"
)


def is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "fiub"


def _not_a_feature(problem: str, may_be_levels: bool = True) -> Refusal:
    if not may_be_levels:
        return Refusal(problem, "Drop it.", "Leave it out with --drop.")
    return Refusal(
        problem,
        'Drop it, convert it to numbers, or declare it with astype("category").',
        "Leave it out with --drop, edit it to plain numbers, or list it in --categorical.",
    )


class Factor(NamedTuple):
    """A column as its different values, since each pass over text is slow."""

    column: pd.Series
    codes: Array  # positions in `seen`, or −1 for a blank
    seen: list[Hashable]


def factor(column: pd.Series) -> Factor:
    found, seen = column.array.factorize()
    return Factor(column, found.astype(np.int32), seen.tolist())


def levels_of(text: Factor) -> list[Hashable] | None:
    """The levels of a categorical column, with the reference first; or None if it holds numbers."""
    column, found, values = text
    name = f"Column {brief(text.column.name)!r}"
    if not values:
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared = column.dtype.categories.tolist()
        seen = {*values}
        used = [level for level in declared if level in seen]
        # Keep the levels that have no rows, unless they are the many left behind by a filter.
        return list(dict.fromkeys([used[0], *(used if len(declared) > MOST_LEVELS else declared)]))
    rows = np.count_nonzero(found >= 0)
    is_time = column.dtype.kind in "mM" or isinstance(values[0], _TIMES)
    if is_time or all(_DATE.fullmatch(str(v)) for v in values[:USUAL_LEVELS]):
        raise _not_a_feature(f"{name} holds dates or times, which are not features.", False)
    if not any(isinstance(v, str | bytes) for v in values) and not _is_declared(column):
        return None
    numeric = np.array([is_number(str(v).strip()) for v in values])
    example = repr(brief(values[0]))
    if numeric.all():
        if len(values) > min(USUAL_LEVELS, max(3, rows / 2)) and not _is_declared(column):
            raise _not_a_feature(
                f"{name} holds {len(values):,} numbers as text, such as {example}."
            )
        return sorted(values, key=lambda v: parse_number(str(v).strip(), ".") or 0)
    words = list(itertools.compress(values, ~numeric))
    open_ended = len(words) == 1 and str(words[0]).endswith("+") and len(values) < USUAL_LEVELS / 2
    # A few words among many numbers are strays. So are marks such as "?" among any.
    few = len(words) <= MOST_STRAYS and numeric.sum() > 1
    marks = not re.search(r"\w", "".join(map(str, words)))
    outnumbered = (
        numeric.any()
        and len(words) <= USUAL_LEVELS / 2
        and numeric[found[found >= 0]].mean() >= 0.5
    )
    if not open_ended and (outnumbered or (few and (marks or numeric.sum() > USUAL_LEVELS / 2))):
        raise stray_word(column, column.name)
    if len(values) == rows > 3 or len(values) > min(max(USUAL_LEVELS, rows / 2), MOST_LEVELS):
        raise _not_a_feature(
            f"{name} has {len(values):,} different values in {rows:,} rows, such as {example}: it "
            "looks like names or IDs, not categories."
        )
    quantities = [v for v in values if _QUANTITY.fullmatch(str(v))]
    if len(quantities) > max(MOST_DOSES, len(values) / 2):
        raise _not_a_feature(f"{name} holds numbers with units, such as {brief(quantities[0])!r}.")
    return sorted(values, key=str)


def _is_declared(column: pd.Series) -> bool:
    """Whether it is an Arrow category."""
    return str(column.dtype).startswith("dictionary")


def as_numbers(column: pd.Series, name: Hashable) -> Array:
    if is_numeric(column.dtype):
        return column.to_numpy(np.float64)
    if column.dtype.kind in "cmM":
        raise ValueError(f"Column {name!r} should hold real numbers; got {column.dtype}.")
    try:
        return column.to_numpy(object, na_value=np.nan).astype(np.float64)
    except ValueError:
        raise stray_word(column, name) from None
    except TypeError as error:
        raise TypeError(f"Column {brief(name)!r} should hold numbers or text: {error}.") from None


def stray_word(column: pd.Series, name: Hashable) -> Refusal:
    """The error for the first cell of a column that is neither a number nor blank."""
    cells = column.dropna().unique()
    strays = [cell for cell in cells if not is_number(str(cell).strip())] or cells
    at = int(np.argmax(column.isin(strays)))
    return Refusal(
        f"Column {brief(name)!r} should hold numbers, but {row_name(column.index, at)} has "
        f"'{brief(column.iloc[at])}'.",
        'Correct it, drop that row, or declare the column with astype("category").',
        "Correct it, mark it as missing (--na), or list the column in --categorical.",
    )


def codes(text: Factor, name: Hashable, levels: list[Hashable]) -> Array:
    """Each row's position in `levels`."""
    column, found, seen = text
    if found.min() < 0:
        require_finite(np.where(found < 0, np.nan, 0), f"Column {name!r}", column.index)
    position = {level: k for k, level in enumerate(levels)}
    found = np.array([position.get(value, -1) for value in seen], np.int16).take(found)
    if found.min() < 0:
        at = int(np.argmin(found))
        raise ValueError(
            f"Column {name!r} has the level '{brief(column.iloc[at])}' in "
            f"{row_name(column.index, at)}, which the fit never saw. It knows {listed(levels)}."
        )
    return found
