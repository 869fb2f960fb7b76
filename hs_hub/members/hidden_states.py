"""The output of the layers that members share, computed once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..text.windows import Windows
from .packed import Packed, embed, run_layers

Chosen = Sequence[int] | np.ndarray


def batch_tokens(device: torch.device) -> int:
    """Small batches stay in a CPU's cache; an accelerator needs large ones."""
    return 1536 if device.type == "cpu" else 32_768


class Embedded:
    """The input of layer 0, embedded on demand."""

    layer = 0

    def __init__(self, encoder: Any, windows: Windows, device: torch.device) -> None:
        self.encoder = encoder
        self.windows = windows
        self.device = device

    def take(self, chosen: Chosen) -> Packed:
        return embed(self.encoder, *self.windows.padded(chosen, self.device))


class Frozen:
    """The input of a higher layer; each window is computed when first asked for, and kept."""

    def __init__(
        self,
        below: Embedded | Frozen,
        layer: int,
        allocate: Callable[[int, int], Tensor] | None = None,
        encoder: Any = None,
    ) -> None:
        """The layers between are those of `encoder`, or else of the one that `below` comes from."""
        self.below = below
        self.layer = layer
        self.encoder: Any = below.encoder if encoder is None else encoder
        self.windows: Windows = below.windows
        self.device: torch.device = below.device
        self._lengths = np.array([len(ids) for ids in self.windows.ids], dtype=np.int64)
        self._starts = self._lengths.cumsum() - self._lengths
        self._ids = torch.tensor([token for ids in self.windows.ids for token in ids], device=self.device)
        self._known = np.zeros(len(self._lengths), dtype=bool)
        shape = int(self._lengths.sum()), self.encoder.config.hidden_size
        self._hidden = allocate(*shape) if allocate else torch.empty(shape, device=self.device)

    def _locate(self, chosen: Chosen) -> tuple[Tensor, Tensor]:
        lengths = self._lengths[chosen]
        steps = np.arange(lengths.max())
        mask = steps < lengths[:, None]
        rows = (self._starts[chosen][:, None] + steps)[mask]
        return torch.from_numpy(rows).to(self._hidden.device), torch.from_numpy(mask).to(self.device)

    def missing(self, chosen: Chosen) -> list[list[int]]:
        """The batches among the chosen windows that are still to be computed."""
        chosen = np.unique(chosen)
        return list(self.windows.batches(chosen[~self._known[chosen]], batch_tokens(self.device)))

    @torch.no_grad()
    def compute(self, batch: list[int]) -> None:
        hidden = run_layers(self.encoder, self.below.take(batch), self.below.layer, self.layer).hidden
        self._hidden.index_copy_(0, self._locate(batch)[0], hidden.to(self._hidden))
        self._known[batch] = True

    def take(self, chosen: Chosen) -> Packed:
        for batch in self.missing(chosen):
            self.compute(batch)
        rows, mask = self._locate(chosen)
        hidden = self._hidden.index_select(0, rows).to(self.device, torch.float32)
        return Packed.of(hidden, self._ids[rows.to(self.device)], mask)


States = Embedded | Frozen


class LayerInputs:
    """The inputs of several layers, each computed from the one below it. Ask for them from the bottom up."""

    def __init__(self, *known: States, allocate: Callable[[int, int], Tensor] | None = None) -> None:
        self.by_layer = {states.layer: states for states in known}
        self._allocate = allocate

    def at(self, layer: int, encoder: Any = None) -> States:
        """Any layers still missing below `layer` are those of `encoder`, if one is given."""
        if layer not in self.by_layer:
            self.by_layer[layer] = Frozen(self.by_layer[max(self.by_layer)], layer, self._allocate, encoder)
        return self.by_layer[layer]
