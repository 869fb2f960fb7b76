"""What a member is: an encoder, what training changed in it, a head, and how it reads."""

from dataclasses import field
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from .outputs import output_columns
from .storage import FORMAT_VERSION, check_format

LABELS = ("not_hate", "hate")


class MemberConfig(PreTrainedConfig):
    """Settings that all transformer members have.

    Attributes:
        encoder_settings: The encoder's shape, so that building it asks nothing of the Hub.
        base_model: The Hub id of the pretrained encoder, if it had one.
        base_revision: The commit that an adapter member's encoder and tokenizer download from. Without one, they
            lie in the member's folder.
        base_checksum: The SHA-256 of the weights at that commit.
        first_adapted_layer: The lowest layer with the member's own adapters; `None` if all of it was fine-tuned.
            A member with only a head of its own has the number of layers here.
        shared_adapter: Whether an adapter common to several members lies under the member's own.
        pooling: `first` for the first token, `mean`, or `attention` for a mean that the member's own query weights.
        stereotype: Whether a second output answers Task B.
        toxicity: Whether an output tells insults and threats against anyone.
        targets: Whether there is an output for each group that hate may attack.
        lexicon_size: The buckets of a linear model over tokens that is added to the head; 0 for none.
        text_profile: The profile to pass to `prepare_text`.
        max_tokens: The longest text read in one piece.
        harmless_logit: What it usually gives a harmless text, by which `join_windows` weighs a long text's windows.
        probes: Texts with the token ids that they had in training.
        about: The recipe's name, the licence and the data's credits.
    """

    keys_to_ignore_at_inference: ClassVar = ["stereotype_logits", "toxicity_logits", "target_logits"]

    format_version: int = FORMAT_VERSION
    encoder_settings: dict[str, Any] = field(default_factory=dict)
    base_model: str | None = None
    base_revision: str | None = None
    base_checksum: str | None = None
    first_adapted_layer: int | None = None
    shared_adapter: bool = False
    pooling: str = "first"
    stereotype: bool = False
    toxicity: bool = False
    targets: bool = False
    lexicon_size: int = 0
    text_profile: str = "cased"
    max_tokens: int = 100
    harmless_logit: float | None = None
    probes: dict[str, list[int]] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version)
        self.id2label = self.id2label or dict(enumerate(LABELS))
        self.label2id = {label: number for number, label in enumerate(LABELS)}
        super().__post_init__(**kwargs)
        model = f"modeling_member.{type(self).__name__.removesuffix('Config')}"
        self.auto_map = {
            "AutoConfig": f"configuration_member.{type(self).__name__}",
            "AutoModelForSequenceClassification": model,
        }

    @property
    def lexicon_outputs(self) -> list[int]:
        """Those of the outputs that the lexicon adds to. The head alone finds targets well enough."""
        return output_columns(self.stereotype, self.toxicity)

    @property
    def outputs(self) -> list[int]:
        """The places in `OUTPUTS` of the head's neurons."""
        return output_columns(self.stereotype, self.toxicity, self.targets)


class SingleMemberConfig(MemberConfig):
    """One sigmoid neuron on the encoder, as in ALB-SINGLE and DB-SINGLE."""

    model_type = "haspeede-single"


class MlpMemberConfig(MemberConfig):
    """A dense layer with ReLU under the neuron, as in DB-MLP."""

    model_type = "haspeede-mlp"

    mlp_size: int = 50


MEMBER_CONFIGS: dict[str, type[MemberConfig]] = {
    config.model_type: config for config in (SingleMemberConfig, MlpMemberConfig)
}
