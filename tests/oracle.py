"""An independent solver for the tests: Newton's method in 60-digit arithmetic, on raw columns."""

from decimal import Decimal, localcontext

import numpy as np

exact = np.vectorize(lambda v: Decimal(float(v)), otypes=[object])


def solve(H, g):
    """Gauss-Jordan elimination. H is positive definite, so it needs no pivoting."""
    M = np.column_stack([H, g])
    for i in range(len(g)):
        row = M[i] / M[i, i]
        M = M - np.outer(M[:, i], row)
        M[i] = row
    return M[:, -1]


def true_probabilities(X, y, start, w=None, lambda_=0.0, digits=60):
    """At the optimum. The start only saves time: the result is checked to be stationary."""
    with localcontext(prec=digits, Emax=10**17, Emin=-(10**17)):
        A = exact(np.column_stack([np.ones(len(y)), X]))
        y, w, theta = exact(y), exact(np.ones(len(y)) if w is None else w), exact(start)
        ridge = exact(np.r_[0, np.full(A.shape[1] - 1, lambda_)])
        for _ in range(1000):
            p = np.array([1 / (1 + (-z).exp()) for z in A @ theta])
            gradient = (w * (p - y)) @ A + ridge * theta
            step = solve((A.T * (w * p * (1 - p))) @ A + np.diag(ridge), gradient)
            movement = max(abs(A @ step) / (1 + abs(A @ theta)))
            if movement < 1e-12:
                return p.astype(float)
            theta = theta - step / max(1, 10 * movement)
    raise AssertionError("The oracle found no optimum near the fit.")


def is_separated(X, y):
    """Which rows some direction separates, by one plain linear programme."""
    from scipy.optimize import linprog

    B = np.column_stack([np.ones(len(y)), X]) * (2 * y - 1)[:, None]
    m, n = B.shape
    bounds = [(None, None)] * n + [(0, 1)] * m
    gain = np.r_[np.zeros(n), -np.ones(m)]
    return linprog(gain, np.c_[-B, np.eye(m)], np.zeros(m), bounds=bounds).x[n:] > 0.5
