"""The experiments of `hs-hub experiment`. Each writes its tables into a folder, and returns them.

Their `options` are those of `recipe_and_data`.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..ensemble.files import read_manifest
from ..errors import InputError
from ..members.storage import CONFIG, write_whole
from ..training.processes import Processes
from ..training.run import recipe_and_data
from .bagging import Rows, protocol_table, rate_grid, rate_table, size_table, triple_table, vote_table
from .folds import SPLIT, HeldOut, load_folds, main_corpus, run_folds
from .ngram_grid import grid_table

logger = logging.getLogger(__name__)

BEST_TRIPLES = 10


@dataclass(frozen=True)
class ResultTable:
    """A table that lies in `file`. Its `highlights` are the rows worth reading at once."""

    file: Path
    rows: Rows
    highlights: Rows


def markdown(rows: Rows) -> str:
    cells = [[f"{value:.4f}" if isinstance(value, float) else str(value) for value in row.values()] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in (list(rows[0]), ["---"] * len(rows[0]), *cells))


def _written(file: Path, rows: Rows, highlights: Rows | None = None) -> ResultTable:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file, markdown(rows).encode())
    return ResultTable(file, rows, highlights or rows)


def cross_validate(folder: Path, folds: int = 3, **options: Any) -> list[ResultTable]:
    """The 80/20 split and cross-validation, which save what `search_triples` and `compare_votes` read."""
    processes = Processes()
    run_folds(*recipe_and_data(**options), folder, folds, processes, with_split=True)
    if not processes.leads:
        return []
    return [_written(folder / "folds.md", protocol_table(load_folds(folder), HeldOut.load(folder / SPLIT)))]


def search_rates(
    folder: Path, rates: Sequence[float], hidden_sizes: Sequence[int], folds: int = 3, **options: Any
) -> list[ResultTable]:
    """The search over learning rate and hidden size."""
    if min([*rates, *hidden_sizes]) <= 0:
        raise InputError("--rates and --hidden-sizes take numbers above 0.")
    processes = Processes()
    recipe, corpora = recipe_and_data(**options)
    grid = rate_grid(recipe, rates, hidden_sizes)
    run_folds(grid, corpora, folder / "rates", folds, processes, with_split=False)
    return [_written(folder / "rates.md", rate_table(grid, load_folds(folder / "rates")))] if processes.leads else []


def _save_sample(ensemble: Path, sizes: dict[str, int], sample: dict[str, int]) -> None:
    folder, config = read_manifest(str(ensemble), {})
    if config is None or config.sizes != sizes or not ensemble.is_dir():
        raise InputError(f"{ensemble} is not an ensemble folder with the families {sizes}. Train one with that recipe.")
    changed = config.without_results(voting=config.voting | {"sample": sample})
    write_whole(folder / CONFIG, changed.manifest(config.places))
    logger.info("%s now draws %s.", ensemble, sample)


def search_triples(folder: Path, save: Path | None = None) -> list[ResultTable]:
    """The search over how many members to draw from each family. The best becomes the vote of the ensemble `save`."""
    held_out = load_folds(folder)
    sizes, rows = held_out[0].config.sizes, triple_table(held_out)
    whole_families = [
        row for row in rows[BEST_TRIPLES:] if all(row[family] in (0, size) for family, size in sizes.items())
    ]
    table = _written(folder / "triples.md", rows, rows[:BEST_TRIPLES] + whole_families)
    if save:
        _save_sample(save, sizes, {family: rows[0][family] for family in sizes})
    return [table]


def compare_votes(folder: Path) -> list[ResultTable]:
    """Sampled against pooled against soft voting, and macro-F1 against the number of members."""
    held_out = load_folds(folder)
    return [_written(folder / "votes.md", vote_table(held_out)), _written(folder / "sizes.md", size_table(held_out))]


def search_ngrams(folder: Path, folds: int = 10, analyzer: str = "char", **options: Any) -> list[ResultTable]:
    """The grid of n-gram models, n, TF-IDF and preprocessing."""
    corpora = recipe_and_data("logreg", **options)[1]
    return [_written(folder / "ngrams.md", grid_table(main_corpus(corpora), folds, analyzer))]
