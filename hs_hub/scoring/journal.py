"""The results so far, kept beside the output until it is whole. A killed job goes on from them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import HsHubError
from ..files.locks import locked
from ..files.scored import UNSCORED
from ..members.configuration import LABELS
from ..members.storage import remove_partial_files, write_whole
from .columns import Results


class Journal:
    """JSON Lines: what the job is, and then the results of one block to a line. It holds no input row."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.path = output.with_name(f"{output.name}.progress")
        self.done = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with locked(self.path, f"Another job is writing {self.output}. Wait for it, or choose another name."):
            remove_partial_files(self.output)
            remove_partial_files(self.path)
            yield

    def resume(self, identity: dict[str, Any], width: int) -> None:
        """Count the rows that an earlier attempt at the same job finished, each of `width` results."""
        if not self.path.exists():
            return
        with self.path.open("r+b") as file:
            try:
                stored = json.loads(file.readline())
                changed = [key for key in identity if stored[key] != identity[key]]
            except ValueError, KeyError, TypeError:
                changed = ["progress file"]
            if changed:
                raise HsHubError(
                    f"The {changed[0]} has changed since {self.output} was begun, and results are never mixed. "
                    f"Repeat the earlier command, or start again with --restart, which discards {self.path}."
                )
            end = file.tell()
            for line in file:
                if not line.endswith(b"]\n"):  # cut off by the kill
                    break
                self.done += self._count(line, width)
                end += len(line)
            file.truncate(end)

    def _count(self, line: bytes, width: int) -> int:
        with suppress(ValueError, TypeError, KeyError):
            results = json.loads(line)
            if all(len(row) == width and row[0] in (*LABELS, UNSCORED) for row in results):
                return len(results)
        raise HsHubError(f"{self.path} is damaged. Start again with --restart, which discards it.")

    def begin(self, identity: dict[str, Any]) -> None:
        if not self.path.exists():
            write_whole(self.path, f"{json.dumps(identity)}\n".encode())

    def add(self, results: Results) -> None:
        with self.path.open("ab") as file:
            file.write(f"{json.dumps(results)}\n".encode())
        self.done += len(results)

    def blocks(self) -> Iterator[Results]:
        with self.path.open("rb") as file:
            file.readline()
            yield from map(json.loads, file)
