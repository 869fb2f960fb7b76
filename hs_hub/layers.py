"""The forward pass of BERT, XLM-R and CamemBERT over texts packed end to end.

It uses the stock modules' weights. Unlike their own forward it spends nothing on padding outside attention,
and can start and stop at any layer, which lets members share the layers below their own.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Packed:
    """The hidden states of a batch, without padding."""

    hidden: Tensor  # tokens × width
    ids: Tensor  # tokens
    mask: Tensor  # texts × longest, true where a text has a token
    slots: Tensor  # texts × longest, each token's row in `hidden`
    rows: Tensor  # tokens, each token's place in the flattened mask

    @classmethod
    def of(cls, hidden: Tensor, ids: Tensor, mask: Tensor) -> Self:
        flat = mask.flatten()
        return cls(hidden, ids, mask, (flat.cumsum(0) - 1).clamp(min=0).view_as(mask), flat.nonzero().squeeze(1))

    def pad(self, tokens: Tensor) -> Tensor:
        """Lay out tokens × width as texts × longest × width; the padding holds arbitrary rows."""
        if len(self.rows) < self.mask.numel():
            tokens = tokens.index_select(0, self.slots.flatten())
        return tokens.view(*self.mask.shape, -1)

    def first(self) -> Tensor:
        """Each text's first token."""
        lengths = self.mask.sum(1)
        return self.hidden.index_select(0, lengths.cumsum(0) - lengths)

    def mean(self) -> Tensor:
        """Each text's mean token."""
        return (self.pad(self.hidden) * self.mask[..., None]).sum(1) / self.mask.sum(1, keepdim=True)


def embed(encoder: Any, input_ids: Tensor, mask: Tensor, token_type_ids: Tensor | None = None) -> Packed:
    """Embed a padded batch of token ids."""
    return Packed.of(
        encoder.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)[mask], input_ids[mask], mask
    )


def _attend(attention: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    """From three times texts × tokens × width to one row for each query."""

    def heads(tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)

    context = functional.scaled_dot_product_attention(
        heads(query), heads(key), heads(value), mask, dropout_p=attention.dropout.p if attention.training else 0.0
    )
    return context.transpose(1, 2).reshape(-1, query.shape[-1])


def _attend_padded(attention: Any, batch: Packed, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """One call for the whole batch, which suits accelerators and gradients."""
    queries = query[:, None] if len(query) < len(key) else batch.pad(query)
    context = _attend(attention, queries, batch.pad(key), batch.pad(value), batch.mask[:, None, None, :])
    return context.index_select(0, batch.rows) if len(context) > len(query) else context


def _attend_by_length(attention: Any, batch: Packed, *parts: Tensor) -> Tensor:
    """One call for each run of equally long texts. Padding would move the last bit, and int8's rounding with it."""
    lengths, texts = batch.mask.sum(1).unique_consecutive(return_counts=True)
    runs = (part.split((texts * lengths if len(part) == len(batch.ids) else texts).tolist()) for part in parts)
    return torch.cat(
        [
            _attend(attention, *(part.unflatten(0, (count, -1)) for part in run))
            for count, *run in zip(texts.tolist(), *runs, strict=True)
        ]
    )


def _run_layer(layer: Any, batch: Packed, first_only: bool) -> Tensor:
    attention = layer.attention.self
    # Matrix products run in their weights' precision; sums and norms stay in float32.
    precision = attention.query.bias.dtype
    hidden = batch.first() if first_only else batch.hidden
    narrow = batch.hidden.to(precision)

    def add_and_norm(block: Any, update: Tensor, residual: Tensor) -> Tensor:
        return block.LayerNorm(residual + block.dropout(block.dense(update)))

    attend = _attend_by_length if hidden.is_cpu and not torch.is_grad_enabled() else _attend_padded
    query = attention.query(hidden.to(precision) if first_only else narrow)
    context = attend(attention, batch, query, attention.key(narrow), attention.value(narrow))
    hidden = add_and_norm(layer.attention.output, context, hidden)
    return add_and_norm(layer.output, layer.intermediate(hidden.to(precision)), hidden)


def run_layers(encoder: Any, batch: Packed, start: int, stop: int) -> Packed:
    """Take `batch` from the input of layer `start` to the input of layer `stop`."""
    for layer in encoder.encoder.layer[start:stop]:
        batch = replace(batch, hidden=_run_layer(layer, batch, first_only=False))
    return batch


def run_to_vectors(encoder: Any, batch: Packed, start: int, pooling: str) -> Tensor:
    """Run the layers from `start` on, and pool each text into one vector."""
    depth = len(encoder.encoder.layer)
    if pooling == "mean":
        return run_layers(encoder, batch, start, depth).mean()
    # Only the first token is read, so the last layer need not update the others.
    return _run_layer(encoder.encoder.layer[-1], run_layers(encoder, batch, start, depth - 1), first_only=True)
