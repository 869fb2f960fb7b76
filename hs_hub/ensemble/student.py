"""The student of `fast`: small exits along an encoder's layers, each taught to guess the ensemble's margin.

A text stops at the first exit that is sure of its label, and one that passes them all goes on to the members. The
encoder is a small one of the student's own, or else a member's, whose shared layers are then not run again.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ..errors import HsHubError
from ..members.encoders import place, with_adapters
from ..members.files import REMEDY, MemberFiles, under
from ..members.hidden_states import Chosen, Embedded, LayerInputs, States, batch_tokens
from ..members.lexicon import Lexicon, widened
from ..members.long_texts import join_windows
from ..members.outputs import HATE, OUTPUTS
from ..members.packed import Packed, pool
from ..members.pretrained import pinned_file, read_encoder, verify_download
from ..members.storage import WEIGHTS, first_line
from ..text.windows import Windows
from .loaded_members import Block

# An exit guesses the margins of the outputs and, in the column after them, its own error in that of hate.
PREDICTED_ERROR = len(OUTPUTS)
EXIT_SIZE = 64
# An exit's say fades in over this many predicted errors, so that a rounding error can't make a result jump.
FADE = 0.5
LONGEST_SHORT_WINDOW = 32


def is_long(windows: Windows) -> np.ndarray:
    """1 or 0 for each window: its row in a student's `exit_threshold`."""
    return np.array([len(ids) > LONGEST_SHORT_WINDOW for ids in windows.ids], dtype=np.int64)


@dataclass(frozen=True)
class StudentOutput:
    """What the student says of some texts, and what it leaves to the members."""

    guesses: np.ndarray  # texts × (OUTPUTS, predicted error)
    member_weight: np.ndarray
    sure_windows: list[np.ndarray]  # for each text, windows × OUTPUTS; NaN for the windows that members must read

    @classmethod
    def none(cls, texts: int) -> Self:
        return cls(np.zeros((texts, PREDICTED_ERROR + 1)), np.ones(texts), [])


class Exit(nn.Module):
    def __init__(self, width: int, word_outputs: int, outputs: int) -> None:
        super().__init__()
        self.cues = nn.Linear(width, EXIT_SIZE)
        inputs = width + 2 * EXIT_SIZE + word_outputs + 1
        self.head = nn.Sequential(nn.Linear(inputs, EXIT_SIZE), nn.GELU(), nn.Linear(EXIT_SIZE, outputs + 1))

    def forward(self, batch: Packed, word_logits: Tensor) -> Tensor:
        """Windows × (OUTPUTS, predicted error)."""
        lengths = batch.mask.sum(1, keepdim=True)
        cues = batch.pad(self.cues(batch.hidden).relu()) * batch.mask[..., None]
        pooled = pool(batch.pad(batch.hidden), batch.mask), cues.sum(1) / lengths.sqrt(), cues.amax(1)
        outputs = self.head(torch.cat([*pooled, word_logits, lengths.log() - 3], dim=1))
        margins = widened(word_logits, PREDICTED_ERROR) + 2 * widened(outputs[:, :-1], PREDICTED_ERROR)
        return torch.cat([margins, outputs[:, -1:].clamp(-5, 5).exp()], dim=1)


class Student(nn.Module):
    """The exits, by the layer whose input they read.

    Attributes:
        encoder: Its own, which reads the tokens of its host; `None` if it reads the host's layers.
        lexicon: It starts as the mean of the members' own.
        exit_threshold: (short, long windows) × exits: how many predicted errors from the threshold a guess is sure.
    """

    def __init__(self, width: int, layers: Iterable[int], lexicon_shape: Sequence[int], outputs: int) -> None:
        """It guesses the first `outputs` of OUTPUTS."""
        super().__init__()
        self.layers = sorted(layers)
        self.exits = nn.ModuleDict({str(layer): Exit(width, lexicon_shape[1], outputs) for layer in self.layers})
        self.lexicon = Lexicon(*lexicon_shape)
        self.exit_threshold = nn.Buffer(torch.zeros(2, len(self.layers)))
        self.encoder: Any = None

    @classmethod
    def load(
        cls, path: Path, entry: Mapping[str, Any], host: MemberFiles, device: torch.device, dtype: torch.dtype
    ) -> Student:
        """`entry` is the student's in the manifest, and `dtype` the precision of an encoder of its own."""
        try:
            # Format 1 has another name for the thresholds.
            weights = {key.replace("caution", "exit_threshold"): value for key, value in load_file(path).items()}
            own = entry.get("encoder")
            settings = own["settings"] if own else host.config.encoder_settings
            depths = range(settings["num_hidden_layers"] + 1)
            layers = [layer for layer in depths if f"exits.{layer}.cues.weight" in weights]
            outputs = len(weights["exits.0.head.2.bias"]) - 1
            student = cls(settings["hidden_size"], layers, weights["lexicon.weight"].shape, outputs)
            student.load_state_dict({key: value for key, value in weights.items() if not key.startswith("encoder.")})
            early, last = entry.get("strictness", (1, 1))
            student.exit_threshold.mul_(torch.tensor([*[early] * (len(layers) - 1), last]))
            if own:
                file = pinned_file(own["repo"], own["revision"], WEIGHTS, host.hub_options)
                verify_download(file, own["checksum"])
                student.encoder = with_adapters(read_encoder(file, settings), under("encoder.", weights))
                place(student.encoder.encoder, device, dtype)
        except (SafetensorError, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise HsHubError(f"The student {path} can't be loaded ({first_line(error)}). {REMEDY}") from error
        return student.to(device).eval()

    @property
    def host_layers(self) -> list[int]:
        """The layers of its host whose input it reads."""
        return [] if self.encoder else self.layers

    def stops(self, block: Block, host: MemberFiles) -> Mapping[int, States]:
        """What each exit reads, of a block that has its `host_layers`."""
        if self.encoder is None:
            return block.stops
        inputs = LayerInputs(Embedded(self.encoder, block.windows[host.reader_key], block.loaded.device))
        return {layer: inputs.at(layer) for layer in self.layers}

    def forward(self, batch: Packed, layer: int) -> Tensor:
        return self.exits[str(layer)](batch, self.lexicon(batch.padded_ids, batch.mask))

    @torch.inference_mode()
    def guess(self, states: States, chosen: Chosen) -> np.ndarray:
        """What the exit on `states` says of all windows; NaN for those not chosen."""
        guesses = np.full((len(states.windows.ids), PREDICTED_ERROR + 1), np.nan, dtype=np.float32)
        for batch in states.windows.batches(chosen, batch_tokens(states.device)):
            guesses[batch] = self(states.take(batch), states.layer).cpu().numpy()
        if not np.isfinite(guesses[chosen]).all():
            raise HsHubError("The student gave no number. Leave out dtype, or use mode='full'.")
        return guesses

    def _follow(self, stops: Mapping[int, States], threshold: float, averaged: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each window of each text: its (OUTPUTS, predicted error), and the weight left to the members."""
        windows = stops[self.layers[0]].windows
        # Texts can share a window, and need to follow it to different depths.
        counts = np.array([len(own) for own in windows.of_text], dtype=np.int64)
        text, window = np.repeat(np.arange(len(counts)), counts), np.fromiter(chain(*windows.of_text), np.int64)
        guesses, left, unsettled = (
            np.zeros((len(window), PREDICTED_ERROR + 1)),
            np.ones(len(window)),
            np.ones(len(counts)),
        )
        thresholds = self.exit_threshold.cpu().numpy()[is_long(windows)[window]]
        # Where windows are averaged, one must be this high to be hate whatever the others are.
        enough = threshold + averaged * np.log(counts[text])
        for layer, exit_threshold in zip(self.layers, thresholds.T, strict=True):
            if not len(unsure := np.flatnonzero(left)):
                break
            new = self.guess(stops[layer], np.unique(window[unsure]))[window[unsure]]
            distance = np.maximum(threshold - new[:, HATE], new[:, HATE] - enough[unsure]) / new[:, PREDICTED_ERROR]
            sure = left[unsure] * np.clip(1 + (distance - exit_threshold[unsure]) / FADE, 0, 1)
            # One window that is surely hate settles its text, and the text's other windows stop with it.
            settled = np.zeros(len(counts))
            np.maximum.at(settled, text[unsure], sure * (new[:, HATE] >= threshold))
            unsettled -= settled
            still_left = np.minimum(left[unsure] - sure, unsettled[text[unsure]])
            guesses[unsure] += (left[unsure] - (0 if layer == self.layers[-1] else still_left))[:, None] * new
            left[unsure] = still_left
        return guesses, left

    def answer(self, stops: Mapping[int, States], threshold: float, harmless_logit: float | None) -> StudentOutput:
        """`harmless_logit` is that of its host."""
        guesses, left = self._follow(stops, threshold, averaged=harmless_logit is not None)
        counts = np.array([len(own) for own in stops[self.layers[0]].windows.of_text], dtype=np.int64)
        answer, starts, worded = StudentOutput.none(len(counts)), counts.cumsum() - counts, counts > 0
        answer.sure_windows.extend(
            np.split(np.where(left[:, None] == 0, guesses[:, :PREDICTED_ERROR], np.nan), starts[1:])
        )
        if worded.any():
            # Like the targets, the predicted error is that of the most hateful window.
            answer.guesses[worded] = join_windows(guesses, counts[worded], harmless_logit)
            answer.member_weight[worded] = np.maximum.reduceat(left, starts[worded])
        return answer
