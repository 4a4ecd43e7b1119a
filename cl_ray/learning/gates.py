"""What keeps a new version staged."""

from typing import Any

from cl_ray.core.hardware import CPU
from cl_ray.learning.steps import Plan
from cl_ray.metrics import headline
from cl_ray.store import Manifest, Version
from cl_ray.store.records import router_parts

MOST_DRAWN = 0.10
CLEARLY_WORSE = 2.0
"""Points of mIoU or mAP. Two seeds differ by about one."""

Drift = dict[str, dict[str, int]]


def routing_drift(plan: Plan, manifest: Manifest, version: Version) -> Drift | None:
    """For each other domain: its held-out `frames`, how many `changed` expert, and how many `version` has `drawn`.

    None where the router cannot tell without the old images.
    """
    domains = plan.store.live(manifest, "domain")
    others = [name for name, other in domains.items() if other.router_part and name != version.name]
    if not (version.router_part and others):
        return {}
    from cl_ray.models.routers import load_router

    routers = [
        load_router(manifest.router, plan.store.objects, router_parts(d), CPU)
        for d in (domains, {**domains, version.name: version})
    ]
    before, after = (router.held_out_choices() if router else None for router in routers)
    if not (before and after):
        return None
    moved = {name: after[name][after[name] != before[name]] for name in others}
    return {
        name: {
            "frames": len(after[name]),
            "changed": len(moved[name]),
            "drawn": int((moved[name] == version.name).sum()),
        }
        for name in others
    }


def reason_to_hold(plan: Plan, version: Version, drift: Drift | None) -> str | None:
    metrics: dict[str, Any] = version.metrics
    if (old := metrics.get("replaced")) is not None and (new := headline(metrics) or 0) < old - CLEARLY_WORSE:
        return f"it scores {new:.1f} where the live version scores {old:.1f} on the same frames"
    # Domains that one command learns together were chosen together, so they may share frames.
    earlier = plan.live("domain").keys() - {name for name, step in plan.steps.items() if not step.known}
    for name, counts in (drift or {}).items():
        if name in earlier and counts["drawn"] > MOST_DRAWN * counts["frames"]:
            return (
                f"it would draw {counts['drawn']} of {name}'s {counts['frames']} held-out frames away from their expert"
            )
    return None
