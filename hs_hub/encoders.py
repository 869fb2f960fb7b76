"""Build encoders from weights, merge adapters into them, and place them on a device."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.utils import logging

from .errors import HsHubError
from .quantisation import Int8Linear

ENCODER_CLASSES = {"bert": "BertModel", "xlm-roberta": "XLMRobertaModel", "camembert": "CamembertModel"}
# The only settings taken from a stored config: others can name code to run or files to open.
ENCODER_SETTINGS = (
    "model_type",
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "hidden_act",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "max_position_embeddings",
    "type_vocab_size",
    "initializer_range",
    "layer_norm_eps",
    "pad_token_id",
    "bos_token_id",
    "eos_token_id",
)


def encoder_class(settings: dict[str, Any]) -> Any:
    """The stock class for an encoder's settings."""
    if (kind := settings.get("model_type")) not in ENCODER_CLASSES:
        raise HsHubError(f"Encoders of type {kind!r} are not supported. Use one of: {', '.join(ENCODER_CLASSES)}.")
    return getattr(transformers, ENCODER_CLASSES[kind])


def encoder_config(settings: dict[str, Any]) -> Any:
    """The stock config for an encoder's settings."""
    return encoder_class(settings).config_class(
        **{key: settings[key] for key in ENCODER_SETTINGS[1:] if key in settings}
    )


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back Transformers' progress bars and its report on the unused heads of a checkpoint."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)


def load_encoder(settings: dict[str, Any], source: str | None = None, **options: Any) -> Any:
    """Load an encoder in float32 from `source` or a `state_dict`, never leaving a layer random."""
    with quietly():
        encoder, report = encoder_class(settings).from_pretrained(
            source, config=encoder_config(settings), dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise HsHubError(
            f"The encoder's weights lack {missing[0]} and {len(missing) - 1} more. Use a whole checkpoint."
        )
    return encoder


def twin(encoder: Any) -> Any:
    """A copy with modules of its own over the same tensors, to be changed by replacing parameters."""
    shared = {id(tensor): nn.Parameter(tensor.data, tensor.requires_grad) for tensor in encoder.parameters()}
    return copy.deepcopy(encoder, shared | {id(encoder.config): encoder.config})


@torch.no_grad()
def with_adapters(encoder: Any, adapters: dict[str, Tensor]) -> Any:
    """A twin of `encoder` with LoRA pairs merged into its weights, and other named tensors replaced."""
    merged = twin(encoder)
    for key, tensor in adapters.items():
        if key.endswith(".lora_B.weight"):
            continue
        name = key.replace(".lora_A.", ".")
        old = merged.get_parameter(name)
        new = tensor.to(old)
        if name != key:
            new = torch.addmm(old, adapters[key.replace(".lora_A.", ".lora_B.")].to(old), new)
        module, _, attribute = name.rpartition(".")
        setattr(merged.get_submodule(module), attribute, nn.Parameter(new.view_as(old), old.requires_grad))
    return merged


def place(module: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """Move `module` to `device`, with its matrix products in `dtype`."""
    for name, part in list(module.named_modules()):
        if isinstance(part, nn.Linear):
            module.set_submodule(name, Int8Linear(part.weight, part.bias) if dtype == torch.int8 else part.to(dtype))
    module.to(device)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Bfloat16 where the hardware has it; emulated, it is ten times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32
