"""Train an ensemble from a recipe. Run again, it finishes or grows what the folder holds."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .options import add_reading_options, arguments_of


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


def run(options: Namespace) -> None:
    from ..training.run import train_recipe

    output, config = train_recipe(**arguments_of(options))
    if config:
        if result := config.about["out_of_bag"]:
            print(f"Out-of-bag macro-F1 of the vote: {result['macro_f1']:.3f} on {result['texts']:,} texts.")
        print(
            f'{output} holds {len(config.entries)} members. Try: hs-hub classify "Che bella giornata" --model {output}'
        )
