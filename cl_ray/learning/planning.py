"""Deciding all that a command will do. It reads and checks everything, and writes nothing."""

from contextlib import suppress
from dataclasses import replace

from cl_ray.config import Config, Domain, Task
from cl_ray.core.errors import ConfigError, DataError
from cl_ray.data import NoLabels, open_dataset
from cl_ray.io import files
from cl_ray.learning.classes import plan_base, plan_class
from cl_ray.learning.domains import read_domain
from cl_ray.learning.experts import parents_first, plan_experts
from cl_ray.learning.mask_classes import plan_mask_class
from cl_ray.learning.steps import Plan, Step, is_gone
from cl_ray.models.kinds import kind_named
from cl_ray.store import Manifest, Store
from cl_ray.store.objects import Pending


def empty_plan(config: Config, extend: bool = False) -> Plan:
    store = Store(config.store)
    store.require_writable()
    if not (config.domains or config.new_classes):
        raise ConfigError("There is nothing to learn: the config lists no domains and no new_classes.")
    if files.is_file(store.location):
        raise ConfigError(f"store: {store} is a file. Give a folder.")
    objects = Pending(store.objects.folder)
    manifest = store.manifest() if store.exists() else _first_manifest(config, objects)
    _check_against(manifest, config, store)
    return Plan(config, store, manifest, objects, extend=extend)


@files.listing_once()
def make_plan(config: Config, extend: bool = False) -> Plan:
    plan = empty_plan(config, extend)
    for name in parents_first({name: domain.init for name, domain in config.domains.items()}):
        plan.steps[name] = read_domain(plan, name)
    plan_experts(plan)
    if plan.manifest.task == "detection" and (base := plan_base(plan)):
        plan.steps[base.name] = base
    for name in config.new_classes:
        plan.steps[name] = (plan_class if plan.manifest.task == "detection" else plan_mask_class)(plan, name)
    return plan


def plan_domain(plan: Plan, name: str) -> Step:
    """One domain alone, as `add-domain` plans it."""
    alone = replace(plan, steps={name: read_domain(plan, name)})
    plan_experts(alone)
    return alone.steps[name]


def _first_manifest(config: Config, objects: Pending) -> Manifest:
    task = task_of(config)
    from cl_ray.models.routers import router_class

    return Manifest(task=task, router=router_class(config.router.kind).create(objects))


def task_of(config: Config) -> Task:
    """The task of a new store."""
    if config.task:
        return config.task
    domain = config.domain(next(iter(config.domains))) if config.domains else None
    if not domain or domain.expert.weights:
        return "detection"
    if kind := kind_named(domain.expert.arch):
        return kind.task
    if config.new_classes:
        return "segmentation" if _has_masks_alone(domain) else "detection"
    if domain.adopt:
        # The start of a checkpoint is its pickle, which names the classes that it holds.
        is_yolo = "/" not in domain.adopt
        if files.is_file(domain.adopt):
            with files.stream(domain.adopt) as file:
                is_yolo = b"ultralytics.nn" in file.read(2**16)
        return "detection" if is_yolo else "segmentation"
    if domain.expert.arch or is_gone(domain.data):
        return "segmentation"
    try:
        return open_dataset(domain).task or "segmentation"
    except NoLabels:
        return "segmentation"


def _has_masks_alone(domain: Domain) -> bool:
    def opens_for(task: Task) -> bool:
        with suppress(DataError):
            return bool(open_dataset(domain, task))
        return False

    return not opens_for("detection") and opens_for("segmentation")


def _check_against(manifest: Manifest, config: Config, store: Store) -> None:
    if config.task not in (None, manifest.task):
        raise ConfigError(f"{store} is for {manifest.task}, but this asks for {config.task}. Use another store.")
    if "kind" in config.router.model_fields_set and config.router.kind != manifest.router.kind:
        raise ConfigError(
            f"{store} routes by {manifest.router.kind}, and keeps its router for life. "
            f"Use another store for router.kind={config.router.kind}."
        )
    for kind, names in (("domain", config.domains), ("class", config.new_classes)):
        for name in names:
            if (entry := manifest.entries.get(name)) and entry.kind != kind:
                raise ConfigError(f"{name} already names a {entry.kind} in {store}. Choose another name.")
