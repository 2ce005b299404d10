"""What the teaching tools share in showing themselves."""

from html import escape

import numpy as np
from numpy.typing import ArrayLike


def numbers(values: ArrayLike, digits: int = 4, most: int = 16) -> str:
    """A number or a small array, on one line. One of over `most` entries shows only its ends."""
    text = np.array2string(
        np.asarray(values, float) + 0.0,
        formatter={"all": lambda value: f"{value:.{digits}g}"},
        separator=", ",
        threshold=most,
        edgeitems=2 if most > 4 else 1,
    )
    return " ".join(text.split())


def glimpse(values: ArrayLike) -> str:
    """As little as says what a value is: a number, a short vector, or a shape and two entries."""
    array = np.asarray(values, float) + 0.0
    if array.size == 1 or (array.ndim == 1 and array.size <= 3):
        text = numbers(array, 5 if array.size == 1 else 3)
    else:
        first = ", ".join(f"{value:.3g}" for value in array.flat[:2])
        text = f"{'×'.join(map(str, array.shape))} [{first}, …]"
    return text.replace("-", "−")


def paragraph(*lines: str, bold: bool = False) -> str:
    text = "<br>".join(map(escape, lines))
    return f"<p><b>{text}</b></p>" if bold else f"<p>{text}</p>"


def bullets(items: list[str], tag: str = "ul") -> str:
    inner = "".join(f"<li>{escape(item)}</li>" for item in items)
    return f"<{tag}>{inner}</{tag}>" if items else ""


def table(header: list[str], rows: list[list[str]]) -> str:
    def line(cells: list[str], tag: str) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(line(row, "td") for row in rows)
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"


def html(*parts: str) -> str:
    """The classes keep MathJax away from any $ in a user's text."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
