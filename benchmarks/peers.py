"""What users compare us with. Their heads are random, which changes no timing."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from hs_hub import Ensemble, MemberTokenizer

PEER = "FacebookAI/xlm-roberta-base"
QUANTISED = Path("runs/peers/xlm-roberta-int8.onnx")
BATCH = 16


def _export() -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    model, ids = AutoModelForSequenceClassification.from_pretrained(PEER).eval(), torch.full((2, 8), 5)
    mask = torch.ones_like(ids).tril(5)
    names = ["input_ids", "attention_mask"]
    QUANTISED.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder:
        axes = {name: {0: "texts", 1: "tokens"} for name in names}
        torch.onnx.export(
            model, (ids, mask), f"{folder}/model.onnx", input_names=names, dynamic_axes=axes, dynamo=False
        )
        quantize_dynamic(f"{folder}/model.onnx", QUANTISED, weight_type=QuantType.QInt8)


def tuned_peer() -> Callable[[list[str]], Any]:
    """ONNX Runtime, int8, sorted by length."""
    import onnxruntime

    if not QUANTISED.exists():
        _export()
    session, tokenizer = onnxruntime.InferenceSession(QUANTISED), AutoTokenizer.from_pretrained(PEER)

    def classify(texts: list[str]) -> list[Any]:
        ids = sorted(tokenizer(texts, truncation=True).input_ids, key=len)
        batches = (
            tokenizer.pad({"input_ids": ids[at : at + BATCH]}, return_tensors="np") for at in range(0, len(ids), BATCH)
        )
        return [session.run(None, dict(batch)) for batch in batches]

    return classify


def papers_way(ensemble: Ensemble) -> Callable[[list[str]], Any]:
    """Each member as a stock float32 encoder of its own, padded to 100 tokens."""
    encoders = [member.encoder_and_head()[0] for member in ensemble.members]
    tokenizer = MemberTokenizer.from_pretrained(ensemble.members[0].folder)

    @torch.inference_mode()
    def classify(texts: list[str]) -> None:
        for at in range(0, len(texts), BATCH):
            batch = tokenizer(
                texts[at : at + BATCH], padding="max_length", truncation=True, max_length=100, return_tensors="pt"
            )
            for encoder in encoders:
                encoder(**batch)

    return classify
