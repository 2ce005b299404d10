"""The report on a fit, as text and as HTML."""

import math
import textwrap
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ..arguments import listed
from ..autodiff.display import html, paragraph
from ..solver.traits import class_weights, is_likelihood, is_logit
from .evidence import Evidence
from .fit import Fit
from .notices import notices

WIDTH = 100  # characters


@dataclass(repr=False, eq=False, kw_only=True)
class Summary(Evidence):
    """`table` has a row for each term, or each class and term. A figure that does not exist is NaN.

    The figures are those of the fitted rows. `others` has those of any other rows, by label.
    """

    target: str
    classes: list[object]
    table: pd.DataFrame
    cost: float
    aic: float
    bic: float
    confusion: pd.DataFrame | None
    separated: list[str]
    redundant: list[str]
    notes: list[str]
    title: str
    others: dict[str, Evidence] = field(default_factory=dict)

    @property
    def positive(self) -> object:
        """The class whose probability is modelled, if there are two."""
        return self.classes[1] if len(self.classes) == 2 else None

    def _figures(self) -> list[str]:
        criteria = "" if math.isnan(self.aic) else f", AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        return [
            *(
                f"{label}: Accuracy {_percent(of.accuracy)} (majority baseline "
                f"{_percent(of.baseline)}), log loss {of.log_loss:.4f}, AUC {of.auc:.3f}"
                for label, of in (self.others | {"Fitted rows": self}).items()
            ),
            f"Cost {self.cost:.6f}",
            f"Deviance {self.deviance:.2f}, null deviance {self.null_deviance:.2f}{criteria}",
        ]

    def _shown(self) -> pd.DataFrame:
        used = self.table.notna().any() | (self.table.columns == "coef")
        table = self.table.loc[:, used]
        shown = table.map(_figure).astype(object)
        if "p" in table:
            shown["p"] = table["p"].map(lambda p: "" if math.isnan(p) else f"{p:.3g}")
        if "odds_ratio" in table:
            shown["odds_ratio"] = table["coef"].map(_odds_ratio)
        shown.loc[table["coef"].isna(), "coef"] = "left out"
        return shown.rename_axis([None] * table.index.nlevels)

    def _counts(self) -> list[pd.DataFrame]:
        if self.confusion is None:
            return []
        counts = self.confusion.map(lambda weight: f"{weight:,.10g}").rename_axis(None)
        return [
            counts.rename_axis(columns="Fitted rows, predicted as").rename("actually {}".format)
        ]

    def __repr__(self) -> str:
        parts = [self.title, self._shown().to_string(), "\n".join(self._figures())]
        parts += [counts.to_string() for counts in self._counts()]
        return "\n\n".join([*parts, *map(_wrapped, self.notes)])

    def _repr_html_(self) -> str:
        return html(
            paragraph(self.title, bold=True),
            self._shown().to_html(border=0),
            paragraph(*self._figures()),
            *(counts.to_html(border=0) for counts in self._counts()),
            *map(paragraph, self.notes),
        )


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def _percent(share: float) -> str:
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def _figure(value: float) -> str:
    """Three decimals, or three significant digits where those would say too little."""
    if math.isnan(value):
        return ""
    return f"{value:.3f}" if 0.1 <= abs(value) < 1e6 else f"{value:.3g}"


@np.errstate(over="ignore")
def _odds_ratio(coef: float) -> str:
    """Near 1, what matters is the distance from 1: per dollar, 1.00002 may be a large effect."""
    if not 0 < abs(coef) < 0.01:
        return _figure(np.exp(coef))
    if abs(coef) < 1e-7:
        return f"1 {'+' if coef > 0 else '-'} {abs(coef):.2g}"
    return f"{math.exp(coef):.{1 - math.floor(math.log10(abs(coef)))}f}"


@np.errstate(all="ignore")
def _table(fit: Fit) -> pd.DataFrame:
    solution = fit.solution
    many = len(fit.classes) > 2
    coef = np.where(solution.free.size, fit.uncentre(solution.limit), fit.theta)
    outward = fit.uncentre(solution.theta - solution.limit)
    coef[fit.infinite] = np.copysign(np.inf, outward)[fit.infinite]
    left_out = ~np.isin(np.arange(len(fit.terms)), solution.kept % len(fit.terms))
    fit.by_class(coef)[:, left_out] = np.nan
    z = coef / fit.std_err
    reach = ndtri(0.975) * fit.std_err
    has_odds = is_logit(fit.loss) and not (many and fit.lambda_)
    columns = {
        "coef": coef,
        "std_err": fit.std_err,
        "z": z,
        "p": 2 * ndtr(-np.abs(z)),
        "ci_low": coef - reach,
        "ci_high": coef + reach,
        "odds_ratio": np.exp(coef) if has_odds else np.nan,
    }
    shown = np.ones(len(coef), bool)
    fit.by_class(shown)[:, 0] = fit.design.intercept
    if not many:
        return pd.DataFrame(columns, pd.Index(fit.terms, name="term"))[shown]
    fit.by_class(shown)[0] &= fit.lambda_ > 0
    index = pd.MultiIndex.from_product([fit.classes, fit.terms], names=["class", "term"])
    return pd.DataFrame(columns, index)[shown]


def _notes(fit: Fit, for_command: bool) -> list[str]:
    notes = [str(notice) for notice in notices(fit, for_command)]
    evidence = fit.evidence()
    if fit.design.empty:
        notes.append(f"These levels have no rows, so they get 0: {listed(fit.design.empty)}.")
    if fit.lambda_:
        terms = ", on standardised terms" if fit.standardise else ""
        notes.append(
            f"The fit is penalised (λ = {fit.lambda_:g}{terms}). That pulls coefficients toward 0, "
            "so standard errors, p-values, AIC and BIC would mislead, and are not shown."
        )
    if not is_likelihood(fit.loss):
        errors = "" if fit.lambda_ else ", and standard errors are sandwich (robust) estimates"
        link = "the sigmoid of the score" if is_logit(fit.loss) else "the link inside it"
        kind = "a reweighted" if class_weights(fit.loss) else "not a"
        notes.append(
            f"The loss is {kind} negative log-likelihood, so probabilities and deviances come "
            f"from {link}{errors}."
        )
    elif not is_logit(fit.loss):
        errors = "" if fit.lambda_ else ", and standard errors come from the observed Hessian"
        notes.append(
            f"The loss is a negative log-likelihood, so probabilities are exp(−loss){errors}. "
            "Its scores are not log odds, so there are no odds ratios."
        )
    if evidence.weight != evidence.rows:
        notes.append(f"Weights count as repeats of a row. They sum to {evidence.weight:,.10g}.")
    return notes


def summarise(fit: Fit, for_command: bool = False) -> Summary:
    evidence = fit.evidence()
    classes = fit.classes.tolist()
    title = f"Probability that {fit.target} = {classes[1]}"
    if len(classes) > 2:
        against = "" if fit.lambda_ else f", each against {classes[0]}"
        title = f"Softmax over the {len(classes)} classes of {fit.target}{against}"
    k = len(fit.solution.kept) if is_likelihood(fit.loss) and not fit.lambda_ else math.nan
    confusion = None
    if evidence.confusion is not None:
        sides = (pd.Index(classes, name=name) for name in ("actual", "predicted"))
        confusion = pd.DataFrame(evidence.confusion, *sides)
    return Summary(
        **vars(replace(evidence, confusion=confusion)),
        target=fit.target,
        classes=classes,
        table=_table(fit),
        cost=float(fit.solution.cost),
        aic=evidence.deviance + 2 * k,
        bic=evidence.deviance + k * math.log(evidence.weight),
        separated=fit.separated,
        redundant=fit.redundant,
        notes=_notes(fit, for_command),
        title=f"{title}, from {evidence.rows:,} rows",
    )
