"""Shares of hate with their intervals, as SVG that stands alone and keeps its text as text."""

import io
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import PercentFormatter

from .dates import start_of
from .summary import Figure

MOST_BARS = 30
MOST_LINES = 7
MOST_MARKERS = 60
LONGEST_NAME = 45
# Okabe and Ito's, which colour-blind readers can tell apart; in print, the markers do.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "os^Dv<>"
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "hs_hub", "text.parse_math": False, "font.size": 10}


@dataclass(frozen=True)
class Chart:
    title: str
    svg: str
    left_out: int  # the smallest groups, which would not fit


def _name(values: tuple[str, ...]) -> str:
    name = "".join(character if character.isprintable() else " " for character in " · ".join(values))
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


def _axes(height: float) -> Any:
    axes = Drawing(figsize=(6.5, height), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _svg(axes: Any) -> str:
    text = io.StringIO()
    with warnings.catch_warnings(action="ignore"):  # about glyphs that the reader's fonts will supply
        axes.figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


@matplotlib.rc_context(STYLE)
def bars(title: str, figures: list[Figure], measure: str) -> Chart:
    largest = sorted(figures, key=lambda figure: (-figure.texts, -figure.flagged))[:MOST_BARS]
    shown, axes = sorted(largest, key=lambda figure: figure.estimate), _axes(0.9 + 0.3 * len(largest))
    shares = [figure.estimate for figure in shown]
    errors = [[max(0, one.share - one.low) for one in shares], [max(0, one.high - one.share) for one in shares]]
    axes.barh(range(len(shown)), [one.share for one in shares], 0.6, xerr=errors, capsize=3, color=COLOURS[5])
    axes.set_yticks(range(len(shown)), [f"{_name(one.group) or 'All texts'} (n = {one.texts:,})" for one in shown])
    axes.set(xlabel=measure, xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return Chart(title, _svg(axes), len(figures) - len(shown))


@matplotlib.rc_context(STYLE)
def lines(title: str, figures: list[Figure], time: int, measure: str) -> Chart:
    """One line for each combination of the values beside the period, which is at the position `time`."""
    series: defaultdict[tuple[str, ...], list[Figure]] = defaultdict(list)
    sizes: Counter[tuple[str, ...]] = Counter()
    for figure in (figure for figure in figures if figure.group[time][0].isdigit()):
        name = figure.group[:time] + figure.group[time + 1 :]
        series[name].append(figure)
        sizes[name] += figure.texts
    axes, shown, drawn = _axes(3.8), sorted(name for name, _ in sizes.most_common(MOST_LINES)), []
    for name, colour, marker in zip(shown, COLOURS, MARKERS, strict=False):
        days = [start_of(figure.group[time]) for figure in series[name]]
        share, low, high = zip(*(figure.estimate for figure in series[name]), strict=True)
        drawn += axes.plot(days, share, color=colour, marker=marker if len(days) <= MOST_MARKERS else "", markersize=4)
        axes.fill_between(days, low, high, color=colour, alpha=0.15, linewidth=0 if len(days) > 1 else 4)
    periods = sorted({figure.group[time] for name in shown for figure in series[name]})
    if len(periods) <= 12:
        axes.set_xticks(list(map(start_of, periods)), periods, rotation=45 * (len(periods) > 6))
    else:
        axes.xaxis.set(major_locator=(locator := AutoDateLocator()), major_formatter=ConciseDateFormatter(locator))
    axes.set(ylabel=measure, ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if any(shown):
        axes.figure.legend(drawn, list(map(_name, shown)), loc="outside upper center", ncols=2, frameon=False)
    return Chart(title, _svg(axes), len(series) - len(shown))
