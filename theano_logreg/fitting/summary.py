"""The report on a fit, as text and as HTML."""

import math
import textwrap
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from .fit import Fit

NORMAL_975 = 1.959963984540054


@dataclass(repr=False, eq=False)
class Summary:
    """`table` has a row for each term. A figure that does not exist is NaN."""

    target: str
    positive: object
    rows: int
    table: pd.DataFrame
    cost: float
    deviance: float
    null_deviance: float
    aic: float
    bic: float
    accuracy: float
    baseline: float
    auc: float
    separated: list[str]
    redundant: list[str]
    notes: list[str]

    def _title(self) -> str:
        return f"Probability that {self.target} = {self.positive}, from {self.rows:,} rows"

    def _figures(self) -> list[str]:
        criteria = "" if math.isnan(self.aic) else f", AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        return [
            f"Cost {self.cost:.6f}",
            f"Accuracy {_percent(self.accuracy)} (majority baseline {_percent(self.baseline)}), "
            f"AUC {self.auc:.3f}",
            f"Deviance {self.deviance:.2f}, null deviance {self.null_deviance:.2f}{criteria}",
        ]

    def _shown(self) -> pd.DataFrame:
        used = self.table.notna().any() | (self.table.columns == "coef")
        table = self.table.loc[:, used].rename_axis(None)
        shown = table.map(_figure).astype(object)
        if "p" in table:
            shown["p"] = table["p"].map(lambda p: "" if math.isnan(p) else f"{p:.3g}")
        shown.loc[table.index.isin(self.redundant) & table["coef"].isna(), "coef"] = "left out"
        return shown

    def __repr__(self) -> str:
        notes = [textwrap.fill(note, 100, break_on_hyphens=False) for note in self.notes]
        parts = [self._title(), self._shown().to_string(), "\n".join(self._figures()), *notes]
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        figures = "<br>".join(map(escape, self._figures()))
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return (  # the classes keep MathJax away from a $ in the user's names
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self._title())}</b></p>'
            f"{self._shown().to_html(border=0)}<p>{figures}</p>{notes}</div>"
        )


def _percent(share: float) -> str:
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def _figure(value: float) -> str:
    """Three decimals, or three significant digits where those would say too little."""
    if math.isnan(value):
        return ""
    return f"{value:.3f}" if 0.1 <= abs(value) < 1e6 else f"{value:.3g}"


def summarise(fit: Fit) -> Summary:
    evidence, solution = fit.evidence(), fit.solution
    coef = np.full(len(solution.theta), np.nan)
    coef[solution.kept] = fit.uncentre(solution.limit)[solution.kept]
    outward = fit.uncentre(solution.theta - solution.limit)
    coef[fit.infinite] = np.copysign(np.inf, outward)[fit.infinite]
    std_err = evidence.std_err
    probe = np.array([-2.0, 0.5, 3.0])
    logit = np.allclose(fit.log_odds(probe), probe)
    with np.errstate(all="ignore"):
        z = coef / std_err
        columns = {
            "coef": coef,
            "std_err": std_err,
            "z": z,
            "p": [math.erfc(abs(value) / math.sqrt(2)) for value in z],
            "ci_low": coef - NORMAL_975 * std_err,
            "ci_high": coef + NORMAL_975 * std_err,
            "odds_ratio": np.exp(coef) if logit else np.nan,
        }
    table = pd.DataFrame(columns, pd.Index(fit.terms, name="term")).iloc[1 - fit.intercept :]

    notes = [str(notice) for notice in fit.notices()]
    if fit.lambda_:
        notes.append(
            f"The fit is penalised (λ = {fit.lambda_:g}). That pulls coefficients toward 0, so "
            "standard errors, p-values, AIC and BIC would mislead, and are not shown."
        )
    if not fit.likelihood:
        errors = "" if fit.lambda_ else ", and standard errors are sandwich (robust) estimates"
        notes.append(
            "The loss is not a negative log-likelihood, so probabilities and deviances come from "
            f"the sigmoid of the score{errors}."
        )
    elif not logit:
        errors = "" if fit.lambda_ else ", and standard errors come from the observed Hessian"
        notes.append(
            f"The loss is a negative log-likelihood, so probabilities are exp(−loss){errors}. "
            "Its scores are not log odds, so there are no odds ratios."
        )
    if evidence.weight != evidence.rows:
        notes.append(f"Weights count as repeats of a row. They sum to {evidence.weight:,.6g}.")
    k = len(solution.kept) if fit.likelihood and not fit.lambda_ else math.nan
    return Summary(
        target=fit.target,
        positive=fit.classes.tolist()[1],
        rows=evidence.rows,
        table=table,
        cost=float(solution.cost),
        deviance=evidence.deviance,
        null_deviance=evidence.null_deviance,
        aic=evidence.deviance + 2 * k,
        bic=evidence.deviance + k * math.log(evidence.weight),
        accuracy=evidence.accuracy,
        baseline=evidence.baseline,
        auc=evidence.auc,
        separated=fit.separated,
        redundant=fit.redundant,
        notes=notes,
    )
