"""What the teaching tools share in showing themselves."""

from html import escape
from typing import Any

import numpy as np


def numbers(values: Any, digits: int = 4) -> str:
    """A number or a small array, on one line."""
    text = np.array2string(
        np.asarray(values, float) + 0.0,
        formatter={"all": lambda value: f"{value:.{digits}g}"},
        separator=", ",
        threshold=16,
        edgeitems=2,
    )
    return " ".join(text.split())


def bullets(items: list[str], tag: str = "ul") -> str:
    return f"<{tag}>{''.join(f'<li>{escape(item)}</li>' for item in items)}</{tag}>" * bool(items)


def table(header: list[str], rows: list[list[str]], bold: int | None = None) -> str:
    style = "text-align:left;padding:0.2em 0.5em"

    def line(cells: list[str], tag: str) -> str:
        inner = "".join(f'<{tag} style="{style}">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(line(row, "th" if i == bold else "td") for i, row in enumerate(rows))
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"


def html(*parts: str) -> str:
    """The classes keep MathJax away from any $ in a user's text."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def live(widget: Any, still: dict[str, Any]) -> dict[str, Any]:
    """A widget for JupyterLab, with a still that GitHub and saved HTML show in its place."""
    return {**widget._repr_mimebundle_(), **still}
