"""The groups that `--by` sorts rows into."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ..choices import TARGET_COLUMN
from ..errors import InputError
from ..files.table import Row, Table, find_column, is_blank, lookup
from ..files.writers import as_text, unescaped
from .dates import ORDERS, PERIODS, period_of, readings_of

NONE = "(none)"
LONGEST_VALUE = 100

# For each column its value or, for a date, its period under each of ORDERS.
Key = tuple[Any, ...]


class Grouping:
    """Some columns, each as `NAME` or `NAME:PERIOD`. Whether days or months come first is settled by all dates seen."""

    def __init__(self, by: Sequence[str] = (), date_order: str | None = None, timezone: str | None = None) -> None:
        self.by = list(dict.fromkeys(by))
        parts = [one.rpartition(":") for one in self.by]
        self.periods = [period if name and period in PERIODS else None for name, _, period in parts]
        self.columns = [
            part[0] if period else one for one, part, period in zip(self.by, parts, self.periods, strict=True)
        ]
        try:
            self._zone = ZoneInfo(timezone) if timezone else None
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise InputError(f"There is no time zone {timezone!r}. Give --timezone one such as Europe/Rome.") from error
        self._orders = [{date_order} if date_order else set(ORDERS) for _ in self.by]
        self._ambiguous: dict[int, str] = {}

    @property
    def names(self) -> list[str]:
        """For a table's header."""
        return [name if self.columns.count(name) == 1 else one for one, name in zip(self.by, self.columns, strict=True)]

    def target_position(self, table: Table, column: str) -> int | None:
        """Which of them is the group attacked, held in `column`. `target` means that, unless the table has its own."""
        names = {TARGET_COLUMN, column} | (set() if find_column(table.columns, ["target"]) else {"target"})
        return next((position for position, one in enumerate(self.by) if one in names), None)

    def find_in(self, table: Table, target: int | None = None) -> list[str | None]:
        """The table's own names for the columns; `None` at the position `target`."""
        try:
            return [None if at == target else table.column(name, "--by") for at, name in enumerate(self.columns)]
        except InputError as error:
            if any(":" in name for name in self.columns):
                raise InputError(f"{error} After a colon comes one of: {', '.join(PERIODS)}.") from error
            raise

    def _periods(self, position: int, cell: Any, table: Table, row: Row) -> tuple[str | None, str | None]:
        first, second = readings_of(cell, self._zone)
        if not (first and second):
            self._orders[position] &= {order for order, day in zip(ORDERS, (first, second), strict=True) if day}
            if not self._orders[position]:
                what = "has its day and month in another order than expected" if first or second else "is not a date"
                raise InputError(f"{table.where(row)}: {cell!r:.40} in {self.columns[position]!r} {what}. Correct it.")
        periods = period_of(first, self.periods[position]), period_of(second, self.periods[position])
        if periods[0] != periods[1] and position not in self._ambiguous:
            self._ambiguous[position] = f"{table.where(row)}: {cell!r:.40}"
        return periods

    def key(self, table: Table, columns: list[str | None], row: Row) -> Key:
        """`columns` are those that `find_in` gave."""
        key: list[Any] = []
        for position, column in enumerate(columns):
            cell = None if column is None else lookup(row.record, column)
            if is_blank(cell):
                key.append(NONE)
            elif self.periods[position]:
                key.append(self._periods(position, cell, table, row))
            else:
                key.append(unescaped(as_text(cell)).strip()[:LONGEST_VALUE])
        return tuple(key)

    def check_dates(self) -> None:
        for position, example in self._ambiguous.items():
            if len(self._orders[position]) > 1:
                raise InputError(
                    f"{example} could have its day or its month first, and no date in {self.columns[position]!r} "
                    "settles that. Add --date-order dmy, as in Italy, or --date-order mdy."
                )

    def settled(self, key: Key) -> tuple[str, ...]:
        """A key's values, once all rows have been seen."""
        return tuple(
            value[ORDERS.index(min(orders))] if isinstance(value, tuple) else value
            for value, orders in zip(key, self._orders, strict=True)
        )
