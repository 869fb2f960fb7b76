"""Score a model on labelled texts."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..configuration_member import LABELS
from ..errors import InputError
from ..files.labels import read_test_set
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
    parser.add_argument(
        "--robustness", action="store_true", help="how many right answers survive changes that alter no meaning"
    )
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
    if toxicity := summary["toxicity"]:
        print(f"  Toxicity: area under the ROC curve {toxicity['roc_auc']:.4f}")
    if targets := summary["targets"]:
        print(f"  Targets: the right group for {targets['accuracy']:.1%} of {targets['texts']:,} hateful texts")
    for band in summary["review"][:1]:
        print(f"  Review band: {band['share']:.0%} of the texts, with {band['errors_removed']:.0%} of the errors")
    if summary["robustness"]:
        print(f"  {'Right answers that stay right':<32}{'not_hate':>17}{'hate':>17}{'goal':>17}")
        for change, row in summary["robustness"].items():
            missed = any(row[label] is not None and row[label] < row["goal"] for label in LABELS)
            print(f"    {change:<30}{''.join(_rate(row[key]) for key in (*LABELS, 'goal'))}{'  missed' * missed}")
    for column, values in summary["slices"].items():
        print(f"  {'By ' + printable(column):<32}texts  accuracy  false positives  false negatives")
        for value, row in values.items():
            rates = f"{row['accuracy']:10.1%}{_rate(row['false_positive_rate'])}{_rate(row['false_negative_rate'])}"
            print(f"    {printable(value):<28.28}{row['texts']:7,}{rates}")


def run(options: Namespace) -> None:
    from ..evaluation.evaluation import Evaluation, slice_columns
    from ..evaluation.report import render_report
    from ..evaluation.results import with_results
    from ..evaluation.robustness import robustness

    tables = [table for source in options.data for table in open_source(source, "test", read_options(options))]
    sets = [read_test_set(table, label_options(options)) for table in tables]
    slices = [slice_columns(data, options.by) for data in sets]
    predictions = [options.predictions] * len(sets)
    if options.predictions and len(sets) > 1:
        predictions = [
            options.predictions.with_stem(f"{options.predictions.stem}-{Path(data.name).stem}") for data in sets
        ]
    for output in (options.report, *predictions):
        check_output(output, options.overwrite, *(data.name for data in sets))
    clf = load_pipeline(options)
    unscorable = [data.name for data in sets if not data.has_hate and clf.model.config.toxicity is None]
    if unscorable:
        raise InputError(
            f"{unscorable[0]} is labelled only for toxicity, which this model lacks. "
            "Name a label of hate with --label-column and --hate-value."
        )
    if options.record and not (Path(options.model).is_dir() and clf.model.folder):
        raise InputError("--record needs an ensemble in a folder. Save it with save_pretrained first.")
    rival = load_pipeline(options, options.against).judge if options.against else None
    evaluations = []
    for data, columns, file in zip(sets, slices, predictions, strict=True):
        seen, verdicts = introduce(data, clf.model), clf.judge(data.texts)
        stability = robustness(clf.judge, data, verdicts.is_hate) if options.robustness and data.has_hate else None
        evaluations.append(Evaluation(data, verdicts, columns, seen, rival(data.texts) if rival else None, stability))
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
