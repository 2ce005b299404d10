"""The parts of a gradient, and what a learner may have put in the place of each.

The data term is Σᵢ weightᵢ · ERROR(HYPOTHESIS(SCORE), y)ᵢ · COLUMNᵢⱼ. Signs, factors, row weights
and slices are not listed: `findings.py` measures those. Nor are slips in the chain rule, which
`autodiff/locate.py` finds on the graph. Every array here has a leading axis of probes,
so X is (probes, m, n), t is (probes, 1, n), and z, h and y are (probes, m, 1).
"""

import numpy as np

from ...arguments import Array, Function
from ...by_hand import sigmoid

type Choices = dict[str, Function]  # the right choice has the sentence ""


def _total(values: Array, axis: int = 2) -> Array:
    return values.sum(axis, keepdims=True)


SCORES: Choices = {
    "": lambda X, t: _total(X * t),
    "The score leaves out the intercept θ₀ (b).": lambda X, t: _total((X * t)[..., 1:]),
    "The score leaves out the last feature.": lambda X, t: _total((X * t)[..., :-1]),
    "The score leaves out θ₁·x₁.": lambda X, t: _total(X * t) - (X * t)[..., 1:2],
    "The score adds the intercept twice.": lambda X, t: _total(X * t) + t[..., :1],
    "The score subtracts the intercept (b): add it.": lambda X, t: _total(X * t) - 2 * t[..., :1],
    "The intercept (b) is added once for each feature: add it outside that loop.": (
        lambda X, t: _total((X * t)[..., 1:] + t[..., :1])
    ),
    "The score ignores θ, as if it were still zero.": lambda X, t: 0 * X[..., :1],
    "The score is the sum of the features, without θ.": lambda X, t: _total(X),
    "The score is a mean over the features: it should be their sum.": (
        lambda X, t: _total(X * t) / X.shape[2]
    ),
    "The score is divided by m before the sigmoid.": lambda X, t: _total(X * t) / X.shape[1],
    "The score is doubled before the sigmoid.": lambda X, t: 2 * _total(X * t),
    "The score is halved before the sigmoid.": lambda X, t: _total(X * t) / 2,
    "The score uses X * theta entry by entry: it needs the dot product X @ theta.": np.multiply,
    "The scores of all rows are summed into one: each row needs its own.": (
        lambda X, t: _total(_total(X * t), 1)
    ),
    "The score is not reset between rows, so it accumulates.": (
        lambda X, t: _total(X * t).cumsum(1)
    ),
    "The score is overwritten in the loop over features, so only the last counts: use +=.": (
        lambda X, t: (X * t)[..., -1:]
    ),
    "The weighted sum is overwritten in its loop, so only the last feature counts: use +=.": (
        lambda X, t: (X * t)[..., -1:] + t[..., :1]
    ),
}

HYPOTHESES: Choices = {
    "": lambda z, X, t: sigmoid(z),
    "The sigmoid is missing: h is σ(Xθ), not the score Xθ as in linear regression.": (
        lambda z, X, t: z
    ),
    "The sigmoid is applied twice.": lambda z, X, t: sigmoid(sigmoid(z)),
    "The sigmoid has the wrong sign in its exponent: it is 1/(1 + exp(−z)), and you have 1 − h.": (
        lambda z, X, t: sigmoid(-z)
    ),
    "The sigmoid's denominator subtracts: it is 1 + exp(−z).": lambda z, X, t: 1 / (1 - np.exp(-z)),
    "The sigmoid lacks its brackets: 1/1 + exp(−z) is not 1/(1 + exp(−z)).": (
        lambda z, X, t: 1 + np.exp(-z)
    ),
    "The sigmoid is only exp(z): it lacks the 1 in 1/(1 + exp(−z)).": lambda z, X, t: np.exp(z),
    "The sigmoid is only exp(−z): it is 1/(1 + exp(−z)).": lambda z, X, t: np.exp(-z),
    "The sigmoid mixes its two forms: exp(z)/(1 + exp(−z)).": (
        lambda z, X, t: np.exp(z) * sigmoid(z)
    ),
    "The sigmoid uses powers of 2, not of e.": lambda z, X, t: sigmoid(z * np.log(2)),
    "The sigmoid uses powers of 10, not of e.": lambda z, X, t: sigmoid(z * np.log(10)),
    "You use tanh in the place of the sigmoid.": lambda z, X, t: np.tanh(z),
    "You use softplus in the place of the sigmoid.": lambda z, X, t: np.logaddexp(0, z),
    "You use max(z, 0) in the place of the sigmoid.": lambda z, X, t: np.maximum(z, 0),
    "You use log h in the place of the sigmoid h.": lambda z, X, t: -np.logaddexp(0, -z),
    "You use the sigmoid's derivative in the place of the sigmoid.": (
        lambda z, X, t: sigmoid(z) * sigmoid(-z)
    ),
    "You use a softmax over the rows in the place of the sigmoid.": (
        lambda z, X, t: np.exp(z) / _total(np.exp(z), 1)
    ),
    "The sigmoid is given |z|, so negative scores are wrong.": lambda z, X, t: sigmoid(abs(z)),
    "h is rounded to a 0/1 prediction, as in the perceptron: use the sigmoid's probability.": (
        lambda z, X, t: 1.0 * (z > 0)
    ),
    "The sigmoid is misplaced: it goes around Xθ, not around X.": (
        lambda z, X, t: _total(sigmoid(X) * t)
    ),
    "The sigmoid is misplaced: it goes around Xθ, not around θ.": (
        lambda z, X, t: _total(X * sigmoid(t))
    ),
    "The sigmoid is misplaced: it goes around the whole sum, not each θⱼxⱼ.": (
        lambda z, X, t: _total(sigmoid(X * t))
    ),
    "The intercept (b) is added outside the sigmoid: it belongs inside.": (
        lambda z, X, t: sigmoid(z - t[..., :1]) + t[..., :1]
    ),
}

CROSS_ENTROPY = "This is the gradient of the cross-entropy, h − y, which is not this model's loss."
ERRORS: Choices = {
    CROSS_ENTROPY: lambda z, h, y: h - y,
    "There is an extra factor h(1 − h): this is the gradient of another loss, squared error. "
    "For cross-entropy the sigmoid's derivative cancels, leaving h − y.": (
        lambda z, h, y: (h - y) * h * (1 - h)
    ),
    "The sigmoid is misplaced: you have σ(z − y), not σ(z) − y.": lambda z, h, y: sigmoid(z - y),
    "The sigmoid is applied to the labels too.": lambda z, h, y: h - sigmoid(y),
    "The labels are added, with the wrong sign: the error is h − y.": lambda z, h, y: h + y,
    "The labels' half, Xᵀy, is not divided by m: bracket (h − y) before dividing.": (
        lambda z, h, y: h - y * y.shape[1]
    ),
    "The predictions' half, Xᵀh, is not divided by m: bracket (h − y) before dividing.": (
        lambda z, h, y: h * y.shape[1] - y
    ),
    "The labels are never subtracted: the error is h − y, not h.": lambda z, h, y: h,
    "The prediction is missing: the error is h − y, not y.": lambda z, h, y: -y,
    "The labels multiply h: the error is h − y.": lambda z, h, y: h * y,
    "The labels are flipped: you use 1 − y for y.": lambda z, h, y: h - (1 - y),
    "The labels are recoded as −1 and +1, but h − y needs 0 and 1.": (
        lambda z, h, y: h - (2 * y - 1)
    ),
    "The labels are treated as 1 and 2, but they are 0 and 1.": lambda z, h, y: h - (y - 1),
    "The labels are shifted up by 1.": lambda z, h, y: h - (y + 1),
    "The error is divided by h: it is just h − y.": lambda z, h, y: (h - y) / h,
    "The labels are out of step with their rows.": lambda z, h, y: h - y[:, ::-1],
    "The labels are one row behind.": lambda z, h, y: h - np.roll(y, 1, 1),
    "Every row uses the first row's label.": lambda z, h, y: h - y[:, :1],
    "Every row uses the last row's label.": lambda z, h, y: h - y[:, -1:],
    "Each h meets every label: (m, 1) broadcasting has made h − y an m × m table.": (
        lambda z, h, y: h - y.mean(1, keepdims=True)
    ),
    "Each label meets every h: (m, 1) broadcasting has made h − y an m × m table.": (
        lambda z, h, y: h.mean(1, keepdims=True) - y
    ),
    "The error has lost its sign: you have |h − y|, so the two halves of the loss pull one way.": (
        lambda z, h, y: abs(h - y)
    ),
    "The error is squared: the gradient needs h − y itself.": lambda z, h, y: (h - y) ** 2,
    "Only the sign of h − y is used, as for another loss, absolute error.": (
        lambda z, h, y: np.sign(h - y)
    ),
    "This is the gradient of another loss, absolute error.": (
        lambda z, h, y: np.sign(h - y) * h * (1 - h)
    ),
    "This is the gradient of another loss, the hinge.": (
        lambda z, h, y: (1 - 2 * y) * ((2 * y - 1) * z < 1)
    ),
    "This is the gradient of another loss, the exponential.": (
        lambda z, h, y: (1 - 2 * y) * np.exp((1 - 2 * y) * z)
    ),
    "You multiply X by the loss itself, not by its derivative h − y.": (
        lambda z, h, y: np.logaddexp(0, z) - y * z
    ),
    "The errors are averaged before they meet X: each row's error multiplies its own x.": (
        lambda z, h, y: (h - y).mean(1, keepdims=True)
    ),
    "The error is not reset between rows, so it accumulates.": lambda z, h, y: (h - y).cumsum(1),
    "The error is overwritten in a loop, so every row uses the last one's.": (
        lambda z, h, y: (h - y)[:, -1:]
    ),
}

COLUMNS: Choices = {
    "": lambda X, t: X,
    "The errors are not multiplied by X: the chain rule's ∂z/∂θⱼ = xⱼ is missing.": (
        lambda X, t: np.ones_like(X)
    ),
    "The errors are multiplied by θ, but ∂z/∂θⱼ is xⱼ.": lambda X, t: t + 0 * X,
    "The errors are multiplied by θⱼxⱼ, but ∂z/∂θⱼ is xⱼ.": np.multiply,
    "The errors are multiplied by X², not X.": lambda X, t: X**2,
    "The errors are multiplied by |X|, not X.": lambda X, t: abs(X),
    "The columns of X are centred, which changes the gradient.": (
        lambda X, t: X - X.mean(1, keepdims=True)
    ),
    "The column index is off by one: entry j uses column j − 1.": lambda X, t: np.roll(X, 1, 2),
    "The column index is off by one: entry j uses column j + 1.": lambda X, t: np.roll(X, -1, 2),
    "The entries come in reverse order.": lambda X, t: X[..., ::-1],
    "Every entry uses column 1 of X: entry j needs column j.": lambda X, t: X[..., 1:2] + 0 * X,
    "Every entry uses the last column of X: entry j needs column j.": (
        lambda X, t: X[..., -1:] + 0 * X
    ),
    "Every entry uses the first row of X.": lambda X, t: X[:, :1] + 0 * X,
    "Every entry is the sum over all columns: sum over the rows only (axis=0).": (
        lambda X, t: _total(X) + 0 * X
    ),
    "The accumulator is not reset between entries, so each includes the earlier ones.": (
        lambda X, t: X.cumsum(2)
    ),
    "X is reshaped where it should be transposed: use X.T.": (
        lambda X, t: X.reshape(len(X), X.shape[2], -1).swapaxes(1, 2)
    ),
}

LOG_LOSS = "This is the cross-entropy, which is not this model's loss."
LOSSES: Choices = {
    LOG_LOSS: lambda z, h, y: -y * np.log(h) - (1 - y) * np.log(1 - h),
    "The half for label 0, −(1 − y)·log(1 − h), is missing.": lambda z, h, y: -y * np.log(h),
    "The half for label 1, −y·log h, is missing.": lambda z, h, y: (y - 1) * np.log(1 - h),
    "The minus sign covers only the first half: (1 − y)·log(1 − h) needs it too.": (
        lambda z, h, y: -y * np.log(h) + (1 - y) * np.log(1 - h)
    ),
    "The minus sign covers only the second half: y·log h needs it too.": (
        lambda z, h, y: y * np.log(h) - (1 - y) * np.log(1 - h)
    ),
    "The half for label 0 has log σ(1 − z), where it needs log(1 − σ(z)).": (
        lambda z, h, y: -y * np.log(h) - (1 - y) * np.log(sigmoid(1 - z))
    ),
    "The half for label 0 has 1 − log h, where it needs log(1 − h).": (
        lambda z, h, y: -y * np.log(h) - (1 - y) * (1 - np.log(h))
    ),
    "Both halves take log h: the one for label 0 needs log(1 − h).": lambda z, h, y: -np.log(h),
    "The second half is weighted by y, where it needs 1 − y.": lambda z, h, y: (
        -y * np.log(h * (1 - h))
    ),
    "The second half is not weighted by 1 − y.": lambda z, h, y: -y * np.log(h) - np.log(1 - h),
    "The log has the wrong sign in its exponent: the loss is log(1 + exp(z)) − y·z.": (
        lambda z, h, y: -np.log(h) - y * z
    ),
    "The logs are missing.": lambda z, h, y: -y * h - (1 - y) * (1 - h),
    "This is another loss, squared error.": lambda z, h, y: (h - y) ** 2,
    "Each label meets every h, in an outer product or by (m, 1) broadcasting.": (
        lambda z, h, y: -_total(y, 1) / y.shape[1] * np.log(h / (1 - h)) - np.log(1 - h)
    ),
}

# A penalty's value, as each weight's part in it.
HALF_SQUARES = "This is the L2 penalty, which is not this model's penalty."
SIZES: Choices = {
    HALF_SQUARES: lambda t: t**2 / 2,
    "The penalty sums |θ|, as L1 does, and not θ².": np.abs,
    "The penalty sums θ without squaring it.": lambda t: t,
    "The penalty sums θ and then squares: square each entry first.": lambda t: (
        t * _total(t[:, 1:], 1)
    ),
    "The penalty sums all of θ and then squares: square each entry first.": lambda t: (
        t * _total(t, 1)
    ),
    "The penalty is the norm of θ, not its square.": lambda t: (
        t**2 / _total(t[:, 1:] ** 2, 1) ** 0.5
    ),
}

# For the penalty's gradient, t is (probes, n) and λ is (probes, 1).
L2 = "This is the gradient of the L2 penalty, which is not this model's penalty."
PENALTIES: Choices = {
    L2: lambda t: t,
    "The penalty's gradient uses sign(θ), which belongs to the L1 penalty.": np.sign,
    "The penalty is not differentiated: you add θ², and the derivative of θ²/2 is θ.": np.square,
    "The penalty's gradient uses |θ|: it should keep θ's sign.": np.abs,
    "The penalty's gradient uses θ³.": lambda t: t**3,
    "The penalty's gradient is a constant: λ/m is not multiplied by θ.": np.ones_like,
    "The penalty sums θ first: each entry needs only its own θⱼ (square, then sum).": (
        lambda t: _total(t[:, 1:], 1) + 0 * t
    ),
    "The penalty's gradient is summed over all of θ: each entry needs only its own θⱼ.": (
        lambda t: _total(t, 1) + 0 * t
    ),
    "You add the penalty itself, Σθ², not its derivative.": (
        lambda t: _total(t[:, 1:] ** 2, 1) + 0 * t
    ),
    "You add the penalty itself, Σθ² over all of θ, not its derivative.": (
        lambda t: _total(t**2, 1) + 0 * t
    ),
    "You add the norm of θ, not the penalty's derivative.": (
        lambda t: _total(t[:, 1:] ** 2, 1) ** 0.5 + 0 * t
    ),
    "The penalty is the norm of θ, not its square.": lambda t: t / _total(t[:, 1:] ** 2, 1) ** 0.5,
    "The penalty's slice is shifted: entry j gets θ[j − 1].": lambda t: np.roll(t, 1, 1),
    "The penalty's slice is shifted: entry j gets θ[j + 1].": lambda t: np.roll(t, -1, 1),
    "The penalty's slice is reversed.": lambda t: t[:, ::-1],
    "The penalty's slice takes the intercept alone, theta[:1], for every entry: use theta[1:].": (
        lambda t: t[:, :1] + 0 * t
    ),
    "The penalty uses theta[1] for every entry: use the slice theta[1:].": (
        lambda t: t[:, 1:2] + 0 * t
    ),
    "The penalty uses the last θ for every entry.": lambda t: t[:, -1:] + 0 * t,
}

STRENGTHS: Choices = {
    "": lambda lambda_: lambda_,
    "The penalty uses λ², not λ.": np.square,
    "The penalty uses √λ, not λ.": np.sqrt,
    "The penalty uses 1/λ, which is scikit-learn's C, not λ.": np.reciprocal,
    "The penalty is switched on by λ, but not multiplied by it.": np.ones_like,
    "λ is rounded down to a whole number in the penalty.": np.floor,
}

# How a term's size may depend on m and n, relative to the right one.
FACTORS: Choices = {
    "": lambda m, n: 1,
    "is m times too large: divide by m": lambda m, n: m,
    "is m times too small: it is divided by m twice": lambda m, n: 1 / m,
    "is m² times too large: it is multiplied by m, not divided": lambda m, n: m * m,
    "is divided by n, the number of columns: divide by m, the number of rows": lambda m, n: m / n,
    "is divided by the number of features: divide by m, the number of rows": (
        lambda m, n: m / (n - 1)
    ),
    "is divided by m − 1: divide by m": lambda m, n: m / (m - 1),
    "is divided by m + 1: divide by m": lambda m, n: m / (m + 1),
    "is divided by √m: divide by m": lambda m, n: m**0.5,
    "is n times too small: divide by m, not by m·n, the size of X": lambda m, n: 1 / n,
    "is divided by the number of features as well as by m": lambda m, n: 1 / (n - 1),
    "is n times too large: it is added once for each column": lambda m, n: n,
    "is too large: it is added once for each feature": lambda m, n: n - 1,
}
