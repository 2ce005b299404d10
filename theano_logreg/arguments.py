"""Turn arguments into float64 arrays, or say what is wrong with them."""

import math
import numbers
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pandas as pd

type Array = NDArray[Any]
type Table = pd.DataFrame | Array
type Function = Callable[..., Any]

READABLE = ("float64", "float32", "int64", "int32", "uint8", "bool")  # by a fit, with no copy
MOST_SPARSE_CELLS = 250_000_000  # a sparse matrix is written out, and this many take 2 GB
LONGEST_QUOTE = 40  # characters of a user's name or cell in a message


class Refusal(ValueError):
    """Bad input whose remedy depends on the interface: each problem, with one remedy for each."""

    def __init__(self, problem: str, in_python: str = "", on_command_line: str = "") -> None:
        super().__init__(problem, in_python, on_command_line)
        self.parts = [(problem, in_python, on_command_line or in_python)]

    def message(self, for_command: bool = False) -> str:
        by_remedy: dict[str, list[str]] = {}
        for problem, *remedies in self.parts:
            by_remedy.setdefault(remedies[for_command], []).append(problem)
        return " ".join(
            f"{listed(problems, separator=' ', longest=None)} {remedy}".strip()
            for remedy, problems in by_remedy.items()
        )

    __str__ = message


def all_of[T](jobs: Iterable[Callable[[], T]]) -> list[T]:
    """The jobs' results. If any refuse their input, one refusal says all that needs attention."""
    results = []
    parts = list[tuple[str, str, str]]()
    for job in jobs:
        try:
            results.append(job())
        except ValueError as error:
            parts += getattr(error, "parts", [(str(error), "", "")])
    if parts:
        refusal = Refusal(*parts[0])
        refusal.parts = parts
        raise refusal
    return results


def number(value: object, name: str, *, positive: bool = False) -> float:
    """A finite number that is at least 0, or above 0."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number, not negative; got {value!r}.")
    if positive and value == 0:
        raise ValueError(f"{name} must be above 0; got {value!r}.")
    return float(value)


def whole(value: object, name: str, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def floats(values: ArrayLike, name: str) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers only: {error}.") from None


def require_finite(values: Array, name: str, rows: pd.Index | None = None) -> None:
    """Name the first entry of a column that is NaN or infinite, by its label in `rows` if given."""
    if np.isfinite(values).all():
        return
    if len(values) > 1 and np.isnan(values).all():
        raise ValueError(f"{name} is NaN (missing) in every row. Drop the column.")
    at = int(np.argmin(np.isfinite(values)))
    found = "NaN (a missing value)" if np.isnan(values[at]) else values[at]
    raise ValueError(f"{name} has {found} in {row_name(rows, at)}. Drop that row or fill it in.")


def row_name(index: pd.Index | None, position: int) -> str:
    """'row 3', or 'the row on line 5' where the index counts the lines of a file."""
    if index is None:
        return f"row {position}"
    if index.name == "line":
        return f"the row on line {index[position]}"
    return f"row {index[position]}"


def table(X: Any, flat: bool = False) -> Table:
    """The one check of X's form. It gives a pandas DataFrame or an array of two dimensions.

    With `flat`, a vector is taken as one column. The wording is what scikit-learn's checks expect.
    """
    if hasattr(type(X), "toarray"):  # of its type, as a DataFrame's columns are attributes too
        if math.prod(X.shape) > MOST_SPARSE_CELLS:
            raise ValueError(
                f"X is a sparse matrix of shape {X.shape}. It would be written out in full, and "
                f"the limit for that is {MOST_SPARSE_CELLS:,} cells."
            )
        X = X.toarray()
    if hasattr(type(X), "schema") and hasattr(X, "columns"):
        X = _as_pandas(X)
    if hasattr(X, "iloc") and X.ndim == 1 and flat:
        X = X.to_frame("x1" if X.name is None else X.name)
    if hasattr(X, "iloc") and X.ndim == 2:
        if not X.columns.is_unique:
            twice = X.columns[X.columns.duplicated()]
            raise ValueError(f"X has more than one column named {listed(twice)}.")
    else:
        X = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
        X = X[:, None] if flat and X.ndim == 1 else X
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported: X must hold real numbers.")
    if X.ndim != 2:
        raise ValueError(
            f"X must have one row per sample and one column per feature; got shape {X.shape}. "
            "Reshape your data: reshape(-1, 1) for one feature, reshape(1, -1) for one sample."
        )
    if 0 in X.shape:
        what = "0 feature(s)" if len(X) else "no rows: 0 sample(s)"
        raise ValueError(f"X has {what} (shape={X.shape}) while a minimum of 1 is required.")
    return X


def _as_pandas(X: Any) -> pd.DataFrame:
    """A Polars or Arrow table, whose categories stay categories."""
    import narwhals as nw
    import pandas as pd

    columns = {}
    for column in nw.from_native(X, eager_only=True).iter_columns():
        values = column.to_numpy()
        if column.dtype in (nw.Categorical, nw.Enum):
            values = pd.Categorical(column.to_list(), getattr(column.dtype, "categories", None))
        columns[column.name] = values
    return pd.DataFrame(columns)


def matrix(X: ArrayLike, flat: bool = False) -> Array:
    """A `table` of finite numbers, as an array."""
    X = table(X, flat)
    A = floats(X, "X")
    if not np.isfinite(A).all():
        for label, column in zip(getattr(X, "columns", range(A.shape[1])), A.T, strict=True):
            require_finite(column, f"Column {label!r} of X")
    return A


def one_each(values: Array, name: str, length: int, per: str) -> Array:
    """Flatten a column such as (m, 1), which would otherwise broadcast to (m, m)."""
    if values.size != length or max(values.shape, default=1) != length:
        raise ValueError(
            f"{name} must have {length} values, one per {per}; got shape {values.shape}."
        )
    return values.reshape(length)


def vector(values: ArrayLike, name: str, length: int, per: str) -> Array:
    flat = one_each(floats(values, name), name, length, per)
    require_finite(flat, name)
    return flat


def require_same_order(X: object, other: object, name: str) -> None:
    """Rows are paired by position. Where pandas' labels would pair them otherwise, ask which."""
    if not (hasattr(X, "iloc") and hasattr(other, "iloc")):
        return
    ours, theirs = X.index, other.index  # type: ignore[attr-defined]
    if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
        raise ValueError(
            f"X and {name} have the same row labels in different orders. To pair rows by label, "
            f"pass {name}.loc[X.index]; to pair them by position, pass {name}.to_numpy()."
        )


def data(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """A design matrix and its labels, which may be anywhere in [0, 1]."""
    A = matrix(X)
    require_same_order(X, y, "y")
    labels = vector(y, "y", len(A), "row of X")
    if labels.min() < 0 or labels.max() > 1:
        at = int(np.argmax((labels < 0) | (labels > 1)))
        raise ValueError(
            f"Model takes only labels in [0, 1], but y has {labels[at]:g} in row {at}. "
            "Recode y, or use LogisticRegression, which takes any labels."
        )
    return A, labels


def brief(item: object, longest: int | None = LONGEST_QUOTE) -> str:
    text = str(item)
    return text if longest is None or len(text) <= longest else text[: longest - 1] + "…"


def listed(
    items: Iterable[object],
    most: int = 10,
    separator: str = ", ",
    longest: int | None = LONGEST_QUOTE,
) -> str:
    """'a, b, c and 7 more', for messages."""
    words = [brief(item, longest) for item in items]
    return separator.join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")
