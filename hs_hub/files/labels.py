"""Labelled texts: which column holds the label, and what its values mean."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..members.outputs import FURTHER_OUTPUTS, TARGETS
from ..text.profiles import check_text
from .table import Record, Row, Table, empty_file, find_column, is_blank, listing, lookup, plain_name
from .text_column import row_text

LABEL_NAMES = (
    *("hs", "label", "odio", "hate", "label_gold", "is_hate", "hate_speech", "hateful", "etichetta", "labels"),
    *("hate_label", "misogynous", "misogyny", "homotransphobic"),
)
ID_NAMES = ("id", "id_str", "mhc_case_id")
STEREOTYPE_NAMES = ("stereotype", "stereotipo")
TOXICITY_NAMES = ("toxic", "toxicity")
TARGET_NAMES = ("targets", "target", "hate_target", "target_ident")
# Beside our own names, the words by which HateCheck and MuLTa name the groups.
TARGET_WORDS = {target: target for target in TARGETS} | {
    **dict.fromkeys(("immigrants", "migrants", "black"), "origin"),
    **dict.fromkeys(("gay", "trans", "lgbtq"), "lgbt"),
    **{"romani": "roma", "jewish": "jews", "disabled": "disability"},
}
YES_OR_NO = dict.fromkeys(("1", "true", "vero", "sì", "si", "si'", "yes"), 1) | dict.fromkeys(
    ("0", "false", "falso", "no"), 0
)
# These say what they mean under any column name.
HATE_OR_NOT = dict.fromkeys(("hate", "hateful", "odio"), 1) | dict.fromkeys(
    ("nothate", "not_hate", "no_hate", "non_hate", "non_hateful", "not_hateful", "non_odio"), 0
)
NO_LABEL = -1
LABEL_FIELDS = ("hate", *FURTHER_OUTPUTS)


@dataclass(frozen=True)
class LabelOptions:
    label_column: str | None = None
    hate_value: str | None = None


@dataclass(frozen=True)
class Labelled:
    """The rows of one labelled table."""

    name: str
    ids: list[str]
    texts: list[str]
    hate: np.ndarray
    stereotype: np.ndarray  # like the other labels, NO_LABEL where a row has none
    toxicity: np.ndarray
    targets: np.ndarray  # rows × TARGETS
    records: list[Record]
    mapping: str  # how the labels were read, for the user to see
    reading: str = ""  # and how the texts were
    lines: Sequence[int] = ()
    skipped: int = 0  # rows without a label

    def take(self, rows: Sequence[int] | np.ndarray) -> Labelled:
        columns: Any = {name: [getattr(self, name)[row] for row in rows] for name in ("ids", "texts", "records")}
        labels = {name: getattr(self, name)[rows] for name in LABEL_FIELDS}
        mapping = f"{(labels['hate'] == 1).sum():,} of them hate"
        return Labelled(self.name, **columns, **labels, mapping=mapping, reading=self.reading)

    @property
    def labels(self) -> np.ndarray:
        """Rows × OUTPUTS."""
        return np.column_stack([getattr(self, name) for name in LABEL_FIELDS])

    @property
    def has_hate(self) -> bool:
        return bool((self.hate != NO_LABEL).any())

    @property
    def has_toxicity(self) -> bool:
        return bool((self.toxicity != NO_LABEL).any())

    @property
    def has_stereotype(self) -> bool:
        return bool((self.stereotype != NO_LABEL).any())


def _spelling(value: Any) -> str:
    # Spreadsheets turn 1 into 1.0 or 1,00. A minus sign must survive, or -1 would pass for a label.
    text = unicodedata.normalize("NFKC", str(value)).strip()
    try:
        return f"{float(text.replace(',', '.')):.15g}"
    except ValueError:
        return plain_name(text)


def _true_column(table: Table, names: Sequence[str]) -> str | None:
    """Beside a hate_probability, hate_label and hate_target are the model's own answers."""
    own = ("hate_label", "hate_target") if find_column(table.columns, ["hate_probability"]) else ()
    return find_column(table.columns, [name for name in names if name not in own])


def _label_column(table: Table, options: LabelOptions) -> str:
    if options.label_column:
        return table.column(options.label_column, "--label-column")
    column = _true_column(table, LABEL_NAMES)
    if column is None:
        raise InputError(
            f"{table.name} has no label column; found {listing(table.columns)}. "
            "Name it with --label-column, and the value that means hate with --hate-value."
        )
    return column


def target_labels(cell: Any) -> list[int]:
    """1 or 0 for each of TARGETS, or NO_LABEL if the cell names none. In `origin: romani` the narrower one counts."""
    for part in reversed(str(cell).casefold().split(":")):
        if named := {TARGET_WORDS[word] for word in re.findall(r"\w+", part) if word in TARGET_WORDS}:
            return [int(target in named) for target in TARGETS]
    return [NO_LABEL] * len(TARGETS)


def _is_missing(value: Any) -> bool:
    return is_blank(value) or value != value


def _toxicity(cells: list[Any]) -> np.ndarray:
    """A column that holds anything but labels, such as another model's scores, is no label column."""
    labels = [NO_LABEL if _is_missing(cell) else YES_OR_NO.get(_spelling(cell)) for cell in cells]
    return np.full(len(cells), NO_LABEL) if None in labels else np.array(labels)


def _unlabelled(table: Table, rows: list[Row]) -> Labelled:
    texts = [check_text(row_text(table, row), f"{table.where(row)}: the text") for row in rows]
    if not texts:
        raise empty_file(table.name)
    if all(map(is_blank, texts)):
        raise InputError(f"{table.name} has no text in {table.text_column!r}. Name another column with --text-column.")
    id_column, toxicity, targets = (
        _true_column(table, names) or "" for names in (ID_NAMES, TOXICITY_NAMES, TARGET_NAMES)
    )
    return Labelled(
        table.name,
        ids=[str(row.record.get(id_column, row.line)) for row in rows],
        texts=texts,
        hate=np.full(len(rows), NO_LABEL),
        stereotype=np.full(len(rows), NO_LABEL),
        toxicity=_toxicity([row.record.get(toxicity) for row in rows]),
        targets=np.array([target_labels(row.record.get(targets)) for row in rows]),
        records=[row.record for row in rows],
        mapping="no labels of hate",
        reading=table.reading,
        lines=[row.line for row in rows],
    )


def read_unlabelled(table: Table) -> Labelled:
    """Every row of `table`, with no labels but those of toxicity and targets, if it has them."""
    return _unlabelled(table, list(table.rows()))


def read_test_set(table: Table, options: LabelOptions) -> Labelled:
    """A table labelled for hate, or else only for toxicity."""
    if not (options.label_column or find_column(table.columns, LABEL_NAMES)) and find_column(
        table.columns, TOXICITY_NAMES
    ):
        data = read_unlabelled(table)
        if data.has_toxicity:
            return data
    return read_labelled(table, options)


def read_labelled(table: Table, options: LabelOptions | None = None, *, skip_blank: bool = False) -> Labelled:
    """Read the rows of `table`. A label that is not understood stops it, and so does a blank one unless skipped."""
    options = options or LabelOptions()
    column = _label_column(table, options)
    stereotype_column = find_column(table.columns, STEREOTYPE_NAMES)
    meanings = HATE_OR_NOT | (YES_OR_NO if plain_name(column) in LABEL_NAMES else {})
    rows, hate, stereotype, skipped = [], [], [], 0
    counts: Counter[tuple[str, int]] = Counter()
    for row in table.rows():
        value, where = lookup(row.record, column), table.where(row)
        if skip_blank and _is_missing(value):
            skipped += 1
            continue
        if _is_missing(value):
            raise InputError(f"{where}: the label in {column!r} is missing. Fill it in, or delete the row.")
        spelling = _spelling(value)
        label = meanings.get(spelling) if options.hate_value is None else int(spelling == _spelling(options.hate_value))
        if label is None:
            raise InputError(
                f"{where}: it is not clear whether {value!r:.40} in {column!r} means hate. "
                "Correct it, or name the value that does with --hate-value."
            )
        second = row.record.get(stereotype_column or "")
        if not _is_missing(second) and _spelling(second) not in YES_OR_NO:
            raise InputError(f"{where}: {second!r:.40} in {stereotype_column!r} is not a label. Use 0, 1 or nothing.")
        rows.append(row)
        hate.append(label)
        stereotype.append(NO_LABEL if _is_missing(second) else YES_OR_NO[_spelling(second)])
        counts[spelling, label] += 1
    if skipped and not rows:
        raise InputError(f"{table.name} has no label in {column!r} yet. Fill some in, or name another --label-column.")
    data = _unlabelled(table, rows)
    if options.hate_value is not None and not any(hate):
        found = listing(spelling for spelling, _ in counts)
        raise InputError(
            f"{table.name} has no {options.hate_value!r} in {column!r}; found {found}. Correct --hate-value."
        )
    mapping = ", ".join(
        f"{spelling} = {'hate' if label else 'not_hate'} ({count:,})"
        for (spelling, label), count in sorted(counts.items())
    )
    mapping = f"{column.strip()}: {mapping}" + f"; {skipped:,} rows without a label were skipped" * bool(skipped)
    return replace(data, hate=np.array(hate), stereotype=np.array(stereotype), mapping=mapping, skipped=skipped)
