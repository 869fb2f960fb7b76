"""A linear model over a member's tokens and token pairs, added to its head.

It remembers the exact words that a small encoder blurs, and costs next to nothing to run.
"""

import torch
from torch import Tensor, nn

from .layers import Packed

PAIR_PRIME = 1_000_003


def lexicon_features(ids: Tensor, lengths: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """For texts packed end to end: each feature's text, its bucket and its value."""
    texts = torch.repeat_interleave(torch.arange(len(lengths), device=ids.device), lengths)
    paired = texts[1:] == texts[:-1]
    pairs = ((ids[:-1] + 1) * PAIR_PRIME + ids[1:])[paired]
    texts = torch.cat([texts, texts[1:][paired]])
    return texts, torch.cat([ids, pairs]) % size, lengths[texts].float().rsqrt()


def widened(logits: Tensor, outputs: int) -> Tensor:
    """With zeros for the later outputs, which the lexicon has no say in."""
    return nn.functional.pad(logits, (0, outputs - logits.shape[1]))


class Lexicon(nn.Module):
    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(size, outputs), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=False)

    def forward(self, batch: Packed) -> Tensor:
        texts, buckets, values = lexicon_features(batch.ids, batch.mask.sum(1), len(self.weight))
        return self.bias.float().repeat(len(batch.mask), 1).index_add_(0, texts, self.weight[buckets] * values[:, None])
