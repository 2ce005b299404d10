"""The tools for any graph, as cells of a notebook: from sending each to having its picture."""

from datetime import datetime

import nbformat
from nbclient import NotebookClient
from problems import header, row, show

NETWORK = """
import numpy as np, pytensor, pytensor.tensor as pt, theano_logreg as tl
rng, (m, n, k) = np.random.default_rng(0), {}
A, Y = rng.normal(size=(m, n)), rng.normal(size=(m, 3))
V, W = (pytensor.shared(rng.normal(size=s) / n, name) for s, name in [((n, k), "V"), ((k, 3), "W")])
X, T = pt.dmatrices("X", "T")
H = pt.tanh(X @ V)
H.name, cost, inputs = "H", pt.mean((H @ W - T) ** 2), {{X: A, T: Y}}
updates = [(p, p - 0.01 * pytensor.grad(cost, p)) for p in (V, W)]

def without_tanhs_slope(X, T, V, W):
    dZ = 2 * (np.tanh(X @ V) @ W - T) / T.size
    return X.T @ dZ @ W.T, np.tanh(X @ V).T @ dZ
"""
CELLS = {
    "`step_through`": "trace = tl.step_through(cost, inputs, wrt=[V, W]); trace",
    "`trace.check`, on a slip": "trace.check(H=2 * trace.derivatives['H'])",
    "`check_backward`, on a slip": "tl.check_backward(without_tanhs_slope, cost, inputs, [V, W])",
    "`repeat`, 500 steps": "tl.repeat(cost, updates, inputs, 500)",
}


def seconds(sizes):
    sources = [NETWORK.format(sizes), *CELLS.values()]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    for cell in NotebookClient(book).execute().cells[1:]:
        start, end = (cell.metadata.execution[f"iopub.status.{k}"] for k in ("busy", "idle"))
        yield (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def notebook():
    header("first use in a notebook, 2 layers", "8 × 4, 5 units", "10,000 × 64, 32 units")
    for name, *times in zip(CELLS, seconds((8, 4, 5)), seconds((10_000, 64, 32)), strict=True):
        row(name, *map(show, times))
