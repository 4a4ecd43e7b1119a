"""The job that learns a domain's expert."""

import pkgutil
from collections.abc import Callable

from cl_ray.evaluation.metrics import headline
from cl_ray.evaluation.scoring import score_expert
from cl_ray.experts import TRAINERS, load_expert
from cl_ray.store import Network, Objects
from cl_ray.store.objects import Pending
from cl_ray.training.jobs import Result, Session
from cl_ray.training.lesson import Lesson, Split


def learn_expert(
    session: Session, kind: str, lesson: Lesson, start: Result | None = None, rival: Network | None = None
) -> Result:
    """`start` is the result that holds the network to start from."""
    parent = Network.model_validate(start["network"]) if start else None
    network, facts = pkgutil.resolve_name(TRAINERS[kind])(session, lesson, parent)
    return {**assess(session, network, lesson.validation, rival), "facts": facts} if session.rank == 0 else {}


def assess(session: Session, network: Network, validation: Split | None, rival: Network | None = None) -> Result:
    """Score a network, and on the same frames the `rival` that it would replace."""
    objects = session.store.objects
    metrics = score_expert(load_expert(network, objects), validation) if validation else {}
    if rival and validation:
        metrics["replaced"] = headline(score_expert(load_expert(rival, objects), validation))
    return {"network": network.model_dump(mode="json"), "metrics": metrics}


def interim_score(save: Callable[[Objects], Network], objects: Objects, split: Split) -> float:
    """Score a network in training as it would be served. Nothing is written."""
    scratch = Pending(objects.folder)
    return headline(score_expert(load_expert(save(scratch), scratch), split)) or 0.0
