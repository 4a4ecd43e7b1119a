"""Keeping the detections of some classes only."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from cl_ray.core.errors import ClRayError, choices
from cl_ray.core.names import index_of, name_key
from cl_ray.core.results import Prediction
from cl_ray.store import Version

_Prediction = TypeVar("_Prediction", bound=Prediction)


def labels_of(domains: Iterable[Version], new_classes: Iterable[Version]) -> list[str]:
    """Every label that a detection store can give."""
    own = [name for each in domains for name in (*each.networks[0].root.classes, *each.networks[0].classes)]
    return list(dict.fromkeys([*own, *(name for each in new_classes for name in each.networks[0].classes)]))


@dataclass(frozen=True)
class ClassFilter:
    """It comes last, so that asking for trucks never turns an ambulance back into one."""

    keys: frozenset[str]

    @classmethod
    def of(cls, wanted: str | Sequence[str], labels: Sequence[str], task: str) -> "ClassFilter":
        if task != "detection":
            raise ClRayError("`classes` chooses among boxes, and this is a segmentation store.")
        if not (names := [wanted] if isinstance(wanted, str) else wanted):
            raise ClRayError("`classes` is empty. Name a class, or leave it out to keep them all.")
        for name in names:
            if index_of(str(name), labels) is None:
                raise ClRayError(f"The store detects no class named {name!r}. {choices(str(name), labels)}")
        return cls(frozenset(name_key(str(name)) for name in names))

    def __call__(self, prediction: _Prediction) -> _Prediction:
        kept = [found for found in prediction.detections or () if name_key(found.label) in self.keys]
        return replace(prediction, detections=kept)
