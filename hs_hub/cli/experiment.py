"""Rerun an experiment of the two papers. Each prints a table and writes it as Markdown."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .options import arguments_of
from .train import add_data_options, add_recipe_options

# Each one's function in `experiments.run`, and its help.
EXPERIMENTS = {
    "folds": ("cross_validate", "First paper: the 80/20 split and cross-validation, which triples and votes read."),
    "rates": ("search_rates", "First paper: the search over learning rate and hidden size."),
    "triples": ("search_triples", "First paper: the search over how many members to draw from each family."),
    "votes": ("compare_votes", "Sampled, pooled and soft voting, and macro-F1 against the number of members."),
    "ngrams": ("search_ngrams", "Second paper: the grid of models, n, TF-IDF and preprocessing."),
}


def add_options(parser: ArgumentParser) -> None:
    experiments = parser.add_subparsers(metavar="EXPERIMENT", required=True)
    commands = {}
    for name, (function, description) in EXPERIMENTS.items():
        command = commands[name] = experiments.add_parser(name, help=description, description=description)
        command.add_argument("folder", type=Path, metavar="FOLDER", help="where the runs and tables are kept")
        command.set_defaults(function=function)
    for name in ("folds", "rates"):
        commands[name].add_argument("--folds", type=int, default=3, help="default: 3")
        add_recipe_options(commands[name])
    commands["rates"].add_argument(
        "--rates", type=float, nargs="+", default=[], help="default: half, once and twice the recipe's"
    )
    commands["rates"].add_argument(
        "--hidden-sizes", type=int, nargs="+", default=[25, 50, 100], help="default: 25 50 100"
    )
    commands["triples"].add_argument(
        "--save", type=Path, metavar="ENSEMBLE", help="make the best sample this folder's vote"
    )
    commands["ngrams"].add_argument("--folds", type=int, default=10, help="default: 10")
    commands["ngrams"].add_argument("--analyzer", choices=("char", "word"), default="char", help="default: char")
    add_data_options(commands["ngrams"])


def run(options: Namespace) -> None:
    from ..experiments import run as experiments

    for table in getattr(experiments, options.function)(**arguments_of(options, "function")):
        print(f"\n{experiments.markdown(table.highlights)}Written to {table.file} ({len(table.rows)} rows).")
