"""Choose what training may change in an encoder, and take the change out again."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..members.encoders import shallow_copy
from ..members.quantisation import Int8Linear

LORA_SCALE = 2


def adaptable(encoder: Any, layers: int, rank: int) -> Any:
    """A shallow copy of `encoder` that trains LoRA pairs and layer norms in its upper `layers`."""
    from peft import LoraConfig, inject_adapter_in_model  # slow to import, and full fine-tuning doesn't need it

    encoder, depth = shallow_copy(encoder), encoder.config.num_hidden_layers
    stacks = [
        (name, part) for name, part in encoder.named_modules() if isinstance(part, nn.ModuleList) and len(part) == depth
    ]
    if not stacks:
        raise InputError(
            f"A {encoder.config.model_type} encoder has no stack of layers to adapt. Leave out adapted_layers."
        )
    name, stack = stacks[0]
    upper = {f"{name}.{number}": layer for number, layer in enumerate(stack) if number >= depth - layers}
    parts = {name: part for prefix, layer in upper.items() for name, part in layer.named_modules(prefix=prefix)}
    linear = [name for name, part in parts.items() if isinstance(part, nn.Linear)]
    if linear:
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=LORA_SCALE * rank, target_modules=linear), encoder)
    for norm in parts.values():
        if isinstance(norm, nn.LayerNorm):
            # A shallow copy shares its tensors, and these are about to change.
            for name, weights in list(norm.named_parameters()):
                setattr(norm, name, nn.Parameter(weights.detach().clone()))
    return encoder


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tokens: Tensor, onward: nn.Module, back: nn.Module) -> Any:
        context.back = back
        return onward(tokens)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return context.back(gradients[0].contiguous()), None, None


class _FrozenInt8(nn.Module):
    """A frozen `nn.Linear` whose product and whose gradient both run in int8."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.bias = linear.bias
        # In a tuple they are no sub-modules, which Trainer would try to move and to count.
        self._products = Int8Linear(linear.weight, linear.bias), Int8Linear(linear.weight.T, None)

    def forward(self, tokens: Tensor) -> Any:
        return _FrozenProduct.apply(tokens, *self._products)


def freeze_in_int8(encoder: Any) -> None:
    """Run the frozen weights under an encoder's LoRA pairs in int8. The pairs stay in float32."""
    for part in list(encoder.modules()):
        if hasattr(part, "base_layer"):
            part.base_layer = _FrozenInt8(part.base_layer)


def trained_adapters(encoder: Any) -> dict[str, Tensor]:
    """What `with_adapters` merges: LoRA pairs in float16 with their scale folded in, and the layer norms."""
    adapters = {}
    for name, weights in encoder.named_parameters():
        if weights.requires_grad:
            tensor = weights.detach().cpu() * (LORA_SCALE if ".lora_B." in name else 1)
            adapters[name.replace(".default.", ".")] = tensor.half() if ".lora_" in name else tensor
    return adapters


def fully_trainable(encoder: Any) -> Any:
    return copy.deepcopy(encoder).requires_grad_(True)


class _UsedRows(nn.Module):
    def __init__(self, table: nn.Embedding, used: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(table.weight.detach()[used])
        self.place = nn.Buffer(torch.zeros(len(table.weight), dtype=torch.long))
        self.place[used] = torch.arange(len(used))

    def forward(self, input_ids: Tensor) -> Tensor:
        return nn.functional.embedding(self.place[input_ids], self.weight)


@contextmanager
def only_used_words(encoder: Any, used: Tensor) -> Iterator[None]:
    """Spare the optimiser the word vectors that no training text has; without weight decay it never moves them."""
    table = encoder.get_input_embeddings()
    encoder.set_input_embeddings(rows := _UsedRows(table, used))
    yield
    table.weight.data[used] = rows.weight.detach().cpu()
    encoder.set_input_embeddings(table.to(rows.weight.device))


def set_dropout(encoder: nn.Module, share: float | None) -> None:
    """`None` keeps the encoder's own."""
    for part in encoder.modules():
        if share is not None and isinstance(part, nn.Dropout):
            part.p = share
