"""What `theano-logreg fit` does: fit a file, judge the fit on held-out rows, and report."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import all_of, listed
from ..fitting import labels, validation
from ..fitting.design import learn
from ..fitting.evidence import Evidence
from ..fitting.fit import Prepared, fit, prepare, solving
from ..fitting.summary import Summary, summarise
from ..solver.rows import Rows
from ..solver.solve import ConvergenceError, Cost
from ..tables.cells import interpret
from ..tables.read import File
from . import cases, outputs, selection

ONE_FOLD_ROWS = 20_000  # a fifth of so many gives an accuracy to about 1%
ONE_FOLD_CELLS = 200_000  # with --lambda auto, each fold makes fifty fits
MANY_DROPPED = 0.1  # a share of the rows, from which the report's first line says so
_FIGURES = "target positive classes rows cost accuracy baseline auc log_loss deviance null_deviance"
_FIGURES += " aic bic separated redundant notes"


def fit_file(options: argparse.Namespace) -> tuple[dict[str, Any], str, dict[Path, bytes]]:
    """The report as data and as text, and the contents of the files to write."""
    file = File(options.file, options.encoding, options.na)
    table = file.table()
    roles, features = _choose(table, options, has_header=file.layout.header is not None)
    X, y, w, known = _cases(file, table, roles, features, options)
    tunes = options.lambda_ == "auto"
    settings = {"degree": options.degree, "standardise": options.standardise}
    prepared = prepare(X, y, w, 1.0 if tunes else options.lambda_, **settings)
    if options.positive:
        prepared = prepared._replace(classes=_sides(known))
    elif len(prepared.classes) < len(known):  # a class whose counts are all 0 is gone
        known = {value: k for k, value in enumerate(prepared.classes.tolist())}
    with solving(prepared):
        judged = _held_out(prepared, tunes)
        if tunes:
            prepared = prepared._replace(cost=_tuned(prepared.rows, prepared.cost))
    result = fit(prepared, roles.target)

    summary = summarise(result, for_command=True)
    files = {}
    dropped = _note_blanks(summary, table[[*features, *roles.columns]])
    report: dict[str, Any] = {"rows_dropped": dropped, "lambda": result.lambda_, "held_out": None}
    if tunes:
        summary.notes.append(
            "λ was tuned by cross-validation, and again within each held-out fold."
        )
    if isinstance(judged, str):
        summary.notes.append(f"There are no held-out figures: {judged}")
    else:
        summary.others[judged[0]] = judged[1]
        report["held_out"] = _figures(judged[1])
    if options.plot:
        files[options.plot] = outputs.picture(result, prepared, summary, options.plot.suffix[1:])
    if options.predict:
        new = partial(File, options.predict, options.encoding, options.na, features, file.decimal)
        files[options.output], note, scored = outputs.predictions(
            result, new, list(table), roles, known
        )
        summary.notes.append(note)
        if scored:
            summary.others[f"{scored.rows:,} predicted rows"] = scored
            report["predicted"] = _figures(scored)
    report |= {name: getattr(summary, name) for name in _FIGURES.split()}
    report["confusion"] = summary.confusion.to_numpy().tolist()  # type: ignore[union-attr]
    report["terms"] = (
        summary.table.reset_index().rename(columns={"term": "name"}).to_dict("records")
    )
    return report, repr(summary), files


def _figures(evidence: Evidence) -> dict[str, float]:
    return {name: getattr(evidence, name) for name in ("accuracy", "log_loss", "auc")}


def _choose(
    table: pd.DataFrame, options: argparse.Namespace, has_header: bool
) -> tuple[cases.OutcomeColumns, list[str]]:
    named, drop, categorical, targets, weights, trials = all_of(
        partial(selection.column_names, table, getattr(options, option), f"--{option}")
        for option in ("features", "drop", "categorical", "target", "weights", "trials")
    )
    if targets[1:] or weights[1:]:
        raise ValueError("--target and --weights each take one column.")
    if trials and has_header and not targets:
        raise ValueError("--trials needs --target, for the column that counts the successes.")
    settled = trials or weights or options.positive or {*targets} & {*categorical}
    free = table.drop(columns=list({*named, *drop, *weights, *trials}))
    if not settled and not targets:
        selection.refuse_counted_outcomes(free, None)
    roles = cases.OutcomeColumns(
        targets[0] if targets else selection.choose_target(free, has_header), weights, trials
    )
    if not settled and roles.target not in categorical:
        selection.refuse_counted_outcomes(table, roles.target)
    if {*roles.columns} & {*named} or roles.target in drop + weights:
        raise ValueError(
            "The target and the counts must be other columns than those of --features and --drop."
        )
    features = [name for name in named or table if name not in {*roles.columns, *drop}]
    if not features:
        raise ValueError(f"There are no features beside the target {roles.target!r}.")
    return roles, features


def _cases(
    file: File,
    table: pd.DataFrame,
    roles: cases.OutcomeColumns,
    features: list[str],
    options: argparse.Namespace,
) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None, dict[object, int]]:
    """X, y and the counts; and for each of the target's values, the position of its class."""
    used = table[[*features, *roles.columns]]
    complete = used.notna().all(axis=1)
    if not complete.any():
        counts = used.count()
        raise ValueError(
            "Every row has a blank. The most are in "
            f"{listed(counts.index[counts == counts.min()])}: leave that out with --drop."
        )
    if not complete.all():  # a column's only word may have gone with its row
        used = used[complete].apply(
            lambda c: interpret(c, file.missing, file.decimal) if c.dtype.kind == "O" else c
        )
    X = used[features].copy(deep=False)
    categorical = selection.column_names(table, options.categorical, "--categorical")
    references = dict(choice.partition("=")[::2] for choice in options.reference)
    if references.keys() - {*features}:
        raise ValueError(f"--reference takes COL=LEVEL, where COL is one of {listed(features)}.")
    typed = file.table(as_text=True)[complete] if categorical or references else X
    for name in {*categorical, *references} & {*features}:
        X[name] = column = cases.as_categories(X[name], typed[name])
        if name in references:
            first = cases.find_levels(column, [references[name]], "--reference")[:1]
            X[name] = column.cat.reorder_categories(
                [*dict.fromkeys([*first, *column.cat.categories])]
            )

    rows, y, w = cases.outcomes(used, roles)
    y = cases.as_target(y, declared=roles.target in categorical)
    event = cases.find_levels(y, options.positive, "--positive") if options.positive else None
    if event and len(event) == y.nunique():
        raise ValueError(f"--positive lists every value of {roles.target!r}. Leave some out.")
    known = {
        v: k if event is None else int(v in event)
        for k, v in enumerate(sorted(y.unique().tolist()))
    }
    y = y if event is None else y.isin(event)

    checks: list[Callable[[], object]] = [
        partial(labels.encode, y, len(y)),
        partial(learn, X, 1, True, False),
    ]
    if not options.features:
        numbers = [name for name in features if name not in categorical]
        checks += [
            partial(selection.refuse_numbered_rows, table[n], not features[1:]) for n in numbers
        ]
        if w is None:
            selection.refuse_counted_rows(X, y)
    all_of(checks)
    return X.iloc[rows] if roles.trials else X, y, w, known


def _sides(known: dict[object, int]) -> np.ndarray:
    """The names of the two classes that --positive makes."""
    sides = [[value for value, k in known.items() if k == side] for side in (0, 1)]
    return np.array([listed(s, separator=" or ") if s[1:] else s[0] for s in sides], object)


def _tuned(rows: Rows, cost: Cost) -> Cost:
    if len(validation.too_rare(rows, validation.FOLDS)):
        raise ValueError(
            f"--lambda auto needs {validation.FOLDS + 2} rows of each class. Give --lambda a "
            "number."
        )
    tried = validation.search(rows, validation.stratified(rows), cost)
    return cost._replace(lambda_=float(tried[tried[:, 1].argmin(), 0]))


def _held_out(prepared: Prepared, tunes: bool) -> tuple[str, Evidence] | str:
    """The figures and their label, or the reason that there are none."""
    rows = prepared.rows
    cost = prepared.cost
    folds = validation.FOLDS
    if len(rare := validation.too_rare(rows, folds)):
        return f"class {listed(prepared.classes[rare])} has fewer rows than the {folds} folds need."
    splits = validation.stratified(rows)
    label = f"Held-out rows ({folds} folds)"
    if len(rows) >= ONE_FOLD_ROWS or (tunes and len(rows) * rows.n * cost.classes > ONE_FOLD_CELLS):
        splits = splits[:1]
        label = f"Held-out rows (1 in {folds})"
    try:
        costs = [_tuned(train, cost) if tunes else cost for train, _ in splits]
        return label, validation.held_out(splits, costs)
    except ConvergenceError:
        return "the fit of a fold did not converge. Try a penalty, with --lambda."


def _note_blanks(summary: Summary, used: pd.DataFrame) -> int:
    """Say which columns' blanks cost rows, and return how many those are."""
    dropped = int(used.isna().any(axis=1).sum())
    blanks = used.isna().sum()
    worst = blanks[blanks > 0].sort_values(ascending=False, kind="stable")
    where = listed(f"{name} ({count:,})" for name, count in worst.items())
    if dropped > MANY_DROPPED * len(used):
        summary.title = (
            f"Only {len(used) - dropped:,} of {len(used):,} rows are used, because of blanks in: "
            f"{where}. To keep more, --drop such a column.\n{summary.title}"
        )
    if dropped:
        summary.notes.insert(0, f"Dropped {dropped:,} row(s) with a blank in: {where}.")
    return dropped
