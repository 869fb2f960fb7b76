"""Rerun an experiment of the two papers. Each prints a table and writes it as Markdown."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..ensemble.files import read_manifest
from ..errors import InputError
from ..members.storage import CONFIG, write_whole
from .options import label_options, read_options
from .train import add_data_options, add_recipe_options, recipe_and_data

ROWS_PRINTED = 10


def add_options(parser: ArgumentParser) -> None:
    experiments = parser.add_subparsers(metavar="EXPERIMENT", required=True)
    commands = {}
    for experiment in (folds, rates, triples, votes, ngrams):
        command = commands[experiment] = experiments.add_parser(
            experiment.__name__, help=experiment.__doc__, description=experiment.__doc__
        )
        command.add_argument("folder", type=Path, metavar="FOLDER", help="where the runs and tables are kept")
        command.set_defaults(experiment=experiment)
    for experiment in (folds, rates):
        commands[experiment].add_argument("--folds", type=int, default=3, help="default: 3")
        add_recipe_options(commands[experiment])
    commands[rates].add_argument(
        "--rates", type=float, nargs="+", default=[], help="default: half, once and twice the recipe's"
    )
    commands[rates].add_argument(
        "--hidden-sizes", type=int, nargs="+", default=[25, 50, 100], help="default: 25 50 100"
    )
    commands[triples].add_argument(
        "--save", type=Path, metavar="ENSEMBLE", help="make the best sample this folder's vote"
    )
    commands[ngrams].add_argument("--folds", type=int, default=10, help="default: 10")
    commands[ngrams].add_argument("--analyzer", choices=("char", "word"), default="char", help="default: char")
    add_data_options(commands[ngrams])


def run(options: Namespace) -> None:
    options.experiment(options)


def _markdown(rows: list[dict[str, Any]]) -> str:
    cells = [[f"{value:.4f}" if isinstance(value, float) else str(value) for value in row.values()] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in (list(rows[0]), ["---"] * len(rows[0]), *cells))


def _publish(folder: Path, name: str, rows: list[dict[str, Any]], shown: list[dict[str, Any]] | None = None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / f"{name}.md", _markdown(rows).encode())
    print(f"\n{_markdown(shown or rows)}Written to {folder / name}.md ({len(rows)} rows).")


def folds(options: Namespace) -> None:
    """First paper: the 80/20 split and cross-validation. It saves what `triples` and `votes` read."""
    from ..experiments.bagging import protocol_table
    from ..experiments.folds import SPLIT, HeldOut, load_folds, run_folds
    from ..training.processes import Processes

    processes = Processes()
    run_folds(*recipe_and_data(options), options.folder, options.folds, processes, with_split=True)
    if processes.leads:
        _publish(
            options.folder, "folds", protocol_table(load_folds(options.folder), HeldOut.load(options.folder / SPLIT))
        )


def rates(options: Namespace) -> None:
    """First paper: the search over learning rate and hidden size."""
    from ..experiments.bagging import rate_grid, rate_table
    from ..experiments.folds import load_folds, run_folds
    from ..training.processes import Processes

    if min([*options.rates, *options.hidden_sizes]) <= 0:
        raise InputError("--rates and --hidden-sizes take numbers above 0.")
    processes = Processes()
    recipe, corpora = recipe_and_data(options)
    grid = rate_grid(recipe, options.rates, options.hidden_sizes)
    run_folds(grid, corpora, options.folder / "rates", options.folds, processes, with_split=False)
    if processes.leads:
        _publish(options.folder, "rates", rate_table(grid, load_folds(options.folder / "rates")))


def triples(options: Namespace) -> None:
    """First paper: the search over how many members to draw from each family."""
    from ..experiments.bagging import triple_table
    from ..experiments.folds import load_folds

    held_out = load_folds(options.folder)
    sizes, rows = held_out[0].config.sizes, triple_table(held_out)
    whole_families = [
        row for row in rows[ROWS_PRINTED:] if all(row[family] in (0, size) for family, size in sizes.items())
    ]
    _publish(options.folder, "triples", rows, rows[:ROWS_PRINTED] + whole_families)
    if options.save:
        folder, config = read_manifest(str(options.save), {})
        if config is None or config.sizes != sizes or not options.save.is_dir():
            raise InputError(
                f"{options.save} is not an ensemble folder with the families {sizes}. Train one with that recipe."
            )
        sample = {family: rows[0][family] for family in sizes}
        write_whole(
            folder / CONFIG, config.without_results(voting=config.voting | {"sample": sample}).manifest(config.places)
        )
        print(f"{options.save} now draws {sample}.")


def votes(options: Namespace) -> None:
    """Sampled against pooled against soft voting, and macro-F1 against the number of members."""
    from ..experiments.bagging import size_table, vote_table
    from ..experiments.folds import load_folds

    held_out = load_folds(options.folder)
    _publish(options.folder, "votes", vote_table(held_out))
    _publish(options.folder, "sizes", size_table(held_out))


def ngrams(options: Namespace) -> None:
    """Second paper: the grid of models, n, TF-IDF and preprocessing."""
    from ..experiments.folds import main_corpus
    from ..experiments.ngram_grid import grid_table
    from ..training.corpora import read_corpora
    from ..training.recipe import load_recipe

    corpora = read_corpora(load_recipe("logreg"), options.data, read_options(options), label_options(options))
    _publish(options.folder, "ngrams", grid_table(main_corpus(corpora), options.folds, options.analyzer))
