"""Which domains share a deployment, and how much of a GPU each of its replicas reserves."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress

from cl_ray.config.serve import ServeSettings
from cl_ray.core.errors import ClRayError
from cl_ray.models.kinds import kind_of
from cl_ray.serving.messages import Group, Recipe
from cl_ray.store import Manifest, Store
from cl_ray.store.records import digest_of

ROOM_ON_ONE_GPU = 16
"""Deployments. A lone GPU has no other to spread to, so shares can be small from the start."""


def recipes_of(manifest: Manifest) -> list[Recipe]:
    """One for each live domain."""
    live = [(name, entry.kind, entry.live) for name, entry in sorted(manifest.entries.items()) if entry.live]
    classes = tuple(digest for _, kind, digest in live if kind == "class")
    return [Recipe(name, digest, classes) for name, kind, digest in live if kind == "domain"]


def bases_of(store: Store, recipes: Collection[Recipe]) -> dict[Recipe, str | None]:
    """A digest of the frozen network that each expert can share. None for a whole network."""
    bases: dict[Recipe, str | None] = dict.fromkeys(recipes)
    for recipe in recipes:
        # A version that cannot be read gets a deployment of its own, which reports the cause.
        with suppress(ClRayError, OSError):
            network = store.version(recipe.digest).networks[0]
            if base := kind_of(network).base_of(network):
                bases[recipe] = digest_of(base.model_dump(mode="json"))
    return bases


def place(
    bases: Mapping[Recipe, str | None],
    settings: ServeSettings,
    *,
    running: Collection[Group] = (),
    gpus: float = 0,
    setup: str = "",
) -> dict[Recipe, Group]:
    """The group that should run each recipe, on a cluster with `gpus`. A change of `setup` replaces every group."""
    sharing = {recipe: base for recipe, base in bases.items() if base and recipe.domain not in settings.dedicated}
    crowds, running_keys = Counter(sharing.values()), {group.key for group in running}
    identities: dict[Recipe, tuple[str | None, str]] = {}
    for recipe, base in bases.items():
        shared_key = digest_of([setup, base])
        # Domains that share go on sharing when others leave, so that a removal starts nothing.
        if recipe in sharing and (crowds[sharing[recipe]] >= settings.share_from or shared_key in running_keys):
            identities[recipe] = None, shared_key
        else:
            # Each version of a whole network gets new replicas, so that the old one's memory is given back.
            identities[recipe] = recipe.domain, digest_of([setup, recipe.domain, base or recipe.digest])

    share = settings.gpus
    if share is None:
        share = gpu_share(gpus, len(set(identities.values())), settings.max_replicas)
    # A group is replaced only to make room. No GPU at all may be a node that is being replaced.
    kept = {group.key: group for group in running if group.gpus <= share or not share}
    return {recipe: kept.get(key) or Group(domain, key, share) for recipe, (domain, key) in identities.items()}


def gpu_share(gpus: float, groups: int, max_replicas: int) -> float:
    """The largest share, in whole percent, with which every group can grow to its limit and then be replaced.

    Room is planned for the next power of two, so shares shrink only when the number of groups has doubled.
    """
    if not (gpus and groups):
        return 0
    planned = max(2 ** math.ceil(math.log2(groups)), ROOM_ON_ONE_GPU if gpus <= 1 else 1)
    return max(100 // math.ceil(planned * (max_replicas + 1) / gpus), 1) / 100
