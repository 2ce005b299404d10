"""What `theano-logreg fit` does: fit a file, and make its report, plot and predictions."""

import argparse
import io
import types
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..backend.rows import COMPILE_AFTER
from ..checks import listed
from ..fitting.design import NotAFeature
from ..fitting.fit import Fit, fit
from ..fitting.summary import summarise
from ..tables.cells import is_number
from ..tables.read import File
from . import selection

_FIGURES = "cost accuracy baseline auc deviance null_deviance aic bic separated redundant notes"


def fit_file(options: argparse.Namespace) -> tuple[dict[str, Any], str, dict[Path, bytes]]:
    """The report as data and as text, and the contents of the files to write."""
    COMPILE_AFTER.set(200_000_000)
    file = File(options.file, options.encoding, options.na)
    table = file.table()
    try:
        X, y = _choose(file, table, options)
        if options.plot and (X.shape[1] > 2 or any(t.kind not in "fiub" for t in X.dtypes)):
            raise ValueError(
                f"--plot needs one or two numeric features; got {listed(X)}. Use --features."
            )
        result = fit(X, y, lambda_=options.lambda_, degree=options.degree)
    except NotAFeature as error:
        raise ValueError(f"{error} Leave it out with --drop.") from None

    summary, dropped = summarise(result), len(table) - len(X)
    if dropped:
        blanks = table[[*X, y.name]].isna().sum()
        where = listed(f"{name} ({count:,})" for name, count in blanks[blanks > 0].items())
        summary.notes.insert(0, f"Dropped {dropped:,} row(s) with a blank in: {where}.")
    outputs = {}
    if options.plot:
        outputs[options.plot] = _picture(result, X, y, options.plot.suffix[1:] or "png")
    if options.predict:
        try:
            names = result.design.columns
            new = File(options.predict, options.encoding, options.na, names, file.decimal)
            outputs[options.output], note = _predictions(result, new, list(table))
        except ValueError as error:
            raise ValueError(f"--predict: {error}") from None
        summary.notes.append(note)
    report = {
        "target": summary.target,
        "positive": summary.positive,
        "rows": summary.rows,
        "rows_dropped": dropped,
        **{name: getattr(summary, name) for name in _FIGURES.split()},
        "terms": summary.table.reset_index(names="name").to_dict("records"),
    }
    return report, repr(summary), outputs


def _choose(
    file: File, table: pd.DataFrame, options: argparse.Namespace
) -> tuple[pd.DataFrame, pd.Series]:
    has_header = file.layout.header is not None
    named, drop, categorical, targets = (
        selection.column_names(table, getattr(options, option), f"--{option}")
        for option in ("features", "drop", "categorical", "target")
    )
    (target, *extra) = targets or [selection.choose_target(table, has_header, named + drop)]
    if extra or target in named + drop:
        raise ValueError("--target must be one column that is not in --features or --drop.")
    features = [name for name in named or table if name != target and name not in drop]
    if not features:
        raise ValueError(f"There are no features beside the target {target!r}.")
    if not named:
        selection.refuse_numbered_rows(table[features])
    used = table[[*features, target]]
    complete = used.notna().all(axis=1)
    if not complete.any():
        raise ValueError(
            f"Every row has a blank. Column {used.count().idxmin()!r} has the most: "
            "leave it out with --drop."
        )
    used = used if complete.all() else used[complete]
    X = used[features].infer_objects()
    typed = file.table(as_text=True)[complete] if categorical else X
    for name in set(categorical) & set(features):
        X[name] = selection.as_categories(X[name], typed[name])
    return X, selection.as_target(used[target])


def _picture(result: Fit, X: pd.DataFrame, y: pd.Series, kind: str) -> bytes:
    from matplotlib.figure import Figure

    from ..plotting import plot_boundary

    figure, content = Figure(figsize=(6, 4.5), layout="constrained"), io.BytesIO()
    plot_boundary(types.SimpleNamespace(decision_function=result.scores), X, y, figure.subplots())
    figure.savefig(content, format=kind, dpi=150)
    return content.getvalue()


def _predictions(result: Fit, file: File, fitted_columns: list[str]) -> tuple[bytes, str]:
    """The new file's cells as they were typed, with a probability after each row."""
    table, text = file.table(), file.table(as_text=True)
    if file.layout.header is None:
        untargeted = [name for name in fitted_columns if name != result.target]
        layouts = [fitted_columns, untargeted, result.design.columns]
        names = next((names for names in layouts if len(names) == table.shape[1]), None)
        if names is None:
            raise ValueError(
                f"The file has no header and {table.shape[1]} column(s), but the "
                f"model needs {listed(result.design.columns)}."
            )
        table.columns = text.columns = names
    X = selection.new_rows(table, text, result.design)
    unusable = X.isna()
    usable, probability = ~unusable.any(axis=1).to_numpy(), np.full(len(X), np.nan)
    if usable.any():
        probability[usable] = result.probabilities(result.scores(X[usable]))[:, 1]

    name = "probability"
    while name in text:
        name = f"new_{name}"
    text = text.map(_inert, na_action="ignore").rename(columns=_inert)
    text[name] = probability
    note = f"Wrote {usable.sum():,} probabilities."
    if not usable.all():
        note += (
            f" Left {(~usable).sum():,} blank, for a missing value or a level that the fit never "
            f"saw in: {listed(X.columns[unusable.any()])} (first on line {X.index[~usable][0]})."
        )
    return text.to_csv(index=False).encode(), note


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell such as =1+1. An apostrophe keeps it text."""
    risky = cell.lstrip()[:1] in ("=", "+", "-", "@") and not is_number(cell.strip())
    return f"'{cell}" if risky else cell
