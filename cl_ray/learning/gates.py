"""What keeps a new version staged."""

from collections import Counter
from typing import Any

from cl_ray.core.hardware import CPU
from cl_ray.learning.steps import EXTENSION, Plan
from cl_ray.metrics import headline
from cl_ray.models.base import PoolingKind
from cl_ray.models.kinds import kind_of
from cl_ray.store import Manifest, Objects, Version
from cl_ray.store.integrity import whole_version
from cl_ray.store.records import router_parts

MOST_MOVED = 0.10
"""Of a domain's frames, to experts whose quality on them is not known."""
CLEARLY_WORSE = 2.0
"""Points of mIoU or mAP. Two seeds differ by about one."""

Drift = dict[str, dict[str, Any]]


def routing_drift(plan: Plan, manifest: Manifest, version: Version) -> Drift | None:
    """For each other domain: its held-out `frames`, how many `changed` expert, and how many `version` has `drawn`.

    Where the stored statistics can tell, also the `loss` in points that the changes cost it, and how many of the
    changes that estimate has `covered`. None where the router cannot tell without the old images.
    """
    live = {name: entry.live for name, entry in manifest.entries.items() if entry.live and entry.kind == "domain"}
    domains = {name: whole for name, digest in sorted(live.items()) if (whole := whole_version(plan.store, digest))}
    others = [name for name, other in domains.items() if other.router_part and name != version.name]
    if not (version.router_part and others):
        return {}
    from cl_ray.models.routers import load_router

    objects, changed = plan.store.objects, {**domains, version.name: version}
    routers = [load_router(manifest.router, objects, router_parts(each), CPU) for each in (domains, changed)]
    before, after = (router.held_out_choices() if router else None for router in routers)
    if not (before and after):
        return None
    drift: Drift = {}
    for name in others:
        moves = Counter((old, new) for old, new in zip(before[name], after[name], strict=True) if old != new)
        drawn = sum(count for (_, new), count in moves.items() if new == version.name)
        drift[name] = {"frames": len(after[name]), "changed": moves.total(), "drawn": drawn}
        costs = {move: _cost(domains[name], domains[move[0]], changed[move[1]], objects) for move in moves}
        if known := {move: cost for move, cost in costs.items() if cost is not None}:
            loss = sum(cost * moves[move] for move, cost in known.items()) / len(after[name])
            drift[name] |= {"loss": round(loss, 2), "covered": sum(moves[move] for move in known)}
    return drift


def _cost(domain: Version, old: Version, new: Version, objects: Objects) -> float | None:
    """The points that the domain's frames lose by going to the `new` expert in place of the `old` one."""
    kind = kind_of(domain.networks[0])
    if not isinstance(kind, PoolingKind):
        return None
    before, after = (kind.estimate_loss(domain, expert, objects) for expert in (old, new))
    return None if before is None or after is None else after - before


def reason_to_hold(plan: Plan, version: Version, drift: Drift | None) -> str | None:
    if (live := plan.live(version.kind).get(version.name)) and (reason := _what_it_forgets(plan, live, version)):
        return reason
    metrics: dict[str, Any] = version.metrics
    new = metrics["change"]["after"] if "change" in metrics else headline(metrics) or 0
    if (old := metrics.get("replaced")) is not None and new < old - CLEARLY_WORSE:
        return f"it scores {new:.1f} where the live version scores {old:.1f} on the same frames"
    # Domains that one command learns together were chosen together, so they may share frames.
    earlier = plan.live("domain").keys() - {name for name, step in plan.steps.items() if not step.known}
    for name, counts in ((name, counts) for name, counts in (drift or {}).items() if name in earlier):
        moved = f"{counts['changed']} of {name}'s {counts['frames']} held-out frames"
        if counts.get("loss", 0) > CLEARLY_WORSE:
            return f"it would send {moved} to other experts, which would cost {name} about {counts['loss']:.1f} points"
        if counts["changed"] - counts.get("covered", 0) > MOST_MOVED * counts["frames"]:
            return f"it would draw {moved} away from their expert"
    return None


def _what_it_forgets(plan: Plan, live: Version, version: Version) -> str | None:
    """Frames that only the live version has learned may no longer exist anywhere else."""
    lacks_extension = any(key.startswith(EXTENSION) and key not in version.inputs for key in live.inputs)
    if lacks_extension and version.inputs.get("data") == live.inputs.get("data"):
        return "it lacks what --extend has added to the live version"
    before, after = (len(plan.store.trained_on(each) or ()) for each in (live, version))
    if 0 < after < before and "replaced" not in version.metrics:
        return f"it has learned {after} frames where the live version has {before}. To add frames, use --extend"
    return None
