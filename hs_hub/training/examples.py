"""The training set: a recipe's corpora as one `datasets.Dataset`, and the bags drawn from it."""

import hashlib
import json
import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

import numpy as np
from datasets import Dataset

from ..errors import InputError
from ..files.labels import Labelled, LabelOptions, read_labelled
from ..files.seen import text_hashes
from ..files.sources import open_source
from ..files.table import ReadOptions, Table
from .augment import with_context, with_typo
from .recipe import MAIN, Corpus, Recipe

LENGTH_BINS = 4
# A bin's hate rate is drawn towards the corpus's as if by this many rows, so that small bins get sane weights.
PRIOR_ROWS = 10


def derive_seed(seed: int, *parts: object) -> int:
    """A seed for one purpose, the same on every machine."""
    return zlib.crc32("/".join(map(str, (seed, *parts))).encode())


def _recognises(corpus: Corpus, table: Table) -> bool:
    name = table.name if table.format == "hub" else PurePath(table.name).name
    return any(mark.lower() in name.lower() for mark in corpus.recognise)


@dataclass(frozen=True)
class Corpora:
    """What was read for each corpus of a recipe, and whom to credit."""

    tables: dict[str, list[Labelled]]
    credits: list[str]
    licence: str | None


def read_corpora(
    recipe: Recipe, sources: Sequence[str] = (), reading: ReadOptions | None = None, labels: LabelOptions | None = None
) -> Corpora:
    """`sources` replace the corpora that recognise them, and otherwise the main one."""
    tables: dict[str, list[Labelled]] = {name: [] for name in recipe.data}
    credited = set()
    for table in (table for source in sources for table in open_source(source, "train", reading)):
        name = next((name for name, corpus in recipe.data.items() if _recognises(corpus, table)), None)
        tables[name or MAIN].append(read_labelled(table, None if name else labels))
        credited.add(name)
    for name, corpus in recipe.data.items():
        if not tables[name]:
            tables[name] = [read_labelled(table) for source in corpus.sources for table in open_source(source, "train")]
            credited.add(name)
        if not tables[name]:
            raise InputError(f"The corpus {name!r} has no source. Give it `sources` in the recipe, or use --data.")
    if len({int(label) for table in tables[MAIN] for label in table.hate}) < 2:
        first = tables[MAIN][0]
        raise InputError(f"{first.name} has a single class ({first.mapping}). Training needs hate and other texts.")
    known = [corpus for name, corpus in recipe.data.items() if name in credited]
    own = ["Texts labelled by whoever trained the model."] if None in credited else []
    return Corpora(
        tables,
        [corpus.credit for corpus in known if corpus.credit] + own,
        next((corpus.licence for corpus in known if corpus.licence), None),
    )


def balancing_weights(labels: np.ndarray, lengths: np.ndarray, balance: str) -> np.ndarray:
    """Weights under which half of the rows are positive: overall, or among texts of each length."""
    if balance == "none" or len(set(labels.tolist())) < 2:
        return np.ones(len(labels))
    cuts = np.quantile(lengths, np.linspace(0, 1, LENGTH_BINS + 1)[1:-1]) if balance == "length" else []
    bins = np.digitize(lengths, cuts)
    rate = ((np.bincount(bins, labels) + PRIOR_ROWS * labels.mean()) / (np.bincount(bins) + PRIOR_ROWS))[bins]
    return 0.5 / np.where(labels == 1, rate, 1 - rate)


def _corpus_rows(name: str, corpus: Corpus, tables: list[Labelled], seed: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [
        {
            "corpus": name,
            "source": PurePath(table.name).name,
            "id": id_,
            "text": text,
            "hs": int(hs),
            "stereotype": int(second),
        }
        for table in tables
        for id_, text, hs, second in zip(table.ids, table.texts, table.hate, table.stereotype, strict=True)
        if corpus.max_characters is None or len(text) <= corpus.max_characters
    ]
    for row, group in zip(rows, text_hashes(row["text"] for row in rows).tolist(), strict=True):
        # Arrow can't hold half an emoji.
        row |= {"text": row["text"].encode(errors="ignore").decode(), "group": group, "altered": False}
    chance = random.Random(derive_seed(seed, "alter", name))
    harmless = [row["text"] for row in rows if not row["hs"]]
    for row in rows[:]:
        if chance.random() < corpus.typos:
            rows.append(row | {"text": with_typo(row["text"], chance), "altered": True})
        if harmless and chance.random() < corpus.context:
            rows.append(row | {"text": with_context(row["text"], harmless, chance), "altered": True})
    lengths = np.array([len(row["text"]) for row in rows])
    for label in ("hs", "stereotype"):
        labels = np.array([row[label] for row in rows])
        weights = np.zeros(len(rows))
        weights[labels >= 0] = balancing_weights(labels[labels >= 0], lengths[labels >= 0], corpus.balance)
        for row, weight in zip(rows, (corpus.weight * weights).tolist(), strict=True):
            row[f"{label}_weight"] = weight
    return rows


class Examples:
    """All training rows. Rows of one `group` are the same text or copies of it, and always stay together."""

    def __init__(self, recipe: Recipe, corpora: Corpora) -> None:
        self.seed = recipe.seed
        rows = [
            row
            for name, corpus in recipe.data.items()
            for row in _corpus_rows(name, corpus, corpora.tables[name], self.seed)
        ]
        self.texts: list[str] = [row["text"] for row in rows]
        self.dataset = Dataset.from_list(rows)
        self.column = cache(self._column)
        self.labels = np.stack([self.column("hs"), self.column("stereotype")], axis=1)
        self.weights = np.stack([self.column("hs_weight"), self.column("stereotype_weight")], axis=1)
        self.is_original_main = (self.column("corpus") == MAIN) & ~self.column("altered")
        self.has_stereotype = {0, 1} <= set(self.labels[:, 1].tolist())
        held_out = self._within(MAIN, recipe.shared.holdout if recipe.shared else 0, "holdout")
        self.held_out = np.isin(self.column("group"), self.column("group")[held_out])

    def _column(self, name: str) -> np.ndarray:
        return np.asarray(self.dataset.data.column(name).to_numpy())

    def _within(self, corpus: str, share: float, purpose: str) -> np.ndarray:
        here = self.column("corpus") == corpus
        groups = np.unique(self.column("group")[here])
        order = np.random.RandomState(derive_seed(self.seed, purpose, corpus)).permutation(groups)
        return here & np.isin(self.column("group"), order[: round(share * len(groups))])

    def rows(self, shares: dict[str, float] | None) -> np.ndarray:
        """The rows of a fixed share of each named corpus; all rows if none is named."""
        if shares is None:
            return np.arange(len(self.texts))
        return np.flatnonzero(
            np.any([self._within(corpus, share, "share") for corpus, share in shares.items()], axis=0)
        )

    def bag(self, rows: np.ndarray, draws: float, seed: int) -> np.ndarray:
        """How often each of `rows` is drawn, in `draws` × n draws with replacement from their n groups."""
        groups, group_of_row = np.unique(self.column("group")[rows], return_inverse=True)
        drawn = np.random.RandomState(seed).randint(
            len(groups), size=max(1, round(draws * len(groups))), dtype=np.int32
        )
        return np.bincount(drawn, minlength=len(groups))[group_of_row]

    def fingerprint(self) -> str:
        """Changes with any text or label, and not with where the files lie."""
        content = [self.column("corpus").tolist(), self.texts, self.labels.tolist()]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()
