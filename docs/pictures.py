"""Draw the README's picture."""

from pathlib import Path

import pytensor.tensor as pt

import theano_logreg as tl

x, w, b, y = pt.dscalars("x", "w", "b", "y")
z = w * x + b
h = pt.sigmoid(z)
cost = -(y * pt.log(h) + (1 - y) * pt.log(1 - h))
z.name, h.name, cost.name = "z", "h", "J"

trace = tl.step_through(cost, {x: 2, w: 0.5, b: -2, y: 1}, wrt=[w, b])
through_sigmoid = max(k for k, step in enumerate(trace.steps, 1) if step.node is z)
trace.save(Path(__file__).with_name("backward_pass.svg"), step=through_sigmoid)
