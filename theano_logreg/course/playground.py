"""Watch a descent: with sliders, or as an animation."""

from __future__ import annotations

import base64
import io
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pytensor
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from .. import arguments, charts, surfaces
from ..arguments import Array
from ..backend.capture import loss_formula
from ..costs import Loss, cross_entropy
from ..features import map_feature, minmax
from ..model import Model
from ..plotting import require_path
from ..run import DivergenceWarning, Run, repeat
from ..solver.traits import to_log_odds

if TYPE_CHECKING:
    from IPython.display import DisplayHandle

MOST_ROWS = 1000  # so that a redraw is quick
STEPS = 2000
FOLDS = 3
UNSETTLED = 0.05  # a cost that ends this far above its lowest is plainly bouncing
CEILING = 1e6  # a climbing cost is drawn up to here


class _Board:
    """The data beside a cost curve. The left half is drawn once, and kept as a background."""

    def __init__(self, data: charts.Points) -> None:
        if charts.two_classes(data, "A descent's picture").X.shape[1] != 2:
            raise ValueError(f"X must have two columns; got {data.X.shape[1]}.")
        figure = Figure(figsize=(9, 4.3), dpi=85)
        self.canvas = FigureCanvasAgg(figure)
        self.left, self.right = figure.subplots(1, 2)
        figure.subplots_adjust(left=0.09, right=0.98, bottom=0.2, top=0.87, wspace=0.28)
        self.sides, self.grid = charts.grid(data, 90)
        charts.scatter(data, self.left).plot([], [], color=charts.BLUE, label="boundary")
        charts.legend(self.left)
        self.left.set(xlim=self.sides[0][[0, -1]], ylim=self.sides[1][[0, -1]])
        (self.curve,) = charts.axes(self.right, "step", "cost J").plot([], color=charts.BLUE)
        self.right.set_visible(False)
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(figure.bbox)
        self.right.set_visible(True)

    def draw(self, odds: Array, costs: Array, shown: int, title: str) -> Image.Image:
        self.canvas.restore_region(self.background)
        if boundary := charts.boundary(self.left, self.sides, odds):
            self.left.draw_artist(boundary)
            boundary.remove()
        self.curve.set_data(np.arange(shown), costs[:shown])
        climbs = costs.max() > 10 * costs[0] and costs.min() > 0
        self.right.set(xlim=(0, max(len(costs) - 1, 1)), yscale="log" if climbs else "linear")
        self.right.set_ylim(costs.min() / 2 if climbs else min(0, costs.min()), 1.05 * costs.max())
        bounces = np.ptp(costs[-10:]) > UNSETTLED and len(costs) > 200  # a line would be a block
        self.curve.set(
            linestyle="" if bounces else "-", marker="." if bounces else "", markersize=2
        )
        self.right.set_title(title, fontsize=10, y=1)
        self.right.figure.draw_artist(self.right)
        return Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")


class Playground:
    """`sliders` holds the widgets by name, `run` is the latest descent and `png` its picture."""

    def __init__(self, X: ArrayLike, y: ArrayLike, loss: Loss) -> None:
        try:
            import ipywidgets as widgets
        except ImportError:
            raise ImportError("The playground needs ipywidgets: pip install ipywidgets.") from None
        data = charts.points(X, y)
        few = np.random.default_rng(0).permutation(len(data.y))[:MOST_ROWS]
        few = few[np.argsort(data.y[few], kind="stable")]  # so every third row is a fair fold
        self._rows_shown = (
            f"{MOST_ROWS:,} sampled rows" if len(data.y) > MOST_ROWS else "these rows"
        )
        data = data._replace(X=data.X.iloc[few], y=data.y[few])
        self._board = _Board(data)
        self._y = data.y
        self._model = Model(loss)
        scale = minmax(data.X)  # from −1 to 1, where powers neither vanish nor explode
        self._rows, self._grid = (2 * scale(rows).T - 1 for rows in (data.X, self._board.grid))

        # Plain descent would need a million steps to overfit. Nesterov's momentum adds to the
        # model's own step a growing share of the last one.
        ((theta, stepped),) = self._model.updates
        self._last, self._count = pytensor.shared(np.zeros(0), shape=(None,)), pytensor.shared(0.0)
        ahead = stepped + self._count / (self._count + 3) * (stepped - self._last)
        self._updates = [(theta, ahead), (self._last, stepped), (self._count, self._count + 1)]

        def choice(name: str, values: list[float], value: float) -> widgets.SelectionSlider:
            return widgets.SelectionSlider(options=values, value=value, description=name)

        self.sliders = {
            "lambda_": choice("λ", [0, 0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100], 1),
            "degree": choice("degree", list(range(1, 11)), 6),
            "learning_rate": choice("rate", [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30], 1),
        }
        self.widget = widgets.HBox(list(self.sliders.values()), layout={"flex_flow": "row wrap"})
        for slider in self.sliders.values():
            slider.observe(self._redraw, "value")
        self._displays: list[DisplayHandle] = []
        self._redraw()

    def _descend(self, A: Array, y: Array) -> Run:
        """From zeros. A run that overflows ends where it did."""
        model = self._model
        for vector in model.theta, self._last:
            vector.set_value(np.zeros(A.shape[1]))
        self._count.set_value(np.float64(0))
        try:
            with warnings.catch_warnings(action="ignore", category=DivergenceWarning):
                return repeat(model.cost, self._updates, {model.X: A, model.y: y}, STEPS)
        except FloatingPointError as error:
            return error.run  # type: ignore[attr-defined]

    @np.errstate(all="ignore")
    def _redraw(self, _: object = None) -> None:
        self._model.lambda_, degree, rate = (slider.value for slider in self.sliders.values())
        self._model.rate.set_value(np.float64(rate))
        A, grid = (map_feature(x1, x2, degree) for x1, x2 in (self._rows, self._grid))
        loss = loss_formula(self._model.loss)
        y = self._y
        self.run = self._descend(A, y)
        costs = self.run.costs[
            : np.argmax(self.run.costs > CEILING) + 1 if self.run.costs.max() > CEILING else None
        ]
        if costs[-10:].max() > costs.min() + UNSETTLED:
            self.status = f"diverged at rate {rate:g}: try a smaller one"
        else:
            held_out = np.empty(len(y))
            folds = np.arange(len(y)) % FOLDS
            for out in (folds == k for k in range(FOLDS)):
                held_out[out] = A[out] @ self._descend(A[~out], y[~out]).theta
            seen, unseen = (
                np.mean((to_log_odds(loss, z) > 0) == y) for z in (A @ self.run.theta, held_out)
            )
            self.status = (
                f"cost {costs[-1]:.4g}\n{seen:.0%} of {self._rows_shown} "
                f"right, {unseen:.0%} when held out"
            )
        odds = to_log_odds(loss, grid @ require_path(self.run)[len(costs) - 1])
        picture = self._board.draw(odds, costs, len(costs), self.status)
        png = io.BytesIO()
        picture.save(png, "png", compress_level=1)
        self.png = png.getvalue()
        for handle in self._displays:
            handle.update(self._still(), raw=True)

    def _still(self) -> dict[str, str]:
        return {"text/plain": repr(self), "image/png": base64.b64encode(self.png).decode()}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={slider.value}" for name, slider in self.sliders.items())
        return f"Playground({settings}: {'; '.join(self.status.splitlines())})"

    def _ipython_display_(self) -> None:
        """The picture is an ordinary output and no widget, so a saved notebook keeps it."""
        from IPython.display import display

        display(self.widget)
        self._displays.append(display(self._still(), raw=True, display_id=True))


def playground(X: ArrayLike, y: ArrayLike, loss: Loss = cross_entropy) -> Playground:
    """Sliders for λ, the degree and the learning rate, with the score on held-out rows.

    The columns are scaled to run from −1 to 1. Each move takes 2,000 steps with momentum.

    Args:
        X, y: any two columns, and two classes.
        loss: a function of the scores z and labels y.

    >>> tl.playground(*tl.load_microchips()).sliders["lambda_"].value = 0
    """
    return Playground(X, y, loss)


@dataclass(repr=False)
class Animation:
    """A GIF, so that it plays anywhere with no script and no kernel."""

    gif: bytes
    frames: int

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.gif)

    def __repr__(self) -> str:
        return f"Animation({self.frames} frames; save('descent.gif') writes it)"

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.gif).decode()
        return (
            f'<img alt="The boundary moving as the cost falls" src="data:image/gif;base64,{data}">'
        )


def animate(
    run: Run,
    X: ArrayLike,
    y: ArrayLike,
    *,
    frames: int = 30,
    features: surfaces.Features | None = None,
) -> Animation:
    """The boundary and the cost as a descent goes on. Early steps get more of the frames.

    Args:
        run: a run whose first updated variable is its vector of weights.
        X, y: the original two columns, and their labels.
        frames: at most how many pictures to make.
        features: as for `plot_boundary`.

    >>> X, y = tl.load_exams()
    >>> run = tl.Model().descend(tl.add_intercept(tl.zscore(X)(X)), y, steps=50)
    >>> tl.animate(run, X, y, frames=3).save("descent.gif")
    """
    path = require_path(run)
    data = charts.points(X, y)
    board = _Board(data)
    log_odds = surfaces.of_run(run, data.X.to_numpy(), features)
    counts = np.geomspace(1, len(run.costs), arguments.whole(frames, "frames", least=2))
    pictures = [
        board.draw(
            log_odds(board.grid, path[k - 1]),
            run.costs,
            k,
            f"step {k - 1:,}: cost {run.costs[k - 1]:.4f}",
        )
        for k in np.unique(counts.round().astype(int))
    ]
    palette = pictures[-1].quantize(64, Image.Quantize.MAXCOVERAGE)
    gif = io.BytesIO()
    first, *rest = (
        picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures
    )
    pauses = [200] * len(rest) + [2000]
    first.save(
        gif, "gif", save_all=True, append_images=rest, duration=pauses if rest else 0, loop=0
    )
    return Animation(gif.getvalue(), len(pictures))
