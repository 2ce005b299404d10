"""Turn arguments into float64 arrays, or say what is wrong with them."""

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def number(value: Any, name: str, *, positive: bool = False) -> float:
    """A finite number that is at least 0, or above 0."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number, not negative; got {value!r}.")
    if positive and value == 0:
        raise ValueError(f"{name} must be above 0; got {value!r}.")
    return float(value)


def whole(value: Any, name: str, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def floats(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers only: {error}.") from None


def require_finite(values: Array, name: str, rows: Any = None) -> None:
    """Name the first entry of a column that is NaN or infinite, by its label in `rows` if given."""
    if not np.isfinite(values).all():
        at = int(np.argmin(np.isfinite(values)))
        found = "NaN (a missing value)" if np.isnan(values[at]) else values[at]
        raise ValueError(
            f"{name} has {found} in {row_name(rows, at)}. Drop that row or fill it in."
        )


def row_name(index: Any, position: int) -> str:
    """'row 3', or 'the row on line 5' where the index counts the lines of a file."""
    if index is None:
        return f"row {position}"
    if index.name == "line":
        return f"the row on line {index[position]}"
    return f"row {index[position]}"


def matrix(X: Any, name: str = "X") -> Array:
    """Finite numbers with one row per sample."""
    A = floats(X, name)
    if A.ndim != 2:
        raise ValueError(
            f"{name} must have one row per sample and one column per feature; got shape "
            f"{A.shape}. For a single feature, use reshape(-1, 1)."
        )
    if A.size == 0:
        raise ValueError(f"{name} has no {'columns' if len(A) else 'rows'}: shape {A.shape}.")
    if not np.isfinite(A).all():
        for label, column in zip(getattr(X, "columns", range(A.shape[1])), A.T, strict=True):
            require_finite(column, f"Column {label!r} of {name}")
    return A


def one_each(values: Array, name: str, length: int, per: str) -> Array:
    """Flatten a column such as (m, 1), which would otherwise broadcast to (m, m)."""
    if values.size != length or max(values.shape, default=1) != length:
        raise ValueError(
            f"{name} must have {length} values, one per {per}; got shape {values.shape}."
        )
    return values.reshape(length)


def vector(values: Any, name: str, length: int, per: str) -> Array:
    flat = one_each(floats(values, name), name, length, per)
    require_finite(flat, name)
    return flat


def data(X: Any, y: Any) -> tuple[Array, Array]:
    """A design matrix and its labels, which may be anywhere in [0, 1]."""
    A = matrix(X)
    labels = vector(y, "y", len(A), "row of X")
    if labels.min() < 0 or labels.max() > 1:
        at = int(np.argmax((labels < 0) | (labels > 1)))
        raise ValueError(
            f"Model takes only labels in [0, 1], but y has {labels[at]:g} in row {at}. "
            "Recode y, or use LogisticRegression, which takes any two labels."
        )
    return A, labels


def listed(items: Iterable[Any], most: int = 10) -> str:
    """'a, b, c and 7 more', for messages."""
    words: Sequence[str] = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")
