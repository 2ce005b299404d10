"""What every checker returns, and how a learner's own errors are told."""

import linecache
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..arguments import Array
from .canvas import Picture
from .display import bullets, html, paragraph

UNANSWERED = "Not answered yet."
NO_RETURN = "Your function returns None: it needs a `return`."
_OURS = str(Path(__file__).parent.parent)


class Fault(ValueError):
    """A learner's function gave no usable answer. The message is for the learner."""


@dataclass(repr=False)
class Report:
    """`mistakes` is empty if all is well, and also if a fault could not be explained.

    `nodes` has the names at both ends of each edge that could hold the slip, the likeliest first.
    """

    ok: bool = True
    mistakes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    example: Any = None  # the smallest input found that shows the fault
    picture: Picture | None = None
    praise: str = "Right on every probe."

    def _headline(self) -> str:
        if self.ok:
            return f"✓ {self.praise}"
        return "✗ Not right yet." if self.mistakes else "✗ Wrong, and I cannot explain why."

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.mistakes == [UNANSWERED]:
            return UNANSWERED
        return "\n".join([self._headline(), *(f"- {text}" for text in self.mistakes), *self.notes])

    def _repr_html_(self) -> str:
        if self.mistakes == [UNANSWERED]:
            return html(paragraph(UNANSWERED))
        return html(
            paragraph(self._headline(), bold=True),
            bullets(self.mistakes),
            paragraph(*self.notes) if self.notes else "",
            self.picture.img() if self.picture else "",
        )


def learners_line(error: BaseException) -> str:
    """The last line on the way to an error that is neither ours nor a library's."""
    foreign = (_OURS, str(Path(np.__file__).parent.parent), str(Path(traceback.__file__).parent))
    # extract_tb would warn, in Python 3.15, of a learner's file that was run and not imported.
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        code = frame.f_code
        if not code.co_filename.startswith(foreign) and code.co_name != "fgraph_to_python":
            linecache.checkcache(code.co_filename)  # the file may have been edited
            return linecache.getline(code.co_filename, number).strip()
    return ""


def explain_exception(error: BaseException) -> str:
    """The exception, with the learner's own line where there is one."""
    if isinstance(error, Fault):
        return str(error)
    if isinstance(error, NotImplementedError):
        return UNANSWERED
    if isinstance(error, SystemExit):
        return "Your function calls exit: it should return its answer."
    line = learners_line(error)
    first = str(error).strip().split("\n\n")[0].split("\nApply node")[0]
    text = " ".join(first.split())
    text = (text if len(text) < 240 else text[:240].rpartition(" ")[0] + " …").rstrip(".")
    where = f" at `{line}`" if line else ""
    return f"Your function raises {type(error).__name__}{where}: {text}."


def returned_array(result: object) -> Array:
    if result is None:
        raise Fault(NO_RETURN)
    try:
        return np.array(result, dtype=float)
    except TypeError, ValueError:
        raise Fault(f"Your function must return numbers; it returns {result!r:.80}.") from None
