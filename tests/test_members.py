import json

import pytest
import torch
from datasets import Dataset
from tiny import CALM, HATE, ONE_FAMILY, TEXTS, corpus
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    BertForSequenceClassification,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hs_hub import HsHubError, MlpMember, prepare_text
from hs_hub.members.dropout import drop
from hs_hub.members.encoders import with_adapters
from hs_hub.members.modeling import masked_loss
from hs_hub.members.packed import embed, pool, run_layers, run_to_first_tokens
from hs_hub.training.adapters import adaptable, set_dropout, trained_adapters

WORDY = [text for text in TEXTS if text]


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "camembert"])
@torch.inference_mode()
def test_the_packed_forward_pass_equals_the_stock_one(workshop, kind):
    encoder = AutoModel.from_pretrained(workshop.encoders[kind]).eval()
    batch = AutoTokenizer.from_pretrained(workshop.encoders[kind])(TEXTS, padding=True, return_tensors="pt")
    mask, stock = batch.attention_mask.bool(), encoder(**batch).last_hidden_state
    lower = run_layers(encoder, embed(encoder, batch.input_ids.masked_fill(~mask, 0), mask), 0, 1)
    torch.testing.assert_close(run_layers(encoder, lower, 1, 3).hidden, stock[mask])
    torch.testing.assert_close(run_to_first_tokens(encoder, lower, 1), stock[:, 0])
    top = run_layers(encoder, lower, 1, 3)
    torch.testing.assert_close(run_to_first_tokens(encoder, top, 3), stock[:, 0])
    padded = top.pad(top.hidden)
    torch.testing.assert_close(pool(padded, mask), (stock * mask[..., None]).sum(1) / mask.sum(1, True))
    torch.testing.assert_close(pool(padded, mask, torch.zeros(*mask.shape, 1)), pool(padded, mask))
    torch.testing.assert_close(pool(padded, mask, 100.0 * (top.padded_ids == top.ids[0])[..., None]), stock[:, 0])


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_drops_its_share_independently_keeps_the_mean_and_follows_the_seed(share):
    dropout, ones = torch.nn.Dropout(share), torch.ones(100_001, 3)
    torch.manual_seed(0)
    first, second = drop(dropout, ones), drop(dropout, ones)
    gone = (first == 0).flatten()
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert [gone[at::4].float().mean().item() for at in range(4)] == pytest.approx([share] * 4, abs=0.01)
    assert (gone[1:] & gone[:-1]).float().mean().item() == pytest.approx(share**2, abs=0.005)
    torch.manual_seed(0)
    assert torch.equal(drop(dropout, ones), first) and not torch.equal(first, second)
    assert drop(dropout, ones.bfloat16()).dtype == torch.bfloat16 and torch.equal(drop(dropout.eval(), ones), ones)


@pytest.mark.parametrize("pooling", ["first", "mean"])
def test_the_pass_that_trains_differs_only_by_its_dropout(workshop, pooling):
    encoder = AutoModel.from_pretrained(workshop.encoders["bert"]).eval()
    batch = AutoTokenizer.from_pretrained(workshop.encoders["bert"])(TEXTS, padding=True, return_tensors="pt")
    packed = embed(encoder, batch.input_ids, batch.attention_mask.bool())

    def pooled():
        return (
            run_to_first_tokens(encoder, packed, 0) if pooling == "first" else run_layers(encoder, packed, 0, 3).hidden
        )

    expected = pooled()
    torch.manual_seed(0)
    set_dropout(encoder.train(), 1e-12)
    torch.testing.assert_close(pooled(), expected)
    encoder.encoder.layer[0].attention.self.dropout.p = 0.5
    assert not torch.allclose(pooled(), expected, atol=0.01)


def test_merged_adapters_equal_pefts_and_leave_the_base_alone(workshop):
    base, ids = AutoModel.from_pretrained(workshop.encoders["bert"]).eval(), torch.tensor([[1, 5, 9, 2]])
    before, adapted = base(ids)[0], adaptable(base, layers=2, rank=2).eval()
    for weights in adapted.parameters():
        if weights.requires_grad:
            weights.data += 0.1 * torch.randn_like(weights)
    assert not any("layer.0." in name for name in trained_adapters(adapted))
    torch.testing.assert_close(
        with_adapters(base, trained_adapters(adapted))(ids)[0], adapted(ids)[0], atol=5e-3, rtol=0
    )
    assert torch.equal(base(ids)[0], before) and not torch.allclose(before, adapted(ids)[0], atol=0.05)


def test_building_a_member_keeps_the_pretrained_weights(workshop):
    base = AutoModel.from_pretrained(workshop.encoders["bert"]).eval()
    member = MlpMember(MlpMember.config_class(encoder_settings=base.config.to_dict()), adaptable(base, 2, 2)).eval()
    kept = {name.replace(".base_layer", ""): weights for name, weights in member.encoder.named_parameters()}
    for name, weights in AutoModel.from_pretrained(workshop.encoders["bert"]).named_parameters():
        assert torch.equal(kept[name], weights)


def test_rows_without_a_stereotype_label_teach_that_output_nothing():
    logits = torch.zeros(2, 2, requires_grad=True)
    masked_loss(logits, torch.tensor([[1, -1], [0, 1]])).backward()
    assert logits.grad.tolist() == [[-0.25, 0], [0.25, -0.25]]


@pytest.mark.parametrize("name", ["tiny-first-00", "tiny-mlp-01", "other-mean-00"])
def test_a_member_gives_the_same_answers_alone_and_in_the_ensemble(run, name, tmp_path):
    whole = pipeline("haspeede-ensemble", model=str(run), mode="reference", device="cpu")
    column = [member.name for member in whole.model.members].index(name)
    expected = torch.tensor(whole.model.predict(WORDY[:4]).logits[:, column, 0]).sigmoid().tolist()
    AutoModelForSequenceClassification.from_pretrained(run / "members" / name).save_pretrained(tmp_path)
    for folder in (str(run / "members" / name), str(tmp_path)):
        alone = pipeline("haspeede-ensemble", model=folder, mode="reference")(WORDY[:4], details=True)
        assert [result["hate_probability"] for result in alone] == pytest.approx(expected, abs=1e-4)
        stock = pipeline("text-classification", model=folder)(WORDY[:4], top_k=None, batch_size=4)
        assert [{one["label"]: one["score"] for one in both}["hate"] for both in stock] == pytest.approx(
            expected, abs=1e-4
        )


def test_a_members_tokenizer_applies_its_text_profile(run):
    tokenizer = AutoTokenizer.from_pretrained(run / "members" / "tiny-mlp-00")
    assert tokenizer("#portiaperti").input_ids == tokenizer(["porti aperti"]).input_ids[0]


def test_a_member_never_gets_a_random_head(run):
    folder = run / "members" / "tiny-mlp-00"
    assert isinstance(AutoModelForSequenceClassification.from_pretrained(folder), MlpMember)
    with pytest.raises(OSError):
        BertForSequenceClassification.from_pretrained(folder)
    with pytest.raises(HsHubError, match="hs-hub export"):
        AutoModelForSequenceClassification.from_pretrained(folder, num_labels=3)


@pytest.fixture
def exported(cli, run, tmp_path):
    cli("export", "tiny-mlp-00", "--model", run, "-o", tmp_path / "encoder")
    return tmp_path / "encoder"


def test_export_is_the_fine_tuned_encoder_as_a_stock_model(run, exported, workshop):
    config = json.loads((exported / "config.json").read_text())
    assert config["model_type"] == "bert" and not {"id2label", "problem_type", "auto_map"} & config.keys()
    batch = AutoTokenizer.from_pretrained(exported)(prepare_text(HATE), return_tensors="pt")
    member = AutoModelForSequenceClassification.from_pretrained(run / "members" / "tiny-mlp-00")
    hidden = AutoModel.from_pretrained(exported)(**batch)[0]
    torch.testing.assert_close(hidden, member.encoder(**batch)[0])
    assert not torch.allclose(hidden, AutoModel.from_pretrained(workshop.encoders["bert"])(**batch)[0], atol=0.01)


def test_export_says_what_it_needs(cli, run, exported):
    assert "one of: tiny-first-00" in cli("export", "nobody", "--model", run, "-o", exported, fails=True)
    assert "whole ensemble" in cli("export", run, "-o", exported, fails=True)
    assert "not empty" in cli("export", run / "members" / "tiny-mlp-00", "-o", exported, fails=True)


@pytest.mark.parametrize("task", ["sentences", "tokens"])
def test_an_export_learns_another_task_with_plain_trainer(exported, tmp_path, task):
    tokenizer = AutoTokenizer.from_pretrained(exported)
    sun, rows = tokenizer.convert_tokens_to_ids("sole"), [dict(tokenizer(row["text"])) for row in corpus(64)]
    for row in rows:
        marks = [int(token == sun) for token in row["input_ids"]]
        row["labels"] = marks if task == "tokens" else min(2, sum(marks))
    auto = AutoModelForTokenClassification if task == "tokens" else AutoModelForSequenceClassification
    collator = DataCollatorForTokenClassification(tokenizer) if task == "tokens" else None
    arguments = TrainingArguments(
        tmp_path / "out", learning_rate=3e-3, num_train_epochs=12, save_strategy="no", use_cpu=True
    )
    data = Dataset.from_list(rows)
    trainer = Trainer(auto.from_pretrained(exported, num_labels=3), arguments, collator, data, data, tokenizer)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < 0.9 * before


def test_a_member_can_be_a_recipes_encoder(workshop, run, tmp_path):
    workshop.train(tmp_path / "run", ONE_FAMILY, "--members", 1, "--encoder", run / "members" / "other-mean-00")
    clf = pipeline("haspeede-ensemble", model=str(tmp_path / "run"))
    assert [result["label"] for result in clf([HATE, CALM])] == ["hate", "not_hate"]
    assert clf.model.members[0].config.text_profile == "lower"
