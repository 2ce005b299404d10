"""Watch a descent: with sliders, or as an animation."""

import base64
import io
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from .. import checks, plotting
from ..backend.descent import compile_from_now
from ..backend.tracing import loss_formula, penalty_formula
from ..checks import Array
from ..costs import Loss, cross_entropy
from ..features import map_feature, minmax
from ..fitting.kinds import to_log_odds
from ..model import Model
from ..run import DivergenceWarning, Run
from ..surfaces import Features, recover_features
from . import display

MOST_ROWS = 1000  # so that a redraw takes well under 150 ms
STEPS = 2000


class _Board:
    """The data beside a cost curve. The left half is drawn once, and kept as a background."""

    def __init__(self, data: plotting.Points) -> None:
        if data.X.shape[1] != 2:
            raise ValueError(f"X must have two columns; got {data.X.shape[1]}.")
        figure = Figure(figsize=(9, 4), dpi=90)
        self.canvas, (self.left, self.right) = FigureCanvasAgg(figure), figure.subplots(1, 2)
        figure.subplots_adjust(left=0.09, right=0.98, bottom=0.14, top=0.9, wspace=0.28)
        self.sides, self.grid = plotting.grid(data, 90)
        plotting.scatter(data, self.left).plot([], [], color=plotting.BLUE, label="boundary")
        plotting.legend(self.left)
        self.left.set(xlim=self.sides[0][[0, -1]], ylim=self.sides[1][[0, -1]])
        (self.curve,) = plotting.axes(self.right, "step", "cost J").plot([], color=plotting.BLUE)
        self.right.set_visible(False)
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(figure.bbox)
        self.right.set_visible(True)

    def draw(self, odds: Array, costs: Array, shown: int, title: str) -> Image.Image:
        self.canvas.restore_region(self.background)
        if boundary := plotting.draw_boundary(self.left, self.sides, odds):
            self.left.draw_artist(boundary)
            boundary.remove()
        self.curve.set_data(np.arange(shown), costs[:shown])
        self.right.set(
            xlim=(0, max(len(costs) - 1, 1)), ylim=(min(0, costs.min()), 1.05 * costs.max())
        )
        self.right.set_title(title, fontsize=10, y=1)
        self.right.figure.draw_artist(self.right)
        return Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")


class Playground:
    """`sliders` holds the widgets by name, and `run` is the latest descent."""

    def __init__(self, X: Any, y: Any, loss: Loss) -> None:
        try:
            import ipywidgets as widgets
        except ImportError:
            raise ImportError("The playground needs ipywidgets: pip install ipywidgets.") from None
        data = plotting.points(X, y)
        few = np.sort(np.random.default_rng(0).permutation(len(data.y))[:MOST_ROWS])
        self._note = f" of {MOST_ROWS:,} sampled rows" * (len(data.y) > MOST_ROWS)
        data = data._replace(X=data.X.iloc[few], y=data.y[few])
        self._board, self._y, self._model = _Board(data), data.y, Model(loss)
        scale = minmax(data.X)  # from −1 to 1, where powers neither vanish nor explode
        self._rows, self._grid = (2 * scale(rows).T - 1 for rows in (data.X, self._board.grid))
        compile_from_now(loss_formula(loss), penalty_formula(self._model.penalty))

        def choice(name: str, values: list[float], value: float) -> Any:
            return widgets.SelectionSlider(options=values, value=value, description=name)

        self.sliders = {
            "lambda_": choice("λ", [0, 0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100], 1),
            "degree": choice("degree", list(range(1, 11)), 6),
            "learning_rate": choice("rate", [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30], 1),
        }
        self.image = widgets.Image(format="png")
        controls = widgets.HBox(list(self.sliders.values()), layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox([controls, widgets.Box([self.image])])
        for slider in self.sliders.values():
            slider.observe(self._redraw, "value")
        self._redraw()

    def _redraw(self, _: Any = None) -> None:
        self._model.lambda_, degree, rate = (slider.value for slider in self.sliders.values())
        A, grid = (map_feature(*rows, degree) for rows in (self._rows, self._grid))  # type: ignore[call-arg]
        loss = loss_formula(self._model.loss)
        try:
            with warnings.catch_warnings(action="ignore", category=DivergenceWarning):
                self.run = run = self._model.descend(A, self._y, rate, STEPS)
            right = np.mean((to_log_odds(loss, A @ run.theta) > 0) == self._y)
            odds, costs = to_log_odds(loss, grid @ run.theta), run.costs
            self.status = f"cost {costs[-1]:.4g}, {right:.0%} right{self._note}"
            overshot = run.diverged
        except FloatingPointError:
            odds, costs, overshot = np.zeros(len(grid)), np.ones(1), True
        if overshot:
            self.status = f"diverged at rate {rate:g}: try a smaller one"
        picture, png = self._board.draw(odds, costs, len(costs), self.status), io.BytesIO()
        picture.save(png, "png", compress_level=1)
        self.image.value = png.getvalue()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={slider.value}" for name, slider in self.sliders.items())
        return f"Playground({settings}: {self.status})"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        png = base64.b64encode(self.image.value).decode()
        return display.live(self.widget, {"text/plain": repr(self), "image/png": png})


def playground(X: Any, y: Any, loss: Loss = cross_entropy) -> Playground:
    """Sliders for λ, the degree and the learning rate, over any two columns with two labels.

    The columns are scaled to run from −1 to 1, and each move descends 2,000 steps from zero.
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
    run: Run, X: Any, y: Any, *, frames: int = 30, features: Features | None = None
) -> Animation:
    """The boundary and the cost as a descent goes on. Early steps get more of the frames."""
    plotting.require_run(run)
    data = plotting.points(X, y)
    board, loss = _Board(data), loss_formula(run.loss)
    grid = checks.matrix((features or recover_features(run, data.X.to_numpy()))(board.grid))
    counts = np.geomspace(1, len(run.costs), checks.whole(frames, "frames", least=2))
    pictures = [
        board.draw(
            to_log_odds(loss, grid @ run.path[k - 1]),
            run.costs,
            k,
            f"step {k - 1:,}: cost {run.costs[k - 1]:.4f}",
        )
        for k in np.unique(counts.round().astype(int))
    ]
    palette, gif = pictures[-1].quantize(64, Image.Quantize.MAXCOVERAGE), io.BytesIO()
    first, *rest = (
        picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures
    )
    pauses = [200] * len(rest) + [2000]
    first.save(
        gif, "gif", save_all=True, append_images=rest, duration=pauses if rest else 0, loop=0
    )
    return Animation(gif.getvalue(), len(pictures))
