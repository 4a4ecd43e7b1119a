"""A domain's head from its own sums and those of other domains: which of them count for a class, and how much."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from cl_ray.models.base import FEW_FRAMES
from cl_ray.models.shared.statistics import CELLS, Sums, selection, solve, squared_error

WORTHS = (0, 20, 60, 200, float("inf"))
"""All the other domains together count as one of these numbers of own frames, and never more than they are."""
WORTH_FOR_FEW = 20
LACKING = 1e-4
"""A class with less than this share of a domain's labelled cells is one that its frames happen not to show."""


class Pooled(NamedTuple):
    head: Tensor
    weights: dict[str, float]
    """For each other domain, how much one of its frames counts against an own one."""
    disputed: dict[str, list[str]]
    """For each other domain, the classes that it labels in another way, and so was left out of."""
    borrowed: Tensor
    """For each class, whether it comes from the other domains because this one lacks it."""


def pool(own: Sums, blocks: Sequence[Sums], others: Mapping[str, Sums]) -> Pooled:
    """`blocks` are parts of `own`, each of consecutive frames. They are held out in turn to choose the weight."""
    disputed = {name: _disputed(own, other) for name, other in others.items()}
    aligned = {name: other.under(own.classes) for name, other in others.items()}
    counts_for = {name: (aligned[name].area > 0) & ~disputed[name] for name in others}
    borrowed = torch.zeros(len(own.classes), dtype=torch.bool)
    for name, other in aligned.items():
        borrowed |= counts_for[name] & (own.shares < LACKING) & (other.shares >= LACKING)

    # Classes that pool the same domains share one solve.
    groups: dict[tuple[tuple[str, ...], bool], list[int]] = {}
    for index in range(len(own.classes)):
        sources = tuple(name for name in others if counts_for[name][index])
        groups.setdefault((sources, bool(borrowed[index])), []).append(index)
    totals = {sources: _total([aligned[name] for name in sources]) for sources, _ in groups}

    def heads_of(sums: Sums, weights: Sequence[float]) -> list[Tensor]:
        heads = [torch.zeros_like(sums.cross) for _ in weights]
        for (sources, is_borrowed), classes in groups.items():
            total = totals[sources]
            counted = [0 if not total else 1 if is_borrowed else weight for weight in weights]
            solved = {each: _solve_for(classes, sums.plus(total, each) if total else sums) for each in set(counted)}
            for head, each in zip(heads, counted, strict=True):
                head[:, classes] = solved[each]
        return heads

    used = [name for name in others if counts_for[name].any()]
    frames = sum(others[name].frames for name in used)
    worths = WORTHS if own.frames >= FEW_FRAMES and len(blocks) > 1 else (WORTH_FOR_FEW,)
    errors = dict.fromkeys(sorted({min(1.0, worth / frames) for worth in worths}) if used else [0.0], 0.0)
    for held_out in blocks if len(errors) > 1 else ():
        for weight, head in zip(errors, heads_of(own.plus(held_out, -1), list(errors)), strict=True):
            errors[weight] += squared_error(head, held_out)
    weight = min(errors, key=errors.__getitem__)
    named = {name: [own.classes[i] for i in flags.nonzero()[:, 0]] for name, flags in disputed.items() if flags.any()}
    return Pooled(heads_of(own, [weight])[0], dict.fromkeys(used, round(weight, 4)), named, borrowed)


def _solve_for(classes: list[int], sums: Sums) -> Tensor:
    return solve(replace(sums, cross=sums.cross[:, classes]))


def _total(parts: Sequence[Sums]) -> Sums | None:
    total = None
    for part in parts:
        total = total.plus(part) if total else part
    return total


def _disputed(own: Sums, other: Sums) -> Tensor:
    """The own classes that `other` labels differently: its own head clearly takes one for another on our frames."""
    cells = own.cross[-1].sum(1)
    # said[k, j]: the other head's mean output for its class j, over our cells of class k.
    said = torch.einsum("fkc,fjc->kj", own.cross, other.own_head) / cells.clamp(min=1e-6)[:, None]
    same = selection(own.classes, other.classes).double()
    strongest, instead = said.max(1)
    is_large_enough = cells > max(0.003 * float(cells.sum()), CELLS**2)
    # On a few frames, a head that is merely weak at a class looks like one that disagrees.
    is_clear = strongest > (0.25 if own.frames >= FEW_FRAMES else 0.5)
    mistaken = is_large_enough & is_clear & (strongest > 2.5 * (said * same).sum(1))
    return (mistaken & same.any(1)) | same[:, instead[mistaken]].any(1)
