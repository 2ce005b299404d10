"""Take many steps of a graph with updates: on NumPy at first, then as one compiled loop."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pytensor.graph import Constant, Variable

from ..arguments import Array
from .compiling import pays
from .linker import Structure, optimised, refuse_stretching, to_python
from .loop import Loop
from .threads import workers

BURST = 0.05  # seconds of work between looks at the clock, so that Ctrl-C feels immediate
FIRST_BURST = 8  # steps: enough to time one
THREADED = 8000  # entries of a matrix; BLAS starts no threads for fewer
QUIET = 1.0  # seconds before a progress bar appears

type Progress = tuple[list[Any], int]  # a state, and the number of costs filled


class Stepper:
    """One step as a pure function, from the inputs to the cost and the new state.

    The state is the values of the first inputs: the shared variables that have an update.
    """

    def __init__(self, structure: Structure) -> None:
        self.graph = graph = optimised(structure.inputs, structure.outputs)
        self.results = len(graph.outputs)
        self.nodes = [v for node in graph.toposort() for v in node.outputs]
        self.constants = {v: v.data for v in graph.variables if isinstance(v, Constant)}
        self.step = to_python(graph.inputs, graph.outputs + self.nodes)
        self.cost = to_python(graph.inputs, graph.outputs[:1])
        self._latest: tuple[Any, Loop | None] = None, None

    def every_value(self, inputs: list[Any]) -> dict[Variable, Any]:
        found = self.step(*inputs)[self.results :]
        values = dict(zip(self.graph.inputs + self.nodes, [*inputs, *found], strict=True))
        return values | self.constants

    def loop(self, values: dict[Variable, Any]) -> Loop | None:
        """The compiled loop's source for values of these shapes, if it can take the graph."""
        shapes = {v: getattr(value, "shape", ()) for v, value in values.items()}
        known, loop = self._latest
        if shapes != known:
            refuse_stretching(values)
            try:
                loop = Loop(self.graph, shapes)
            except NotImplementedError:
                loop = None
            self._latest = shapes, loop
        return loop

    def on_numpy(
        self, fixed: list[Any], state: list[Any], costs: Array, path: Array, start: int, stop: int
    ) -> Progress:
        """The state after the steps from `start` to `stop`, and the number done by then."""
        for step in range(start, stop):
            try:
                costs[step], *new = self.step(*state, *fixed)[: self.results]
            except Exception:
                if step == start:
                    raise
                return state, step  # hand the progress over first: the step will fail again
            if not math.isfinite(costs[step]):
                return state, step + 1
            state = new
            if path.size:
                path[step + 1] = state[0]
        return state, stop


stepper_for = functools.lru_cache(maxsize=32)(Stepper)


def take_steps(
    structure: Structure, inputs: list[Any], costs: Array, path: Array
) -> Iterator[Progress]:
    """Fill `costs` and the later rows of `path`, and stop at a cost that is not finite.

    After each burst of steps, this yields the state and the number of costs filled. If it stops
    early, the last state that it yields is the last whose cost was finite.
    """
    stepper = stepper_for(structure)
    steps = len(costs) - 1
    state, fixed = inputs[: stepper.results - 1], inputs[stepper.results - 1 :]
    # After a product, BLAS's threads spin for a tenth of a second, on the cores that lanes need.
    is_large = any(np.size(value) > THREADED for value in inputs)
    alone = workers if is_large else contextlib.nullcontext
    with alone():
        values = stepper.every_value(inputs)
    loop = stepper.loop(values)
    on_numpy = functools.partial(stepper.on_numpy, fixed)
    run: Callable[..., Progress] = on_numpy

    def advance(state: list[Any], start: int, stop: int) -> Iterator[Progress]:
        """At least one step. NumPy takes any that the compiled loop stops short of."""
        state, done = run(state, costs, path, start, stop)
        if done > start:
            yield state, done
        if done < stop and (done == start or math.isfinite(costs[done - 1])):
            yield on_numpy(state, costs, path, done, done + 1)

    def replayed(state: list[Any], done: int, stop: int) -> list[Any]:
        while done < stop:
            *_, (state, done) = advance(state, done, stop)
        return state

    done = 0
    burst = FIRST_BURST
    spent = ahead = 0.0
    sound = state, 0  # the latest start of a burst whose cost was finite
    with contextlib.ExitStack() as stack:
        bar = None
        began = time.perf_counter()
        while done < steps:
            if loop and pays(loop.source, spent, ahead):
                from .loop_kernel import compiled_steps

                run = compiled_steps(loop, values) or on_numpy
                loop = None
                began = time.perf_counter()
            started = time.perf_counter()
            start = done
            first = state
            for state, done in advance(first, start, min(steps, start + burst)):
                if math.isfinite(costs[start]):
                    sound = first, start
                if not math.isfinite(costs[done - 1]):
                    yield replayed(*sound, done - 2), done
                    return
                yield state, done
            spent = time.perf_counter() - started
            each = spent / (done - start)
            burst = math.ceil(BURST / max(each, 1e-8))
            ahead = each * (steps - done)
            if bar is None and started - began > QUIET:
                from tqdm import tqdm

                style: dict[str, Any] = {"unit": " steps", "unit_scale": True, "leave": False}
                bar = stack.enter_context(tqdm(total=steps, initial=done, **style))
            elif bar is not None:
                bar.update(done - start)
    if loop:
        pays(loop.source, spent)
    try:
        with alone():
            (costs[steps],) = stepper.cost(*state, *fixed)
    except IndexError:  # the last step used up the batches
        costs[steps] = math.nan
