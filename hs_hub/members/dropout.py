"""Dropout for training on a CPU, where PyTorch spends a seventh of a step on drawing one number for each value."""

import torch
from torch import Tensor, nn

LEVELS = 2**16


def drops_on_cpu(dropout: nn.Dropout, values: Tensor) -> bool:
    return dropout.training and 0 < dropout.p < 1 and values.is_cpu


def drop(dropout: nn.Dropout, values: Tensor) -> Tensor:
    """What `dropout` does, with each random 64-bit word deciding four values."""
    if not drops_on_cpu(dropout, values):
        return dropout(values)
    words = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: values.numel()].view(values.shape).float()
    factors = draws.ge_(round((dropout.p - 0.5) * LEVELS)).div_(1 - dropout.p)
    return (values * factors).to(values.dtype)
