"""What the text of a cell means: a number in one of two spellings, a word, or nothing."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import Array

# "None" is not among them: it is often a true level, as in "Treatment: None".
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL"]


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '’\xa0\u202f]\d{{3}})+|\d+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(rf"([-+−]?)(?:[$€£]\s?)?([-−]?)({digits})(?:\s?([%$€£]))?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _signed(text: str) -> str:
    """Accountants write −5.00 as (5.00) or 5.00-."""
    if text[:1] + text[-1:] == "()":
        return f"-{text[1:-1]}"
    return f"-{text[:-1]}" if text[-1:] == "-" and re.search("[.,]", text) else text


def parse_number(text: str, decimal: str) -> float | None:
    """The value of a cell, given the decimal mark. A currency sign is ignored; 12% is 0.12."""
    if not (match := _NUMBER[decimal].fullmatch(_signed(text))):
        return None
    sign, late_sign, digits, unit = match.groups()
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", digits).replace(",", "."))
    return value * (-1 if (late_sign or sign) in ("-", "−") else 1) / (100 if unit == "%" else 1)


def is_number(text: str) -> bool:
    text = _signed(text)
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def is_whole(column: pd.Series) -> bool:
    """Whether it holds floats that int64 would hold exactly."""
    if column.dtype.kind != "f":
        return False
    x = column.to_numpy()
    return bool((np.abs(x) < 2**53).all() and (x == np.rint(x)).all())


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves: 0,5 and 1.234,5 prove a comma; 1,234 proves nothing."""
    marked = {_signed(cell) for cell in cells if "." in cell or "," in cell}
    point, comma = (set(filter(pattern.fullmatch, marked)) for pattern in _NUMBER.values())
    return {mark for mark, proofs in [(".", point - comma), (",", comma - point)] if proofs}


def refuse_dot_thousands(text: pd.DataFrame) -> None:
    """Between semicolons, 1.200 beside 950 may well be twelve hundred."""
    for _, column in text.items():
        digits = column[:1000].dropna().str.strip(" -$€£")
        dotted = digits.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}")
        if dotted.any() and digits.str.fullmatch(r"\d{1,3}").any():
            raise _ambiguous(digits[dotted])


def _ambiguous(cells: pd.Series) -> ValueError:
    line, cell = next(cells.items())
    readings = " or ".join(f"{parse_number(cell.strip(), mark):g}" for mark in ".,")
    return ValueError(
        f"Column {cells.name!r} has {cell!r} on line {line}, which could mean {readings}. "
        "Save the file without thousands separators, and with a decimal point."
    )


def interpret(column: pd.Series, missing: list[str], decimal: str | None) -> pd.Series:
    """Make numbers of a text column that has nothing else; otherwise unify its spellings.

    `decimal` is the mark that the rest of the file suggests.
    """
    codes, seen = pd.factorize(column)
    cells = [str(cell).strip() for cell in seen]
    given = np.array([cell not in missing for cell in cells], bool)
    values: list[Any]
    if all(map(is_number, itertools.compress(cells, given))):
        values = _numbers(cells, column, codes, decimal)
        given &= ~pd.Index(values, dtype=object).isin({parse_number(mark, ".") for mark in missing})
    elif {cell.lower() for cell in itertools.compress(cells, given)} <= {"true", "false"}:
        values = [cell.lower() == "true" for cell in cells]
    else:
        values = _one_spelling(cells, np.bincount(codes[codes >= 0]))
    table = np.append(np.where(given, np.array(values, object), np.nan), np.nan)
    return pd.Series(table[codes], column.index, name=column.name).infer_objects()


def _numbers(cells: list[str], column: pd.Series, codes: Array, decimal: str | None) -> list[Any]:
    marks = decimal_marks(cells)
    # Unless this column or the file settles it, a cell must mean the same either way.
    readings = (
        list(marks) if len(marks) == 1 else [decimal] if decimal and not marks else [".", ","]
    )
    values: list[Any] = []
    for i, cell in enumerate(cells):
        found = {parse_number(cell, mark) for mark in readings} - {None}
        if len(found) > 1:
            raise _ambiguous(column[codes == i])
        values.append(found.pop() if found else cell)
    return values


def fold(word: object) -> str:
    """Words that differ only in case, spacing or width are one, except genotypes like Aa."""
    text = unicodedata.normalize("NFKC", " ".join(str(word).split()))
    return text if len(text) == 2 and text[0].lower() == text[1].lower() else text.casefold()


def _one_spelling(cells: list[str], counts: Array) -> list[str]:
    commonest = {fold(cells[i]): cells[i] for i in np.argsort(-counts, kind="stable")[::-1]}
    return [commonest[fold(cell)] for cell in cells]
