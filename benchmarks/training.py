"""Training a member against stock Trainer on the same encoder and rows: float32, padded to a batch's longest."""

import random
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from datasets import Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

from hs_hub.files.labels import Labelled
from hs_hub.members.outputs import HATE
from hs_hub.training.corpora import Corpora
from hs_hub.training.recipe import MAIN, Corpus, Distilling, Recipe, TransformerFamily, load_recipe
from hs_hub.training.run import train
from hs_hub.training.run_folder import RunFolder

from .common import header, official, row, seconds

ROWS = 640
EPOCHS = (1, 4)  # the least, and a recipe's default


def _stock(encoder: str, data: Labelled, epochs: int, folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    tokens = tokenizer(data.texts, truncation=True, max_length=100)
    arguments = TrainingArguments(
        str(folder),
        num_train_epochs=epochs,
        per_device_train_batch_size=16,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    model = AutoModelForSequenceClassification.from_pretrained(encoder)
    dataset = Dataset.from_dict({**tokens, "labels": data.hate})
    Trainer(model, arguments, train_dataset=dataset, processing_class=tokenizer).train()
    model.save_pretrained(folder)


def _ours(encoder: str, data: Labelled, epochs: int, folder: Path) -> None:
    family = TransformerFamily(count=1, encoder=encoder, epochs=epochs, pooling="mean")
    # The student comes after the members, and the peer has none.
    recipe = Recipe(name="full", data={MAIN: Corpus()}, families={"full": family}, student=Distilling(texts=0))
    train(recipe, Corpora({MAIN: [data]}, [], None), folder)


def run(data: str) -> None:
    (whole,) = official(data, "train")
    sample = whole.take(random.Random(0).sample(range(len(whole.texts)), ROWS))
    encoder = load_recipe("bundled").families["mpnet-mean"].encoder
    header(f"Seconds for a fully fine-tuned member, on a bag from {ROWS} tweets", "ours", "stock Trainer", "ratio")
    for epochs in EPOCHS:
        with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            own = Path(folder, "ours")
            ours = seconds(partial(_ours, encoder, sample, epochs, own))
            bag = np.flatnonzero(np.isnan(RunFolder(own).out_of_bag("full-00", ROWS)[:, HATE]))
            theirs = seconds(partial(_stock, encoder, sample.take(bag), epochs, Path(folder, "theirs")))
        row(f"epochs: {epochs}", ours, theirs, theirs / ours)
