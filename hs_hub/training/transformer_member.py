"""Train one transformer member on its own bootstrap sample, and write its folder."""

import shutil
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import set_seed

from ..errors import HsHubError
from ..modeling_member import MEMBER_CLASSES, Member
from ..outputs import HATE
from ..pool import text_logits, window_logits
from ..remote_code import copy_code, member_code
from ..states import Embedded, States
from ..storage import ADAPTERS, BASE, CONFIG, SHARED, TOKENIZER, WEIGHTS, json_bytes, link_or_copy
from ..text import FIRST_PROFILES
from ..tokenization_member import write_tokenizer_config
from .adapters import adaptable, fully_trainable, only_used_words, trained_adapters
from .examples import OUTPUT_WEIGHTS, derive_seed
from .fit import fit, lessons
from .lexicon_fit import LEXICON_SIZE, fit_lexicon
from .recipe import TransformerFamily
from .shared_stage import seen_by_shared, start_from_shared_head
from .workbench import Workbench

ATTEMPTS = 3
# Of each class. A few clear a sound member; only one that seems collapsed is shown more.
COLLAPSE_ROWS = (8, 100)


def _train(
    bench: Workbench, family: TransformerFamily, name: str, rows: np.ndarray, counts: np.ndarray, seed: int
) -> tuple[Member, States]:
    examples, config = bench.examples, bench.member_config(family)
    trunk = bench.trunk(family)
    adapted = config.first_adapted_layer is not None
    states = bench.frozen(family) if adapted else None
    set_seed(seed)
    encoder = adaptable(trunk, config.first_adapted_layer or 0, family.rank) if adapted else fully_trainable(trunk)
    member = MEMBER_CLASSES[config.model_type](config, encoder)
    if family.adapted_layers == 0:
        start_from_shared_head(bench, member)
    states = states or Embedded(encoder, bench.windows(family), bench.device)
    if family.repeat_rows:
        drawn, times = np.repeat(rows, counts), np.ones(counts.sum())
    else:
        drawn, times = rows[counts > 0], counts[counts > 0] / counts[counts > 0].mean()
    windows = bench.window_of(family, drawn)
    sample = lessons(states, windows, examples.soft_labels[drawn], examples.weights[drawn] * times[:, None])
    used = torch.tensor(sorted({token for window in set(windows) for token in states.windows.ids[window]}))
    with nullcontext() if adapted else only_used_words(encoder, used):
        fit(
            member, states, sample, family, seed=seed, title=name, scratch=bench.run.scratch, shuffle=family.repeat_rows
        )
    return member, states


def _add_lexicon(
    bench: Workbench, family: TransformerFamily, member: Member, rows: np.ndarray, times: np.ndarray
) -> None:
    examples, outputs = bench.examples, member.config.lexicon_outputs
    used = (times > 0) & np.isin(examples.column("corpus")[rows], family.lexicon_data)
    windows = [bench.windows(family).ids[window] for window in bench.window_of(family, rows[used])]
    labels, weights = (array[np.ix_(rows[used], outputs)] for array in (examples.soft_labels, examples.weights))
    # An output's small share of the head's loss is no reason to hold its lexicon back.
    weights = weights * times[used, None] / OUTPUT_WEIGHTS[outputs]
    member.lexicon = fit_lexicon(windows, labels, weights, family.lexicon_weight).to(bench.device)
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
    bench: Workbench, family: TransformerFamily, member: Member, folder: Path, about: dict[str, Any]
) -> None:
    base, config = bench.base(family), member.config
    folder.mkdir()
    weights = {
        key: tensor.half() if key == "lexicon.weight" else tensor
        for key, tensor in member.own_parts().state_dict().items()
    }
    adapted = config.first_adapted_layer is not None
    changed = trained_adapters(member.encoder) if adapted else member.encoder.state_dict()
    weights |= {f"encoder.{key}": tensor for key, tensor in changed.items()}
    save_file(
        {key: tensor.cpu().contiguous() for key, tensor in weights.items()}, folder / (ADAPTERS if adapted else WEIGHTS)
    )
    if config.shared_adapter:
        shutil.copyfile(bench.shared_file, folder / SHARED)
    if config.base_revision is None:
        shutil.copyfile(base.tokenizer_path, folder / TOKENIZER)
    if adapted and config.base_revision is None:
        link_or_copy(bench.base_weights(family), folder / BASE)
    write_tokenizer_config(base.special_tokens, folder)
    config.about = about
    (folder / CONFIG).write_bytes(json_bytes(dict(sorted(config.to_diff_dict().items()))))
    copy_code(member_code(), folder)


def train_transformer(
    bench: Workbench, family: TransformerFamily, name: str, folder: Path, about: dict[str, Any]
) -> tuple[np.ndarray, int]:
    """Write the member into `folder`. Returns its out-of-bag logits, NaN for other rows, and its seed."""
    examples = bench.examples
    # The lexicon is cheap, so it reads its corpora whole where the encoder reads a share.
    head_rows = examples.rows(family.data)
    in_lexicon = bool(family.lexicon_weight) & np.isin(examples.column("corpus"), family.lexicon_data)
    rows = np.union1d(head_rows, np.flatnonzero(in_lexicon))
    for attempt in range(ATTEMPTS):
        seed = derive_seed(examples.seed, name, attempt)
        counts = examples.bag(rows, family.draws, seed)
        head_counts = counts * np.isin(rows, head_rows)
        member, states = _train(bench, family, name, rows, head_counts, seed)
        drawn = rows[head_counts > 0]
        if not _has_collapsed(member, states, bench.window_of(family, drawn), examples.labels[drawn, 0]):
            break
        print(
            f"{name} gives every text the same answer; it is discarded (attempt {attempt + 1} of {ATTEMPTS}).",
            flush=True,
        )
    else:
        raise HsHubError(
            f"Member {name} collapsed to one answer with {ATTEMPTS} different seeds. "
            'Give it more data or epochs, or another learning_rate; if hate is rare, set balance = "class".'
        )
    if family.lexicon_weight:
        _add_lexicon(bench, family, member, rows, counts / family.draws)
    unseen = rows[(counts == 0) & (examples.is_scored & ~seen_by_shared(examples, bench.recipe.shared))[rows]]
    logits = np.full(examples.labels.shape, np.nan)
    logits[unseen] = _score_out_of_bag(member, states, unseen, examples.labels[unseen, HATE])
    write_member(bench, family, member, folder, about)
    return logits, seed
