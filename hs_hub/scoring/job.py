"""Take a table through a scorer into a file or a pipe."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from queue import Queue
from typing import IO, Any

from ..choices import TARGET_COLUMN
from ..errors import HsHubError
from ..files.scored import UNSCORED
from ..files.table import Row, Table
from ..files.text_column import row_text
from ..files.writers import WRITERS, Output
from ..members.storage import whole_file
from ..text.profiles import MAX_CHARACTERS
from ..text.splitting import groups
from .columns import Results, Scorer
from .journal import Journal
from .summary import Summary

BLOCK_CHARACTERS_A_ROW = 2000


def _scorable(table: Table, row: Row) -> str | None:
    text = row_text(table, row)
    return text if isinstance(text, str) and text.strip() and len(text) <= MAX_CHARACTERS else None


def _characters(row: Row) -> int:
    return len(row.raw) if row.raw else sum(len(cell) for cell in row.record.values() if isinstance(cell, str))


def _file_blocks(table: Table, size: int, skip: int) -> Iterator[list[Row]]:
    return groups(islice(table.rows(), skip, None), size, _characters, size * BLOCK_CHARACTERS_A_ROW)


def _pipe_blocks(table: Table, size: int) -> Iterator[list[Row]]:
    """Whatever has arrived, so that a slow producer gets each answer at once and a fast one gets whole blocks."""
    queue: Queue[Row | Exception | None] = Queue(size)

    def read() -> None:
        try:
            for row in table.rows():
                queue.put(row)
            queue.put(None)
        except Exception as error:  # raised in the main thread, after the rows before it are answered
            queue.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [queue.get(), *(queue.get() for _ in range(queue.qsize()))]
        if rows := [item for item in items if isinstance(item, Row)]:
            yield rows
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return


@dataclass
class Job:
    """One input and its output. Only a file going to a file has a journal; a pipe can't be taken up again."""

    output: Output
    source: Path | None
    target: Path | None

    def __post_init__(self) -> None:
        self.journal = Journal(self.target) if self.source and self.target else None
        self.labels: Counter[str] = Counter()
        self._stamp = self._source_stamp()

    def _source_stamp(self) -> tuple[int, int] | None:
        return (self.source.stat().st_size, self.source.stat().st_mtime_ns) if self.source else None

    def _scored(self, scorer: Scorer, size: int, skip: int = 0) -> Iterator[tuple[list[Row], Results]]:
        table = self.output.table
        unscored: list[Any] = [UNSCORED, *[None] * (len(self.output.added) - 1)]
        for rows in _file_blocks(table, size, skip) if self.source else _pipe_blocks(table, size):
            texts = [_scorable(table, row) for row in rows]
            results = iter(scorer([text for text in texts if text is not None]))
            yield rows, [unscored if text is None else next(results) for text in texts]

    def _count(self, rows: list[Row], results: Results, summary: Summary) -> None:
        target = next((at for at, name in enumerate(self.output.added) if name.endswith(TARGET_COLUMN)), None)
        self.labels.update(result[0] for result in results)
        counted = ((row, result[0], target and result[target]) for row, result in zip(rows, results, strict=True))
        summary.add(self.output.table, counted)

    def _write(
        self, scored: Iterator[tuple[list[Row], Results]], summary: Summary, advance: Callable[[int], object]
    ) -> None:
        def into(file: IO[bytes]) -> None:
            with WRITERS[self.output.format](self.output, file) as write:
                for rows, results in scored:
                    write(rows, results)
                    self._count(rows, results, summary)
                    advance(len(rows))
            if self._source_stamp() != self._stamp:
                raise HsHubError(
                    f"{self.source} changed while it was being scored. Run the command again with --restart."
                )

        if self.target is None:
            into(sys.stdout.buffer)
            return
        with whole_file(self.target) as file:
            into(file)

    def score(self, scorer: Scorer, size: int, summary: Summary, advance: Callable[[int], object]) -> None:
        """Score what is left, in blocks of `size` rows: into the journal, or else straight into the output."""
        if self.journal is None:
            self._write(self._scored(scorer, size), summary, advance)
            return
        for rows, results in self._scored(scorer, size, skip=self.journal.done):
            self.journal.add(results)
            advance(len(rows))

    def write_from_journal(self, journal: Journal, summary: Summary) -> None:
        def scored() -> Iterator[tuple[list[Row], Results]]:
            rows = self.output.table.rows()
            for results in journal.blocks():
                if len(block := list(islice(rows, len(results)))) < len(results):
                    return  # the input has shrunk, which `_write` reports
                yield block, results

        self._write(scored(), summary, lambda _: None)
