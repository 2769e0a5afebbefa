"""A plot as data, laid out for the page's SVG or drawn to PDF."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpenv.arrays import Array
from hpenv.files import replacing

COLOURS = ("#2a78d6", "#e8710a", "#1a9e6e", "#c2459b", "#8a63d2", "#b59500", "#d93f3f", "#12a0b8", "#7d8590")
DASHES = ("", "6 3", "2 3")
MOST_POINTS = 200


@dataclass
class Line:
    label: str
    style: int  # a method keeps its own in every plot
    x: Array
    y: Array

    @property
    def colour(self) -> str:
        return COLOURS[self.style % len(COLOURS)]

    @property
    def dash(self) -> str:
        return DASHES[self.style // len(COLOURS) % len(DASHES)]


@dataclass
class Plot:
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    y_range: tuple[float, float] | None = None

    def layout(self, width: int, height: int) -> dict[str, Any]:
        """Ticks and paths in the pixels of a plotting area this size."""
        x_ticks, x_range = _axis(np.concatenate([line.x for line in self.lines]), None, 6)
        y_ticks, y_range = _axis(np.concatenate([line.y for line in self.lines]), self.y_range, max(height // 45, 4))
        drawn = []
        for line in self.lines:
            every = -(-len(line.x) // MOST_POINTS) or 1
            x, y = np.interp(line.x[::every], x_range, (0, width)), np.interp(line.y[::every], y_range, (height, 0))
            moves = np.where(np.isnan(np.concatenate([[np.nan], y[:-1]])), "M", "L").tolist()
            path = "".join(
                f"{move}{a:.1f} {b:.1f}" for move, a, b in zip(moves, x.tolist(), y.tolist(), strict=True) if b == b
            )
            drawn.append({"line": line, "path": path + "h0", "dot": len(line.x) == 1})
        return {
            "x_ticks": [(round(float(np.interp(tick, x_range, (0, width))), 1), _shown(tick)) for tick in x_ticks],
            "y_ticks": [(round(float(np.interp(tick, y_range, (height, 0))), 1), _shown(tick)) for tick in y_ticks],
            "lines": drawn,
        }


def _axis(values: Array, fixed: tuple[float, float] | None, most: int) -> tuple[Array, tuple[float, float]]:
    known = values[np.isfinite(values)]
    low, high = fixed or ((float(known.min()), float(known.max())) if len(known) else (0.0, 1.0))
    if high - low < 1e-5 * max(abs(high), 1e-3):
        low, high = low - max(abs(low) * 0.05, 0.01), high + max(abs(high) * 0.05, 0.01)
    power = 10 ** np.floor(np.log10((high - low) / most))
    step = next(power * size for size in (1, 2, 5, 10) if (high - low) / (power * size) <= most + 1e-9)
    return np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) * step + 0.0, (low, high)


def _shown(tick: float) -> str:
    return f"{tick / 1000:g}k" if abs(tick) >= 10_000 else f"{round(tick, 10):g}"


def write_pdf(path: Path, plots: list[Plot]) -> None:
    """A page a plot."""
    import matplotlib
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    # Names stay text, and fonts are embedded as TrueType, which journals ask for.
    with (
        matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42}),
        replacing(path) as partial,
        PdfPages(partial) as pages,
    ):
        figure = Figure((5, 3.8))
        axes = figure.add_axes((0.14, 0.13, 0.82, 0.78))
        axes.grid(alpha=0.3)
        for plot in plots:
            axes.set_autoscale_on(True)
            drawn = []
            for line in plot.lines:
                marks = "o" if len(line.x) == 1 else ("-", "--", ":")[DASHES.index(line.dash)]
                drawn += axes.plot(line.x, line.y, marks, color=line.colour)
            axes.relim()
            axes.autoscale_view()
            axes.set(xlabel=plot.x_label, ylabel=plot.y_label, ylim=plot.y_range)
            axes.set_title(plot.title, y=1)
            axes.legend(drawn, [line.label for line in plot.lines], fontsize="small")
            pages.savefig(figure)
            for handle in drawn:
                handle.remove()
