"""Choose the target, the features and the usable rows of a table for the command line."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..checks import listed
from ..fitting.design import Design, NotAFeature, stray_word
from ..tables.cells import fold

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-]|user|patient|customer|subject|student|passenger)?id"
    r"|row[ _.]?(names?|number)|index|patient|subject|participant|case|n[or]\.?|#)|.*[a-z]I[dD]"
)


def column_names(table: pd.DataFrame, text: str | None, option: str) -> list[str]:
    """The columns that an option lists. A name that has a comma in it may stand alone."""
    if text is None:
        return []
    names = [text] if text in table else [name.strip() for name in text.split(",")]
    if unknown := [repr(name) for name in names if name not in table]:
        raise ValueError(
            f"{option}: there is no column {listed(unknown)}. The file has {listed(table, 30)}."
        )
    return list(dict.fromkeys(names))


def choose_target(table: pd.DataFrame, has_header: bool, taken: list[str]) -> str:
    if not has_header:
        return str(table.columns[-1])
    free = [name for name in table if name not in taken]
    # A glance at the top rules out most columns of a long file.
    pairs = [name for name in free if table[name][:100].nunique() <= 2 == table[name].nunique()]
    if len(pairs) == 1:
        return str(pairs[0])
    if pairs:
        raise ValueError(f"Choose the target with --target. Candidates: {listed(pairs, 30)}.")
    counts = table[free].nunique().sort_values(kind="stable")
    raise ValueError(
        "No column has exactly two values. Choose the target with --target. Candidates: "
        f"{listed(f'{name} ({count} values)' for name, count in counts.items())}."
    )


def refuse_numbered_rows(table: pd.DataFrame) -> None:
    """An ID that is a number would be fitted without complaint, and mean nothing."""
    for name, column in table.items():
        top = column[:1000].dropna()
        if column.dtype.kind not in "if" or (top % 1).any() or top.nunique() < 0.9 * len(top):
            continue
        counts = len(column) >= 30 and table.shape[1] > 1 and (np.diff(column) == 1).all()
        if _ID_NAME.fullmatch(str(name)) or (counts and column.iloc[0] in (0, 1)):
            raise NotAFeature(
                f"Column {name!r} looks like an ID or a row number (if it is a measurement, "
                "list it in --features)."
            )


def tidy(column: pd.Series) -> pd.Series:
    """Once blanks are gone, 2.0 can be the level 2 again."""
    column = column.infer_objects()
    if column.dtype.kind == "f" and (column % 1 == 0).all():
        return column.astype(np.int64)
    return column


def as_categories(column: pd.Series, typed: pd.Series) -> pd.Series:
    """Levels sort as numbers if they all are, but the version 3.10 is not the version 3.1."""
    column, typed = tidy(column), typed.str.strip()
    if column.dtype == object or (column.dtype.kind == "f" and typed.nunique() > column.nunique()):
        column = typed
    return column.astype("category")


def as_target(column: pd.Series) -> pd.Series:
    """Labels in an order that does not depend on their capitals: "no" comes before "Yes"."""
    column = tidy(column)
    if column.dtype.kind == "O":
        column = column.map(_plain)
        if sorted(seen := column.unique()) != sorted(seen, key=str.casefold):
            return column.str.lower()
    return column


def _plain(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def new_rows(table: pd.DataFrame, typed: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The model's columns of another file, in its spelling, with NaN for unusable cells."""
    if missing := [name for name in design.columns if name not in table]:
        raise ValueError(f"It lacks the column(s) {listed(missing)}; it has {listed(table)}.")
    X = table[design.columns].copy()
    for j, name in enumerate(design.columns):
        if j in design.levels:
            known = {fold(_plain(level)): level for level in design.levels[j]}
            as_typed, as_read = (
                cells.astype(object).map({v: known.get(fold(_plain(v))) for v in cells.unique()})
                for cells in (typed[name], table[name])
            )
            X[name] = (
                as_typed.astype(object).where(as_typed.notna(), as_read).where(table[name].notna())
            )
        elif X[name].dtype.kind == "O" and (error := stray_word(X[name], name)):
            raise error
        else:
            X[name] = X[name].astype(float).replace([np.inf, -np.inf], np.nan)
    return X
