"""Keep the rows of a format that is slow to parse, for every later pass over them."""

import pickle
import weakref
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

from ..text.splitting import groups

BATCH = 256


class RowCache[Item]:
    """The file has no name, so no other program writes what is unpickled, and even a kill leaves nothing behind."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts = []
        for batch in groups(items, BATCH, lambda _: 1, BATCH):
            self._starts.append(self._file.tell())
            pickle.dump(batch, self._file)

    def __iter__(self) -> Iterator[Item]:
        for start in self._starts:
            self._file.seek(start)  # another pass may have moved it
            yield from pickle.load(self._file)
