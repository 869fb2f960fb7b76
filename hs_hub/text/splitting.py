"""Cut a sequence into overlapping windows, and a stream into bounded groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any


def overlapping[Sliceable: Sequence[Any]](whole: Sliceable, width: int, step: int) -> list[Sliceable]:
    """Windows of one width over something longer; the last ends where `whole` does."""
    last = len(whole) - width
    return [whole[start : start + width] for start in (*range(0, last, step), last)]  # type: ignore[misc]


def groups[Item](items: Iterable[Item], most: int, weigh: Callable[[Item], int], enough: int) -> Iterator[list[Item]]:
    """Close a group at `most` items or once they weigh `enough`, reading no further ahead."""
    group: list[Item] = []
    weight = 0
    for item in items:
        group.append(item)
        weight += weigh(item)
        if len(group) >= most or weight >= enough:
            yield group
            group, weight = [], 0
    if group:
        yield group


def packed[Sliceable: Sequence[Any]](parts: Iterable[Sliceable], room: int) -> Iterator[list[Sliceable]]:
    """Runs of whole parts whose lengths sum to at most `room`; a longer part stands alone."""
    run: list[Sliceable] = []
    length = 0
    for part in parts:
        if run and length + len(part) > room:
            yield run
            run, length = [], 0
        run.append(part)
        length += len(part)
    if run:
        yield run
