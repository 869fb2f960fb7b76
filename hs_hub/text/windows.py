"""From texts to windows of token ids, and from windows to batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import WhitespaceSplit

from ..errors import HsHubError
from ..interruption import allow_interruption
from .profiles import FIRST_PROFILES, prepare_paragraphs, prepare_text, sentences
from .splitting import overlapping, packed

TEXT_LIBRARIES = ("tokenizers", "anyascii", "confusable-homoglyphs", "emoji", "ftfy", "wordfreq")
PROBE_TEXTS = ("Però è già lì, @anna! 🍕 #buonanotte", "L'ITALIA nel 2020: https://example.org/a &amp; poi?")
DISGUISED_PROBE = "<b>ᴄɪᴀᴏ</b> а tutti, buonagiornataamici"


def load_tokenizer(path: Path, profile: str) -> Tokenizer:
    """Read a `tokenizer.json`, which unlike a tokenizer class can't name code or other files."""
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # a "[SEP]" in a user's text is text
    if profile.startswith("alberto"):
        # BERT's defaults would strip the accents that its vocabulary has, and cut up its tags.
        tokenizer.normalizer = None
        tokenizer.pre_tokenizer = WhitespaceSplit()
    return tokenizer


@dataclass(frozen=True)
class Windows:
    """The distinct stretches of tokens in some texts."""

    ids: list[tuple[int, ...]]
    of_text: list[list[int]]  # each text's positions in `ids`; none for a text without words

    def padded(self, chosen: Sequence[int] | np.ndarray, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """The token ids and the mask of the chosen windows."""
        lengths = np.array([len(self.ids[window]) for window in chosen])
        mask = np.arange(lengths.max()) < lengths[:, None]
        input_ids = np.zeros(mask.shape, dtype=np.int64)
        input_ids[mask] = list(chain.from_iterable(self.ids[window] for window in chosen))
        return torch.from_numpy(input_ids).to(device), torch.from_numpy(mask).to(device)

    def batches(self, chosen: Sequence[int] | np.ndarray, tokens: int) -> Iterator[list[int]]:
        """Group windows of like length, at most `tokens` to a batch."""
        batch: list[int] = []
        for window in sorted(chosen, key=lambda window: len(self.ids[window])):
            if batch and (len(batch) + 1) * len(self.ids[window]) > tokens:
                yield batch
                allow_interruption()
                batch = []
            batch.append(window)
        if batch:
            yield batch


def sentence_windows(paragraphs: Sequence[Sequence[list[int]]], room: int) -> Iterator[list[int]]:
    """A paragraph that fits in `room` tokens is a window. Of a longer one, each run of whole sentences is."""
    # A hateful sentence would be diluted in windows of the full length.
    width = max(1, room // 3)
    for paragraph in paragraphs:
        for run in packed(paragraph, room if sum(map(len, paragraph)) <= room else width):
            tokens = list(chain(*run))
            if len(tokens) > room:  # with no full stop to go by, windows overlap so that no phrase is lost
                yield from overlapping(tokens, width, max(1, width * 3 // 4))
            elif tokens:
                yield tokens


class WindowReader:
    """A text profile, a tokenizer and a length: all that decides what a member sees."""

    def __init__(self, tokenizer: Tokenizer, profile: str, max_tokens: int) -> None:
        self.tokenizer = tokenizer
        self.profile = profile
        self.max_tokens = max_tokens
        self._opening, self._closing = tokenizer.encode("").ids

    def _encode(self, prepared: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(prepared, add_special_tokens=False)]

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's token ids, without the special ones."""
        return self._encode([prepare_text(text, self.profile) for text in texts])

    def _stretches(self, ids: list[int], paragraphs: list[str]) -> list[list[int]]:
        room = self.max_tokens - 2
        if len(ids) <= room:
            return [ids] if ids else []
        if self.profile in FIRST_PROFILES:
            return overlapping(ids, room // 2, max(1, room // 4))
        return list(sentence_windows([self._encode(sentences(paragraph)) for paragraph in paragraphs], room))

    def read(self, texts: Sequence[str], *, for_training: bool = False) -> Windows:
        """Read each text to its end. `for_training` puts one more window before each text's: its opening."""
        prepared = [prepare_paragraphs(text, self.profile) for text in texts]
        positions: dict[tuple[int, ...], int] = {}
        of_text = []
        for paragraphs, ids in zip(prepared, self._encode(list(map(" ".join, prepared))), strict=True):
            allow_interruption()
            stretches = [ids[: self.max_tokens - 2]] * for_training + self._stretches(ids, paragraphs)
            windows = [(self._opening, *stretch, self._closing) for stretch in stretches]
            of_text.append([positions.setdefault(window, len(positions)) for window in windows])
        return Windows(list(positions), of_text)

    def probe(self) -> dict[str, list[int]]:
        """Token ids to save with a member, for `check_probes`."""
        texts = [*PROBE_TEXTS, *[DISGUISED_PROBE] * (self.profile not in FIRST_PROFILES)]
        return dict(zip(texts, self.tokenize(texts), strict=True))

    def check_probes(self, probes: dict[str, list[int]], member: str) -> None:
        """Stop if the installed libraries read texts otherwise than those that trained the member."""
        if self.tokenize(list(probes)) != list(probes.values()):
            installed = ", ".join(f"{name} {version(name)}" for name in TEXT_LIBRARIES)
            raise HsHubError(
                f"Member {member} would not read texts as it did in training: its probe texts now give other tokens. "
                f"Install the versions that trained it in place of {installed}, or train it again."
            )
