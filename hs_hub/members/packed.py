"""The forward pass of BERT, XLM-R and CamemBERT over texts packed end to end.

It uses the stock modules' weights. Unlike their own forward it spends nothing on padding outside attention,
and can start and stop at any layer, which lets members share the layers below their own.
Any other encoder counts here as a single layer, which is its own forward.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from ..interruption import allow_interruption
from .dropout import drop, drops_on_cpu

PACKED_TYPES = ("bert", "xlm-roberta", "camembert")


def is_packed(model_type: str) -> bool:
    return model_type in PACKED_TYPES


def depth_of(settings: dict[str, Any]) -> int:
    """The number of layers that a pass can start and stop at."""
    return int(settings["num_hidden_layers"]) if is_packed(settings["model_type"]) else 1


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

    @property
    def padded_ids(self) -> Tensor:
        return self.pad(self.ids)[..., 0] * self.mask


def pool(hidden: Tensor, mask: Tensor, scores: Tensor | None = None) -> Tensor:
    """The mean of each text's tokens in texts × longest × width, weighted by the softmax of any `scores`."""
    if scores is None:
        return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    return (hidden * scores.float().masked_fill(~mask[..., None], -torch.inf).softmax(1)).sum(1)


def embed(encoder: Any, input_ids: Tensor, mask: Tensor) -> Packed:
    """Embed a padded batch of token ids. An encoder that runs its own forward needs only the ids."""
    ids = input_ids[mask]
    if not is_packed(encoder.config.model_type):
        return Packed.of(torch.empty(len(ids), 0, device=ids.device), ids, mask)
    return Packed.of(encoder.embeddings(input_ids=input_ids)[mask], ids, mask)


def _attend(attention: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    """From three times texts × tokens × width to one row for each query."""

    def heads(tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)

    query, key, value = heads(query), heads(key), heads(value)
    # On a CPU the fused kernel has no dropout, and its backward pass is slow in bfloat16.
    if drops_on_cpu(attention.dropout, query) or (query.is_cpu and query.requires_grad):
        with torch.autocast("cpu", enabled=False):
            scores = (query.float() * query.shape[-1] ** -0.5) @ key.float().mT
            scores = scores if mask is None else scores + mask.float().log()
            context = (drop(attention.dropout, scores.softmax(-1)) @ value.float()).to(value.dtype)
    else:
        share = attention.dropout.p if attention.training else 0.0
        context = functional.scaled_dot_product_attention(query, key, value, mask, dropout_p=share)
    return context.transpose(1, 2).flatten(2).flatten(0, 1)


def _attend_padded(attention: Any, batch: Packed, query: Tensor, key: Tensor, value: Tensor, first: bool) -> Tensor:
    """One call for the whole batch, which suits accelerators and dropout."""
    queries = query[:, None] if first else batch.pad(query)
    context = _attend(attention, queries, batch.pad(key), batch.pad(value), batch.mask[:, None, None, :])
    return context.index_select(0, batch.rows) if len(context) > len(query) else context


def _attend_by_length(attention: Any, batch: Packed, query: Tensor, key: Tensor, value: Tensor, first: bool) -> Tensor:
    """One call for each run of equally long texts. Padding would move the last bit, and int8's rounding with it."""
    lengths, texts = batch.mask.sum(1).unique_consecutive(return_counts=True)
    tokens = (texts * lengths).tolist()
    queries = texts.tolist() if first else tokens
    runs = (part[: sum(sizes)].split(sizes) for part, sizes in ((query, queries), (key, tokens), (value, tokens)))
    contexts = [
        _attend(attention, *(part.unflatten(0, (count, -1)) for part in run))
        for count, *run in zip(texts.tolist(), *runs, strict=True)
    ]
    return torch.cat([*contexts, query[sum(queries) :]])  # any rows will do as filler


def _needs_no_padding(layer: Any, rows: Tensor) -> bool:
    return rows.is_cpu and not drops_on_cpu(layer.attention.self.dropout, rows)


def _filled(layer: Any, rows: Tensor) -> Tensor:
    """With filler rows up to a round number: oneDNN keeps a kernel for each shape, and each pins freed memory."""
    missing = -len(rows) % (8 if len(rows) < 128 else 64) if _needs_no_padding(layer, rows) else 0
    return functional.pad(rows, (0, 0, 0, missing)) if missing else rows


def _run_layer(layer: Any, batch: Packed, hidden: Tensor, first_only: bool = False) -> Tensor:
    allow_interruption()
    attention = layer.attention.self
    # Matrix products run in their weights' precision; sums and norms stay in float32.
    precision = attention.query.bias.dtype
    narrow = hidden.to(precision)
    if first_only:
        hidden = _filled(layer, batch.first())

    def add_and_norm(block: Any, update: Tensor, residual: Tensor) -> Tensor:
        return block.LayerNorm(residual + drop(block.dropout, block.dense(update)))

    attend = _attend_by_length if _needs_no_padding(layer, hidden) else _attend_padded
    query = attention.query(hidden.to(precision) if first_only else narrow)
    context = attend(attention, batch, query, attention.key(narrow), attention.value(narrow), first_only)
    hidden = add_and_norm(layer.attention.output, context, hidden)
    return add_and_norm(layer.output, layer.intermediate(hidden.to(precision)), hidden)


def run_layers(encoder: Any, batch: Packed, start: int, stop: int) -> Packed:
    """Take `batch` from the input of layer `start` to the input of layer `stop`."""
    if start == stop:
        return batch
    if not is_packed(encoder.config.model_type):
        hidden = encoder(input_ids=batch.padded_ids, attention_mask=batch.mask.long()).last_hidden_state
        return replace(batch, hidden=hidden[batch.mask].float())
    hidden = _filled(encoder.encoder.layer[-1], batch.hidden)
    for layer in encoder.encoder.layer[start:stop]:
        hidden = _run_layer(layer, batch, hidden)
    return replace(batch, hidden=hidden[: len(batch.hidden)])


def run_to_first_tokens(encoder: Any, batch: Packed, start: int) -> Tensor:
    """Run the layers from `start` on, and give each text's first token."""
    if not is_packed(encoder.config.model_type):
        return run_layers(encoder, batch, start, 1).first()
    if start == (depth := len(encoder.encoder.layer)):
        return batch.first()
    # Only the first token is read, so the last layer need not update the others.
    batch, last = run_layers(encoder, batch, start, depth - 1), encoder.encoder.layer[-1]
    return _run_layer(last, batch, _filled(last, batch.hidden), first_only=True)[: len(batch.mask)]
