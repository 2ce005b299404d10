"""Logistic regression as a symbolic graph: write the cost, and everything else is derived."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that nobody waits for a library they do not need.
_PUBLIC = {
    "costs": "cross_entropy squared_error probit focal l2",
    "model": "Model",
    "run": "Run DivergenceWarning",
    "features": "add_intercept map_feature zscore minmax",
    "datasets": "load_exams load_microchips load_admissions download_course_data",
    "tables": "read_table",
    "plotting": "plot_data plot_boundary plot_cost plot_path plot_lambdas plot_influence",
    "fitting.estimator": "LogisticRegression",
    "fitting.fit": "SeparationWarning RedundancyWarning",
    "fitting.solve": "ConvergenceError",
    "fitting.implicit": "validation_gradient tune_lambda influence",
    "teaching.compare": "compare_gradients plot_step_sizes plot_gradient_costs",
    "teaching.check": "check_gradient",
    "teaching.draw": "draw_graph",
    "teaching.trace": "step_through",
    "teaching.derive": "derive",
    "teaching.prove": "check_derivative",
    "teaching.nans": "why_nan",
    "teaching.exercises": "grade",
    "teaching.playground": "playground animate",
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = [*_HOME, "by_hand"]


def __getattr__(name: str) -> Any:
    if name == "by_hand":
        return import_module(".teaching.by_hand", __name__)
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOME[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
