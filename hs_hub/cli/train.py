"""Train an ensemble from a recipe. Run again, it finishes or grows what the folder holds."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .options import add_reading_options, label_options, read_options

if TYPE_CHECKING:
    from ..training.corpora import Corpora
    from ..training.recipe import Recipe


def add_recipe_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--recipe",
        default="paper",
        help="a TOML file, or paper (default), quick, bundled, stack, logreg, svm or majority",
    )
    parser.add_argument("--members", type=int, metavar="N", help="members in each family; scales the vote's sample")
    parser.add_argument("--encoder", metavar="ID", help="a Hub id, a folder or a member, for every family")
    add_data_options(parser)


def add_data_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", nargs="+", action="extend", default=[], help="folders, files or Hub data sets (default: the recipe's)"
    )
    add_reading_options(parser, labelled=True)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--output", "-o", type=Path, metavar="FOLDER", help="default: runs/RECIPE")
    parser.add_argument("--dry-run", action="store_true", help="print the plan and stop")
    add_recipe_options(parser)


def recipe_and_data(options: Namespace) -> "tuple[Recipe, Corpora]":
    from ..training.base_encoder import BaseEncoder
    from ..training.corpora import read_corpora
    from ..training.recipe import load_recipe

    recipe = load_recipe(options.recipe)
    if options.members is not None:
        recipe = recipe.with_members(options.members)
    corpora = read_corpora(recipe, options.data, read_options(options), label_options(options))
    if options.encoder:
        recipe = recipe.with_encoder(options.encoder, BaseEncoder.find(options.encoder, None).own_profile)
    return recipe, corpora


def run(options: Namespace) -> None:
    from ..training.processes import Processes

    processes = Processes()  # before anything can start CUDA or read the launcher's variables
    recipe, corpora = recipe_and_data(options)

    from ..training.run import train

    output = options.output or Path("runs", recipe.name)
    if config := train(recipe, corpora, output, processes, dry_run=options.dry_run):
        if result := config.about["out_of_bag"]:
            print(f"Out-of-bag macro-F1 of the vote: {result['macro_f1']:.3f} on {result['texts']:,} texts.")
        print(
            f'{output} holds {len(config.entries)} members. Try: hs-hub classify "Che bella giornata" --model {output}'
        )
