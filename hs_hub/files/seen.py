"""Hashes that recognise a text without keeping it."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from ..storage import write_whole
from ..text import LINK, MENTION


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """Equal for texts that differ only in case, spacing, handles and links."""
    plain = (" ".join(MENTION.sub("@user", LINK.sub("URL", text)).casefold().split()) for text in texts)
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in plain)
    return np.frombuffer(b"".join(digests), dtype="<i8")


def save_seen(hashes: np.ndarray, path: Path) -> None:
    write_whole(path, save({"hashes": np.unique(hashes)}))


def were_seen(texts: Iterable[str], path: Path) -> np.ndarray:
    return np.isin(text_hashes(texts), load_file(path)["hashes"])
