"""The file of a moderator's decisions, which `review` writes and `adapt` reads."""

import csv
import io
import json
import os
from datetime import UTC, datetime
from pathlib import Path

from ..errors import InputError
from ..members.storage import remove_partial_files, whole_file
from .reader import format_of, read_table, uncompressed
from .table import ReadOptions, Record, listing
from .writers import escaped

DECIDED_AT = "decided_at"
COLUMNS = ("row", "id", "text", "label", "model_label", DECIDED_AT, "key")
DELIMITERS = {"csv": ",", "tsv": "\t", "jsonl": ""}


class Decisions:
    """Records by their `key`. Each change is on disk when its call returns. The caller holds the file's lock."""

    def __init__(self, path: Path, mode: int = 0o666) -> None:
        """A new file gets the permissions `mode`."""
        kind = format_of(path.name)
        if kind not in DELIMITERS or uncompressed(path.name) != path.name:
            raise InputError(f"Decisions can't be added to {path} one by one. Use .{', .'.join(DELIMITERS)}.")
        if not path.exists():
            path.touch(mode)
        self.path = path
        self.records: dict[str, Record] = {}
        self._delimiter = DELIMITERS[kind]
        if path.exists() and path.stat().st_size:
            table = read_table(path, ReadOptions(text_column="text", quotes="csv"))
            if set(table.columns) != set(COLUMNS):
                raise InputError(
                    f"{path} has the columns {listing(table.columns)}, which are not those of a decisions file. "
                    "Choose another with --output."
                )
            self.records = {str(row.record["key"]): row.record for row in table.rows()}
        remove_partial_files(path)
        self._rewrite(self.records)  # a spreadsheet may have saved it in its own way

    def _line(self, cells: list[object]) -> bytes:
        line = io.StringIO()
        if self._delimiter:
            csv.writer(line, delimiter=self._delimiter).writerow([escaped(str(cell), True) for cell in cells])
        else:
            line.write(json.dumps(dict(zip(COLUMNS, cells, strict=True)), ensure_ascii=False) + "\n")
        return line.getvalue().encode(errors="backslashreplace")

    def _rewrite(self, records: dict[str, Record]) -> None:
        with whole_file(self.path) as file:
            if self._delimiter:
                file.write("\ufeff".encode() + self._line(list(COLUMNS)))  # the mark tells Excel that it is UTF-8
            file.writelines(self._line([record.get(name, "") for name in COLUMNS]) for record in records.values())
            file.flush()
            os.fsync(file.fileno())
        self.records, self._stamp = records, self._file_stamp()

    def _file_stamp(self) -> tuple[int, int] | None:
        return (self.path.stat().st_size, self.path.stat().st_mtime_ns) if self.path.exists() else None

    def _append(self, record: Record) -> None:
        with self.path.open("ab", buffering=0) as file:
            end, line = file.tell(), self._line([record[name] for name in COLUMNS])
            if file.write(line) != len(line):
                file.truncate(end)
                raise OSError(f"there is no room for {self.path}")
            os.fsync(file.fileno())
        self.records[record["key"]], self._stamp = record, self._file_stamp()

    def set(self, key: str, record: Record | None) -> None:
        """Add or replace a decision, or take it back with `None`."""
        if self._file_stamp() != self._stamp:
            raise OSError(f"another program has changed {self.path}; run the command again")
        new = {key: record | {"key": key, DECIDED_AT: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}} if record else {}
        if key in self.records:
            self._rewrite({other: kept for other, kept in self.records.items() if other != key} | new)
        elif new:
            self._append(new[key])
