"""Train one transformer member on its own bootstrap sample, and write its folder."""

import logging
import shutil
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from transformers import set_seed

from ..ensemble.loaded_members import text_logits, window_logits
from ..errors import HsHubError
from ..members.hidden_states import Embedded, States
from ..members.lexicon import Lexicon
from ..members.modeling import MEMBER_CLASSES, Member
from ..members.outputs import HATE
from ..members.remote_code import member_code, write_files
from ..members.storage import ADAPTERS, BASE, CONFIG, SHARED, TOKENIZER, WEIGHTS, json_bytes, link_or_copy
from ..members.tokenization import write_tokenizer_config
from ..text.profiles import FIRST_PROFILES
from .adapters import adaptable, fully_trainable, only_used_words, trained_adapters
from .context import TrainingContext
from .examples import OUTPUT_WEIGHTS, derive_seed
from .fit import fit
from .lexicon_fit import LEXICON_SIZE, fit_lexicon, lexicon_matrix
from .recipe import TransformerFamily
from .shared_stage import seen_by_shared, start_from_shared_head

logger = logging.getLogger(__name__)

ATTEMPTS = 3
# Of each class. A few clear a sound member; only one that seems collapsed is shown more.
COLLAPSE_ROWS = (8, 100)


def _train(
    context: TrainingContext, family: TransformerFamily, name: str, counts: np.ndarray, unseen: np.ndarray, seed: int
) -> tuple[Member, States]:
    """`counts` says how often each of the run's rows was drawn, and `unseen` which are out of bag."""
    config, trunk, dataset = context.member_config(family), context.trunk(family), context.dataset(family)
    layers = family.adapted_layers
    states = None if layers is None else context.frozen(family)
    set_seed(seed)
    encoder = fully_trainable(trunk) if layers is None else adaptable(trunk, layers, family.rank)
    member = MEMBER_CLASSES[config.model_type](config, encoder)
    if layers == 0:
        start_from_shared_head(context, member)
    states = states or Embedded(encoder, context.windows(family), context.device)
    rows = np.flatnonzero(counts)
    if family.repeat_rows:
        bag = dataset.select(np.repeat(rows, counts[rows]))
    else:
        bag = dataset.add_column("draws", counts / counts[rows].mean()).select(rows)
    used = torch.tensor(
        sorted({token for window in context.window_of(family, rows) for token in states.windows.ids[window]})
    )
    # Word vectors that are left out would be wrong in evaluation, and would miss their weight decay.
    with only_used_words(encoder, used) if layers is None and not context.recipe.trainer else nullcontext():
        fit(
            context,
            member,
            states,
            (bag, dataset.select(unseen)),
            family,
            seed=seed,
            title=name,
            shuffle=family.repeat_rows,
        )
    return member, states


def _add_lexicon(
    context: TrainingContext, family: TransformerFamily, member: Member, rows: np.ndarray, times: np.ndarray
) -> None:
    examples, outputs = context.examples, member.config.lexicon_outputs
    used = (times > 0) & np.isin(examples.column("corpus")[rows], family.lexicon_corpora)
    rows, times, corpora = rows[used], times[used], examples.column("corpus")[rows[used]]
    matrix = lexicon_matrix([context.windows(family).ids[window] for window in context.window_of(family, rows)])
    member.lexicon = lexicon = Lexicon(LEXICON_SIZE, len(outputs))
    for column, output in enumerate(outputs):
        data, say = family.lexicon_of(output)
        # An output's small share of the head's loss is no reason to hold its lexicon back.
        weights = (
            examples.weights[rows, output] / OUTPUT_WEIGHTS[output] * times * [data.get(name, 0) for name in corpora]
        )
        taught = np.flatnonzero(weights)
        buckets, bias = fit_lexicon(matrix[taught], examples.soft_labels[rows[taught], output], weights[taught])
        lexicon.weight[:, column], lexicon.bias[column] = torch.from_numpy(say * buckets).half(), say * bias
    lexicon.to(context.device)
    member.config.lexicon_size = LEXICON_SIZE


def _has_collapsed(member: Member, states: States, windows: np.ndarray, labels: np.ndarray) -> bool:
    """Whether it gives one answer to texts of both classes that it was trained on."""
    by_class = [np.random.RandomState(0).permutation(windows[labels == label]) for label in (0, 1)]
    for count in COLLAPSE_ROWS:
        shown = np.unique(np.concatenate([own[:count] for own in by_class]))
        if len(set(window_logits(member, states, shown)[shown, 0] >= 0)) > 1:
            return False
    return True


def _score_out_of_bag(member: Member, states: States, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Read `rows` whole, as inference will, and set the member's `harmless_logit` from them."""
    of_text, config = [states.windows.of_text[row][1:] for row in rows], member.config
    windows, counts = np.fromiter(chain(*of_text), np.int64), np.array(list(map(len, of_text)), dtype=np.int64)
    logits = window_logits(member, states, np.unique(windows))[windows]
    harmless = logits[np.repeat(labels == 0, counts), HATE]
    if len(harmless) and config.text_profile not in FIRST_PROFILES:
        config.harmless_logit = round(float(np.median(harmless)), 2)
    return text_logits(logits, counts, config.outputs, config.harmless_logit)


def write_member(
    context: TrainingContext, family: TransformerFamily, member: Member, folder: Path, about: dict[str, Any]
) -> None:
    base, config = context.base(family), member.config
    folder.mkdir()
    weights = {
        key: tensor.half() if key == "lexicon.weight" else tensor
        for key, tensor in member.own_parts().state_dict().items()
    }
    adapted = config.first_adapted_layer is not None
    changed = trained_adapters(member.encoder) if adapted else member.encoder.state_dict()
    weights |= {f"encoder.{key}": tensor for key, tensor in changed.items()}
    stored = save({key: tensor.cpu().contiguous() for key, tensor in weights.items()})
    (folder / (ADAPTERS if adapted else WEIGHTS)).write_bytes(stored)  # `save_file` would ignore the umask
    if config.shared_adapter:
        shutil.copyfile(context.shared_file, folder / SHARED)
    if config.base_revision is None:
        shutil.copyfile(base.tokenizer_path, folder / TOKENIZER)
    if adapted and config.base_revision is None:
        link_or_copy(context.base_weights(family), folder / BASE)
    write_tokenizer_config(base.special_tokens, folder)
    config.about = about
    (folder / CONFIG).write_bytes(json_bytes(dict(sorted(config.to_diff_dict().items()))))
    write_files(member_code(), folder)


def train_transformer(
    context: TrainingContext, family: TransformerFamily, name: str, folder: Path, about: dict[str, Any]
) -> tuple[np.ndarray, int]:
    """Write the member into `folder`. Returns its out-of-bag logits, NaN for other rows, and its seed."""
    examples = context.examples
    # The lexicon is cheap, so it reads its corpora whole where the encoder reads a share.
    head_rows = examples.rows(family.data)
    in_lexicon = bool(family.lexicon_weight) & np.isin(examples.column("corpus"), family.lexicon_corpora)
    rows = np.union1d(head_rows, np.flatnonzero(in_lexicon))
    for attempt in range(ATTEMPTS):
        seed = derive_seed(examples.seed, name, attempt)
        counts = examples.bag(rows, family.draws, seed)
        head_counts = np.bincount(rows, counts * np.isin(rows, head_rows), len(examples.texts)).astype(int)
        unseen = rows[(counts == 0) & (examples.is_scored & ~seen_by_shared(examples, context.recipe.shared))[rows]]
        member, states = _train(context, family, name, head_counts, unseen, seed)
        drawn = np.flatnonzero(head_counts)
        if not _has_collapsed(member, states, context.window_of(family, drawn), examples.labels[drawn, 0]):
            break
        logger.info(
            "%s gives every text the same answer; it is discarded (attempt %d of %d).", name, attempt + 1, ATTEMPTS
        )
    else:
        raise HsHubError(
            f"Member {name} collapsed to one answer with {ATTEMPTS} different seeds. "
            'Give it more data or epochs, or another learning_rate; if hate is rare, set balance = "class".'
        )
    if family.lexicon_weight:
        _add_lexicon(context, family, member, rows, counts / family.draws)
    logits = np.full(examples.labels.shape, np.nan)
    logits[unseen] = _score_out_of_bag(member, states, unseen, examples.labels[unseen, HATE])
    write_member(context, family, member, folder, about)
    return logits, seed
