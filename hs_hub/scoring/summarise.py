"""The share of hate in a scored file, by group and over time, with no new scoring."""

import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from ..choices import TARGET_COLUMN
from ..errors import InputError
from ..files.destinations import check_output
from ..files.labels import LabelOptions
from ..files.reader import output_format
from ..files.scored import read_record, read_scored, score_columns, score_name
from ..files.table import ReadOptions, Row, Table, find_column
from ..files.writers import WRITERS, Output
from ..members.storage import whole_file, write_whole
from .grouping import NONE, Grouping
from .labelled_sample import LabelledSample
from .summary import Figure, Summary

logger = logging.getLogger(__name__)

FIGURE_COLUMNS: dict[str, type] = {"texts": int, "flagged": int, "share": float, "low": float, "high": float}


def log_overview(summary: Summary) -> None:
    if sample := summary.sample:
        logger.info("%s (%s): %s", sample.data.name, sample.data.reading, sample.data.mapping)
        if summary.grouping.by and sample.ungrouped:
            logger.warning(
                f"Warning: {sample.ungrouped:,} labelled rows count only in the total, as their group is unknown. "
                "Give the sample the --by columns, or the rows' id."
            )
    for line in summary.overview():
        logger.info(line)


def _write_table(scored: Table, names: list[str], figures: list[Figure], output: Path | None) -> None:
    rows = [Row(number, dict(zip(names, figure.group, strict=True))) for number, figure in enumerate(figures)]
    table = Table("the summary", "csv", names, lambda: iter(rows), len(rows))
    if output and scored.format == "csv":  # for the spreadsheet that the texts came from
        table.delimiter, table.from_spreadsheet = scored.delimiter, scored.from_spreadsheet
    shaped = Output(
        table, FIGURE_COLUMNS, output_format(output) if output else "csv", bool(output and output.suffix == ".gz")
    )
    shaped.check()
    results = [[one.texts, one.flagged, *(round(share, 6) for share in one.estimate)] for one in figures]
    with (
        whole_file(output) if output else nullcontext(sys.stdout.buffer) as file,
        WRITERS[shaped.format](shaped, file) as write,
    ):
        write(rows, results)


def _count(table: Table, grouping: Grouping, sample: LabelledSample | None) -> Summary:
    columns = score_columns(table)
    label, attacked = columns["hate_label"], columns.get(TARGET_COLUMN, TARGET_COLUMN)
    target = grouping.target_position(table, attacked)
    if target is not None and attacked not in table.columns:
        raise InputError(f"{table.name} has no {attacked}. Score it again with --add target.")
    if sample:
        sample.take_own_groups(grouping, target)
        sample.take_own_verdicts()
    summary = Summary(grouping, sample, target)
    summary.add(
        table, ((row, score_name(row.record.get(label)), score_name(row.record.get(attacked))) for row in table.rows())
    )
    if sample and (unmatched := sample.unmatched):
        raise InputError(
            f"{len(unmatched):,} texts of {sample.data.name} are not among the scored ones, such as that of line "
            f"{sample.data.lines[unmatched[0]]}. Draw the sample from the rows of {table.name}, or score it too."
        )
    return summary


def summarise(
    scored: Path,
    by: Sequence[str] = (),
    *,
    labelled_sample: str | None = None,
    output: Path | None = None,
    report: Path | None = None,
    date_order: str | None = None,
    timezone: str | None = None,
    overwrite: bool = False,
    reading: ReadOptions | None = None,
    labels: LabelOptions | None = None,
) -> list[Figure]:
    """Write the table to `output`, or as CSV to standard output. The arguments are those of `hs-hub summarise`."""
    grouping = Grouping(by, date_order, timezone)
    if clash := FIGURE_COLUMNS.keys() & set(grouping.names):
        raise InputError(f"The summary has a column {min(clash)!r} of its own. Rename that of {scored}.")
    if output:
        output_format(output)
    if output and output == report:
        raise InputError("--output and --report name the same file. Choose two names.")
    for file in (output, report):
        check_output(file, overwrite, str(scored), labelled_sample or "-")
    table = read_scored(scored, reading, needs_text=bool(labelled_sample), once=True)
    if table.format == "jsonl":  # its first row need not have every field
        table.columns += [
            name for name in grouping.columns if name != "target" and not find_column(table.columns, [name])
        ]
    summary = _count(
        table, grouping, LabelledSample(labelled_sample, table.text_column, labels) if labelled_sample else None
    )
    figures = summary.figures()
    for position, column in enumerate(grouping.columns):
        if figures and all(figure.group[position] == NONE for figure in figures):
            raise InputError(f"{table.name} has no value under {column!r}. Correct --by.")
    logger.info("%s: %s", table.name, table.reading)
    log_overview(summary)
    if report:
        from .summary_report import render_summary  # its library is slow to import

        record = read_record(scored)
        # One that counts other rows was left by an earlier file of this name.
        is_own = record.get("labels") == dict(summary.labels)
        write_whole(report, render_summary(summary, scored.name, record if is_own else {}).encode(errors="replace"))
    _write_table(table, grouping.names, figures, output)
    return figures
