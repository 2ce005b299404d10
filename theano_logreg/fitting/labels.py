"""Check the target and the weights, and number the classes from 0."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .. import arguments
from ..arguments import Array, Refusal, listed

MOST_CLASSES = 100
MOST_NUMBERED_CLASSES = 30  # more whole numbers than this are a measurement, such as an age
FEW_CLASSES = 10  # beyond these, classes must average two rows each


def target_name(y: object) -> str:
    name = getattr(y, "name", None)
    return "y" if name is None else str(name)


def encode(y: Any, m: int) -> tuple[Array, Array]:
    """The classes in sorted order, and each row's position among them, as uint8."""
    if y is None:
        raise ValueError("LogisticRegression requires y to be passed, but the target y is None.")
    name = f"The target {target_name(y)!r}"
    index = getattr(y, "index", None)
    index = index if isinstance(index, pd.Index) else None
    is_text = isinstance(y, pd.Series) and y.dtype.kind == "O" and len(y) == m
    values = y.array if is_text else arguments.one_each(np.asarray(y), "y", m, "row of X")
    if np.ma.is_masked(y) or (isinstance(y, list) and values.dtype.kind == "U"):
        blank = np.ma.getmaskarray(y) | pd.isna(np.array(y, object))  # NumPy makes "nan" of NaN
        arguments.require_finite(np.where(blank, np.nan, 0).ravel(), name)
    if values.dtype.kind in "fiub":
        low, high = values.min(), values.max()
        if np.isfinite(low) and np.isfinite(high) and low != high:
            positive = values == high  # a tenth of the time that hashing takes
            if np.count_nonzero(positive) + np.count_nonzero(values == low) == m:
                return np.array([low, high]), positive.view(np.uint8)
        arguments.require_finite(values, name, index)
    codes, seen = pd.factorize(y if is_text else values)
    if codes.min() < 0:
        arguments.require_finite(np.where(codes < 0, np.nan, 0), name, index)
    try:
        classes, ranks = np.unique(np.asarray(seen), return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} mixes types of label: {listed(map(repr, seen))}.") from None
    count = len(classes)
    if count == 1:
        raise ValueError(f"{name} has only one class, {classes[0]}. A fit needs rows of two.")
    scattered = count > max(FEW_CLASSES, m / 2)
    numeric = values.dtype.kind in "fiu"  # a category of numbers is not
    if (
        numeric
        and count > 2
        and (scattered or count > MOST_NUMBERED_CLASSES or (classes % 1).any())
    ):
        raise Refusal(
            f"Unknown label type: continuous. {name} has {count:,} values, such as "
            f"{listed(classes[:3])}, so it looks like a measurement and not like classes.",
            'Cut it into classes, or if it has them, declare it with astype("category").',
            "Choose another --target, or if these are classes, list it in --categorical.",
        )
    if count > MOST_CLASSES or (scattered and count == m):
        raise ValueError(
            f"{name} has {count:,} different values in {m:,} rows. The limit is {MOST_CLASSES} "
            "classes, and they should have more than a row each."
        )
    return classes, ranks.astype(np.uint8)[codes]


def weights(sample_weight: ArrayLike | None, y: Array, target: str) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(y), sample_weight)
    w = arguments.vector(sample_weight, "sample_weight", len(y), "row of X").copy()
    if w.min() < 0:
        raise ValueError(f"sample_weight must not be negative; row {w.argmin()} has {w.min():g}.")
    if not w.any():
        raise ValueError("sample_weight is zero for every row.")
    if np.count_nonzero(np.bincount(y, w)) < 2:
        raise Refusal(
            f"The target {target!r} has only one class",
            "where sample_weight is above 0.",
            "where the count is above 0.",
        )
    return w
