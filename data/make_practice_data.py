"""Draw the practice data sets from published models. No original row is used.

Run it with no arguments to write the files beside it, or give another folder.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from theano_logreg import add_intercept, map_feature

# The optimum of exercise 2 on its exam scores.
EXAMS = [-25.161, 0.206, 0.201]
# The optimum of exercise 2 on its microchips, at degree 6 and λ = 1.
MICROCHIPS = [
    *(1.27, 0.63, 1.18, -2.02, -0.92, -1.43, 0.12, -0.37, -0.36, -0.18, -1.46, -0.05, -0.62, -0.27),
    *(
        -1.19,
        -0.24,
        -0.21,
        -0.04,
        -0.28,
        -0.3,
        -0.46,
        -1.04,
        0.03,
        -0.29,
        0.02,
        -0.33,
        -0.14,
        -0.92,
    ),
]
# UCLA's table: the intercept, GRE and GPA, then the effect of each rank.
ADMISSIONS, RANKS = [-3.989979, 0.002264, 0.804038], [0, -0.675443, -1.340204, -1.551464]


def labels(rng, scores):
    return (rng.random(len(scores)) < 1 / (1 + np.exp(-scores))).astype(int)


def exams(rng):
    table = pd.DataFrame(rng.uniform(30, 100, (100, 2)).round(2), columns=["exam_1", "exam_2"])
    return table.assign(admitted=labels(rng, add_intercept(table) @ EXAMS))


def microchips(rng):
    radius, angle = 1.05 * np.sqrt(rng.random(118)), rng.uniform(0, 2 * np.pi, 118)
    a, b = (0.1 + radius * np.cos(angle)).round(4), (0.15 + radius * np.sin(angle)).round(4)
    scores = 2.5 * map_feature(a, b) @ MICROCHIPS  # the factor undoes the penalty's shrinkage
    return pd.DataFrame({"test_1": a, "test_2": b, "accepted": labels(rng, scores)})


def admissions(rng):
    ability = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 400)
    gre = np.clip(20 * np.round((590 + 115 * ability[:, 0]) / 20), 200, 800).astype(int)
    gpa = np.clip(3.4 + 0.38 * ability[:, 1], 2, 4).round(2)
    rank = rng.choice([1, 2, 3, 4], 400, p=[0.15, 0.38, 0.3, 0.17])
    scores = add_intercept(np.column_stack([gre, gpa])) @ ADMISSIONS + np.take(RANKS, rank - 1)
    return pd.DataFrame({"admit": labels(rng, scores), "gre": gre, "gpa": gpa, "rank": rank})


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    # The seeds give sets that tell the course's stories: see README.md in this folder.
    for draw, seed in [(exams, 3), (microchips, 11), (admissions, 3)]:
        table = draw(np.random.default_rng(seed))
        table.to_csv(folder / f"practice_{draw.__name__}.csv", index=False, lineterminator="\n")
