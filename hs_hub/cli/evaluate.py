"""Score a model on labelled texts."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.labels import read_labelled
from ..files.sources import open_source
from ..storage import CONFIG, write_whole
from .options import (
    add_model_options,
    add_reading_options,
    check_output,
    introduce,
    label_options,
    load_pipeline,
    model_name,
    printable,
    read_options,
)

TASK_TITLES = {"hate": "Task A, hate", "stereotype": "Task B, stereotype"}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="labelled files, folders or Hub data sets")
    parser.add_argument(
        "--by", action="append", default=[], metavar="COLUMN", help="error rates for each of its values"
    )
    parser.add_argument("--against", metavar="MODEL", help="a second model, for a paired test")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write a self-contained HTML page")
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="write the official submission format")
    parser.add_argument("--record", action="store_true", help="keep the scores in the model's folder, for its card")
    parser.add_argument("--json", action="store_true", help="print all figures as JSON")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing report or predictions")
    add_model_options(parser)
    add_reading_options(parser, labelled=True)


def _rate(value: float | None) -> str:
    return ("-" if value is None else f"{value:.1%}").rjust(17)


def _print(summary: dict[str, Any]) -> None:
    print(f"\n{summary['data']}: {summary['texts']:,} texts")
    for task, scores in summary["tasks"].items():
        low, high = scores["interval"]
        print(f"  {TASK_TITLES[task]}: macro-F1 {scores['macro_f1']:.4f} (95% interval {low:.3f} to {high:.3f})")
        print(f"    {'':<16}precision  recall      F1   texts")
        for label, row in scores["classes"].items():
            print(f"    {label:<16}{row['precision']:9.4f}{row['recall']:8.4f}{row['f1']:8.4f}{row['texts']:8,}")
        print(f"    expected calibration error {scores['calibration_error']:.3f}")
        if "standing" in scores:
            print(f"    {scores['standing']}")
        if test := scores.get("against"):
            interval = f"95% interval {test['low']:+.3f} to {test['high']:+.3f}"
            print(f"    lead over the second model {test['lead']:+.4f} ({interval}, p = {test['p_value']:.3f})")
    band = summary["review"][0]
    print(f"  Review band: {band['share']:.0%} of the texts, with {band['errors_removed']:.0%} of the errors")
    for column, values in summary["slices"].items():
        print(f"  {'By ' + printable(column):<32}texts  accuracy  false positives  false negatives")
        for value, row in values.items():
            rates = f"{row['accuracy']:10.1%}{_rate(row['false_positive_rate'])}{_rate(row['false_negative_rate'])}"
            print(f"    {printable(value):<28.28}{row['texts']:7,}{rates}")


def run(options: Namespace) -> None:
    from ..evaluation.evaluation import Evaluation, slice_columns
    from ..evaluation.report import render_report
    from ..evaluation.results import with_results

    tables = [table for source in options.data for table in open_source(source, "test", read_options(options))]
    sets = [read_labelled(table, label_options(options)) for table in tables]
    slices = [slice_columns(data, options.by) for data in sets]
    predictions = [options.predictions] * len(sets)
    if options.predictions and len(sets) > 1:
        predictions = [
            options.predictions.with_stem(f"{options.predictions.stem}-{Path(data.name).stem}") for data in sets
        ]
    for output in (options.report, *predictions):
        check_output(output, options.overwrite, *(data.name for data in sets))
    clf = load_pipeline(options)
    if options.record and not (Path(options.model).is_dir() and clf.model.folder):
        raise InputError("--record needs an ensemble in a folder. Save it with save_pretrained first.")
    rival = load_pipeline(options, options.against).judge if options.against else None
    evaluations = []
    for data, columns, file in zip(sets, slices, predictions, strict=True):
        seen = introduce(data, clf.model)
        evaluations.append(Evaluation(data, clf.judge(data.texts), columns, seen, rival(data.texts) if rival else None))
        if not options.json:
            _print(evaluations[-1].summary)
        if file:
            write_whole(file, evaluations[-1].submission().encode(errors="replace"))
    summaries = [evaluation.summary for evaluation in evaluations]
    if options.json:
        print(json.dumps(summaries, indent=2))
    if options.report:
        write_whole(options.report, render_report(evaluations, Path(model_name(options)).name).encode(errors="replace"))
    if options.record:
        write_whole(Path(options.model, CONFIG), with_results(clf.model.config, summaries).manifest())
