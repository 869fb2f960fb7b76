"""Score every row of a file, and write it back with the results."""

from argparse import ArgumentParser, Namespace

from ..choices import EXTRAS, OUTPUT_FORMATS
from .options import add_grouping_options, add_model_options, add_reading_options, arguments_of


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="tables or lines of text; - for standard input")
    parser.add_argument(
        "--output", "-o", default="-", help="a file, or a folder for several (default: standard output)"
    )
    parser.add_argument(
        "--output-format", choices=OUTPUT_FORMATS, help="default: by the output's ending, or the input's"
    )
    parser.add_argument("--add", nargs="+", action="extend", choices=list(EXTRAS), default=[], help="more columns")
    parser.add_argument("--prefix", default="", help="for the added columns' names")
    add_grouping_options(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing result")
    parser.add_argument("--restart", action="store_true", help="discard the progress of an unfinished job")
    parser.add_argument(
        "--ray", nargs="?", const="local", metavar="ADDRESS", help="score on a Ray cluster (default: local)"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="Ray workers (default: one for each GPU, or else CPU)")
    add_model_options(parser)
    add_reading_options(parser, labelled=True)


def run(options: Namespace) -> None:
    from ..scoring.run import score_files

    score_files(**arguments_of(options))
