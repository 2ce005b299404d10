"""Find a plain cause of separation: one column, or one reference level."""

import numpy as np

from ..arguments import Array, listed
from ..solver.rows import Rows
from .design import Design

type Cause = tuple[str, str, str]  # a sentence, and its remedies in Python and on the command line


def causes_of_separation(
    design: Design, rows: Rows, classes: Array, is_complete: bool
) -> list[Cause]:
    live = np.ones(len(rows), bool) if rows.w is None else rows.w > 0
    count = len(classes)
    alone: dict[int, list[str]] = {k: [] for k in range(count)}  # the columns that set each apart
    members = [np.flatnonzero((rows.y == k) & live) for k in range(count)]
    sizes = np.array([len(own) for own in members])
    causes = []
    numeric = iter(rows.X.columns)
    dummies = iter(rows.X.categories)
    counts = np.zeros((count, rows.n))  # of the rows of each class that have each dummy
    for codes, table, places in rows.X.lookups:
        counts[:, places] = [
            np.bincount(codes[own], minlength=len(table)) for own in members
        ] @ table
    for j, name in enumerate(map(str, design.columns)):
        if j in design.levels:
            own = counts[:, next(dummies)].T
            seen = np.vstack([sizes - own.sum(axis=0), own]) > 0  # the reference comes first
            apart = ~seen[seen.sum(axis=1) > 1].any(axis=0)
            if not seen[0].all() and seen[1:].all(axis=1).any() and design.has_reference(j):
                causes.append(_reference(name, design.levels[j][0], classes[~seen[0]]))
        elif not is_complete and count == 2:  # numbers that did so would leave no overlap
            continue
        else:
            x = next(numeric)
            low, high = np.array([(own.min(), own.max()) for own in (x[i] for i in members)]).T
            above = low[:, None] > high
            apart = np.maximum(above.sum(axis=0), above.sum(axis=1)) == count - 1
        for k in np.flatnonzero(apart).tolist():
            alone[k].append(name)
    for k, names in alone.items():
        if names and (count > 2 or k):
            which = f"{classes[k]} from the other classes" if count > 2 else "the classes"
            subject = f"Each of {listed(names)}" if names[1:] else f"The column {names[0]}"
            advice = "If that is because it gives the answer away, leave it out"
            causes.append(
                (f"{subject} separates {which} alone.", f"{advice}.", f"{advice} (--drop).")
            )
    return causes


def _reference(name: str, level: object, absent: Array) -> Cause:
    return (
        f"The reference level of {name}, '{level}', is a cause: it has no row of class "
        f"{listed(absent)}, and the other levels are measured from it.",
        f"To choose another, make {name} a pd.Categorical with a commoner level first.",
        f"To choose another, use --reference '{name}=LEVEL'.",
    )
