"""Train the adapter that lies under the adapters of all members."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import nn
from transformers import set_seed

from ..members.modeling import Member, SingleMember
from ..members.outputs import FURTHER_OUTPUTS
from ..members.packed import is_packed
from ..members.quantisation import has_int8
from ..members.storage import write_whole
from .adapters import adaptable, freeze_in_int8, trained_adapters
from .context import TrainingContext, computed
from .examples import Examples, derive_seed
from .fit import fit, trained_weights
from .recipe import Shared, Stage, TransformerFamily


def stage_rows(examples: Examples, stage: Stage) -> np.ndarray:
    rows = examples.rows(stage.data)
    if stage.copies != "too":
        rows = rows[~examples.column("has_copy" if stage.copies == "instead" else "altered")[rows]]
    return rows[~examples.held_out[rows]]


def seen_by_shared(examples: Examples, shared: Shared | None) -> np.ndarray:
    """Which rows can't be out of any member's bag."""
    groups = examples.column("group")
    seen = [groups[stage_rows(examples, stage)] for stage in (shared.stages if shared else [])]
    return np.isin(groups, np.concatenate(seen)) if seen else np.zeros(len(groups), dtype=bool)


def _checkpoint(context: TrainingContext, stage: int) -> Path:
    return context.run.training / f"shared-stage-{stage}.safetensors"


def _blended_weights(context: TrainingContext, shared: Shared) -> dict[str, torch.Tensor]:
    """The stages' weights, averaged so that each keeps its `blend` and leaves the rest to those before it."""
    blended: dict[str, torch.Tensor] = {}
    for number, stage in enumerate(shared.stages, start=1):
        own = load_file(_checkpoint(context, number))
        blended = {name: blended.get(name, weights).lerp(weights, stage.blend) for name, weights in own.items()}
    return blended


@torch.no_grad()
def start_from_shared_head(context: TrainingContext, member: Member) -> None:
    """Make a new member's head answer as the one that the shared adapter was trained under."""
    assert context.recipe.shared
    stored = _blended_weights(context, context.recipe.shared)
    taught = context.member_config(_shared_family(context)).outputs
    own = [taught.index(output) for output in member.config.outputs]
    weight, bias = stored["head.weight"][own], stored["head.bias"][own]
    if isinstance(member.head, nn.Linear):
        member.head.load_state_dict({"weight": weight, "bias": bias})
        return
    layers: list[Any] = list(member.head.children())
    hidden, _, last = layers
    if len(hidden.weight) >= 2 * len(own):  # a logit is its positive part less its negative part
        hidden.weight[: 2 * len(own)], hidden.bias[: 2 * len(own)] = (
            torch.cat([weight, -weight]),
            torch.cat([bias, -bias]),
        )
        last.weight[:, : 2 * len(own)] = torch.cat([torch.eye(len(own)), -torch.eye(len(own))], dim=1)


def _shared_family(context: TrainingContext) -> TransformerFamily:
    """It learns every output that a family asks for."""
    families = list(context.recipe.families.values())
    outputs = {output: any(getattr(family, output) for family in families) for output in FURTHER_OUTPUTS}
    return families[0].model_copy(update={"head": "single", "pooling": "mean", **outputs})


def train_shared(context: TrainingContext, shared: Shared) -> None:
    """Run the stages in order on one adapter. Each is saved when it ends, and not repeated."""
    examples, family = context.examples, _shared_family(context)
    first = context.first_layer(family, shared.adapted_layers)
    encoder = context.pretrained(family)
    set_seed(derive_seed(examples.seed, "shared"))
    member = SingleMember(context.member_config(family), adaptable(encoder, shared.adapted_layers, shared.rank))
    # Bfloat16, where the hardware has it, is as fast and rounds less.
    in_int8 = shared.int8 and has_int8(context.device) and context.dtype == torch.float32
    in_int8 &= is_packed(encoder.config.model_type)
    if in_int8:
        freeze_in_int8(member.encoder)
    for number, stage in enumerate(shared.stages, start=1):
        checkpoint = _checkpoint(context, number)
        if checkpoint.is_file():
            member.load_state_dict(load_file(checkpoint), strict=False)
            continue
        rows = stage_rows(examples, stage)
        windows = context.window_of(family, rows)
        states = computed(context.layer_inputs(encoder, family, torch.int8 if in_int8 else None).at(first), windows)
        dataset = context.dataset(family)
        datasets = dataset.select(rows), dataset.select(np.flatnonzero(examples.held_out & examples.is_scored))
        seed = derive_seed(examples.seed, "shared", number)
        fit(context, member, states, datasets, stage, seed=seed, title=f"shared-{number}", shuffle=stage.shuffle)
        write_whole(checkpoint, save(trained_weights(member)))
    member.load_state_dict(_blended_weights(context, shared), strict=False)
    write_whole(
        context.shared_file,
        save({f"encoder.{key}": tensor for key, tensor in trained_adapters(member.encoder).items()}),
    )
