"""Every method: a function from a planner to the stages of its sequence."""

from collections.abc import Callable
from typing import NamedTuple

from cl_ray.core.errors import ConfigError, choices
from cl_ray.tasks.compare.methods import classes, domains
from cl_ray.tasks.compare.planning import MethodPlanner, Stage


class Method(NamedTuple):
    title: str
    sequence: Callable[[MethodPlanner], list[Stage]]
    about: str
    only: str | None = None
    """The one task that it suits."""


METHODS = {
    "domains": {
        "single_task": Method("Single task", domains.single_task, "An expert for each domain, told the domain."),
        "fine_tuning": Method("Fine-tuning", domains.fine_tuning, "One network, trained on each domain in turn."),
        "ilt": Method("ILT", domains.ilt, "Fine-tuning with a frozen encoder, and distillation.", "segmentation"),
        "replay": Method(
            "Replay", domains.replay, "Fine-tuning, with frames that the previous network labels.", "segmentation"
        ),
        "pss": Method("PSS", domains.pss, "A whole network for each domain, routed by autoencoders."),
        "default": Method("cl-ray", domains.default, "What add-domain learns from each domain in turn, as routed."),
        "default_given": Method("cl-ray, domain given", domains.default_given, "The same experts, told the domain."),
        "joint": Method("Joint training", domains.joint, "One network on all domains at once. It needs the old data."),
    },
    "classes": {
        "base": Method("Pretrained base", classes.base, "The detector as it came."),
        "fine_tuning": Method("Fine-tuning", classes.fine_tuning, "All layers, trained on the new data."),
        "ewc": Method("EWC", classes.ewc, "Fine-tuning that holds important weights still. It needs old data."),
        "lwf": Method("LwF", classes.lwf, "Fine-tuning that distils the base's answers on the new frames."),
        "second_head": Method("Second head", classes.second_head, "A new head on the frozen base, with no bridge."),
        "arc": Method("ARC", classes.arc, "A new head with the bridge and the veto, as published."),
        "default": Method("cl-ray", classes.default, "A specialist of the depth it needs, with fitted arbitration."),
        "joint": Method("Joint training", classes.joint, "All layers, on new and old data at once. It needs old data."),
    },
}


def select(of: str, task: str, asked: tuple[str, ...]) -> dict[str, Method]:
    suited = {name: method for name, method in METHODS[of].items() if method.only in (None, task)}
    for name in asked:
        if name not in suited:
            raise ConfigError(f"compare.methods: {name} is no method for {of} in {task}. {choices(name, suited)}")
    # Telling the default the domain costs no training, so it comes along.
    return {n: method for n, method in suited.items() if not asked or {n, n.removesuffix("_given")} & set(asked)}
