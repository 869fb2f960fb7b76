"""Teach an ensemble your own comments and policy."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .calibrate import print_comparison
from .options import add_model_options, add_reading_options, arguments_of


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="LABELLED", help="labelled texts or decisions, 20 or more in all")
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="FOLDER")
    add_model_options(parser, with_mode=False)
    add_reading_options(parser, labelled=True)


def run(options: Namespace) -> None:
    from ..training.adaptation import adapt

    result = adapt(**arguments_of(options))
    print_comparison(result.before, result.after)
    taught = len(result.before.labels)
    print(f"Wrote {options.output}. It gives {result.learnt:,} of the {taught:,} texts the label that you gave them.")
