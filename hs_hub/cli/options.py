"""Options that several commands share, and what they load."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path

from .. import BUNDLED
from ..configuration_ensemble import TASK
from ..errors import InputError
from ..files.labels import Labelled, LabelOptions
from ..files.reader import FORMATS
from ..files.seen import were_seen
from ..files.table import ReadOptions
from ..judge import MODES
from ..modeling_ensemble import Ensemble
from ..pipeline_ensemble import EnsemblePipeline


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("--model", default=str(BUNDLED), help="a folder or a Hub id (default: the bundled ensemble)")
    parser.add_argument("--mode", choices=MODES, default="full", help="default: full")
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the best at hand)")


def load_pipeline(options: Namespace, model: str | None = None) -> EnsemblePipeline:
    ensemble = Ensemble.from_pretrained(model or options.model)
    return EnsemblePipeline(ensemble, mode=options.mode, device=options.device, task=TASK)


def model_name(options: Namespace) -> str:
    return "the bundled ensemble" if options.model == str(BUNDLED) else str(options.model)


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


def read_options(options: Namespace) -> ReadOptions:
    return ReadOptions(**{field.name: getattr(options, field.name) for field in fields(ReadOptions)})


def label_options(options: Namespace) -> LabelOptions:
    return LabelOptions(options.label_column, options.hate_value)


def check_output(path: Path | None, overwrite: bool, *inputs: str) -> None:
    """Refuse, before any work, an output that would destroy something or can't be written."""
    if path is None:
        return
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is the input. Choose another name for the output.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or add --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)


def introduce(data: Labelled, ensemble: Ensemble) -> int | None:
    """Say how the labels were read, and warn of texts that the model was trained on. Returns their number, if known."""
    tell(f"{data.name}: {printable(data.mapping)}")
    seen = int(were_seen(data.texts, ensemble.seen_file).sum()) if ensemble.seen_file else None
    if seen:
        tell(f"Warning: {seen:,} of these {len(data.texts):,} texts were in the training data. That flatters scores.")
    return seen


def tell(message: str) -> None:
    """Say something that isn't the command's result."""
    print(message, file=sys.stderr, flush=True)


def printable(text: object) -> str:
    """A user's text on one line, unable to steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in str(text))
