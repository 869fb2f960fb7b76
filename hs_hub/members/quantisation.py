"""Matrix products in int8 on x86 processors, with a scale for each token, so that no text affects another."""

import torch
from torch import Tensor, nn

# Without VNNI, pairs of products are summed in 16 bits, which weights of 8 bits would overflow.
WEIGHT_STEPS = 63
TOKEN_STEPS = 127
ZERO_POINT = 128
# Added to a small float32, this leaves it rounded in the lowest byte, four times as fast as a cast from float would.
ROUNDER = 2**23
TINY = 1e-12


def has_int8(device: torch.device) -> bool:
    return (
        device.type == "cpu"
        and "onednn" in torch.backends.quantized.supported_engines
        and bool(torch.cpu.get_capabilities().get("avx2"))
    )


class Int8Linear(nn.Module):
    """Stands in for a trained `nn.Linear`: float32 in and out."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        weight = weight.detach().contiguous()
        self.scales = weight.abs().amax(1).clamp(min=TINY) / WEIGHT_STEPS
        self.zero_points = torch.zeros(1, dtype=torch.long)
        steps = (weight / self.scales[:, None]).round_().to(torch.int8)
        self.weight = nn.Buffer(torch.ops.onednn.qlinear_prepack(steps, None))
        self.bias = bias

    def forward(self, tokens: Tensor) -> Tensor:
        step = torch.maximum(tokens.amax(1, keepdim=True), -tokens.amin(1, keepdim=True)).clamp_(min=TINY) / TOKEN_STEPS
        steps = tokens.div(step).add_(ROUNDER + ZERO_POINT).view(torch.int32).to(torch.uint8)
        sums = torch.ops.onednn.qlinear_pointwise(
            steps,
            1.0,
            ZERO_POINT,
            self.weight,
            self.scales,
            self.zero_points,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        return sums.mul_(step) if self.bias is None else sums.mul_(step).add_(self.bias)
