"""Curves as inline SVG. Titles and legends are the page's, so no user's text meets matplotlib."""

import io
import re
from collections.abc import Sequence

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from rl.runs.report.curves import Curve

INK = "#010203"
"""Stands for the page's text colour, which differs between light and dark."""
MARKED_POINTS = 30
LOG_RATIO = 100
ROUND = 1, 2, 5, 10

STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.edgecolor": INK,
    "axes.linewidth": 0.5,
    "grid.color": INK,
    "grid.alpha": 0.18,
    "grid.linewidth": 0.6,
    "xtick.color": INK,
    "ytick.color": INK,
    "xtick.major.width": 0.5,
    "ytick.major.size": 0,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
}


def draw(curves: Sequence[tuple[Curve, str]], last_step: int, salt: str) -> tuple[str, bool]:
    """Coloured curves as SVG, and whether its scale is logarithmic. `salt` makes its ids unique."""
    means = np.concatenate([curve.mean for curve, _ in curves])
    # An untrained model's perplexity would flatten all that follows it.
    logarithmic = bool(1 <= means.min() < means.max() / LOG_RATIO)
    with style.context(["default", STYLE | {"svg.hashsalt": salt}]):
        figure = Figure(figsize=(3.7, 2.2))
        axes = figure.add_axes((0.135, 0.115, 0.825, 0.85))
        for curve, colour in curves:
            _plot(axes, curve, colour, floor=means.min() / 2 if logarithmic else -np.inf)
        axes.set_xlim(0, last_step * 1.02)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=ROUND))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if logarithmic:
            axes.set_yscale("log")
            axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(
            LogLocator(numticks=6) if logarithmic else MaxNLocator(6, steps=ROUND)
        )
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:.5g}".replace("-", "−"))
        file = io.StringIO()
        figure.savefig(file, format="svg", transparent=True)
    return _inline(file.getvalue()), logarithmic


def _plot(axes: Axes, curve: Curve, colour: str, floor: float) -> None:
    steps, mean, spread = curve.steps, curve.mean, curve.spread
    if spread.any():
        low = np.maximum(mean - spread, floor)
        axes.fill_between(steps, low, mean + spread, color=colour, alpha=0.2, linewidth=0)
    if not curve.whole.all():
        axes.plot(steps, mean, color=colour, linestyle=":")
    axes.plot(steps, np.where(curve.whole, mean, np.nan), color=colour)
    if len(steps) <= MARKED_POINTS:
        axes.plot(steps, mean, "o", color=colour)


def _inline(document: str) -> str:
    """Without what only a file needs, and without the ids that every chart would repeat."""
    svg = document[document.index("<svg") :]
    svg = re.sub(r"<(metadata|style)\b.*?</\1>", "", svg, flags=re.DOTALL)
    svg = re.sub(r'<svg .*?(viewBox="[^"]*").*?>', r'<svg \1 aria-hidden="true">', svg, count=1)
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)
    svg = re.sub(r"font-family: [^;\"]*;?", "", svg)
    return " ".join(svg.replace(INK, "currentColor").split())
