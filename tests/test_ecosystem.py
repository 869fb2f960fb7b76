"""The ordinary calls of the Hugging Face stack."""

import json
import pickle
import shutil
import stat

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from tiny import CALM, HATE, ONE_FAMILY, TEXTS, files_of, make_encoder, probabilities
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    pipeline,
)

from hs_hub import Ensemble, HsHubError
from hs_hub.training import fit, processes
from hs_hub.training.base_encoder import BaseEncoder
from hs_hub.training.corpora import read_corpora
from hs_hub.training.recipe import load_recipe
from hs_hub.training.run import train

WORDY = [text for text in TEXTS if text]


@pytest.fixture
def member_folder(run):
    return run / "members" / "tiny-first-00"


def test_the_stock_pipeline_gives_an_ensembles_own_scores(run, clf):
    stock = pipeline("text-classification", model=str(run), device="cpu")
    expected = [{"label": one["label"], "score": pytest.approx(one["score"], abs=1e-4)} for one in clf(TEXTS)]
    assert stock(TEXTS, batch_size=4) == expected and stock(TEXTS) == expected
    assert clf.model.config.label2id == {"not_hate": 0, "hate": 1}
    assert clf(HATE, function_to_apply="softmax") == clf(HATE)


def test_the_pipelines_three_steps_can_be_called_in_turn(clf):
    encoded = clf.preprocess([HATE, CALM])
    assert [len(windows.ids[0]) for windows in encoded.windows.values()] == [len(HATE.split()) + 2] * 2
    assert clf.postprocess(clf.forward(encoded)) == clf([HATE, CALM])


def test_shap_explains_the_pipeline_word_by_word(run):
    shap = pytest.importorskip("shap")
    clf = pipeline("haspeede-ensemble", model=str(run), top_k=None)
    explained = shap.Explainer(clf)(["casa sole odio mare"])[0, :, "hate"]
    assert [word.strip() for word in explained.data] == ["casa", "sole", "odio", "mare"]
    assert explained.values.argmax() == 2


def test_moving_or_casting_an_ensemble_takes_its_members_along(run):
    def precisions(ensemble):
        member = ensemble.loaded.member(ensemble.members[0])
        return {ensemble.dtype, member.encoder.encoder.layer[-1].output.dense.weight.dtype}

    ensemble = Ensemble.from_pretrained(run, dtype="float32", device_map={"": "cpu"})
    exact = ensemble.predict(TEXTS).hate_probability
    assert precisions(ensemble.to("cpu")) == {torch.float32} and precisions(ensemble.bfloat16()) == {torch.bfloat16}
    assert 0 < np.abs(ensemble.predict(TEXTS).hate_probability - exact).max() < 0.05
    assert Ensemble.from_pretrained(run, device_map="meta").with_settings("fast").device.type == "meta"


@pytest.mark.parametrize("device_map", ["cuda:99", {"a": "cpu", "b": "disk"}])
def test_a_device_map_that_cannot_be_followed_is_an_error(run, member_folder, device_map):
    for folder in (run, member_folder):
        with pytest.raises(HsHubError, match="device"):
            AutoModelForSequenceClassification.from_pretrained(folder, device_map=device_map)


@pytest.mark.parametrize("mode", ["full", "fast", "reference"])
def test_a_pipeline_pickles_without_its_weights(run, mode):
    clf = pipeline("haspeede-ensemble", model=str(run), mode=mode, device_map="cpu")
    expected, pickled = probabilities(clf), pickle.dumps(clf)
    assert len(pickled) < 50_000 and probabilities(pickle.loads(pickled)) == pytest.approx(expected)


def test_another_vote_is_not_saved_with_the_old_ones_scores(run, tmp_path):
    for name, options in {"same": {}, "other": {"sample": {"tiny-mlp": 1}}}.items():
        pipeline("haspeede-ensemble", model=str(run), **options).save_pretrained(tmp_path / name)
        assert bool(Ensemble.from_pretrained(tmp_path / name).config.about["out_of_bag"]) == (name == "same")


def test_a_member_works_with_trainer_hidden_states_and_peft(member_folder, tmp_path):
    member, tokenizer = (
        auto.from_pretrained(member_folder) for auto in (AutoModelForSequenceClassification, AutoTokenizer)
    )
    data = Dataset.from_list([{**tokenizer(text), "labels": int(text == HATE)} for text in (HATE, CALM)])
    trainer = Trainer(member, TrainingArguments(tmp_path, use_cpu=True), processing_class=tokenizer)
    assert trainer.predict(data).predictions.argmax(1).tolist() == [1, 0]
    batch = tokenizer([HATE, CALM + " casa"], padding=True, return_tensors="pt")
    assert len(member(**batch, output_hidden_states=True).hidden_states) == 4
    adapted = get_peft_model(
        member, LoraConfig(task_type="SEQ_CLS", target_modules=["value"], modules_to_save=["head"])
    )
    adapted(**batch, labels=torch.tensor([0, 1])).loss.backward()
    assert any(weights.grad.any() for name, weights in adapted.named_parameters() if "lora_B" in name)


def test_a_member_in_onnx_takes_any_batch_and_length(cli, member_folder, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    cli("export", member_folder, "--onnx", "-o", tmp_path / "onnx")
    session, tokenizer = (
        runtime.InferenceSession(tmp_path / "onnx" / "model.onnx"),
        AutoTokenizer.from_pretrained(tmp_path / "onnx"),
    )
    member = AutoModelForSequenceClassification.from_pretrained(member_folder)
    for texts in (["odio"], WORDY, [CALM * 8] * 3):
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        (logits,) = session.run(["logits"], {name: tensor.numpy() for name, tensor in batch.items()})
        assert logits == pytest.approx(member(**batch).logits.detach().numpy(), abs=1e-4)


def test_an_exported_bert_tokenizer_keeps_its_segments(cli, member_folder, tmp_path):
    cli("export", member_folder, "-o", tmp_path / "encoder")
    assert AutoTokenizer.from_pretrained(tmp_path / "encoder")("casa", "mare").token_type_ids == [0, 0, 0, 1, 1]


OTHER_ENCODERS = {
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48},
    "modernbert": {"cls_token_id": 1, "sep_token_id": 2, "bos_token_id": 1, "eos_token_id": 2},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_biased_input": False},
    "electra": {"embedding_size": 16},
}
WAYS = {
    "whole": ONE_FAMILY.replace("adapted_layers = 2", "").replace("6e-3", "2e-3"),
    "adapters": ONE_FAMILY.replace("adapted_layers = 2", "adapted_layers = 1") + "lexicon_weight = 1.0\n",
    "shared": ONE_FAMILY.replace("adapted_layers = 2", "adapted_layers = 0")
    + "[shared]\nadapted_layers = 2\nstages = [{ epochs = 8, learning_rate = 1e-2 }]\n",
}


@pytest.mark.parametrize(
    ("kind", "way"),
    [("distilbert", "whole"), ("modernbert", "adapters"), ("deberta-v2", "shared"), ("electra", "adapters")],
)
def test_any_encoder_can_be_a_member(workshop, tmp_path, kind, way):
    encoder = make_encoder(tmp_path / "encoder")
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
    settings = (shape if kind != "distilbert" else {}) | OTHER_ENCODERS[kind]
    torch.manual_seed(0)
    vocabulary = AutoConfig.from_pretrained(encoder).vocab_size
    AutoModel.from_config(
        AutoConfig.for_model(kind, vocab_size=vocabulary, pad_token_id=0, **settings)
    ).save_pretrained(encoder)
    run = workshop.train(tmp_path / "run", WAYS[way], "--members", 1, "--encoder", encoder)
    shutil.rmtree(encoder)
    clf, folder = pipeline("haspeede-ensemble", model=str(run), mode="reference"), run / "members" / "encoder-mean-00"
    assert [result["label"] for result in clf([HATE, CALM])] == ["hate", "not_hate"]
    batch = AutoTokenizer.from_pretrained(folder)(WORDY[:4], padding=True, return_tensors="pt")
    alone = AutoModelForSequenceClassification.from_pretrained(folder)(**batch).logits[:, 1].tolist()
    assert clf.model.predict(WORDY[:4]).logits[:, 0, 0] == pytest.approx(alone, abs=1e-4)
    narrow = pipeline("haspeede-ensemble", model=str(run), mode="fast", dtype="bfloat16")
    assert [result["label"] for result in narrow([HATE, CALM])] == ["hate", "not_hate"]


def test_a_camembert_with_a_bpe_tokenizer_is_read(workshop, tmp_path):
    """As UmBERTo is."""
    for name in ("config.json", "model.safetensors"):
        shutil.copy(workshop.encoders["camembert"] / name, tmp_path)
    vocabulary = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *"▁acs", "ca", "sa"]
    backend = Tokenizer(models.BPE({token: at for at, token in enumerate(vocabulary)}, [("c", "a"), ("s", "a")]))
    backend.pre_tokenizer, backend.post_processor = (
        pre_tokenizers.Metaspace(),
        processors.BertProcessing(("</s>", 2), ("<s>", 0)),
    )
    backend.save(str(tmp_path / "tokenizer.json"))
    base = BaseEncoder.find(str(tmp_path), None)
    assert base.special_tokens["pad_token"] == "<pad>" and base.own_profile is None


def test_a_stock_classifier_is_evaluated_and_compared_by_name(cli, run, workshop, tmp_path):
    def stock(name, labels):
        model = AutoModelForSequenceClassification.from_pretrained(
            workshop.encoders["bert"], id2label=dict(enumerate(labels))
        )
        model.classifier.bias.data = torch.tensor([5.0, 0.0])
        model.save_pretrained(shutil.copytree(workshop.encoders["bert"], tmp_path / name))
        return tmp_path / name

    always, vague = stock("always", ["hateful", "non-hateful"]), stock("vague", ["LABEL_0", "LABEL_1"])
    (summary,) = json.loads(cli("evaluate", workshop.test_data, "--model", always, "--json"))
    assert summary["tasks"]["hate"]["classes"]["hate"] == {
        "precision": 0.5,
        "recall": 1,
        "f1": pytest.approx(2 / 3),
        "texts": 60,
    }
    against = "evaluate", workshop.test_data, "--model", run, "--against", vague
    assert "'LABEL_0', 'LABEL_1'. Name it with --against-label" in cli(*against, fails=True)
    assert f"{vague}: macro-F1 0.3333" in cli(*against, "--against-label", "LABEL_1") and f"scored by {run}" in cli.out
    assert "no trained head" in cli("evaluate", workshop.test_data, "--model", workshop.encoders["bert"], fails=True)


def test_recording_keeps_where_members_lie_and_refuses_the_students_scores(cli, hub, clf, workshop, tmp_path):
    clf.push_to_hub("org/recorded")
    for name, content in hub.repos["org/recorded"].files.items():
        (tmp_path / name).write_bytes(content)
    assert "--mode full" in cli(
        "evaluate", workshop.test_data, "--model", tmp_path, "--record", "--mode", "fast", fails=True
    )
    cli("evaluate", workshop.test_data, "--model", tmp_path, "--record")
    assert Ensemble.from_pretrained(tmp_path).config.about["tests"]


def test_a_damaged_encoder_in_the_cache_is_noticed(run, tmp_path):
    Ensemble.from_pretrained(run, cache_dir=tmp_path).load()
    weights = next(tmp_path.glob("models--tiny--bert/snapshots/*/model.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-400] + bytes(400))
    with pytest.raises(HsHubError, match=r"cached encoder .* is damaged"):
        Ensemble.from_pretrained(run, cache_dir=tmp_path).load()


def test_all_of_a_runs_files_have_the_same_permissions(run):
    files = [file for file in run.rglob("*") if file.is_file() and file.suffix != ".lock"]
    assert len({stat.S_IMODE(file.stat().st_mode) for file in files}) == 1


class Recorder(TrainerCallback):
    def __init__(self, stop_at=None):
        self.stop_at, self.steps, self.losses = stop_at, [], []

    def on_step_begin(self, args, state, control, model, **_):
        self.arguments, self.model = args, model
        if state.global_step == self.stop_at:
            raise KeyboardInterrupt
        self.steps.append(state.global_step)

    def on_evaluate(self, args, state, control, metrics, **_):
        self.losses.append(metrics["eval_loss"])


def train_with(workshop, folder, text, callback):
    (folder.parent / "toy.toml").write_text(text.replace("count = 2", "count = 1") + "[student]\ntexts = 0\n")
    recipe = load_recipe(str(folder.parent / "toy.toml"))
    return train(recipe, read_corpora(recipe, [str(workshop.data)]), folder, callbacks=[callback])


def test_trainer_gets_the_member_the_recipes_arguments_and_the_launchers_precision(workshop, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    monkeypatch.delenv("OMP_NUM_THREADS")  # or the launched process takes all cores
    recorder = Recorder()
    train_with(
        workshop, tmp_path / "run", ONE_FAMILY + '[trainer]\neval_strategy = "epoch"\nweight_decay = 0.01\n', recorder
    )
    assert (
        type(recorder.model).__name__ == "SingleMember" and recorder.arguments.bf16 and recorder.arguments.weight_decay
    )
    assert len(recorder.losses) == 6 and recorder.losses[-1] < recorder.losses[0]
    with pytest.raises(HsHubError, match=r"\[trainer\] won't do: .*'wait_decay'"):
        train_with(workshop, tmp_path / "other", ONE_FAMILY + "[trainer]\nwait_decay = 0.01\n", recorder)


@pytest.mark.parametrize(("launcher", "trainer"), [("no", ""), ("bf16", "[trainer]\nbf16 = false\n")])
def test_float32_can_be_asked_for_where_bfloat16_is_faster(workshop, tmp_path, monkeypatch, launcher, trainer):
    monkeypatch.setattr(processes, "fastest_dtype", lambda device: torch.bfloat16)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launcher)
    monkeypatch.delenv("OMP_NUM_THREADS")
    train_with(workshop, tmp_path / "run", ONE_FAMILY + trainer, recorder := Recorder())
    assert recorder.arguments.mixed_precision == "no" and not recorder.arguments.bf16


@pytest.mark.parametrize("way", ["shared", "whole"])
def test_an_interrupted_stage_goes_on_from_its_checkpoint_and_ends_the_same(workshop, tmp_path, monkeypatch, way):
    train_with(workshop, tmp_path / "whole", WAYS[way], Recorder())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fit, "CHECKPOINT_SECONDS", 0)
        train_with(workshop, tmp_path / "cut", WAYS[way], Recorder(stop_at=12))
    train_with(workshop, tmp_path / "cut", WAYS[way], recorder := Recorder())
    assert recorder.steps[0] == 12 and files_of(tmp_path / "cut") == files_of(tmp_path / "whole")
