"""Give the share of hate in a scored file, by group and over time."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .options import add_grouping_options, add_reading_options, arguments_of


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("scored", type=Path, metavar="SCORED", help="a file that `hs-hub score` wrote")
    add_grouping_options(parser)
    parser.add_argument("--output", "-o", type=Path, metavar="TABLE", help="default: CSV on standard output")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write a page with charts and a methods paragraph")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing table or report")
    add_reading_options(parser, labelled=True)


def run(options: Namespace) -> None:
    from ..scoring.summarise import summarise

    summarise(**arguments_of(options))
