"""What stands in for a tokenizer where tools expect an ensemble to have one."""

from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from ..members.storage import json_bytes

PADDING = 256
TOKENIZER_SETTINGS = json_bytes(
    {
        "tokenizer_class": "EnsembleTokenizer",
        "auto_map": {"AutoTokenizer": [None, "tokenization_ensemble.EnsembleTokenizer"]},
    }
)


class EnsembleTokenizer(PreTrainedTokenizerFast):
    """Gives a text's UTF-8 bytes as its ids, since each member prepares and splits the text in its own way."""

    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    @classmethod
    def from_pretrained(cls, *_: Any, **__: Any) -> Any:
        vocabulary = {f"<0x{byte:02X}>": byte for byte in range(PADDING)} | {"<pad>": PADDING}
        backend = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
        backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        return cls(tokenizer_object=backend, pad_token="<pad>", split_special_tokens=True)


def texts_of(input_ids: Tensor) -> list[str]:
    """The texts that `EnsembleTokenizer` was given. Truncation may have cut a character in two."""
    return [bytes(row[row != PADDING].tolist()).decode(errors="ignore") for row in input_ids.long().cpu()]


def word_tokenizer() -> PreTrainedTokenizerFast:
    """Finds a text's words, for tools such as SHAP that mask a pipeline's tokens. Its ids mean nothing."""
    backend = Tokenizer(models.WordLevel({"<word>": 0}, "<word>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=backend)
