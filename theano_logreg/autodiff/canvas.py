"""A picture as a list of boxes, arrows and texts, which can become an SVG, a PNG or a page."""

import base64
import functools
import os
import re
from dataclasses import dataclass
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..arguments import Array

FONT_SIZE = 13  # pixels
INK = "#1a1a1a"
HEAD = 7  # the length of an arrow's head
PNG_SCALE, MOST_PIXELS = 3, 25e6  # sharp on a slide, but never too large to open


@functools.cache
def _font(size: float) -> ImageFont.FreeTypeFont:
    """Matplotlib's, so that it is on every machine. Verdana, which most have, is as wide."""
    home = Path(find_spec("matplotlib").origin).parent  # type: ignore[arg-type, union-attr]
    return ImageFont.truetype(home / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def width_of(text: str) -> float:
    return _font(FONT_SIZE).getlength(text)


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str
    stroke: str = "#777777"
    weight: float = 1

    def svg(self) -> str:
        return (
            '<rect x="{:.0f}" y="{:.0f}" width="{:.0f}" height="{:.0f}" rx="5" fill="{}" '
            'stroke="{}" stroke-width="{}"/>'.format(*self)
        )

    def paint(self, pen: ImageDraw.ImageDraw, k: float) -> None:
        corners = k * np.array([self.x, self.y, self.x + self.width, self.y + self.height])
        pen.rounded_rectangle(
            corners.tolist(), 5 * k, self.fill, self.stroke, round(k * self.weight)
        )


class Text(NamedTuple):
    x: float
    y: float  # of its baseline
    text: str
    colour: str = INK
    size: float = FONT_SIZE

    def svg(self) -> str:
        text = escape(re.sub(r"[\x00-\x1f]", " ", self.text), quote=False)  # XML has no controls
        place = f'x="{self.x:.0f}" y="{self.y:.0f}" font-size="{self.size:.3g}"'
        return f'<text {place} fill="{self.colour}">{text}</text>'

    def paint(self, pen: ImageDraw.ImageDraw, k: float) -> None:
        text = self.text.replace("\n", " ")
        pen.text((k * self.x, k * self.y), text, self.colour, _font(k * self.size), "ls")


class Arrow(NamedTuple):
    points: Array
    colour: str = "#777777"
    weight: float = 1

    def head(self) -> Array:
        tip = self.points[-1]
        along = tip - next(p for p in self.points[::-1] if np.hypot(*(p - tip)) > 1)
        along *= (HEAD + self.weight) / np.hypot(*along)
        across = along[::-1] * [0.5, -0.5]
        return np.array([tip, tip - along + across, tip - along - across])

    def svg(self) -> str:
        line, head = (
            " ".join(f"{x:.0f},{y:.0f}" for x, y in p) for p in (self.points, self.head())
        )
        return (
            f'<polyline points="{line}" fill="none" stroke="{self.colour}" '
            f'stroke-width="{self.weight}"/><polygon points="{head}" fill="{self.colour}"/>'
        )

    def paint(self, pen: ImageDraw.ImageDraw, k: float) -> None:
        pen.line((k * self.points).ravel().tolist(), self.colour, round(k * self.weight), "curve")
        pen.polygon((k * self.head()).ravel().tolist(), self.colour)


@dataclass(repr=False)
class Picture:
    """An image in a notebook, and `description` in a terminal. `svg` is its text."""

    width: float
    height: float
    shapes: list[Box | Text | Arrow]
    description: str

    def parts(self) -> list[str]:
        size = f'width="{self.width:.0f}" height="{self.height:.0f}"'
        start = (  # its own white ground keeps it legible on a dark theme
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {self.width:.0f} '
            f'{self.height:.0f}" font-family="DejaVu Sans,Verdana,sans-serif">'
            f'<rect {size} fill="white"/>'
        )
        return [start, *(shape.svg() for shape in self.shapes), "</svg>"]

    @property
    def svg(self) -> str:
        return "".join(self.parts())

    def img(self, scale: float = 1) -> str:
        """An untrusted notebook loses its SVG elements and its scripts, but keeps this."""
        address = f"data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}"
        alt = escape(self.description[:500])
        width = round(scale * self.width)
        return f'<img alt="{alt}" src="{address}" width="{width}" style="max-width:100%">'

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as .svg, .png or .html, by the name's ending."""
        kind = Path(path).suffix.lower()
        if kind == ".png":
            k = min(PNG_SCALE, (MOST_PIXELS / (self.width * self.height)) ** 0.5)
            image = Image.new("RGB", (round(k * self.width), round(k * self.height)), "white")
            for shape in self.shapes:
                shape.paint(ImageDraw.Draw(image), k)
            image.save(path)
        elif kind in (".svg", ".html"):
            Path(path).write_text(
                self.svg if kind == ".svg" else page(self.img()), encoding="utf-8"
            )
        else:
            raise ValueError(f"The name must end in .svg, .png or .html; got {str(path)!r}.")

    def __repr__(self) -> str:
        return self.description

    def _repr_html_(self) -> str:
        return self.img()


def page(body: str) -> str:
    head = '<!doctype html><meta charset="utf-8"><title>theano_logreg</title>'
    return f'{head}<body style="font-family:sans-serif">{body}</body>'
