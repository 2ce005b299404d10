"""From a file's rows to cases: features in the model's spelling, a label and a count for each."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arguments import Array, brief, listed
from ..fitting.columns import stray_word
from ..fitting.design import Design
from ..tables.cells import fold, is_number, is_whole, parse_number


class OutcomeColumns(NamedTuple):
    """The columns that say what happened, and to how many."""

    target: str
    weights: list[str]
    trials: list[str]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([self.target, *self.weights, *self.trials]))


def retyped(column: pd.Series) -> pd.Series:
    """Once blanks are gone, 2.0 can be the level 2 again."""
    column = column.infer_objects()
    return column.astype(np.int64) if is_whole(column) else column


def as_categories(column: pd.Series, typed: pd.Series) -> pd.Series:
    """Levels sort as numbers if they all are, but the version 3.10 is not the version 3.1."""
    column = retyped(column)
    typed = typed.str.strip()
    if column.dtype.kind == "f" and typed.nunique() > column.nunique():
        column = typed
    return column.astype("category")


def spelling(value: object) -> str:
    """What a level has in common with its other spellings: 2 is 2.0, and Yes is yes."""
    return fold(str(value).removesuffix(".0") if isinstance(value, float) else value)


def find_levels(column: pd.Series, texts: list[str], option: str) -> list[object]:
    """The values of a column that an option lists. As in the file, 02 may be the level 2."""
    known = {spelling(value): value for value in column.unique().tolist()}
    found = []
    for text in texts:
        for name in [text] if fold(text) in known else text.split(","):
            number = parse_number(name.strip(), ".")
            key = fold(name) if fold(name) in known or number is None else spelling(number)
            if key not in known:
                raise ValueError(
                    f"{option}: {column.name!r} has no value {brief(name)}. It has "
                    f"{listed(known.values())}."
                )
            found.append(known[key])
    return list(dict.fromkeys(found))


def _counts(table: pd.DataFrame, name: str, whole: bool) -> Array:
    column = table[name]
    if column.dtype.kind == "O":
        raise stray_word(column, name)
    bad = (column < 0) | np.isinf(column) | (whole & (column % 1 > 0))
    if bad.any():
        raise ValueError(
            f"Column {name!r} has {column[bad].iloc[0]:g} on line {bad.idxmax()}, but a count must "
            f"be {'a whole number and ' if whole else ''}0 or more."
        )
    return column.to_numpy(float)


def outcomes(table: pd.DataFrame, roles: OutcomeColumns) -> tuple[Array, pd.Series, Array | None]:
    """Each case's row, label and weight. A row of successes and trials stands for two cases.

    The table must have no blanks in these columns.
    """
    rows = np.arange(len(table))
    w = _counts(table, roles.weights[0], whole=False) if roles.weights else None
    if not roles.trials:
        return rows, retyped(table[roles.target]), w
    trials = np.sum([_counts(table, name, whole=True) for name in roles.trials], axis=0)
    successes = _counts(table, roles.target, whole=True)
    if (over := successes > trials).any():
        at = over.argmax()
        raise ValueError(
            f"Line {table.index[at]} has more successes than trials: {successes[at]:g} of "
            f"{trials[at]:g}."
        )
    both = np.tile(rows, 2)
    y = pd.Series(
        np.repeat(["failure", "success"], len(rows)), table.index[both], name=roles.target
    )
    counts = np.append(trials - successes, successes)
    return both, y, counts if w is None else counts * w[both]


def as_target(y: pd.Series, declared: bool) -> pd.Series:
    """Labels in an order that does not depend on their capitals: "no" comes before "Yes"."""
    if y.dtype.kind == "O" and not declared and y.nunique() > 2:
        words = [str(label) for label in y.unique() if not is_number(str(label))]
        marks = [word for word in words if not any(map(str.isalnum, word))]
        if (len(words) == 1 and not words[0].endswith("+")) or marks:
            line = y.isin(marks or words).idxmax()
            raise ValueError(
                f"The target {y.name!r} has '{(marks or words)[0]}' on line {line}. If that marks "
                "a missing value, say so with --na. If it is a class, list the target in "
                "--categorical."
            )
    if y.dtype.kind == "O" and sorted(seen := y.unique()) != sorted(seen, key=str.casefold):
        return y.str.lower()
    return y.astype("category") if declared else y


def in_levels(column: pd.Series, typed: pd.Series, levels: list[object]) -> pd.Series:
    """A column of another file in the model's spelling, with NaN for a level that it lacks."""
    known = {spelling(level): level for level in levels}
    as_typed, as_read = (
        cells.astype(object).map({v: known.get(spelling(v)) for v in cells.unique()}).astype(object)
        for cells in (typed, column)
    )
    return as_typed.where(as_typed.notna(), as_read).where(column.notna())


def new_rows(table: pd.DataFrame, typed: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The model's columns of another file, with NaN for unusable cells."""
    if missing := [name for name in design.columns if name not in table]:
        raise ValueError(f"It lacks the column(s) {listed(missing)}; it has {listed(table)}.")
    X = table[design.columns].copy()
    for j, name in enumerate(design.columns):
        if j in design.levels:
            X[name] = in_levels(table[name], typed[name], design.levels[j])
        elif X[name].dtype.kind == "O" and any(isinstance(v, str) for v in X[name].unique()):
            raise stray_word(X[name], name)
        else:
            X[name] = X[name].astype(float).replace([np.inf, -np.inf], np.nan)
    return X
