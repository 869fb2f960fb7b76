"""Options that several commands share, and what they load."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from ..choices import FORMATS, MODES
from ..scoring.dates import ORDERS, PERIODS

if TYPE_CHECKING:
    from ..pipeline import EnsemblePipeline


def add_model_options(parser: ArgumentParser, default: str | None = "bundled", *, with_mode: bool = True) -> None:
    named = default or "the one that scored the file"
    parser.add_argument("--model", default=default, help=f"a folder or a Hub id (default: {named})")
    if with_mode:
        parser.add_argument("--mode", choices=MODES, default="full", help="default: full")
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the best at hand)")


def load_pipeline(options: Namespace) -> EnsemblePipeline:
    from ..registered import TASK, Ensemble, EnsemblePipeline

    return EnsemblePipeline(
        Ensemble.from_pretrained(options.model), mode=options.mode, device=options.device, task=TASK
    )


def add_grouping_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN[:PERIOD]",
        help=f"give the share for each of its values, or each {'/'.join(PERIODS)}; `target` is the group attacked",
    )
    parser.add_argument("--labelled-sample", metavar="FILE", help="a random sample, to correct the shares for errors")
    parser.add_argument("--date-order", choices=ORDERS, help="of dates such as 01/02/2024, where none settles it")
    parser.add_argument(
        "--timezone", metavar="ZONE", help="such as Europe/Rome (default: as written; Unix time in UTC)"
    )


def _one_character(value: str) -> str:
    (character,) = list({"tab": "\t", "\\t": "\t"}.get(value, value))
    return character


def add_reading_options(parser: ArgumentParser, *, labelled: bool) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--text-column", metavar="NAME", help="a column, or a dotted path into nested JSON")
    if labelled:
        group.add_argument("--label-column", metavar="NAME")
        group.add_argument("--hate-value", metavar="VALUE", help="the label that means hate; all others do not")
    group.add_argument("--format", choices=FORMATS, help="default: by the file's ending")
    group.add_argument("--encoding", help="default: UTF-8, UTF-16 or Windows-1252, as found")
    group.add_argument("--delimiter", type=_one_character, help="one character, or 'tab'")
    group.add_argument(
        "--quotes", choices=("csv", "literal"), help="whether quotes enclose fields or are part of texts"
    )
    group.add_argument("--sheet", metavar="NAME", help="which sheet of a workbook")


def arguments_of(options: Namespace, *without: str) -> dict[str, Any]:
    """A command's options as the keyword arguments of its function, with those on reading files gathered."""
    from ..files.labels import LabelOptions
    from ..files.table import ReadOptions

    arguments = {name: value for name, value in vars(options).items() if name not in {"run", *without}}
    for key, kind in {"reading": ReadOptions, "labels": LabelOptions}.items():
        if own := {field.name: arguments.pop(field.name) for field in fields(kind) if field.name in arguments}:
            arguments[key] = kind(**own)
    return arguments


def printable(text: object) -> str:
    """A user's text on one line, unable to steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in str(text))
