"""Plots, as SVG."""

import io
import math
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from strictcall.benchmarks.intervals import Estimate
from strictcall.benchmarks.report.contents import Bars, Curves, number

STYLE = {
    "text.parse_math": False,  # Names are users' text.
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
}


def svg(plot: Bars | Curves) -> bytes:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        figure = Figure(figsize=(9, 4), layout="constrained")
        axes = figure.subplots()
        handles = draw_bars(plot, axes) if isinstance(plot, Bars) else draw_curves(plot, axes)
        figure.legend(handles, plot.series, loc="outside right upper", frameon=False)
        figure.savefig(file := io.BytesIO(), format="svg")
    return file.getvalue()


def draw_bars(plot: Bars, axes: Axes) -> list:
    groups = list(dict.fromkeys(group for bars in plot.series.values() for group in bars))
    thickness, handles = 0.8 / len(plot.series), []
    for place, bars in enumerate(plot.series.values()):
        places = [groups.index(group) - 0.4 + thickness * (place + 0.5) for group in bars]
        values, errors = drawable(list(bars.values()))
        handles.append(axes.barh(places, values, thickness, xerr=errors, ecolor="#555", log=plot.logarithmic))
        for y, value, above, bar in zip(places, values, errors[1], bars.values(), strict=True):
            axes.annotate(
                number(bar.value), (value + above, y), (4, 0), textcoords="offset points", va="center", size="small"
            )
    axes.set_yticks(range(len(groups)), groups)
    axes.set(xlabel=plot.unit, ylim=(len(groups) - 0.5, -0.5), xmargin=0.1)
    if plot.logarithmic:
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.grid(axis="x")
    axes.figure.set(figheight=1 + len(groups) * (0.15 + 0.2 * len(plot.series)))
    return handles


def draw_curves(plot: Curves, axes: Axes) -> list:
    handles = []
    for points in plot.series.values():
        points = [point for point in points if math.isfinite(point[2].value)]
        values, errors = drawable([y for _, _, y in points])
        handles.append(axes.errorbar([x for _, x, _ in points], values, errors, marker="o", capsize=3))
        for label, x, y in points:
            axes.annotate(label, (x, y.value), xytext=(5, 5), textcoords="offset points", size="small")
    axes.set(xlabel=plot.x_unit, ylabel=plot.y_unit, xlim=(0, None), ylim=(0, None))
    axes.grid()
    return handles


def drawable(estimates: list[Estimate]) -> tuple[list[float], list[list[float]]]:
    """Values, and their distances to each bound. What is infinite has no bar or whisker."""

    def finite(value: float) -> float:
        return max(value, 0) if math.isfinite(value) else 0

    below = [finite(each.value - each.low) if each.high < math.inf else 0 for each in estimates]
    above = [finite(each.high - each.value) for each in estimates]
    return [finite(each.value) for each in estimates], [below, above]
