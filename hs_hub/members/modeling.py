"""Transformer members: an encoder and a small head."""

import copy
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import HfApi
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from ..errors import HsHubError
from .configuration import LABELS, MemberConfig, MlpMemberConfig, SingleMemberConfig
from .encoders import encoder_class, encoder_config, loading_options
from .files import MemberFiles
from .lexicon import Lexicon, widened
from .outputs import TARGETS
from .packed import Packed, depth_of, embed, pool, run_layers, run_to_first_tokens
from .remote_code import member_code, write_files
from .storage import MEMBER_FILES, TOKENIZER, find_folder, hub_options
from .tokenization import special_tokens, write_tokenizer_config


@dataclass
class MemberOutput(ModelOutput):
    """`logits` is texts × (not_hate, hate); its softmax is the sigmoid of the member's neuron."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    stereotype_logits: Tensor | None = None
    toxicity_logits: Tensor | None = None
    target_logits: Tensor | None = None  # texts × TARGETS
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


def masked_loss(logits: Tensor, labels: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Binary cross-entropy over texts × outputs, ignoring negative labels."""
    losses = nn.functional.binary_cross_entropy_with_logits(
        logits.float(), labels.clamp(min=0).float(), reduction="none"
    )
    return (losses * weights * (labels >= 0)).sum() / len(logits)


class Member(PreTrainedModel):
    """The base of all transformer members. Once loaded, a member is a plain encoder: its adapters are merged."""

    config: MemberConfig
    config_class = MemberConfig
    base_model_prefix = "encoder"
    _supports_sdpa = True

    def __init__(self, config: MemberConfig, encoder: Any = None) -> None:
        super().__init__(config)
        settings = config.encoder_settings
        self.encoder = encoder_class(settings)(encoder_config(settings)) if encoder is None else encoder
        self.head = self.build_head(settings["hidden_size"], outputs=len(config.outputs))
        self.lexicon = Lexicon(config.lexicon_size, len(config.lexicon_outputs)) if config.lexicon_size else None
        self.query = nn.Linear(settings["hidden_size"], 1, bias=False) if config.pooling == "attention" else None
        self.files: MemberFiles | None = None
        self.post_init()  # small random weights for the head and for both halves of any new LoRA pair

    def build_head(self, width: int, outputs: int) -> nn.Module:
        raise NotImplementedError

    def _pool(self, hidden: Tensor, mask: Tensor) -> Tensor:
        if self.config.pooling == "first":
            return (hidden * (mask & (mask.cumsum(1) == 1))[..., None]).sum(1)
        return pool(hidden, mask, None if self.query is None else self.query(hidden.to(self.query.weight)))

    def _logits(self, vectors: Tensor, input_ids: Tensor, mask: Tensor) -> Tensor:
        logits = self.head(vectors.to(next(self.head.parameters())))
        return logits if self.lexicon is None else logits + widened(self.lexicon(input_ids, mask), logits.shape[1])

    def classify(self, batch: Packed, start: int = 0) -> Tensor:
        """Texts × the member's own outputs, by the packed path, from the input of layer `start`."""
        if self.config.pooling == "first":
            vectors = run_to_first_tokens(self.encoder, batch, start)
        else:
            top = run_layers(self.encoder, batch, start, depth_of(self.config.encoder_settings))
            vectors = self._pool(top.pad(top.hidden), top.mask)
        return self._logits(vectors, batch.padded_ids, batch.mask)

    def own_parts(self) -> nn.Module:
        """All that lies above the encoder."""
        parts = {"head": self.head, "lexicon": self.lexicon, "query": self.query}
        return nn.ModuleDict({name: part for name, part in parts.items() if part is not None})

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        loss_weights: Tensor | float = 1.0,
        start_layer: int | None = None,
        layer_input: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> MemberOutput:
        """Classify a padded batch, through the encoder's own forward unless `start_layer` is given.

        Args:
            input_ids: Texts × tokens. The lexicon reads them even if the encoder reads `inputs_embeds`.
            labels: For each text 1 for hate and 0 otherwise; or texts × outputs of probabilities, negative for none.
            loss_weights: Each label's weight in the loss.
            start_layer: Takes the packed path, from this layer up.
            layer_input: That layer's input without padding, tokens × width, if it has been computed already.
        """
        mask = (torch.ones_like(input_ids) if attention_mask is None else attention_mask).bool()
        encoded: Any = {}
        if start_layer is None:
            given = {
                "input_ids": input_ids if inputs_embeds is None else None,
                "inputs_embeds": inputs_embeds,
                "token_type_ids": token_type_ids,
                "output_attentions": output_attentions,
                "output_hidden_states": output_hidden_states,
            }
            options = {name: value for name, value in given.items() if value is not None}
            encoded = self.encoder(attention_mask=mask.long(), **options)
            outputs = self._logits(self._pool(encoded.last_hidden_state, mask), input_ids, mask)
        elif layer_input is None:
            outputs = self.classify(embed(self.encoder, input_ids, mask), start_layer)
        else:
            outputs = self.classify(Packed.of(layer_input, input_ids[mask], mask), start_layer)
        hate, loss = outputs[:, :1], None
        if labels is not None:
            labels = labels.view(len(labels), -1)
            loss = masked_loss(outputs[:, : labels.shape[1]], labels, loss_weights)
        return MemberOutput(
            loss=loss,
            hidden_states=encoded.get("hidden_states"),
            attentions=encoded.get("attentions"),
            logits=torch.cat([torch.zeros_like(hate), hate], dim=1),
            stereotype_logits=outputs[:, 1] if self.config.stereotype else None,
            toxicity_logits=outputs[:, 1 + self.config.stereotype] if self.config.toxicity else None,
            target_logits=outputs[:, -len(TARGETS) :] if self.config.targets else None,
        )

    @classmethod
    def from_files(cls, files: MemberFiles, trunk: Any = None) -> Member:
        encoder, head = files.encoder_and_head(trunk)
        config = copy.deepcopy(files.config)
        config.update(
            {"first_adapted_layer": None, "shared_adapter": False, "base_revision": None, "base_checksum": None}
        )
        member = MEMBER_CLASSES[config.model_type](config, encoder)
        with files.reading():
            member.own_parts().load_state_dict(head)
        member.files = files
        return member.eval()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *_: Any, **options: Any) -> Any:
        """Load a member from its folder or repository. Weights that are missing are an error, never random."""
        source = pretrained_model_name_or_path
        if options.get("config", MemberConfig()).num_labels != len(LABELS) or options.get("num_labels", 2) != 2:
            raise HsHubError("A member only tells hate from not_hate. For other labels, start from `hs-hub export`.")
        folder = find_folder("the member", source, MEMBER_FILES, options)
        device, dtype = loading_options(options)
        return cls.from_files(MemberFiles(str(source), folder, **hub_options(options))).to(device, dtype)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **options: Any) -> None:
        """Save all weights and the tokenizer, as a fully fine-tuned member."""
        if options.get("push_to_hub"):  # the stock one would publish for all to see, and without the tokenizer
            raise HsHubError("A member is not pushed while it is saved. Call its push_to_hub.")
        super().save_pretrained(save_directory, *args, **options)
        folder = Path(save_directory)
        write_files(member_code(), folder)
        if self.files and not folder.samefile(self.files.folder):
            shutil.copyfile(self.files.tokenizer_path, folder / TOKENIZER)
            write_tokenizer_config(special_tokens(self.files), folder)

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, **options: Any) -> Any:
        """Publish what `save_pretrained` writes, privately unless `private=False`."""
        api, private = HfApi(token=options.get("token")), private is not False
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if private and not api.model_info(repo_id).private:
            raise HsHubError(f"{repo_id} is public, so this push would be too. Pass private=False, or another name.")
        return super().push_to_hub(repo_id, private=private, **options)


class SingleMember(Member):
    """The paper's ALB-SINGLE and DB-SINGLE, which differ only in their encoder."""

    config_class = SingleMemberConfig

    def build_head(self, width: int, outputs: int) -> nn.Module:
        return nn.Linear(width, outputs)


class MlpMember(Member):
    """The paper's DB-MLP."""

    config: MlpMemberConfig
    config_class = MlpMemberConfig

    def build_head(self, width: int, outputs: int) -> nn.Module:
        size = self.config.mlp_size
        return nn.Sequential(nn.Linear(width, size), nn.ReLU(), nn.Linear(size, outputs))


MEMBER_CLASSES: dict[str, type[Member]] = {
    member.config_class.model_type: member for member in (SingleMember, MlpMember)
}
