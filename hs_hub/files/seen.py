"""Hashes that recognise a text without keeping it."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from ..errors import HsHubError
from ..members.storage import first_line, write_whole
from ..text.profiles import LINK, MENTION, prepare_text


def short_hashes(texts: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), dtype="<i8")


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """Equal for texts that differ only in case, spacing, handles and links."""
    return short_hashes(" ".join(MENTION.sub("@user", LINK.sub("URL", text)).casefold().split()) for text in texts)


def reading_hashes(texts: Iterable[str]) -> np.ndarray:
    """Also equal for texts that differ in what no member sees, such as curly quotes or decomposed accents."""
    return text_hashes(map(prepare_text, texts))


def _load(path: Path) -> np.ndarray:
    try:
        return load_file(path)["hashes"]
    except (SafetensorError, KeyError) as error:
        raise HsHubError(
            f"{path} is damaged ({first_line(error)}). Restore it, or delete it to evaluate without its warning."
        ) from error


def save_seen(texts: Iterable[str], path: Path, earlier: Path | None = None) -> None:
    known = _load(earlier) if earlier else np.array([], dtype="<i8")
    write_whole(path, save({"hashes": np.union1d(known, reading_hashes(texts))}))


def were_seen(texts: Iterable[str], path: Path) -> np.ndarray:
    return np.isin(reading_hashes(texts), _load(path))
