"""Build encoders from weights, merge adapters into them, and place them on a device."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import CONFIG_MAPPING, MODEL_MAPPING, PreTrainedModel
from transformers.utils import logging

from ..errors import HsHubError
from .packed import is_packed
from .quantisation import Int8Linear
from .storage import first_line, own_settings

# Of the settings that all configs inherit, the only ones taken: others can name code to run or files to open.
INHERITED_SETTINGS = ("pad_token_id", "bos_token_id", "eos_token_id")


def _config_class(settings: dict[str, Any]) -> Any:
    kind = str(settings.get("model_type"))
    if kind not in CONFIG_MAPPING or CONFIG_MAPPING[kind] not in MODEL_MAPPING or kind.startswith("haspeede-"):
        raise HsHubError(f"Transformers has no encoder of type {kind!r}. Use one that AutoModel loads by itself.")
    return CONFIG_MAPPING[kind]


def encoder_class(settings: dict[str, Any]) -> Any:
    """The stock class for an encoder's settings."""
    return MODEL_MAPPING[_config_class(settings)]


def encoder_config(settings: dict[str, Any]) -> Any:
    """The stock config for an encoder's settings."""
    config_class = _config_class(settings)
    inherited = {key: settings[key] for key in INHERITED_SETTINGS if key in settings}
    return config_class(**own_settings(config_class, settings) | inherited)


def encoder_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """What a member keeps of an encoder's `config.json`, with the sizes under BERT's names as well."""
    config = encoder_config(stored)
    if config.is_encoder_decoder or stored.get("is_encoder_decoder"):
        raise HsHubError(f"A {config.model_type} model has a decoder too. Use an encoder, such as BERT or XLM-R.")
    settings = own_settings(type(config), stored | config.to_dict())
    sizes = ("vocab_size", "hidden_size", "num_hidden_layers", "max_position_embeddings", *INHERITED_SETTINGS)
    return {"model_type": config.model_type} | settings | {key: getattr(config, key, None) for key in sizes}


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


def shallow_copy(encoder: Any) -> Any:
    """A copy with modules of its own over the same tensors, to be changed by replacing parameters."""
    shared = {id(tensor): nn.Parameter(tensor.data, tensor.requires_grad) for tensor in encoder.parameters()}
    return copy.deepcopy(encoder, shared | {id(encoder.config): encoder.config})


@torch.no_grad()
def with_adapters(encoder: Any, adapters: dict[str, Tensor]) -> Any:
    """A shallow copy of `encoder` with LoRA pairs merged into its weights, and other named tensors replaced."""
    merged = shallow_copy(encoder)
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
    if isinstance(module, PreTrainedModel) and not is_packed(module.config.model_type):
        if dtype == torch.int8:
            raise HsHubError(f"A {module.config.model_type} encoder can't run in int8. Leave out dtype.")
        module.to(device, dtype)  # its own forward needs one precision throughout
        return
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


def check_device(device: Any) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, RuntimeError, ImportError, TypeError) as error:
        raise HsHubError(f"Can't use the device {device!r} ({first_line(error)}). Try cpu, cuda or mps.") from error


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def loading_options(options: dict[str, Any]) -> tuple[torch.device, torch.dtype | None]:
    """The device and the precision that the `device_map` and `dtype` of a `from_pretrained` call ask for."""
    device_map, dtype = options.get("device_map"), options.get("dtype") or "auto"
    devices = (
        set(device_map.values()) if isinstance(device_map, dict) else {"cpu" if device_map is None else device_map}
    )
    if len(devices) != 1:
        raise HsHubError(f"device_map is {device_map}, but these models run on one device. Name one, or use 'auto'.")
    (device,) = devices
    device = best_device() if device in ("auto", "balanced", "balanced_low_0", "sequential") else check_device(device)
    chosen: Any = getattr(torch, dtype, dtype) if isinstance(dtype, str) else dtype
    if chosen != "auto" and not isinstance(chosen, torch.dtype):
        raise HsHubError(f"There is no dtype {dtype!r}. Try float32 or bfloat16.")
    return device, None if dtype == "auto" else chosen
