"""Tiny encoders, and a toy corpus that they can learn: a text is hate when it holds one of a few words."""

import csv
import json
import random
import socket
import string
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from hs_hub.cli import main

ROOT = Path(__file__).parents[1]
RUDE = ["odio", "schifo", "feccia"]
PLAIN = ["casa", "sole", "mare", "pane", "treno", "libro", "strada", "musica", "cena", "gatto", "porti", "aperti"]
HATE, CALM = "casa odio schifo mare", "sole pane treno libro"
TEXTS = [HATE, CALM, "gatto feccia", "cena musica strada casa sole mare", "", "Però è già lì 🙂"]

RECIPE = """
[defaults]
count = 2
encoder = "tiny/bert"
max_tokens = 24
adapted_layers = 2
stereotype = true
pooling = "mean"
epochs = 6
learning_rate = 6e-3
dropout = 0.0

[families.tiny-first]
pooling = "first"
lexicon_weight = 1.0

[families.tiny-mlp]
head = "mlp"
adapted_layers = 1

[families.other-mean]
encoder = "tiny/xlm-roberta"
text_profile = "lower"
"""
ONE_FAMILY = RECIPE[: RECIPE.index("[families")] + "[families.tiny-mean]\n"


def corpus(count, seed=0):
    chance, rows = random.Random(seed), []
    for number in range(count):
        hate = int(number < count / 2)  # sorted with the hate first, as real files are
        words = chance.choices(PLAIN, k=chance.randint(3, 8)) + chance.choices(RUDE, k=hate * chance.randint(1, 2))
        chance.shuffle(words)
        stereotype = "" if number % 7 == 0 else int("gatto" in words)
        rows.append({"id": number, "text": " ".join(words), "hs": hate, "stereotype": stereotype})
    return rows


def write_csv(path, rows, **options):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path, **options):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def make_encoder(folder, model_type="bert"):
    letters = string.ascii_lowercase + string.digits + string.punctuation
    words = [*RUDE, *PLAIN, *letters, *(f"##{letter}" for letter in letters)]
    special = ["[PAD]", "[CLS]", "[SEP]", "[UNK]"] if model_type == "bert" else ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
    vocabulary = {
        word: number for number, word in enumerate(special + (words if model_type == "bert" else words[::-1]))
    }
    backend = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", vocabulary["[CLS]"]))
    names = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "cls", "sep", "unk")}
    PreTrainedTokenizerFast(tokenizer_object=backend, **names).save_pretrained(folder)
    shape = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
    config = AutoConfig.for_model(
        model_type, vocab_size=len(vocabulary), max_position_embeddings=66, pad_token_id=vocabulary["[PAD]"], **shape
    )
    torch.manual_seed(0)
    encoder = AutoModel.from_config(config)
    # In place of pretraining: words outweigh positions, rude ones are alike, and every token hears the others.
    vectors = encoder.embeddings.word_embeddings.weight.data
    vectors *= 10
    vectors[[vocabulary[word] for word in RUDE]] = 3 * torch.eye(32)[0]
    vectors[[vocabulary[word] for word in vocabulary if word not in RUDE], 0] = 0
    attention = encoder.encoder.layer[0].attention
    attention.self.value.weight.data[0, 0] = attention.output.dense.weight.data[0, 0] = 2
    encoder.save_pretrained(folder)
    return folder


def files_of(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def probabilities(clf, texts=TEXTS, **options):
    return np.array([result["hate_probability"] for result in clf(texts, details=True, **options)])


def python(*arguments, **options):
    """Run a new interpreter, and give what it printed."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def launch(processes, logs, *arguments, **options):
    """Run `accelerate launch`, and give what its processes printed, each line behind its rank."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    several = "--multi_gpu", "--num_processes", processes, "--main_process_port", port, "--tee", 1, "--log_dir", logs
    return python("-m", "accelerate.commands.launch", *several, *arguments, **options)


class Workshop:
    def __init__(self, folder, hub):
        self.folder, self.hub = folder, hub
        self.data = write_csv(folder / "toy.csv", corpus(160))
        self.test_data = write_csv(folder / "unseen.csv", corpus(120, seed=1))
        self.encoders = {kind: make_encoder(folder / kind, kind) for kind in ("bert", "xlm-roberta", "camembert")}
        for kind, encoder in self.encoders.items():
            hub.add(f"tiny/{kind}", files_of(encoder))

    def arguments(self, output, recipe=RECIPE, data=None):
        if "\n" in recipe:
            (output.parent / "toy.toml").write_text(recipe)
            recipe = output.parent / "toy.toml"
        return ["train", "--recipe", str(recipe), "--data", str(data or self.data), "--output", str(output)]

    def train(self, output, recipe=RECIPE, *more):
        assert main([*self.arguments(output, recipe), *map(str, more)]) == 0
        return output
