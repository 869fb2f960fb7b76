"""Read the corpora that a recipe names, from its own sources or from those that the user gives."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import numpy as np

from ..errors import InputError
from ..files.labels import NO_LABEL, Labelled, LabelOptions, read_labelled, read_unlabelled
from ..files.sources import open_source
from ..files.table import ReadOptions, Row, Table, lookup
from ..text.profiles import sentences
from ..text.splitting import packed
from .recipe import MAIN, Corpus, Recipe

SPLIT_OFF = re.compile(r" (?=[,.;:!?)])|(?<=[('’]) ")


@dataclass(frozen=True)
class Corpora:
    """What was read for each corpus of a recipe, and whom to credit."""

    tables: dict[str, list[Labelled]]
    credits: list[str]
    licence: str | None


def _corpus_of(recipe: Recipe, source: str, *, whole: bool = False) -> str | None:
    """The corpus that recognises a source. Unless `whole`, only a mark with a slash looks beyond the file's name."""
    parts = PurePath(source.lower()).parts
    for name, corpus in recipe.data.items():
        for mark in corpus.recognise:
            if mark.lower() in "/".join(parts if whole else parts[-1 - mark.count("/") :]):
                return name
    return None


def _conll_table(path: Path) -> Table:
    """A token and its tags on each line, and a blank line after each sentence."""
    blocks = re.split(r"\n\s*\n", path.read_text(encoding="utf-8-sig").strip())
    texts = [SPLIT_OFF.sub("", " ".join(line.split()[0] for line in block.splitlines())) for block in blocks]
    rows = [Row(number, {"text": text}) for number, text in enumerate(texts, start=1)]
    return Table(str(path), "json", ["text"], lambda: iter(rows), len(rows), "text")


def _open(source: str, corpus: Corpus | None, reading: ReadOptions | None = None) -> list[Table]:
    if corpus and corpus.conll and source.lower().endswith(".tsv") and Path(source).is_file():
        return [_conll_table(Path(source))]
    return open_source(source, "train", reading)


def _in_passages(data: Labelled, characters: int) -> Labelled:
    passages = [
        (row, " ".join(passage))
        for row, text in enumerate(data.texts)
        for passage in packed(sentences(" ".join(text.split())), characters)
    ]
    return replace(data.take([row for row, _ in passages]), texts=[text for _, text in passages], mapping=data.mapping)


def _read(table: Table, corpus: Corpus, options: LabelOptions | None = None) -> Labelled:
    if corpus.where:
        rows = [
            row for row in table.rows() if all(lookup(row.record, key) == value for key, value in corpus.where.items())
        ]
        table = replace(table, rows=lambda: iter(rows))
    if corpus.labels == "hate":
        data = read_labelled(table, options)
    else:
        data = read_unlabelled(table)
        if corpus.labels == "toxicity" and not data.has_toxicity:
            raise InputError(f"{table.name} has no column 'toxic' of 0 and 1. Give the corpus's own file.")
        harmless = data.toxicity == 0 if corpus.labels == "toxicity" else corpus.labels == "harmless"
        toxicity = np.zeros_like(data.toxicity) if corpus.labels == "harmless" else data.toxicity
        data = replace(data, hate=np.where(harmless, 0, np.full_like(data.hate, NO_LABEL)), toxicity=toxicity)
        data = replace(data, mapping=f"labels: {corpus.labels}")
    return _in_passages(data, corpus.passages) if corpus.passages else data


def _check_obtained(recipe: Recipe, missing: Iterable[str]) -> None:
    """Name at once all that the user has to fetch."""
    corpora = {name: recipe.data[name] for name in missing if not recipe.data[name].sources}
    if bare := [name for name, corpus in corpora.items() if not corpus.obtain]:
        raise InputError(f"The corpus {bare[0]!r} has no source. Give it `sources` in the recipe, or use --data.")
    if corpora:
        listed = "".join(f"\n  {name}: {corpus.obtain}" for name, corpus in corpora.items())
        raise InputError(
            f"Recipe {recipe.name} needs corpora that it can't download:{listed}\nName the files in --data."
        )


def read_corpora(
    recipe: Recipe, sources: Sequence[str] = (), reading: ReadOptions | None = None, labels: LabelOptions | None = None
) -> Corpora:
    """`sources` replace the corpora that recognise them, and otherwise the main one."""
    tables: dict[str, list[Labelled]] = {name: [] for name in recipe.data}
    credited = set()
    for source in sources:
        for table in _open(source, recipe.data.get(_corpus_of(recipe, source) or ""), reading):
            name = _corpus_of(recipe, table.name, whole=table.format == "hub")
            tables[name or MAIN].append(_read(table, recipe.data[name or MAIN], None if name else labels))
            credited.add(name)
    missing = [name for name in recipe.data if not tables[name]]
    _check_obtained(recipe, missing)
    for name in missing:
        corpus = recipe.data[name]
        tables[name] = [_read(table, corpus) for source in corpus.sources for table in _open(source, corpus)]
        credited.add(name)
    if not {0, 1} <= {int(label) for table in tables[MAIN] for label in table.hate}:
        first = tables[MAIN][0]
        raise InputError(f"{first.name} has a single class ({first.mapping}). Training needs hate and other texts.")
    known = [corpus for name, corpus in recipe.data.items() if name in credited]
    own = ["Texts labelled by whoever trained the model."] if None in credited else []
    return Corpora(
        tables,
        [corpus.credit for corpus in known if corpus.credit] + own,
        next((corpus.licence for corpus in known if corpus.licence), None),
    )
