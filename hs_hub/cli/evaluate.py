"""Score a model on labelled texts."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from .options import add_model_options, add_reading_options, arguments_of, printable

TASK_TITLES = {"hate": "Task A, hate", "stereotype": "Task B, stereotype"}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="labelled files, folders or Hub data sets")
    parser.add_argument(
        "--by", action="append", default=[], metavar="COLUMN", help="error rates for each of its values"
    )
    parser.add_argument("--against", metavar="MODEL", help="a second model, for a paired test")
    for option in ("model", "against"):
        parser.add_argument(
            f"--{option}-label", metavar="LABEL", help=f"if --{option} is a stock model: its label for hate"
        )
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
    from ..members.configuration import LABELS

    print(f"\n{summary['data']}: {summary['texts']:,} texts, scored by {summary['model']}")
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
            print(f"    {test['model']}: macro-F1 {test['macro_f1']:.4f}")
            print(f"    lead over it {test['lead']:+.4f} ({interval}, p = {test['p_value']:.3f})")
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
    from ..evaluation.run import evaluate

    summaries = [evaluation.summary for evaluation in evaluate(options.data, **arguments_of(options, "data", "json"))]
    if options.json:
        print(json.dumps(summaries, indent=2))
        return
    for summary in summaries:
        _print(summary)
