"""Recipes: the TOML files that say what to train."""

import math
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..ensemble.vote import Vote
from ..errors import InputError
from ..members.outputs import TOXICITY, output_columns
from ..members.storage import NAME

RECIPES = Path(__file__).parents[1] / "recipes"
MAIN = "main"

Name = Annotated[str, Field(pattern=f"^{NAME.pattern}$", max_length=48)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Profile = Literal["cased-2", "lower-2", "undisguised-2", "alberto-2", "cased", "lower", "undisguised", "alberto"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Corpus(Section):
    """One body of labelled texts. Its keys are described in docs/recipes.md, as are those of the other sections."""

    sources: list[str] = []
    recognise: list[str] = []
    obtain: str | None = None
    credit: str | None = None
    licence: str | None = None
    labels: Literal["hate", "toxicity", "harmless", "none"] = "hate"
    model_weight: Share = 0.0
    where: dict[str, str] = {}
    conll: bool = False
    passages: Count | None = None
    max_rows: Count | None = None
    balance: Literal["none", "class", "length", "form"] = "none"
    weight: Positive = 1.0
    max_characters: Count | None = None
    typos: Share = 0.0
    context: Share = 0.0
    asides: Share = 0.0


class Schedule(Section):
    """One call of the Trainer."""

    data: dict[str, Share] | None = None
    epochs: Positive = 4
    learning_rate: Positive = 5e-5
    batch_size: Count = 16
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.1
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None


class Stage(Schedule):
    copies: Literal["too", "instead", "no"] = "too"
    shuffle: bool = False
    blend: Annotated[float, Field(gt=0, le=1)] = 1.0


class Shared(Section):
    """An adapter trained once, in stages, under the adapters of all members."""

    adapted_layers: Count
    rank: Count = 8
    holdout: Annotated[float, Field(gt=0, le=0.5)] = 0.15
    holdout_data: list[str] = [MAIN]
    int8: bool = False
    stages: Annotated[list[Stage], Field(min_length=1)]


class TransformerFamily(Schedule):
    count: Count
    encoder: str
    revision: str | None = None
    text_profile: Profile = "cased-2"
    max_tokens: Annotated[int, Field(ge=8)] = 100
    head: Literal["single", "mlp"] = "single"
    mlp_size: Count = 50
    pooling: Literal["first", "mean", "attention"] = "first"
    stereotype: bool = False
    toxicity: bool = False
    targets: bool = False
    adapted_layers: Annotated[int, Field(ge=0)] | None = None
    rank: Count = 8
    draws: Positive = 1.0
    repeat_rows: bool = False
    lexicon_weight: Annotated[float, Field(ge=0)] = 0.0
    lexicon_data: list[str] | dict[str, Positive] = [MAIN]
    toxicity_lexicon: dict[str, Positive] = {}

    def lexicon_of(self, output: int) -> tuple[dict[str, float], float]:
        """For one of OUTPUTS: the corpora that its lexicon learns from, with their weights, and its say."""
        if output == TOXICITY and self.toxicity_lexicon:
            return self.toxicity_lexicon, 1.0
        data = self.lexicon_data
        return data if isinstance(data, dict) else dict.fromkeys(data, 1.0), self.lexicon_weight

    @property
    def lexicon_corpora(self) -> list[str]:
        return [*self.lexicon_data, *self.toxicity_lexicon]


class NgramFamily(Section):
    model: Literal["stack", "logreg", "svm", "forest", "bayes", "majority"]
    count: Literal[1] = 1
    data: dict[str, Share] | None = None
    text_profile: Profile = "cased-2"
    analyzer: Literal["char", "word"] = "char"
    n: Annotated[int, Field(ge=1, le=10)] = 4
    tfidf: bool = True
    stop_words: bool = False
    count_features: bool = False
    stereotype: bool = False


Family = TransformerFamily | NgramFamily


class Voting(Section):
    method: Literal["sampled", "pooled", "soft"] = "sampled"
    sample: dict[str, int] | None = None
    runs: Count = 5
    threshold: float | Literal["fit"] = "fit"
    data: list[str] | None = None
    prior: Annotated[float, Field(gt=0, lt=1)] | None = None


USAGE_KEYS = {"strictness", "full_in_int8"}


class Distilling(Section):
    """The student of `fast`, and what it learns from."""

    texts: Annotated[int, Field(ge=0)] = 4000
    data: dict[str, Share] | None = None
    encoder: str | None = None
    revision: str | None = None
    layers: Count | None = None
    rank: Count = 32
    strictness: Annotated[list[Positive], Field(min_length=2, max_length=2)] = [1.0, 1.0]
    full_in_int8: bool = False

    @property
    def usage(self) -> dict[str, Any]:
        """The settings that differ from their defaults and need no teaching again."""
        return self.model_dump(include=USAGE_KEYS, exclude_defaults=True)

    @property
    def teaching(self) -> dict[str, Any]:
        """The other settings."""
        return self.model_dump(exclude=USAGE_KEYS)


class Recipe(Section):
    name: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    data: dict[Name, Corpus]
    model_labels: str | None = None
    test_texts: str | None = None
    surroundings: Name | None = None
    shared: Shared | None = None
    families: dict[Name, TransformerFamily] = {}
    ngrams: dict[Name, NgramFamily] = {}
    trainer: dict[str, Any] = {}
    vote: Voting = Voting()
    student: Distilling = Distilling()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.all_families or self.families.keys() & self.ngrams.keys():
            raise ValueError("it needs at least one table [families.NAME] or [ngrams.NAME], each with its own name")
        users: list[Any] = [self.student, *self.all_families.values(), *(self.shared.stages if self.shared else [])]
        named = {corpus for user in users for corpus in (*(user.data or ()), *getattr(user, "lexicon_corpora", ()))}
        named |= {
            *(self.shared.holdout_data if self.shared else ()),
            *(self.vote.data or ()),
            self.surroundings or MAIN,
        }
        if unknown := sorted(named - self.data.keys()):
            raise ValueError(f"it uses the corpus {unknown[0]!r}, but has no table [data.{unknown[0]}]")
        readers = {
            (family.encoder, family.revision, family.text_profile, family.max_tokens, family.adapted_layers is None)
            for family in self.families.values()
        }
        if self.shared and (len(readers) != 1 or readers.pop()[-1]):
            raise ValueError("[shared] needs families with adapted_layers and one encoder, text_profile and max_tokens")
        if not self.shared and any(family.adapted_layers == 0 for family in self.families.values()):
            raise ValueError("adapted_layers = 0 trains only a head, which needs a [shared] adapter under it")
        self.saved_vote.check(self.sizes)
        return self

    @property
    def all_families(self) -> dict[str, Family]:
        return {**self.families, **self.ngrams}

    @property
    def outputs(self) -> list[int]:
        """The places in OUTPUTS that its rows are labelled for. Task B's labels are always kept."""
        toxicity, targets = (
            any(getattr(one, key) for one in self.families.values()) for key in ("toxicity", "targets")
        )
        return output_columns(True, toxicity, targets)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: family.count for name, family in self.all_families.items()}

    @property
    def saved_vote(self) -> Vote:
        sample = self.sizes if self.vote.sample is None else self.vote.sample
        return Vote(sample, self.vote.method, self.vote.runs, self.seed)

    def with_members(self, count: int) -> Self:
        """`count` members in each transformer family, and the vote's sample scaled with them, rounding up."""
        if count < 1:
            raise InputError(f"--members is {count}. Use 1 or more.")
        families = {name: family.model_copy(update={"count": count}) for name, family in self.families.items()}
        sample = {
            name: math.ceil(drawn * count / self.sizes[name]) if name in families else drawn
            for name, drawn in self.saved_vote.sample.items()
        }
        return self.model_copy(update={"families": families, "vote": self.vote.model_copy(update={"sample": sample})})

    def with_first_profiles(self) -> Self:
        """As a run in format 1 was trained: the profiles ending in `-2` came later."""
        changes = {
            kind: {
                name: family.model_copy(update={"text_profile": family.text_profile.removesuffix("-2")})
                for name, family in getattr(self, kind).items()
            }
            for kind in ("families", "ngrams")
        }
        return self.model_copy(update=changes)

    def with_encoder(self, encoder: str, own_profile: str | None) -> Self:
        """Put every family on `encoder`, and name it after that."""
        slug = "-".join(re.findall(r"[a-z0-9]+", Path(encoder).name.lower()))[:30].strip("-") or "encoder"
        renamed, families = {}, dict[str, TransformerFamily]()
        for name, family in self.families.items():
            stem = f"{slug}-{name.partition('-')[2] or name}"
            renamed[name] = next(new for new in (stem, *(f"{stem}-{n}" for n in range(2, 999))) if new not in families)
            profile = own_profile or family.text_profile.replace("alberto", "cased")
            changes = {"encoder": encoder, "revision": None, "text_profile": profile}
            families[renamed[name]] = family.model_copy(update=changes)
        sample = {renamed.get(name, name): drawn for name, drawn in self.saved_vote.sample.items()}
        # The student's encoder was chosen for the tokenizer of the old one.
        student = Distilling(data=self.student.data) if self.student.encoder else self.student
        vote = self.vote.model_copy(update={"sample": sample})
        return self.model_copy(update={"families": families, "vote": vote, "student": student})


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def _describe(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key!r}. Correct or remove it; docs/recipes.md lists the keys"
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {message}" if key else message


def _locate(source: str, folder: Path) -> str:
    """A path in a recipe is relative to the recipe."""
    return str(folder / source) if "://" not in source and (folder / source).exists() else source


def load_recipe(name_or_file: str) -> Recipe:
    """Read a recipe that ships with the package, or a TOML file."""
    path = RECIPES / f"{name_or_file}.toml" if name_or_file in recipe_names() else Path(name_or_file)
    if not path.is_file():
        raise InputError(
            f"There is no recipe {name_or_file!r}. Give a TOML file or one of: {', '.join(recipe_names())}."
        )
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        defaults = settings.pop("defaults", {})
        settings["families"] = {name: defaults | family for name, family in settings.get("families", {}).items()}
        # Recipes need not repeat where HaSpeeDe 2 comes from.
        known = tomllib.loads((RECIPES / "corpora" / "haspeede2.toml").read_text(encoding="utf-8"))
        data = settings.setdefault("data", {})
        main = data.get(MAIN, {})
        data[MAIN] = main if "sources" in main else known | main
        for corpus in data.values():
            corpus["sources"] = [_locate(source, path.parent) for source in corpus.get("sources", [])]
        for key in {"model_labels", "test_texts"} & settings.keys():
            settings[key] = str(path.parent / settings[key])
        return Recipe.model_validate({"name": path.stem} | settings)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"Recipe {name_or_file}: {_describe(problems[0])}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"Recipe {name_or_file} can't be read ({error}). docs/recipes.md shows the form.") from error
