"""The report of `summarise`: one HTML page that needs no other file and runs no script."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from .. import __version__
from .charts import Chart, bars, lines
from .summary import Summary

MOST_ROWS = 2000


def _charts(summary: Summary) -> list[Chart]:
    grouping, measure = summary.grouping, "Share of hate, corrected" if summary.sample else "Share flagged as hate"
    times = [position for position, period in enumerate(grouping.periods) if period]
    others = [position for position, period in enumerate(grouping.periods) if not period]
    names = " and ".join(grouping.names[position] for position in others)
    charts = [bars(f"By {names}" if others else "All texts", summary.figures(others), measure)]
    for time in times:
        title = f"By {grouping.periods[time]} of {grouping.columns[time]}" + f", and by {names}" * bool(others)
        charts.append(lines(title, summary.figures([time, *others]), 0, measure))
    return charts


def render_summary(summary: Summary, name: str, record: dict[str, Any]) -> str:
    """`record` is what `score` wrote of itself, or empty."""
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["base64"] = lambda text: b64encode(text.encode(errors="replace")).decode()
    figures = summary.figures()
    return environment.get_template("summary.html").render(
        name=name,
        summary=summary,
        total=next(iter(summary.figures([])), None),
        figures=figures[:MOST_ROWS],
        rows_left_out=len(figures[MOST_ROWS:]),
        charts=_charts(summary) if figures else [],
        record=record,
        version=__version__,
    )
