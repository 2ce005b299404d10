"""The contents of the files that the command writes: a picture, and predictions."""

import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arguments import Array, Refusal, brief, listed
from ..charts import BLUE, axes, draw_fit, points
from ..fitting.evidence import Evidence, Scored, evidence_from, probabilities
from ..fitting.fit import Fit, Prepared
from ..fitting.summary import Summary
from ..tables.cells import is_number
from ..tables.read import File
from . import cases

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_EFFECTS = 40  # lines in one picture


def picture(result: Fit, prepared: Prepared, summary: Summary, kind: str) -> bytes:
    """The boundary of one or two numeric features. Otherwise, each term's effect."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4.5), layout="constrained")
    content = io.BytesIO()
    if len(result.design.columns) > 2 or result.design.levels:
        _effects(figure, result, prepared, summary)
    else:
        data = points(prepared.X, prepared.rows.y)
        data = data._replace(target=result.target, classes=result.classes)
        draw_fit(data, result.log_odds, figure.subplots())
    figure.savefig(content, format=kind or "png", dpi=150)
    return content.getvalue()


def _effects(figure: Figure, result: Fit, prepared: Prepared, summary: Summary) -> None:
    design = result.design
    table = summary.table.reset_index()
    dummies = {f"{design.columns[j]}[{v}]" for j, levels in design.levels.items() for v in levels}
    spreads = dict(zip(design.terms, prepared.rows.deviations(), strict=True))
    table = table[table["term"].isin(spreads) & table["coef"].notna()]
    unit = np.array([1.0 if term in dummies else spreads[term] for term in table["term"]])
    effects = table[["coef", "ci_low", "ci_high"]].mul(unit, axis=0)
    shown = effects["coef"].abs().nlargest(MOST_EFFECTS).index.sort_values()
    names = table["term"].map(brief)
    if "class" in table:
        names = table["class"].map(brief) + ": " + names
    coef, low, high = effects.loc[shown].to_numpy().T
    figure.set_size_inches(7.5, 1.8 + 0.25 * len(shown))
    ax = axes(figure.subplots(), "change in log odds: per level, or per standard deviation", "")
    places = -np.arange(len(shown))
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.hlines(places, low, high, color=BLUE)
    ax.plot(coef, places, "o", color=BLUE)
    for value, place in zip(coef[np.isinf(coef)], places[np.isinf(coef)], strict=True):
        side, text = ("right", "+∞ → ") if value > 0 else ("left", " ← −∞")
        ax.text(
            float(value > 0), place, text, ha=side, va="center", transform=ax.get_yaxis_transform()
        )
    ax.set_yticks(places, names[shown], parse_math=False)
    ax.set_ylim(-len(shown), 1)
    title = "penalised, so with no intervals" if result.lambda_ else "with 95% intervals"
    which = (
        f"The {len(shown)} largest of {len(table)} effects"
        if len(shown) < len(table)
        else "Effects"
    )
    figure.suptitle(
        f"{summary.title.splitlines()[-1]}\n{which}, {title}", parse_math=False, size=10
    )


def predictions(
    result: Fit,
    opened: Callable[[], File],
    fitted_columns: list[str],
    roles: cases.OutcomeColumns,
    known: dict[object, int],
) -> tuple[bytes, str, Evidence | None]:
    """The new file's cells as they were typed, with probabilities; a note; and their score."""
    try:
        table, typed = _read(opened(), result, fitted_columns, roles)
        X = cases.new_rows(table, typed, result.design)
        unusable = X.isna()
        usable = ~unusable.any(axis=1).to_numpy()
        count = len(result.classes)
        odds = np.full((len(X), count) if count > 2 else len(X), np.nan)
        if usable.any():
            odds[usable] = result.log_odds(X[usable])
        scored = _score(result, table[usable], typed[usable], odds[usable], roles, known)
    except ValueError as error:
        problem = error.message(for_command=True) if isinstance(error, Refusal) else error
        raise ValueError(f"--predict: {problem}") from None

    names = [f"probability_{c}" for c in result.classes] if count > 2 else ["probability"]
    while {*names} & {*typed}:
        names = [f"new_{name}" for name in names]
    text = typed.map(_inert, na_action="ignore").rename(columns=_inert)
    text = text.assign(**dict(zip(names, probabilities(odds).T[-len(names) :], strict=True)))
    note = f"Wrote probabilities for {usable.sum():,} rows."
    if not usable.all():
        note += (
            f" Left {(~usable).sum():,} blank, for a missing value or a level that the fit never "
            f"saw in: {listed(X.columns[unusable.any()])} (first on line {X.index[~usable][0]})."
        )
    if roles.target in table and not roles.trials:
        note += _unknown_labels(table[roles.target], typed[roles.target], known)
    return text.to_csv(index=False).encode(), note, scored


def _read(
    file: File, result: Fit, fitted_columns: list[str], roles: cases.OutcomeColumns
) -> tuple[pd.DataFrame, pd.DataFrame]:
    table, text = file.table(), file.table(as_text=True)
    if file.layout.header is None:
        untargeted = [name for name in fitted_columns if name != roles.target]
        layouts: list[Sequence[object]] = [fitted_columns, untargeted, result.design.columns]
        names = next((names for names in layouts if len(names) == table.shape[1]), None)
        if names is None:
            raise ValueError(
                f"The file has no header and {table.shape[1]} column(s), but the model needs "
                f"{listed(result.design.columns)}."
            )
        table.columns = text.columns = names
    return table, text


def _score(
    result: Fit,
    table: pd.DataFrame,
    text: pd.DataFrame,
    odds: Array,
    roles: cases.OutcomeColumns,
    known: dict[object, int],
) -> Evidence | None:
    """The figures of the rows whose outcome the file gives, in values that the fit knows."""
    roles = roles._replace(weights=[name for name in roles.weights if name in table])
    if not {*roles.columns} <= {*table}:
        return None
    table = table[roles.columns].copy()
    if not roles.trials:
        table[roles.target] = cases.in_levels(table[roles.target], text[roles.target], list(known))
    given = table.notna().all(axis=1).to_numpy()
    rows, y, w = cases.outcomes(table[given], roles)
    if not len(rows) or (w is not None and not w.any()):
        return None
    scored = Scored(odds[given][rows], y.map(known).to_numpy(np.uint8), w)
    return evidence_from(scored, len(result.classes))


def _unknown_labels(labels: pd.Series, typed: pd.Series, known: dict[object, int]) -> str:
    unknown = typed[labels.notna() & cases.in_levels(labels, typed, list(known)).isna()]
    if unknown.empty:
        return ""
    return (
        f" Did not score {len(unknown):,}, whose {labels.name} is {listed(unknown.unique())}: "
        f"the fit knows {listed(known)}."
    )


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell such as =1+1. An apostrophe keeps it text."""
    risky = cell.lstrip()[:1] in ("=", "+", "-", "@") and not is_number(cell.strip())
    return f"'{cell}" if risky else cell
