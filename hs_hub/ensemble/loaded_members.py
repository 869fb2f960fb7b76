"""Members in memory. They map texts to logits, and run what members share only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import torch
from torch import nn

from ..members.encoders import place, shallow_copy
from ..members.files import MemberFiles
from ..members.hidden_states import Chosen, Embedded, LayerInputs, States, batch_tokens
from ..members.long_texts import join_windows
from ..members.modeling import Member
from ..members.ngrams import NgramMember
from ..members.outputs import HATE, OUTPUTS
from ..members.packed import depth_of, is_packed, pool
from ..text.windows import WindowReader, Windows

# What every member says of a text without words.
BLANK_LOGIT = -20.0


@torch.inference_mode()
def window_logits(member: Member, states: States, chosen: Chosen) -> np.ndarray:
    """All windows × OUTPUTS; NaN for windows not chosen and for an output that the member lacks."""
    logits = np.full((len(states.windows.ids), len(OUTPUTS)), np.nan, dtype=np.float32)
    for batch in states.windows.batches(chosen, batch_tokens(states.device)):
        outputs = member.classify(states.take(batch), states.layer)
        logits[np.ix_(batch, member.config.outputs)] = outputs.float().cpu().numpy()
    return logits


def text_logits(by_window: np.ndarray, counts: np.ndarray, outputs: list[int], harmless: float | None) -> np.ndarray:
    """Texts × OUTPUTS, from the logits of each text's `counts` windows; NaN but for `outputs`."""
    logits = np.full((len(counts), len(OUTPUTS)), BLANK_LOGIT, np.float32)
    logits[counts > 0] = join_windows(by_window, counts[counts > 0], harmless)
    return np.where(np.isin(range(len(OUTPUTS)), outputs), logits, np.float32(np.nan))


def _free_memory(device: torch.device) -> int:
    return int(torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available)


def _parts(encoder: Any, files: MemberFiles) -> tuple[list[nn.Module], list[nn.Module]]:
    """The modules of `encoder` that a member shares with others, and those that it runs itself."""
    first = files.config.first_adapted_layer
    if first is None or not is_packed(encoder.config.model_type):
        return ([encoder], []) if first else ([], [encoder])
    return [encoder.embeddings, *encoder.encoder.layer[:first]], list(encoder.encoder.layer[first:])


@dataclass(frozen=True)
class EncodedTexts:
    """Some texts, with their windows of tokens by the `reader_key` of the members that will read them."""

    texts: Sequence[str]
    windows: dict[object, Windows]


class LoadedMembers:
    """Keeps as many members as fit in `memory_limit` bytes; the others are loaded again for each block of texts."""

    def __init__(
        self, members: Sequence[MemberFiles], device: torch.device, dtype: torch.dtype, memory_limit: int | None = None
    ) -> None:
        self.device = device
        self.dtype = dtype
        self.readers: dict[object, WindowReader] = {}
        self.trunks: dict[object, Any] = {}
        # Members are merged from the trunks as stored, so these are placed copies.
        self.placed_trunks: dict[object, Any] = {}
        self.resident: dict[str, Member] = {}
        self.ngrams = {files.name: NgramMember(files) for files in members if files.is_ngram}
        members = [files for files in members if not files.is_ngram]
        for files in members:
            if files.reader_key not in self.readers:
                self.readers[files.reader_key] = files.reader()
            if files.has_adapters and files.trunk_key not in self.trunks:
                self.trunks[files.trunk_key] = files.trunk()
                self.placed_trunks[files.trunk_key] = shallow_copy(self.trunks[files.trunk_key])
            if files.has_adapters:
                for part in _parts(self.placed_trunks[files.trunk_key], files)[0]:
                    place(part, device, dtype)
        room = _free_memory(device) // 2 if memory_limit is None else memory_limit
        for files in members:
            member, size = self._load(files)
            if size > room:
                break
            room -= size
            self.resident[files.name] = member
        self.holds_all = len(self.resident) == len(members)
        if self.holds_all:
            self.trunks.clear()

    def _load(self, files: MemberFiles) -> tuple[Member, int]:
        member = Member.from_files(files, self.trunks[files.trunk_key] if files.has_adapters else None)
        own = _parts(member.encoder, files)[1]
        for part in own:
            place(part, self.device, self.dtype)
        if files.has_adapters and is_packed(member.encoder.config.model_type):  # or it keeps a second copy of them
            for layer in range(files.config.first_adapted_layer or 0):
                member.encoder.encoder.layer[layer] = self.placed_trunks[files.trunk_key].encoder.layer[layer]
        member.own_parts().to(self.device)
        return member, sum(weights.nbytes for part in own for weights in (*part.parameters(), *part.buffers()))

    def member(self, files: MemberFiles) -> Member:
        return self.resident[files.name] if files.name in self.resident else self._load(files)[0]

    def encode(self, texts: Sequence[str], members: Sequence[MemberFiles]) -> EncodedTexts:
        """Prepare and tokenize texts, once for all of `members` that read alike."""
        keys = {files.reader_key for files in members if not files.is_ngram}
        return EncodedTexts(texts, {key: self.readers[key].read(texts) for key in keys})


class Block:
    """Some texts on their way through the members, with the tokens and hidden states that those have in common."""

    def __init__(
        self,
        loaded: LoadedMembers,
        encoded: EncodedTexts,
        members: Sequence[MemberFiles],
        host: MemberFiles | None = None,
        stops: Sequence[int] = (),
    ) -> None:
        """`stops` are layers of the member `host` whose input is wanted too."""
        self.loaded = loaded
        self.texts, self.windows = encoded.texts, encoded.windows
        # By reader, for each text's windows × OUTPUTS: logits that members need not compute, and otherwise NaN.
        self.presumed: dict[object, list[np.ndarray]] = {}
        self._shared: dict[object, LayerInputs] = {}
        wanted = [(files, files.config.first_adapted_layer or 0) for files in members if files.has_adapters]
        if host and host.has_adapters:
            wanted += [(host, layer) for layer in stops if layer < (host.config.first_adapted_layer or 0)]
        for files, layer in sorted(wanted, key=lambda pair: pair[1]):
            bottom = Embedded(loaded.placed_trunks[files.trunk_key], self.windows[files.reader_key], loaded.device)
            self._shared.setdefault((files.reader_key, files.trunk_key), LayerInputs(bottom)).at(layer)
        self.stops = self._along(host, stops) if host and stops else {}

    def _start(self, files: MemberFiles, member: Member) -> States:
        """The input of a member's lowest own layer."""
        if files.has_adapters:
            return self._shared[files.reader_key, files.trunk_key].at(files.config.first_adapted_layer or 0)
        return Embedded(member.encoder, self.windows[files.reader_key], self.loaded.device)

    def _along(self, files: MemberFiles, layers: Sequence[int]) -> dict[int, States]:
        member = self.loaded.member(files)
        start, shared = self._start(files, member), self._shared.get((files.reader_key, files.trunk_key), LayerInputs())
        own = LayerInputs(*(states for layer, states in shared.by_layer.items() if layer < start.layer), start)
        return {layer: own.at(layer, member.encoder) for layer in layers}

    @torch.inference_mode()
    def vectors(self, files: MemberFiles) -> np.ndarray:
        """Texts × width: the mean over each text's windows of the mean of a member's top layer."""
        settings = files.config.encoder_settings
        (top,) = self._along(files, [depth_of(settings)]).values()
        windows = top.windows
        by_window = np.zeros((len(windows.ids), settings["hidden_size"]), np.float32)
        for batch in windows.batches(range(len(windows.ids)), batch_tokens(top.device)):
            packed = top.take(batch)
            by_window[batch] = pool(packed.pad(packed.hidden), packed.mask).cpu().numpy()
        return np.array([by_window[own].sum(axis=0) / max(1, len(own)) for own in windows.of_text])

    def _window_logits(self, files: MemberFiles, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if files.is_ngram:
            return self.loaded.ngrams[files.name].window_logits([self.texts[row] for row in rows])
        windows, presumed = self.windows[files.reader_key], self.presumed.get(files.reader_key)
        wanted = np.array([window for row in rows for window in windows.of_text[row]], dtype=np.int64)
        logits = np.full((len(wanted), len(OUTPUTS)), np.nan, np.float32)
        if presumed:
            logits[:] = np.concatenate([presumed[row] for row in rows])
        unknown, member = np.isnan(logits[:, HATE]), self.loaded.member(files)
        logits[unknown] = window_logits(member, self._start(files, member), np.unique(wanted[unknown]))[wanted[unknown]]
        return logits, np.array([len(windows.of_text[row]) for row in rows])

    def ask(self, files: MemberFiles, rows: np.ndarray) -> np.ndarray:
        """One member's logits for the texts in `rows`, as texts × OUTPUTS."""
        return text_logits(*self._window_logits(files, rows), files.outputs, files.settings.get("harmless_logit"))
