"""The student of `fast`: small exits along one member's layers, each taught to guess the ensemble's margin.

A text stops at the first exit that is sure of its label. One that passes them all goes on to the members, and the
shared layers that it has been through are not run again.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from .errors import HsHubError
from .layers import Packed
from .lexicon import Lexicon
from .member_files import REMEDY
from .states import Chosen, States, batch_tokens
from .storage import first_line
from .tokens import Windows

# An exit guesses the margins of hate and of stereotype, and its own error in the first.
HATE, STEREOTYPE, DOUBT = range(3)
EXIT_SIZE = 64
# An exit's say fades in over this many doubts, so that a rounding error can't make a result jump.
FADE = 0.5
LONGEST_SHORT_WINDOW = 32


def is_long(windows: Windows) -> np.ndarray:
    """1 or 0 for each window: its row in a student's `caution`."""
    return np.array([len(ids) > LONGEST_SHORT_WINDOW for ids in windows.ids], dtype=np.int64)


@dataclass(frozen=True)
class Answer:
    """What the student says of some texts, and what it leaves to the members."""

    guesses: np.ndarray  # texts × (hate, stereotype, doubt)
    members_say: np.ndarray
    floors: np.ndarray  # texts × (hate, stereotype): the highest guesses among the windows that it is sure of
    open_windows: list[list[int]]  # the others

    @classmethod
    def none(cls, texts: int) -> Self:
        return cls(np.zeros((texts, 3)), np.ones(texts), np.full((texts, 2), -np.inf, np.float32), [])


class Exit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cues = nn.Linear(width, EXIT_SIZE)
        self.head = nn.Sequential(nn.Linear(width + 2 * EXIT_SIZE + 3, EXIT_SIZE), nn.GELU(), nn.Linear(EXIT_SIZE, 3))

    def forward(self, batch: Packed, word_logits: Tensor) -> Tensor:
        """Windows × (hate, stereotype, doubt)."""
        lengths = batch.mask.sum(1, keepdim=True)
        cues = batch.pad(self.cues(batch.hidden).relu()) * batch.mask[..., None]
        pooled = batch.mean(), cues.sum(1) / lengths.sqrt(), cues.amax(1)
        outputs = self.head(torch.cat([*pooled, word_logits, lengths.log() - 3], dim=1))
        return torch.cat([word_logits + 2 * outputs[:, :DOUBT], outputs[:, DOUBT:].clamp(-5, 5).exp()], dim=1)


class Student(nn.Module):
    """The exits, by the layer whose input they read.

    Attributes:
        lexicon: The mean of the members' own.
        caution: (short, long windows) × exits: how many doubts from the threshold a guess is sure.
    """

    def __init__(self, width: int, layers: Iterable[int], lexicon_size: int) -> None:
        super().__init__()
        self.layers = sorted(layers)
        self.exits = nn.ModuleDict({str(layer): Exit(width) for layer in self.layers})
        self.lexicon = Lexicon(lexicon_size, 2)
        self.caution = nn.Buffer(torch.zeros(2, len(self.layers)))

    @classmethod
    def load(cls, path: Path, encoder_settings: Mapping[str, Any]) -> "Student":
        try:
            weights = load_file(path)
            depths = range(encoder_settings["num_hidden_layers"] + 1)
            layers = [layer for layer in depths if f"exits.{layer}.cues.weight" in weights]
            student = cls(encoder_settings["hidden_size"], layers, len(weights["lexicon.weight"]))
            student.load_state_dict(weights)
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise HsHubError(f"The student {path} can't be loaded ({first_line(error)}). {REMEDY}") from error
        return student.eval()

    def forward(self, batch: Packed, layer: int) -> Tensor:
        return self.exits[str(layer)](batch, self.lexicon(batch))

    @torch.inference_mode()
    def guess(self, states: States, chosen: Chosen) -> np.ndarray:
        """What the exit on `states` says of all windows; NaN for those not chosen."""
        guesses = np.full((len(states.windows.ids), 3), np.nan, dtype=np.float32)
        for batch in states.windows.batches(chosen, batch_tokens(states.device)):
            guesses[batch] = self(states.take(batch), states.layer).cpu().numpy()
        if not np.isfinite(guesses[chosen]).all():
            raise HsHubError("The student gave no number. Leave out dtype, or use mode='full'.")
        return guesses

    def _follow(self, stops: Mapping[int, States], threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """For each window of each text: its (hate, stereotype, doubt), and the share of the say left to the members."""
        windows = stops[self.layers[0]].windows
        # Texts can share a window, and need to follow it to different depths.
        counts = np.array([len(own) for own in windows.of_text], dtype=np.int64)
        text, window = np.repeat(np.arange(len(counts)), counts), np.fromiter(chain(*windows.of_text), np.int64)
        guesses, left, unsettled = np.zeros((len(window), 3)), np.ones(len(window)), np.ones(len(counts))
        cautions = self.caution.cpu().numpy()[is_long(windows)[window]]
        for layer, caution in zip(self.layers, cautions.T, strict=True):
            if not len(unsure := np.flatnonzero(left)):
                break
            new = self.guess(stops[layer], np.unique(window[unsure]))[window[unsure]]
            doubts_away = np.abs(new[:, HATE] - threshold) / new[:, DOUBT]
            sure = left[unsure] * np.clip(1 + (doubts_away - caution[unsure]) / FADE, 0, 1)
            # One window that is surely hate settles its text, and the text's other windows stop with it.
            settled = np.zeros(len(counts))
            np.maximum.at(settled, text[unsure], sure * (new[:, HATE] >= threshold))
            unsettled -= settled
            still_left = np.minimum(left[unsure] - sure, unsettled[text[unsure]])
            guesses[unsure] += (left[unsure] - (0 if layer == self.layers[-1] else still_left))[:, None] * new
            left[unsure] = still_left
        return guesses, left

    def answer(self, stops: Mapping[int, States], threshold: float) -> Answer:
        guesses, left = self._follow(stops, threshold)
        of_text = stops[self.layers[0]].windows.of_text
        answer, start = Answer.none(len(of_text)), 0
        for text, windows in enumerate(of_text):
            own, shares = guesses[start : start + len(windows)], left[start : start + len(windows)]
            start += len(windows)
            answer.open_windows.append(list(compress(windows, shares)))
            if windows:
                answer.guesses[text] = own[own[:, HATE].argmax()]
                answer.guesses[text, STEREOTYPE], answer.members_say[text] = own[:, STEREOTYPE].max(), shares.max()
                answer.floors[text] = own[shares == 0, :DOUBT].max(0, initial=-np.inf)
        return answer
