"""The lines of a file or a pipe, as text."""

import codecs
import io
import sys
from collections.abc import Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import ftfy
from xopen import xopen

from ..errors import InputError
from ..members.storage import first_line
from .table import MAX_JSON_CHARACTERS, MAX_ROW_CHARACTERS

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
HEAD_CHARACTERS = 1 << 17
ENCODING_NAMES = {"utf-8-variants": "utf-8", "sloppy-windows-1252": "windows-1252"}


class Source:
    """A file, which can be read many times, or standard input (`path=None`), which is read once as it arrives.

    Attributes:
        once: Whether its rows are wanted only once, and so are not counted and checked beforehand.
        head: Its first lines, by which its layout is told.
        encoding: The one that was named or that the lines so far are in; `None` while they are all ASCII.
    """

    def __init__(self, path: Path | None, name: str, encoding: str | None = None, once: bool = False) -> None:
        self.once = once or path is None
        self.path, self.name, self.encoding = path, name, encoding
        self._is_named = bool(encoding)
        self._arrived = 0  # lines that can be read from a pipe without waiting
        self._rest = self._decoded(MAX_JSON_CHARACTERS if path else MAX_ROW_CHARACTERS)
        self._top: list[str] = []
        size = 0
        for line in self._rest:
            self._top.append(line)
            size += len(line)
            if (len(self._top) > 1 and size > HEAD_CHARACTERS) or (not path and len(self._top) >= self._arrived):
                break
        self.head = "".join(self._top)
        if path:
            self._rest.close()

    @property
    def is_marked_or_legacy(self) -> bool:
        return self._is_marked or not codecs.lookup(self.encoding or "utf-8").name.startswith("utf-8")

    def _text_stream(self, file: Any) -> io.TextIOWrapper:
        start = file.peek(HEAD_CHARACTERS)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not self._is_named:
            self.encoding, self._is_named = "utf-16", True
        if not self._is_named and start[:100].count(0) > len(start[:100]) // 5:
            raise InputError(
                f"{self.name} is not text as it stands. Name its --format, or its --encoding (utf-16-le?)."
            )
        self._is_marked, self._arrived = start.startswith(codecs.BOM_UTF8), start.count(b"\n")
        # A carriage return ends a line only in a file with no line feed; elsewhere it is part of a text.
        self.newline = "\r" if b"\r" in start and b"\n" not in start and self.path else "\n"
        return io.TextIOWrapper(file, self.encoding if self._is_named else "latin-1", newline=self.newline)

    def _decode(self, line: str, number: int) -> str:
        """From the Latin-1 that carries its bytes. Lines that disagree are damage, and never guessed through."""
        text, found = ftfy.guess_bytes((line + self.newline).encode("latin-1"))
        found = ENCODING_NAMES.get(found, found)
        if found != (self.encoding or found):
            raise InputError(
                f"{self.name}, line {number}: it is in {found}, and earlier lines are in {self.encoding}. "
                "Mend the file, or name its encoding with --encoding."
            )
        self.encoding = found
        return text[:-1]

    def _decoded(self, longest: int) -> Generator[str]:
        raw = self.path or io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False), HEAD_CHARACTERS)
        try:
            with xopen(raw, "rb", threads=0) as file, self._text_stream(file) as text:
                for number, line in enumerate(iter(lambda: text.readline(longest + 1), ""), start=1):
                    if len(line) > longest:
                        raise InputError(
                            f"{self.name}, line {number}: a row may have {longest:,} characters. Shorten it."
                        )
                    line = line if self._is_named or line.isascii() else self._decode(line, number)
                    yield line.removeprefix("\ufeff") if number == 1 else line
        except InputError:
            raise
        except Exception as error:  # each codec and decompressor has errors of its own
            is_encoding = isinstance(error, UnicodeError | LookupError)
            remedy = "Name its encoding with --encoding" if is_encoding else "Check the file"
            raise InputError(f"Can't read {self.name} ({first_line(error)}). {remedy}.") from error

    def lines(self, longest: int | None = None) -> Iterator[str]:
        """Each line with its ending."""
        return self._decoded(longest or MAX_ROW_CHARACTERS) if self.path else chain(self._top, self._rest)
