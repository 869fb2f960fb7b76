"""Labelled texts: which column holds the label, and what its values mean."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..text import check_text
from .reader import row_text
from .table import Record, Table, empty_file, find_column, is_blank, listing, lookup, plain_name

LABEL_NAMES = ("hs", "label", "odio", "hate", "label_gold", "is_hate", "hate_speech", "hateful", "etichetta", "labels")
STEREOTYPE_NAMES = ("stereotype", "stereotipo")
YES_OR_NO = dict.fromkeys(("1", "true", "vero", "sì", "si", "si'", "yes"), 1) | dict.fromkeys(
    ("0", "false", "falso", "no"), 0
)
# These say what they mean under any column name.
HATE_OR_NOT = dict.fromkeys(("hate", "hateful", "odio"), 1) | dict.fromkeys(
    ("nothate", "not_hate", "no_hate", "non_hate", "non_hateful", "not_hateful", "non_odio"), 0
)
NO_LABEL = -1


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
    stereotype: np.ndarray  # NO_LABEL where a row has none
    records: list[Record]
    mapping: str  # how the labels were read, for the user to see

    def take(self, rows: Sequence[int] | np.ndarray) -> "Labelled":
        columns = {name: [getattr(self, name)[row] for row in rows] for name in ("ids", "texts", "records")}
        hate = self.hate[rows]
        mapping = f"{hate.sum():,} of them hate"
        return Labelled(self.name, **columns, hate=hate, stereotype=self.stereotype[rows], mapping=mapping)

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


def _label_column(table: Table, options: LabelOptions) -> str:
    if options.label_column:
        return table.column(options.label_column, "--label-column")
    column = find_column(table.columns, LABEL_NAMES)
    if column is None:
        raise InputError(
            f"{table.name} has no label column; found {listing(table.columns)}. "
            "Name it with --label-column, and the value that means hate with --hate-value."
        )
    return column


def read_labelled(table: Table, options: LabelOptions | None = None) -> Labelled:
    """Read every row of `table`. A label that is missing or not understood stops it, naming the line."""
    options = options or LabelOptions()
    column = _label_column(table, options)
    stereotype_column = find_column(table.columns, STEREOTYPE_NAMES)
    id_column = find_column(table.columns, ("id", "id_str", "mhc_case_id"))
    meanings = HATE_OR_NOT | (YES_OR_NO if plain_name(column) in LABEL_NAMES else {})
    ids, texts, hate, stereotype, records = [], [], [], [], []
    counts: Counter[tuple[str, int]] = Counter()
    for row in table.rows():
        value, where = lookup(row.record, column), table.where(row)
        if is_blank(value) or value != value:
            raise InputError(f"{where}: the label in {column!r} is missing. Fill it in, or delete the row.")
        spelling = _spelling(value)
        label = meanings.get(spelling) if options.hate_value is None else int(spelling == _spelling(options.hate_value))
        if label is None:
            raise InputError(
                f"{where}: it is not clear whether {value!r:.40} in {column!r} means hate. "
                "Correct it, or name the value that does with --hate-value."
            )
        second = row.record.get(stereotype_column or "")
        missing = is_blank(second) or second != second
        if not missing and _spelling(second) not in YES_OR_NO:
            raise InputError(f"{where}: {second!r:.40} in {stereotype_column!r} is not a label. Use 0, 1 or nothing.")
        texts.append(check_text(row_text(table, row), f"{where}: the text"))
        ids.append(str(row.record.get(id_column or "", row.line)))
        hate.append(label)
        stereotype.append(NO_LABEL if missing else YES_OR_NO[_spelling(second)])
        records.append(row.record)
        counts[spelling, label] += 1
    if not texts:
        raise empty_file(table.name)
    if all(map(is_blank, texts)):
        raise InputError(f"{table.name} has no text in {table.text_column!r}. Name another column with --text-column.")
    if options.hate_value is not None and not any(hate):
        found = listing(spelling for spelling, _ in counts)
        raise InputError(
            f"{table.name} has no {options.hate_value!r} in {column!r}; found {found}. Correct --hate-value."
        )
    mapping = ", ".join(
        f"{spelling} = {'hate' if label else 'not_hate'} ({count:,})"
        for (spelling, label), count in sorted(counts.items())
    )
    return Labelled(
        table.name, ids, texts, np.array(hate), np.array(stereotype), records, f"{column.strip()}: {mapping}"
    )
