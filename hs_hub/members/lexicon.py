"""A linear model over a member's tokens and token pairs, added to its head.

It remembers the exact words that a small encoder blurs, and costs next to nothing to run.
"""

import torch
from torch import Tensor, nn

PAIR_PRIME = 1_000_003


def lexicon_features(ids: Tensor, mask: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """For a padded batch, texts × features: the bucket of each token and pair, and its value, which is 0 in padding."""
    buckets = torch.cat([ids, (ids[:, :-1] + 1) * PAIR_PRIME + ids[:, 1:]], dim=1) % size
    present = torch.cat([mask, mask[:, :-1] & mask[:, 1:]], dim=1)
    return buckets, present * mask.sum(1, keepdim=True).float().rsqrt()


def widened(logits: Tensor, outputs: int) -> Tensor:
    """With zeros for the later outputs, which the lexicon has no say in."""
    return nn.functional.pad(logits, (0, outputs - logits.shape[1]))


class Lexicon(nn.Module):
    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(size, outputs), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        buckets, values = lexicon_features(ids, mask, len(self.weight))
        return (self.weight[buckets] * values[..., None]).sum(1) + self.bias
