"""Choose the target and the features of a table, and refuse those that would mislead."""

import math
import re

import numpy as np
import pandas as pd

from ..arguments import Refusal, brief, listed
from ..fitting.labels import MOST_NUMBERED_CLASSES

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-]|user|patient|customer|subject|student|passenger)?id"
    r"|row[ _.]?(names?|number)|index|patient|subject|participant|case|n[or]\.?|#)|.*[a-z]I[dD]"
)
_COUNT_NAME = re.compile(r"(?i)n|num(ber)?|counts?|freq(uency)?|totals?|trials")
_OUTCOME_NAME = re.compile(
    r"(?i)(n|num)?[ _.]?(yes|no|success(es)?|fail(ure|ed)?s?|cases|controls|dead|alive|died)"
)
_TARGET_NAME = re.compile(r"(?i)y|target|class|label|outcome")
GLANCE = 1000  # rows; the top of a long file rules most columns out
LONGEST_COUNTS = 100_000  # rows; a longer file is no summary of another
FULL_DESIGN = 0.7  # of the combinations; a measurement beside two classes fills about half
SHORTEST_NUMBERING = 30  # rows; fewer may count up by chance, as doses do
_TRIALS_ADVICE = (
    "give the successes' column to --target, and to --trials the column of totals, or the columns "
    "that add up to it"
)


def column_names(table: pd.DataFrame, texts: list[str], option: str) -> list[str]:
    """The columns that an option lists. A name that has a comma in it may stand alone."""
    names = []
    for text in texts:
        names += [text] if text in table else [name.strip() for name in text.split(",")]
    if unknown := [repr(name) for name in names if name not in table]:
        raise ValueError(
            f"{option}: there is no column {listed(unknown)}. The file has {listed(table, 30)}."
        )
    return list(dict.fromkeys(names))


def choose_target(table: pd.DataFrame, has_header: bool) -> str:
    """`table` has only the columns that no option has taken."""
    if table.columns.empty:
        raise ValueError("No column is left for the target.")
    if not has_header:
        return str(table.columns[-1])
    few = table.loc[:, table[:GLANCE].nunique() <= MOST_NUMBERED_CLASSES].nunique()
    pairs, classes = few.index[few == 2], few.index[(few > 2) & (few <= len(table) / 2)]
    named = [name for name in classes if _TARGET_NAME.fullmatch(name)]
    worded = [name for name in classes if table[name].dtype.kind == "O"]
    if len(candidates := [*pairs, *named] or worded) == 1:
        return str(candidates[0])
    if len(pairs):
        raise ValueError(f"Choose the target with --target. Candidates: {listed(candidates, 30)}.")
    counts = table.nunique().sort_values(kind="stable")
    raise ValueError(
        "No column has exactly two values. Choose the target with --target. Candidates: "
        f"{listed(f'{name} ({count} values)' for name, count in counts.items())}. If this is a "
        f"table of counts, {_TRIALS_ADVICE}."
    )


def _could_count(column: pd.Series) -> bool:
    values = column.dropna()
    return (
        values.dtype.kind in "if" and values.min() >= 0 and values.max() > 1 and not any(values % 1)
    )


def _totals_for(table: pd.DataFrame, name: str) -> list[str]:
    """The columns that could be the trials, of which this one counts the successes."""
    named = (n for n in table if n != name and _COUNT_NAME.fullmatch(n))
    totals = [n for n in named if _could_count(table[n]) and _could_count(table[name])]
    return [n for n in totals if not (table[n] < table[name]).any()]


def _counts_successes(table: pd.DataFrame, name: str) -> bool:
    """Whether the other columns lay out a design: most of their combinations, once each."""
    designs = (table.drop(columns=[name, total]) for total in _totals_for(table, name))
    for design in designs:
        combinations = math.prod(design.nunique(dropna=False).tolist())
        if len(design) >= FULL_DESIGN * combinations and not design.duplicated().any():
            return True
    return False


def refuse_counted_outcomes(table: pd.DataFrame, target: str | None) -> None:
    """As in dose, yes, no; or in dose, killed, total."""
    if len(table) > LONGEST_COUNTS:
        return
    outcomes = [n for n in table if _OUTCOME_NAME.fullmatch(n) and _could_count(table[n])]
    counted = len(outcomes) > 1 and target in (None, *outcomes)
    if target is not None and _could_count(table[target]):
        is_scattered = table[target].nunique() > max(2, len(table) / 2)
        counted |= is_scattered or bool(_totals_for(table, target))
    if target is None and not counted:
        outcomes = [n for n in table if _counts_successes(table, n)]
        counted = bool(outcomes)
    if counted:
        raise ValueError(
            f"{listed(outcomes or [target])} may hold counts or measurements, and not classes. For "
            f"a table of counts, {_TRIALS_ADVICE}. For classes, give their column to both "
            "--target and --categorical."
        )


def refuse_counted_rows(X: pd.DataFrame, y: pd.Series) -> None:
    """As in drug, cured, count: without the count, the same row comes once with each class."""
    if len(X) > LONGEST_COUNTS or X.shape[1] < 2:
        return
    rng = np.random.default_rng(0)
    marks = {name: pd.factorize(X[name])[0] * rng.integers(2**62) for name in X}
    every = sum(marks.values())
    of_class = pd.factorize(y)[0] * rng.integers(2**62)
    for name in X:
        patterns = pd.Series(every - marks[name])  # equal where the other features are
        if (
            (patterns + of_class).is_unique
            and patterns.duplicated().any()
            and _could_count(X[name])
        ):
            shared = patterns.duplicated(keep=False).mean()
            if shared > (0.25 if _COUNT_NAME.fullmatch(name) else 0.75):
                raise ValueError(
                    f"This looks like a table of counts, in which {name!r} says how many times "
                    f"each row occurs. If so, use --weights {name!r}. If it is a measurement, list "
                    "it in --features."
                )


def refuse_numbered_rows(column: pd.Series, alone: bool) -> None:
    """An ID that is a number would be fitted without complaint, and mean nothing."""
    top = column[:GLANCE].dropna()
    if column.dtype.kind not in "if" or (top % 1).any() or top.nunique() < 0.9 * len(top):
        return
    counts = len(column) >= SHORTEST_NUMBERING and not alone and (np.diff(column) == 1).all()
    if _ID_NAME.fullmatch(str(column.name)) or (counts and column.iloc[0] in (0, 1)):
        raise Refusal(
            f"Column {brief(column.name)!r} looks like an ID or a row number.",
            "Leave it out with --drop, or if it is a measurement, list it in --features.",
        )
