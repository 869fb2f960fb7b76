"""Training a member against stock Trainer on the same encoder and texts: float32, padded to 100 tokens."""

import random
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from datasets import Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

from hs_hub.files.labels import Labelled
from hs_hub.training.corpora import Corpora
from hs_hub.training.recipe import MAIN, Distilling, Recipe, TransformerFamily, load_recipe
from hs_hub.training.run import train

from .common import header, official, row, seconds

ROWS = 1280
EPOCHS = (1, 4)  # the least, and a recipe's default


def _stock(encoder: str, data: Labelled, epochs: int, folder: Path) -> None:
    tokens = AutoTokenizer.from_pretrained(encoder)(data.texts, padding="max_length", truncation=True, max_length=100)
    arguments = TrainingArguments(
        str(folder),
        num_train_epochs=epochs,
        per_device_train_batch_size=16,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    model = AutoModelForSequenceClassification.from_pretrained(encoder)
    Trainer(model, arguments, train_dataset=Dataset.from_dict({**tokens, "labels": data.hate})).train()
    model.save_pretrained(folder)


def _timed(training: Callable[[Path], object]) -> float:
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        return seconds(partial(training, Path(folder)))


def run(data: str) -> None:
    (whole,) = official(data, "train")
    rows = random.Random(0).sample(range(len(whole.texts)), ROWS)
    sample = whole.take(rows)
    no_student = Distilling(texts=0)  # it comes after the members, and the peer has none
    bundled = load_recipe("bundled").model_copy(update={"student": no_student})
    encoder = bundled.families["mpnet-mean"].encoder
    # The bundled recipe's other corpora get a token few rows, so that both sides read the same texts.
    corpora = Corpora({name: [sample if name == MAIN else sample.take([0])] for name in bundled.data}, [], None)
    header(f"Seconds for a member, {ROWS} tweets", "ours", "stock Trainer", "ratio")
    stock = {}
    for epochs in EPOCHS:
        family = TransformerFamily(count=1, encoder=encoder, epochs=epochs, pooling="mean")
        full = Recipe(name="full", data={MAIN: bundled.data[MAIN]}, families={"full": family}, student=no_student)
        stock[epochs] = _timed(partial(_stock, encoder, sample, epochs))
        ours = _timed(partial(train, full, replace(corpora, tables={MAIN: [sample]})))
        row(f"fully fine-tuned, epochs: {epochs}", ours, stock[epochs], stock[epochs] / ours)
    ours = _timed(partial(train, bundled, corpora)) / sum(bundled.sizes.values())
    row("bundled, with its share of the shared stage, against one epoch", ours, stock[1], stock[1] / ours)
