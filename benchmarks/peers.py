"""The same jobs done by other libraries. A fit gives θ with the intercept first."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression

jax.config.update("jax_enable_x64", True)


def text_columns(X):
    return [name for name, dtype in X.dtypes.items() if dtype.kind == "O"]


def dummies(X):
    return pd.get_dummies(X, drop_first=True, dtype=float) if text_columns(X) else X


def scikit_learn(solver, X, y, tol):
    fit = LogisticRegression(solver=solver, tol=tol, max_iter=200).fit(dummies(X), y)
    return np.column_stack([fit.intercept_, fit.coef_]).squeeze()


def glum(X, y, tol):
    if text := text_columns(X):  # it takes categories as they are; order them as dummies are
        X = X[[*X.columns.drop(text), *text]].astype(dict.fromkeys(text, "category"))
    settings = {"alpha": 1 / len(y), "l1_ratio": 0, "gradient_tol": tol, "drop_first": True}
    fit = GeneralizedLinearRegressor(family="binomial", **settings).fit(X, y)
    return np.append(fit.intercept_, fit.coef_)


def statsmodels(X, y, tol):
    """Unpenalised, so it counts only if that is close enough anyway."""
    A = sm.add_constant(dummies(X).to_numpy(float), has_constant="add")
    try:
        return sm.Logit(y, A, check_rank=False).fit(disp=0, tol=tol, maxiter=15).params
    except np.linalg.LinAlgError:
        return np.zeros(A.shape[1])


def solvers(*names):
    return {name: functools.partial(scikit_learn, name) for name in names}


# All at λ = 1, the likeliest winners first.
SOFTMAX = solvers("newton-cholesky", "lbfgs", "newton-cg")
FITS = {"glum": glum, **SOFTMAX, "statsmodels": statsmodels, **solvers("liblinear", "saga")}


def logistic(parameters, A, y):
    (theta,) = parameters
    z = A @ theta
    return ((jax.nn.softplus(z) - y * z).sum() + theta[1:] @ theta[1:] / 2) / len(y)


def network(parameters, A, Y):
    """Softmax, after a tanh layer for each matrix but the last."""
    for V in parameters[:-1]:
        A = jnp.tanh(A @ V)
    return -(Y * jax.nn.log_softmax(A @ parameters[-1])).sum() / len(Y)


@functools.partial(jax.jit, static_argnames=["cost", "steps", "momentum"])
def jax_descent(cost, start, data, steps, momentum=0):
    """The costs of a descent at rate 0.1."""

    def step(state, _):
        parameters, velocities = state
        J, gradients = jax.value_and_grad(cost)(parameters, *data)
        moves = [-0.1 * g for g in gradients]
        if momentum:
            velocities = moves = [momentum * v + m for v, m in zip(velocities, moves, strict=True)]
        return ([p + m for p, m in zip(parameters, moves, strict=True)], velocities), J

    return jax.lax.scan(step, (start, [0 * p for p in start]), length=steps)[1]
