"""The lines of a file or a pipe, as text."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import ftfy

from ..errors import InputError
from ..members.storage import first_line
from .table import MAX_ROW_CHARACTERS

SAMPLE_BYTES = 1 << 20


class Source:
    """A file, which can be read many times, or standard input (`path=None`), which is read once as it arrives."""

    def __init__(self, path: Path | None, name: str, encoding: str | None = None) -> None:
        self.path = path
        self.name = name
        self._pipe = None if path else io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False), SAMPLE_BYTES)
        try:
            sample = self._sample()
            if len(sample) == SAMPLE_BYTES or self._pipe:
                # End at a line, on an even byte, so that no character of UTF-8 or UTF-16 is cut.
                sample = sample[: (sample.rfind(b"\n") + 1) & ~1] or sample
            # All candidates agree on ASCII, so only a line with other bytes can tell them apart.
            telling = self._first_other_line() if path and sample.isascii() else sample
            self.encoding = codecs.lookup(encoding).name if encoding else ftfy.guess_bytes(telling)[1]
            self.head = sample.decode(self.encoding).removeprefix("\ufeff")
        except (OSError, EOFError, zlib.error, UnicodeError, LookupError) as error:
            raise self._unreadable(error) from error
        self.is_marked_or_legacy = sample.startswith(codecs.BOM_UTF8) or not self.encoding.startswith("utf-8")
        if self.head[:100].count("\0") > len(self.head[:100]) // 5:
            raise InputError(f"{name} is not text as it stands. Name its --format, or its --encoding (utf-16-le?).")
        # A carriage return ends a line only in a file with no line feed; elsewhere it is part of a text.
        self.newline = "\r" if "\r" in self.head and "\n" not in self.head and path else "\n"

    def _unreadable(self, error: Exception) -> InputError:
        remedy = (
            "Name its encoding with --encoding" if isinstance(error, UnicodeError | LookupError) else "Check the file"
        )
        return InputError(f"Can't read {self.name} ({first_line(error)}). {remedy}.")

    def _open(self) -> Any:
        if self.path is None:
            return self._pipe
        return gzip.open(self.path) if self.name.lower().endswith(".gz") else self.path.open("rb")

    def _sample(self) -> bytes:
        if self._pipe:
            return self._pipe.peek()
        with self._open() as file:
            return bytes(file.read(SAMPLE_BYTES))

    def _first_other_line(self) -> bytes:
        with self._open() as file:
            return next(
                (line for line in iter(lambda: file.readline(MAX_ROW_CHARACTERS), b"") if not line.isascii()), b""
            )

    def lines(self) -> Iterator[str]:
        """Each line with its ending."""
        file: IO[str]
        with io.TextIOWrapper(self._open(), self.encoding, newline=self.newline) as file:
            try:
                for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), start=1):
                    if len(line) > MAX_ROW_CHARACTERS:
                        raise InputError(
                            f"{self.name}, line {number}: a row may have {MAX_ROW_CHARACTERS:,} characters. Shorten it."
                        )
                    yield line.removeprefix("\ufeff") if number == 1 else line
            except (OSError, EOFError, zlib.error, UnicodeError) as error:
                raise self._unreadable(error) from error
