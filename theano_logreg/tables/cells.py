"""What the text of a cell means: a number in one of two spellings, a word, or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

# "None" is not among them: it is often a true level, as in "Treatment: None".
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL"]


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '’\xa0\u202f]\d{{3}})+|\d+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(rf"([-+−]?)(?:[$€£]\s?)?([-−]?)({digits})(?:\s?([%$€£]))?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _signed(text: str) -> str:
    """Accountants write −5 as (5) or 5-."""
    return f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else re.sub(r"(.+)-$", r"-\1", text)


def number(text: str, decimal: str) -> float | None:
    """The value of a cell, given the decimal mark. A currency sign is ignored; 12% is 0.12."""
    if not (match := _NUMBER[decimal].fullmatch(_signed(text))):
        return None
    sign, late_sign, digits, unit = match.groups()
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", digits).replace(",", "."))
    return value * (-1 if (late_sign or sign) in ("-", "−") else 1) / (100 if unit == "%" else 1)


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(_signed(text)) for pattern in _NUMBER.values())


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves: 0,5 and 1.234,5 prove a comma, but 1,234 proves nothing."""
    marks = set()
    for cell in cells:
        fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(_signed(cell))]
        marks.update(fits if len(fits) == 1 else [])
    return marks


def interpret(column: pd.Series, missing: list[str], decimal: str | None) -> pd.Series:
    """Make numbers of a text column that is mostly numbers; otherwise unify its spellings.

    `decimal` is the mark that the rest of the file suggests. A stray word is left in place.
    """
    codes, seen = pd.factorize(column)
    cells = [str(cell).strip() for cell in seen]
    counts = np.bincount(codes[codes >= 0], minlength=len(cells))
    given = np.array([cell not in missing for cell in cells], bool)
    numeric = np.array([is_number(cell) for cell in cells], bool) & given
    values: list[Any]
    if 2 * counts[numeric].sum() > counts[given].sum() or not given.any():
        values = _numbers(cells, column, codes, decimal)
    else:
        values = _one_spelling(cells, counts)
    table = np.append(np.where(given, np.array(values, object), np.nan), np.nan)
    return pd.Series(table[codes], column.index, name=column.name).infer_objects()


def _numbers(cells: list[str], column: pd.Series, codes: Any, decimal: str | None) -> list[Any]:
    marks = decimal_marks(cells)
    # Unless this column or the file settles it, a cell must mean the same either way.
    readings = (
        list(marks) if len(marks) == 1 else [decimal] if decimal and not marks else [".", ","]
    )
    values: list[Any] = []
    for i, cell in enumerate(cells):
        found = {number(cell, mark) for mark in readings} - {None}
        if len(found) > 1:
            raise ValueError(
                f"Column {column.name!r} has {cell!r} on line {column.index[np.argmax(codes == i)]}"
                f", which could mean {' or '.join(f'{v:g}' for v in sorted(found))}. "  # type: ignore[type-var]
                "Save the file with a decimal point and no thousands separators."
            )
        values.append(found.pop() if found else cell)
    return values


def fold(word: Any) -> str:
    """Words that differ only in case or spacing are one word, except genotypes such as Aa."""
    text = unicodedata.normalize("NFC", " ".join(str(word).split()))
    return text if len(text) == 2 and text[0].lower() == text[1].lower() else text.casefold()


def _one_spelling(cells: list[str], counts: Any) -> list[str]:
    commonest = {fold(cells[i]): cells[i] for i in np.argsort(-counts, kind="stable")[::-1]}
    return [commonest[fold(cell)] for cell in cells]
