"""Draw the README's pictures."""

from pathlib import Path

import theano_logreg as tl

here = Path(__file__).parent
tl.draw_graph(tl.Model().cost).save(here / "cost_graph.svg")
X, y = tl.load_microchips()
fit = tl.LogisticRegression(lambda_=1, degree=6).fit(X, y)
tl.plot_boundary(fit, X, y, shade=True).figure.savefig(here / "boundary.png", dpi=110)
