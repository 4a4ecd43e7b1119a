"""The spec of experts on a shared backbone, and of the classes that are added to them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cl_ray.config import Domain, merge
from cl_ray.core.errors import ConfigError, StoreError
from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Answer
from cl_ray.engine.jobs import Result, Session
from cl_ray.models.base import (
    STATISTICS,
    Budget,
    ClassKind,
    Expert,
    ExpertKind,
    Json,
    Outline,
    PoolingKind,
    Trained,
    TrainSpec,
    in_groups,
)
from cl_ray.models.shared.defaults import DEFAULTS, decoder_budget
from cl_ray.store import Network, Objects, Version
from cl_ray.store.objects import TENSORS

if TYPE_CHECKING:
    from cl_ray.graphs.runtimes import Runtime
    from cl_ray.graphs.tracing import GraphFolder

_TRANSFORMER = re.compile(r"(tu-)?(test_)?(vit|deit3?|eva\d*|flexivit)(_|\d*$)")


class AddedClasses(ClassKind):
    def networks_for(self, network: Network, classes: Sequence[Version]) -> list[Network]:
        return [added for version in classes for added in version.networks if added.base == network.base]

    def attach(
        self, expert: Any, network: Network, added: Sequence[Network], objects: Objects, hardware: Hardware
    ) -> Expert:
        for each in added:
            expert.add_class(each, objects)
        return expert

    def export(self, attached: Any, kind: ExpertKind, graphs: "GraphFolder", name: str) -> Json:
        return kind.export(attached, graphs, name)


class SharedKind(PoolingKind):
    name, task, recipe = "shared", "segmentation", 1
    architectures = ("shared",)
    new_classes = AddedClasses()

    def claims(self, domain: Domain, first: ExpertKind | None) -> bool:
        """Settings that leave the choice open get this kind, unless the store began with another."""
        expert = domain.expert
        if expert.arch or domain.adopt:
            return expert.arch in self.architectures
        if "encoder" in expert.model_fields_set:
            return bool(_TRANSFORMER.match(expert.encoder))
        return expert.pretrained and not expert.options and first in (None, self)

    def with_defaults(self, domain: Domain) -> Domain:
        if domain.adopt or domain.expert.options:
            setting = "adopt" if domain.adopt else "expert.options"
            raise ConfigError(f"{setting} is for whole networks. Set expert.arch to an smp architecture, such as unet.")
        given = domain.model_dump(exclude_unset=True)
        return domain.model_validate(merge(merge(DEFAULTS, given), {"expert": {"arch": self.name}}))

    def read_weights(
        self, domain: Domain, classes: tuple[str, ...] | None, stored: Sequence[Network], objects: Objects
    ) -> None:
        return None

    def choose_base(self, domain: Domain, stored: Sequence[Network], objects: Objects) -> Network:
        wanted = {"encoder": domain.expert.encoder.removeprefix("tu-"), "pretrained": domain.expert.pretrained}
        for base in stored:
            if base.kind == self.name and wanted.items() <= base.architecture.items():
                return checked_backbone(base, objects)
        from cl_ray.models.shared.transformer import store_backbone

        return store_backbone(str(wanted["encoder"]), domain.expert.pretrained, objects)

    def validate(self, spec: TrainSpec) -> Outline:
        return Outline(self.name, {"frames": max(len(spec.train), _parent_frames(spec))}, spec.base)

    def budget(self, spec: TrainSpec) -> Budget:
        assert spec.base
        return decoder_budget(len(spec.train), _parent_frames(spec), spec.base.architecture["patch"])

    def can_start_from(self, own: Outline, parent: Outline, *, named: bool) -> bool:
        return own.base == parent.base

    def summarise(self, session: Session, spec: TrainSpec) -> Result:
        from cl_ray.models.shared.training import save_summary

        return save_summary(session, spec)

    def train(self, session: Session, spec: TrainSpec, start: Network | None) -> Trained:
        from cl_ray.models.shared.training import train

        return train(session, spec, start)

    def distil(self, session: Session, spec: TrainSpec, start: Network, weight: float) -> Trained:
        from cl_ray.models.shared.training import train

        return train(session, spec, start, weight)

    def estimate_loss(self, own: Version, other: Version, objects: Objects) -> float | None:
        if STATISTICS not in own.attachments or own.networks[0].base != other.networks[0].base:
            return None
        import torch

        from cl_ray.models.shared.decoder import SegmentationHead
        from cl_ray.models.shared.statistics import Sums, selection, soft_miou

        sums = Sums.from_tensors(objects.get_tensors(own.attachments[STATISTICS]))

        def score(network: Network) -> float:
            head, pick = SegmentationHead.load(network, objects).matrices[0], selection(sums.classes, network.classes)
            return soft_miou(torch.einsum("kj,fjc->fkc", pick, head).double(), sums)

        return score(own.networks[0]) - score(other.networks[0])

    def load(self, network: Network, objects: Objects, hardware: Hardware) -> Expert:
        from cl_ray.models.shared.backbone import shared_backbone
        from cl_ray.models.shared.expert import SharedExpert

        return SharedExpert(network, objects, hardware, shared_backbone(network.root, objects, hardware))

    def load_for_scoring(self, network: Network, objects: Objects, hardware: Hardware) -> Expert:
        from cl_ray.models.shared.backbone import CachedBackbone
        from cl_ray.models.shared.expert import SharedExpert

        return SharedExpert(network, objects, hardware, CachedBackbone(network.root, objects, hardware))

    def compile_base(self, expert: Any, runtime: "Runtime") -> None:
        expert.backbone.compile(runtime)

    def predict_together(
        self, experts: Sequence[Any], frames: Sequence[np.ndarray], confidence: float | None = None
    ) -> list[Answer]:
        from cl_ray.models.shared.expert import predict_together

        def run(pairs: list[tuple[Any, np.ndarray]]) -> Sequence[Answer]:
            return predict_together([expert for expert, _ in pairs], [frame for _, frame in pairs])

        return in_groups(list(zip(experts, frames, strict=True)), lambda pair: id(pair[0].backbone), run)

    def export(self, expert: Any, graphs: "GraphFolder", name: str) -> Json:
        from cl_ray.models.shared.expert import export

        return export(expert, graphs, name)


def checked_backbone(base: Network, objects: Objects) -> Network:
    """Find out while planning, when nothing has been written."""
    try:
        objects.get(base.weights)
    except StoreError as error:
        raise StoreError(
            f"The store's backbone, {base.architecture['encoder']}, cannot be used: "
            f"{objects.location(base.weights, TENSORS)} is missing or corrupted. Restore it from a backup, "
            "or copy it from any store with the same expert.encoder, such as a new one."
        ) from error
    return base


def _parent_frames(spec: TrainSpec) -> int:
    return spec.parent.architecture["frames"] if spec.parent else 0
