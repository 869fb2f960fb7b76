"""Mode `fast`: the student, the members behind it, and int8."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny import CALM, HATE, ONE_FAMILY, PLAIN, TEXTS, corpus, edit_json, files_of, make_encoder, probabilities
from transformers import pipeline

from hs_hub import HsHubError
from hs_hub.ensemble import loaded_members
from hs_hub.ensemble.output import EnsembleOutput
from hs_hub.ensemble.student import PREDICTED_ERROR, Student
from hs_hub.members.quantisation import Int8Linear, has_int8
from hs_hub.training import distil, student_fit

UNSEEN = [row["text"] for row in corpus(200, seed=2)]
OWN_ENCODER = ONE_FAMILY + '[student]\nencoder = "tiny/small"\nlayers = 2\ntexts = 600\n'
needs_int8 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="int8 needs an x86 processor with AVX2")


def load(folder, **options):
    return pipeline("haspeede-ensemble", model=str(folder), **{"device": "cpu", "mode": "fast"} | options)


def asked(clf, texts, **options):
    return np.array(
        [sum(v["asked"] for v in result["votes"].values()) for result in clf(texts, details=True, **options)]
    )


def student_of(folder):
    return json.loads((folder / "config.json").read_text())["student"]


@pytest.fixture(scope="module")
def fast(run):
    return load(run)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "copy")


def test_the_student_answers_most_texts_and_as_the_members_would(fast, clf):
    quick, whole = fast.model.predict(UNSEEN), clf.model.predict(UNSEEN)
    assert (quick.is_hate == whole.is_hate).mean() >= 0.97 and (asked(fast, UNSEEN) == 0).mean() > 0.5
    assert np.abs(quick.hate_probability - whole.hate_probability).mean() < 0.05
    assert np.corrcoef(quick.stereotype_margins, whole.stereotype_margins)[0, 1] > 0.5


def test_a_text_at_the_threshold_goes_to_the_members_wherever_that_lies(copy, clf):
    (margin,) = clf.model.predict([HATE]).margins
    edit_json(copy / "config.json", lambda config: config["hate"].update(threshold=margin + 0.01))
    moved = load(copy, dtype=torch.float32)
    assert asked(moved, [HATE, CALM]).astype(bool).tolist() == [True, False]
    assert moved(HATE)[0]["label"] == "not_hate"


def test_results_do_not_jump_where_an_exit_becomes_sure(run):
    ensemble = load(run, dtype=torch.float32).model
    student, _ = ensemble.student
    student.exit_threshold.fill_(0)
    first = ensemble.predict([HATE])
    distance = (first.margins[0] - first.calibration.threshold) / first.guesses[0, PREDICTED_ERROR]
    student.exit_threshold.fill_(1e4)
    margins = []
    for exit_threshold in distance + np.linspace(-1, 1, 41):
        student.exit_threshold[:, 0] = exit_threshold
        margins.append(ensemble.predict([HATE]).margins[0])
    assert 0 < np.abs(np.diff(margins)).max() < 0.25 * np.ptp(margins)


def test_long_blank_and_no_texts(fast):
    harmless = " ".join(np.random.RandomState(0).choice(PLAIN, 400))
    texts = [harmless, f"{harmless} odio schifo feccia", "", f"odio schifo feccia {harmless}"]
    assert fast.model.predict(texts).is_hate.tolist() == [False, True, False, True]
    assert probabilities(fast, texts) == pytest.approx([probabilities(fast, [text])[0] for text in texts], abs=1e-4)
    assert isinstance(fast.model.predict([]), EnsembleOutput) and not len(fast.model.predict([]).margins)


def test_a_surely_hateful_window_stops_the_others_of_its_own_text_alone(run, monkeypatch):
    ensemble = load(run, dtype=torch.float32).model
    student, _ = ensemble.student
    harmless = " ".join(np.random.RandomState(0).choice(PLAIN, 200))
    hateful, guess, tried = f"{harmless} odio schifo feccia", student.guess, []

    def sure_only_of_hate_at_first(states, chosen):
        tried.append(states.layer)
        guesses = guess(states, chosen)
        if states.layer == 0:
            rude = np.array([rude_id in ids for ids in states.windows.ids])
            guesses[:, 0], guesses[:, PREDICTED_ERROR] = np.where(rude, 9, -5), np.where(rude, 0.01, 100)
        return guesses

    (rude_id,) = ensemble.loaded.readers[ensemble.student[1].reader_key].tokenize(["odio"])[0]
    monkeypatch.setattr(student, "guess", sure_only_of_hate_at_first)
    alone = ensemble.predict([hateful])
    assert tried == [0] and alone.is_hate.all() and not alone.member_weight.any()
    both = ensemble.predict([hateful, harmless])
    assert both.guesses == pytest.approx(np.vstack([alone.guesses, ensemble.predict([harmless]).guesses]), abs=1e-4)


def test_members_read_only_the_windows_that_the_student_is_unsure_of(run, monkeypatch):
    ensemble = load(run, dtype=torch.float32).model
    student, host = ensemble.student
    text = " ".join(np.random.RandomState(0).choice(PLAIN, 200)) + " odio schifo feccia"
    last = ensemble.loaded.readers[host.reader_key].read([text]).of_text[0][-1]
    window_logits, read = loaded_members.window_logits, []

    def unsure_of_the_end(states, chosen):
        guesses = np.tile(np.float32([-50, 50, *[0] * (PREDICTED_ERROR - 2), 0.01]), (len(states.windows.ids), 1))
        guesses[last, [0, 1, PREDICTED_ERROR]] = 0, -5, 100
        return guesses

    def recording(member, states, chosen):
        if member.files.reader_key == host.reader_key:
            read.append(list(chosen))
        return window_logits(member, states, chosen)

    monkeypatch.setattr(student, "guess", unsure_of_the_end)
    monkeypatch.setattr(loaded_members, "window_logits", recording)
    verdicts = ensemble.predict([text])
    assert read and all(chosen == [last] for chosen in read)
    assert verdicts.is_hate.all() and verdicts.stereotype_margins == pytest.approx([50], abs=0.5)


def test_the_student_speaks_only_for_the_vote_that_taught_it(run, fast, tmp_path):
    assert asked(fast, UNSEEN, sample={"tiny-mlp": 2}).all()
    load(run, sample={"tiny-mlp": 2}).save_pretrained(tmp_path / "other")
    assert asked(load(tmp_path / "other"), UNSEEN).all()
    fast.save_pretrained(tmp_path / "same")
    assert probabilities(load(tmp_path / "same")) == pytest.approx(probabilities(fast))


def test_members_stop_being_asked_once_the_label_is_settled(fast):
    assert 0 < asked(fast, [HATE], vote="pooled")[0] < asked(fast, [HATE], vote="soft")[0] == 6


def test_the_student_travels_through_the_hub(fast, hub, tmp_path):
    fast.push_to_hub("org/with-student")
    pulled = load("org/with-student", model_kwargs={"cache_dir": tmp_path})
    assert asked(pulled, UNSEEN).tolist() == asked(fast, UNSEEN).tolist()
    assert probabilities(pulled) == pytest.approx(probabilities(fast))


def test_the_student_is_mended_refitted_or_dropped_with_its_run(workshop, copy, run, cli):
    assert "student" not in cli(*workshop.arguments(copy)).replace(str(copy), "")
    (copy / "student.safetensors").write_bytes(b"damaged")
    with pytest.raises(HsHubError, match=r"student .* fails its checksum"):
        load(copy)
    assert "Distilled" in cli(*workshop.arguments(copy)) and student_of(copy) == student_of(run)
    cli(*workshop.arguments(copy), "--members", 3)
    assert student_of(copy)["teacher"] != student_of(run)["teacher"] and not asked(load(copy), UNSEEN).all()
    recipe = (copy.parent / "toy.toml").read_text() + "[student]\ntexts = 0\n"
    cli(*workshop.arguments(copy, recipe), "--members", 3)
    assert student_of(copy) is None and not (copy / "student.safetensors").exists()


def test_fully_fine_tuned_and_ngram_members_teach_a_student_too(workshop, tmp_path):
    recipe = ONE_FAMILY.replace("adapted_layers = 2", "").replace("6e-3", "2e-3") + '[ngrams.words]\nmodel = "logreg"\n'
    run = workshop.train(tmp_path / "run", recipe)
    fast = load(run, memory_limit=0)
    assert (
        fast.model.predict(UNSEEN).is_hate == load(run, mode="reference").model.predict(UNSEEN).is_hate
    ).mean() >= 0.97
    assert (asked(fast, UNSEEN) == 0).mean() > 0.5


@pytest.fixture(scope="module")
def with_encoder(workshop, tmp_path_factory):
    """A run whose student has a smaller encoder of its own."""
    small = make_encoder(workshop.folder / "small")
    workshop.hub.add("tiny/small", files_of(small) | {"README.md": b"another commit"})
    return workshop.train(tmp_path_factory.mktemp("student") / "run", OWN_ENCODER)


def test_a_student_with_its_own_encoder_answers_without_the_members_layers(with_encoder, monkeypatch):
    fast, whole = load(with_encoder, dtype=torch.float32), load(with_encoder, mode="reference").model.predict(UNSEEN)
    quick, (student, _) = fast.model.predict(UNSEEN), fast.model.student
    assert (quick.is_hate == whole.is_hate).mean() >= 0.97 and (quick.member_weight == 0).mean() > 0.5
    assert student.layers == [0, 2] and len(student.encoder.encoder.layer) == 2
    assert any(tensor.any() for key, tensor in load_file(with_encoder / "student.safetensors").items() if "_B" in key)
    assert probabilities(fast, UNSEEN[:9]) == pytest.approx([probabilities(fast, [t])[0] for t in UNSEEN[:9]], abs=1e-4)
    (trunk,) = fast.model.loaded.placed_trunks.values()
    monkeypatch.setattr(trunk.embeddings, "forward", lambda **_: pytest.fail("The members' encoder ran."))
    fast([text for text, weight in zip(UNSEEN, quick.member_weight, strict=True) if not weight])


def test_only_fast_downloads_the_students_encoder(with_encoder, hub, tmp_path):
    load(with_encoder).push_to_hub("org/own-encoder")
    for mode in ("full", "fast"):
        pulled = load("org/own-encoder", mode=mode, model_kwargs={"cache_dir": tmp_path})
        assert (tmp_path / "models--tiny--small").exists() == (mode == "fast")
    assert probabilities(pulled) == pytest.approx(probabilities(load(with_encoder)))


def test_strictness_changes_how_much_is_passed_on_without_new_teaching(with_encoder, workshop, cli, tmp_path):
    copy = shutil.copytree(with_encoder, tmp_path / "copy")
    assert "Distilled" not in cli(*workshop.arguments(copy, OWN_ENCODER + "strictness = [1e6, 1e6]\n"))
    assert asked(load(copy), UNSEEN).all()
    cli(*workshop.arguments(copy, OWN_ENCODER))
    assert probabilities(load(copy)) == pytest.approx(probabilities(load(with_encoder)))


def test_a_killed_student_goes_on_and_ends_the_same(with_encoder, workshop, tmp_path, monkeypatch):
    monkeypatch.setattr(student_fit, "blocks", partial(student_fit.blocks, size=150))
    monkeypatch.setattr(student_fit, "CHECKPOINT_SECONDS", 0)
    recipe, batches, taught = OWN_ENCODER + "rank = 2\n", student_fit._batches, []
    whole, killed = (shutil.copytree(with_encoder, tmp_path / name) for name in ("whole", "killed"))
    workshop.train(whole, recipe)

    def dying_once(*arguments):
        taught.append(arguments[-1])
        if len(taught) == 3:
            raise MemoryError
        return batches(*arguments)

    monkeypatch.setattr(student_fit, "_batches", dying_once)
    with pytest.raises(MemoryError):
        workshop.train(killed, recipe)
    workshop.train(killed, recipe)
    assert taught[3] == taught[2] and student_of(killed) == student_of(whole)


@pytest.mark.parametrize(("encoder", "complaint"), [("tiny/xlm-roberta", "of no family"), (None, "on the Hub")])
def test_an_unfit_student_encoder_is_refused_before_training(workshop, cli, tmp_path, encoder, complaint):
    recipe = OWN_ENCODER.replace("tiny/small", encoder or workshop.encoders["bert"].as_posix())
    assert complaint in cli(*workshop.arguments(tmp_path / "run", recipe), fails=True)
    assert not list(tmp_path.glob("run/members/*"))


def test_calibration_rests_on_the_members_and_keeps_the_student(cli, run, workshop, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Student, "answer", lambda *_: pytest.fail("The student was asked."))
        cli("calibrate", workshop.test_data, "-o", tmp_path / "ours", "--model", run, "--mode", "fast")
    assert not asked(load(tmp_path / "ours"), UNSEEN).all()


def test_commands_work_when_no_member_is_asked(cli, run, workshop, tmp_path):
    options = "--model", run, "--mode", "fast"
    assert "No member voted" in cli("explain", HATE, *options) and "[odio]" in cli.out
    assert "macro-F1" in cli("evaluate", workshop.test_data, "--report", tmp_path / "report.html", *options)
    assert "nan" not in (tmp_path / "report.html").read_text(encoding="utf-8").lower().split()


@needs_int8
def test_int8_is_close_for_small_and_large_tokens_alike_and_ignores_neighbours():
    torch.manual_seed(0)
    linear = torch.nn.Linear(96, 40).requires_grad_(False)
    tokens = torch.randn(7, 96) * torch.logspace(-3, 3, 7)[:, None]
    tokens[3] = 0
    rounded = Int8Linear(linear.weight, linear.bias)
    errors = (rounded(tokens) - linear(tokens)).norm(dim=1)
    assert (errors <= 0.03 * (linear(tokens) - linear.bias).norm(dim=1)).all()
    assert torch.equal(rounded(tokens), torch.cat([rounded(token[None]) for token in tokens]))


@needs_int8
def test_int8_results_are_the_same_in_any_batch(run):
    rounded = load(run, mode="full", dtype=torch.int8)
    texts = TEXTS + UNSEEN[:20]
    assert probabilities(rounded, texts) == pytest.approx(
        [probabilities(rounded, [text])[0] for text in texts], abs=1e-5
    )


@needs_int8
@pytest.mark.parametrize("outlier", [0, 1e4])
def test_int8_needs_an_encoder_that_bears_it_and_full_also_the_recipes_leave(workshop, tmp_path, monkeypatch, outlier):
    monkeypatch.setattr(distil, "INT8_NOISE", 0.2)  # an encoder 32 wide rounds more coarsely than a real one
    weights = load_file(file := make_encoder(tmp_path / "encoder") / "model.safetensors")
    # An activation that nothing reads, beside others that matter.
    weights["encoder.layer.0.attention.self.value.bias"][5] = outlier
    weights["encoder.layer.0.attention.output.dense.weight"][:, 5] = 0
    save_file(weights, file, {"format": "pt"})
    run = workshop.train(tmp_path / "run", ONE_FAMILY, "--members", 1, "--encoder", file.parent)
    assert (load(run).dtype == torch.int8) == (not outlier) and load(run, mode="full").dtype != torch.int8
    workshop.train(run, ONE_FAMILY + "[student]\nfull_in_int8 = true\n", "--members", 1, "--encoder", file.parent)
    for fastest, taken in {torch.float32: torch.int8, torch.bfloat16: torch.bfloat16}.items():
        monkeypatch.setattr("hs_hub.ensemble.modeling.fastest_dtype", lambda _, fastest=fastest: fastest)
        assert load(run, mode="full").dtype == (fastest if outlier else taken)
        assert load(run, mode="reference").dtype == torch.float32
