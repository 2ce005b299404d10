"""Check the target and the weights, and code the two classes as 0 and 1."""

from typing import Any

import numpy as np
import pandas as pd

from .. import checks
from ..checks import Array


def target_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return "y" if name is None else str(name)


def encode(y: Any, m: int) -> tuple[Array, Array]:
    """The two classes in sorted order, and a uint8 that is 1 where a row has the second."""
    if y is None:
        raise ValueError("LogisticRegression requires y to be passed, but the target y is None.")
    name, index = f"The target {target_name(y)!r}", getattr(y, "index", None)
    index = index if isinstance(index, pd.Index) else None
    values = checks.one_each(np.asarray(y), "y", m, "row of X")
    if np.ma.is_masked(y) or (isinstance(y, list) and values.dtype.kind == "U"):
        blank = np.ma.getmaskarray(y) | pd.isna(
            np.array(y, object)
        )  # NumPy would make "nan" of NaN
        checks.require_finite(np.where(blank, np.nan, 0).ravel(), name)
    if values.dtype.kind in "fiub":
        low, high = values.min(), values.max()
        if np.isfinite(low) and np.isfinite(high) and low != high:
            positive = values == high
            if np.count_nonzero(positive) + np.count_nonzero(values == low) == m:
                return np.array([low, high]), positive.view(np.uint8)
        checks.require_finite(values, name, index)
    codes, seen = pd.factorize(values)
    checks.require_finite(np.where(codes < 0, np.nan, 0), name, index)
    try:
        classes = np.sort(np.asarray(seen, dtype=values.dtype))
    except TypeError:
        raise ValueError(
            f"{name} mixes types of label: {checks.listed(map(repr, seen))}."
        ) from None
    if len(classes) == 2:
        return classes, (codes == int(seen[1] == classes[1])).view(np.uint8)
    if len(classes) == 1:
        raise ValueError(f"{name} has only one class, {classes[0]}. A fit needs rows of two.")
    if values.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(
            f"Unknown label type: continuous. {name} must have two classes, but it has "
            f"{checks.listed(classes, 5)}."
        )
    counts = np.bincount(codes)
    at = int(np.argmax(codes == counts.argmin()))
    stray = f" Only {checks.row_name(index, at)} has '{values[at]}'." * int(counts.min() == 1)
    stray += " If that marks a missing value, say so (--na on the command line)." * bool(stray)
    raise ValueError(
        f"Only binary classification is supported. {name} has {len(classes)} classes: "
        f"{checks.listed(classes)}.{stray} For several classes, use one-vs-rest: "
        "sklearn.multiclass.OneVsRestClassifier(LogisticRegression())."
    )


def weights(sample_weight: Any, y: Array, target: str) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(y), sample_weight)
    w = np.require(
        checks.vector(sample_weight, "sample_weight", len(y), "row of X"), None, ["C", "A"]
    )
    if w.min() < 0:
        raise ValueError(f"sample_weight must not be negative; row {w.argmin()} has {w.min():g}.")
    if not w.any():
        raise ValueError("sample_weight is zero for every row.")
    if not (w.any(where=y == 0) and w.any(where=y == 1)):
        raise ValueError(
            f"The target {target!r} has only one class where sample_weight is above 0."
        )
    return w
