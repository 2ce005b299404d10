"""The same jobs done by other libraries. A fit gives θ with the intercept first."""

import functools

import jax
import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression

jax.config.update("jax_enable_x64", True)


def scikit_learn(solver, X, y, lambda_, tol):
    C = 1 / lambda_ if lambda_ else np.inf
    if solver == "liblinear":  # it needs a penalty, and puts it on the intercept too
        C = min(C, 1e10)
    fit = LogisticRegression(C=C, solver=solver, tol=tol, max_iter=200).fit(X, y)
    return np.append(fit.intercept_, fit.coef_)


def glum(X, y, lambda_, tol):
    settings = {"alpha": lambda_ / len(y), "l1_ratio": 0, "gradient_tol": tol}
    fit = GeneralizedLinearRegressor(family="binomial", **settings).fit(X, y)
    return np.append(fit.intercept_, fit.coef_)


def statsmodels(X, y, lambda_, tol):
    """Unpenalised, so it counts at λ > 0 only if that is close enough anyway."""
    return sm.Logit(y, sm.add_constant(X), check_rank=False).fit(disp=0, tol=tol).params


def statsmodels_with_errors(X, y):
    return sm.Logit(y, sm.add_constant(X)).fit(disp=0).bse


SOLVERS = ["lbfgs", "newton-cholesky", "newton-cg", "liblinear", "sag", "saga"]
FITS = {
    "glum": glum,
    "statsmodels": statsmodels,
    **{solver: functools.partial(scikit_learn, solver) for solver in SOLVERS},
}


@functools.partial(jax.jit, static_argnames="steps")
def jax_descent(A, y, rate, lambda_, steps):
    def cost(theta):
        z = A @ theta
        return ((jax.nn.softplus(z) - y * z).sum() + lambda_ / 2 * theta[1:] @ theta[1:]) / len(y)

    def step(theta, _):
        J, gradient = jax.value_and_grad(cost)(theta)
        return theta - rate * gradient, J

    return jax.lax.scan(step, jax.numpy.zeros(A.shape[1]), length=steps)
