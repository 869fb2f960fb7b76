"""Model cards, filled from what a run measured."""

import re
from importlib.metadata import requires
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..ensemble.modeling import Ensemble
from ..members.files import MemberFiles
from ..members.ngrams import holds_training_texts

# A wheel has the templates beside this file, and a checkout at its top.
TEMPLATES = [Path(__file__).with_name("model_card"), Path(__file__).parents[2] / "model_card"]
INFERENCE_NEEDS = (
    *("anyascii", "confusable-homoglyphs", "emoji", "ftfy", "psutil", "regex", "scikit-learn", "scipy", "torch"),
    *("transformers", "tweet-preprocessor", "wordfreq"),
)
TASK_NAMES = {"hate": "Hate speech", "stereotype": "Stereotype"}


def _as_text(value: object) -> str:
    """Names and credits come from users, and must not turn into markup."""
    return re.sub(r"([\\`*_\[\]<>|&!#~])", r"\\\1", " ".join(str(value).split()))


def _results(tests: dict[str, Any], out_of_bag: dict[str, Any] | None) -> list[dict[str, Any]]:
    rows = [
        {"data": data, "task": TASK_NAMES[task]} | result
        for data, tasks in tests.items()
        for task, result in tasks.items()
    ]
    own = [{"data": "Training data, out of bag", "task": TASK_NAMES["hate"]} | out_of_bag] if out_of_bag else []
    return [{"interval": None} | row for row in rows + own]


def _render(
    template: str, repo: str, about: dict[str, Any], results: list[dict[str, Any]], bases: list[str], **fields: Any
) -> bytes:
    metadata = ModelCardData(
        language="it",
        license=about.get("licence") or "unknown",
        library_name="transformers",
        pipeline_tag="text-classification",
        tags=["hate-speech", "haspeede", "hs_hub"],
        base_model=bases or None,
        datasets=["evalitahf/hatespeech_detection"]
        if any("HaSpeeDe" in credit for credit in about.get("data", []))
        else None,
        model_name=repo.partition("/")[2],
        eval_results=[
            EvalResult(
                task_type="text-classification",
                task_name=row["task"],
                dataset_type=re.sub(r"\W+", "-", row["data"].lower()),
                dataset_name=row["data"],
                dataset_config=row["task"].lower().replace(" ", "-"),  # or the Hub would list both tasks as one
                metric_type="f1",
                metric_name="Macro-F1",
                metric_value=row["macro_f1"],
            )
            for row in results
        ]
        or None,
    )
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["text"] = _as_text
    needs = [need for need in requires("hs_hub") or [] if re.split(r"[<>=]", need)[0] in INFERENCE_NEEDS]
    page = environment.get_template(template).render(
        repo=repo, about=about, results=results, bases=bases, needs=needs, **fields
    )
    return f"---\n{metadata.to_yaml()}\n---\n\n{page}".encode()


def _bases(members: list[MemberFiles]) -> list[str]:
    return sorted({base for member in members if (base := member.settings.get("base_model"))})


def ensemble_card(ensemble: Ensemble, repo: str, member_repos: dict[str, str]) -> bytes:
    config = ensemble.config
    results = _results(config.about.get("tests", {}), config.about.get("out_of_bag"))
    return _render(
        "ensemble.md", repo, config.about, results, _bases(ensemble.members), config=config, member_repos=member_repos
    )


def member_card(ensemble: Ensemble, member: MemberFiles, repo: str, ensemble_repo: str) -> bytes:
    about = ensemble.config.about
    results = _results({}, about.get("members", {}).get(member.name))
    return _render(
        "member.md",
        repo,
        about,
        results,
        _bases([member]),
        member=member,
        holds_texts=holds_training_texts(member.settings),
        ensemble_repo=ensemble_repo,
    )
