"""The sums that a ridge regression needs, and the heads that follow from one domain's or from many."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from cl_ray.core.names import index_of

CELLS = 4
"""A head answers for CELLS x CELLS cells of each patch."""
RIDGE = 0.01


@dataclass(frozen=True)
class Sums:
    """X is the patches' features with a constant 1 appended, Y their cells' labels, and W their weights. In fp64."""

    classes: tuple[str, ...]
    gram: Tensor
    """X'WX: (width + 1, width + 1)."""
    cross: Tensor
    """X'WY: (width + 1, classes, cells)."""
    square: Tensor
    """The diagonal of Y'WY, by class: (classes,)."""
    area: Tensor
    """Labelled cells, by class and without weights: (classes,)."""
    frames: float

    @classmethod
    def of(cls, classes: Sequence[str], frames: Iterable[tuple[Tensor, Tensor]], class_weights: Tensor) -> "Sums":
        """`frames` yields features (rows, columns, width) and targets (classes, CELLS * rows, CELLS * columns)."""
        total: list[Tensor] = []
        for features, targets in frames:
            roots = patch_weights(targets, class_weights.to(targets.device)).sqrt().view(-1, 1)
            x = nn.functional.pad(features.float().flatten(0, 1), (0, 1), value=1.0) * roots
            y = nn.functional.pixel_unshuffle(targets, CELLS).flatten(1).T * roots
            squares = y.square().sum(0).view(len(classes), -1).sum(1)
            terms = _gram(x), (x.T @ y).unflatten(1, (len(classes), -1)), squares, targets.sum((1, 2)), x.new_ones(())
            total = [a.add_(b) for a, b in zip(total, terms, strict=True)] if total else [t.double() for t in terms]
        gram, cross, square, area, count = (tensor.cpu() for tensor in total)
        return cls(tuple(classes), gram, cross, square, area, float(count))

    def plus(self, other: "Sums", weight: float = 1) -> "Sums":
        """Under this one's classes."""
        other = other.under(self.classes)
        terms = (getattr(self, name) + weight * getattr(other, name) for name in _TERMS)
        return Sums(self.classes, *terms)

    def under(self, classes: Sequence[str]) -> "Sums":
        """With these classes, matched by name. One that it lacks has no label anywhere."""
        if tuple(classes) == self.classes:
            return self
        pick = selection(classes, self.classes).double()
        cross = torch.einsum("kj,fjc->fkc", pick, self.cross)
        return replace(self, classes=tuple(classes), cross=cross, square=pick @ self.square, area=pick @ self.area)

    @property
    def shares(self) -> Tensor:
        return self.area / self.area.sum().clamp(min=1e-9)

    @functools.cached_property
    def own_head(self) -> Tensor:
        """From these sums alone."""
        return solve(self)

    def to_tensors(self) -> dict[str, Tensor]:
        """The Gram matrix is symmetric, so half of it is enough."""
        tensors = {name: torch.as_tensor(getattr(self, name)).float() for name in _TERMS}
        names = torch.tensor(list(json.dumps(self.classes).encode()), dtype=torch.uint8)
        return {**tensors, "gram": tensors["gram"][_upper(len(self.gram))], "classes": names}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        size = len(tensors["cross"])
        upper = torch.zeros(size, size, dtype=torch.float64).masked_scatter_(_upper(size), tensors["gram"].double())
        cross, square, area = (tensors[name].double() for name in ("cross", "square", "area"))
        classes = tuple(json.loads(bytes(tensors["classes"].tolist())))
        return cls(classes, upper + upper.triu(1).T, cross, square, area, float(tensors["frames"]))


_TERMS = ("gram", "cross", "square", "area", "frames")


def _gram(x: Tensor) -> Tensor:
    """NumPy sees that the product is symmetric, which makes it three times as fast on a CPU."""
    return torch.from_numpy((rows := x.numpy()).T @ rows) if x.is_cpu else x.T @ x


def _upper(size: int) -> Tensor:
    return torch.ones(size, size, dtype=torch.bool).triu()


def selection(classes: Sequence[str], theirs: Sequence[str]) -> Tensor:
    """(classes, theirs): 1 where two names mean the same class."""
    places = [index_of(name, theirs) for name in classes]
    return torch.tensor([[float(place == index) for index in range(len(theirs))] for place in places])


def class_weights(area: Tensor) -> Tensor:
    """A class's frequency to the power -0.5, scaled so that a labelled cell weighs 1 on average."""
    shares = (area / area.sum().clamp(min=1e-9)).float()
    weights = shares.clamp(min=2e-3) ** -0.5
    return weights / (weights * shares).sum().clamp(min=1e-9)


def patch_weights(targets: Tensor, weights: Tensor) -> Tensor:
    """(rows, columns). An unlabelled patch weighs nothing."""
    return torch.einsum("khw,k->hw", nn.functional.avg_pool2d(targets, CELLS), weights)


def solve(sums: Sums, ridge: float = RIDGE) -> Tensor:
    """The head, shaped like `cross`: ridge regression on standardised features, as weights on the raw ones."""
    gram = sums.gram.clone()
    variance = gram.diag() - gram[-1] ** 2 / gram[-1, -1].clamp(min=1e-9)
    # The floor covers a feature that never varies, and the rounding of sums that were stored in fp32.
    gram.diagonal().add_(ridge * variance.clamp(min=0) + 1e-5 * gram.diag().abs() + 1e-6)
    return torch.cholesky_solve(sums.cross.flatten(1), torch.linalg.cholesky(gram)).view_as(sums.cross)


def fit_terms(head: Tensor, sums: Sums) -> tuple[Tensor, Tensor]:
    """By class, over the frames behind `sums`: the sum of the head's output times the labels, and of its square."""
    projected = (sums.gram @ head.flatten(1)).view_as(head)
    return (head * sums.cross).sum((0, 2)), (head * projected).sum((0, 2))


def squared_error(head: Tensor, sums: Sums) -> float:
    agreement, square = fit_terms(head, sums)
    return float((square - 2 * agreement + sums.square).sum())


def soft_miou(head: Tensor, sums: Sums) -> float:
    """The mIoU of the head's soft output on the frames behind `sums`, as a percentage. It needs none of the frames."""
    agreement, square = fit_terms(head, sums)
    return 100 * float((agreement / (square + sums.square - agreement))[sums.area > 0].mean())


def principal_components(sums: Sums, rank: int) -> Tensor:
    """(width + 1, rank): a projection of the standardised features, half whitened."""
    moments = sums.gram / sums.gram[-1, -1]
    mean = moments[-1, :-1]
    covariance = moments[:-1, :-1] - mean[:, None] * mean
    deviation = covariance.diag().clamp(min=1e-8).sqrt()
    values, vectors = torch.linalg.eigh((covariance / deviation / deviation[:, None]).float())
    values, vectors = values[-rank:].clamp(min=1e-3), vectors[:, -rank:]
    matrix = vectors * values**-0.25 / deviation[:, None] / values.sqrt().mean().sqrt()
    return torch.cat([matrix, -mean[None] @ matrix])
