"""What a user must be told about a fit."""

from ..arguments import listed
from .fit import Fit

MOST_NAMED = 30  # terms


class SeparationWarning(UserWarning):
    """Some terms separate the classes, so their coefficients have no finite optimum.

    >>> with warnings.catch_warnings(action="ignore", category=tl.SeparationWarning):
    ...     tl.LogisticRegression().fit([[1], [2], [3], [4]], [0, 0, 1, 1]).separated_
    ['Intercept', 'x1']
    """


class RedundancyWarning(UserWarning):
    """Some terms were left out because they repeat others.

    >>> with warnings.catch_warnings(action="ignore", category=tl.RedundancyWarning):
    ...     tl.LogisticRegression().fit([[1, 2], [2, 4], [3, 6]], [0, 1, 0]).redundant_
    ['x2']
    """


def notices(fit: Fit, for_command: bool = False) -> list[Warning]:
    found: list[Warning] = []
    # A level that was declared and has no rows is no news, and is usual in cross-validation.
    if redundant := [term for term in fit.redundant if term not in fit.design.empty]:
        text = "Left out as constant, or as a combination of earlier terms"
        found.append(RedundancyWarning(f"{text}: {listed(redundant, MOST_NAMED)}."))
    if separated := fit.separated:
        kind = "Quasi-complete" if fit.solution.limit_kept.size else "Complete"
        causes = "".join(f"{text} {remedies[for_command]} " for text, *remedies in fit.causes)
        found.append(
            SeparationWarning(
                f"{kind} separation: the cost keeps falling as the coefficients of "
                f"{listed(separated, MOST_NAMED)} go to infinity. {causes}Predictions are those of "
                "the limit. For finite coefficients, use a penalty: λ > 0 "
                f"({'--lambda' if for_command else 'lambda_'})."
            )
        )
    return found
