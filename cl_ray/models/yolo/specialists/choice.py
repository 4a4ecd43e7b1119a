"""Choosing between checking the crops of boxes that there already are, and training a specialist."""

from cl_ray.core.errors import DataError
from cl_ray.core.hardware import CPU
from cl_ray.models.yolo.arbitration import Arbitration
from cl_ray.models.yolo.specialists.spec import Method, SpecialistSpec
from cl_ray.store import Objects

ENOUGH_TO_TRAIN = 100
"""From so many pictures, a specialist boxes a class better than the base does."""
ENOUGH_COVERAGE = 0.6
PROBE_FRAMES = 24


def choose_method(spec: SpecialistSpec, objects: Objects) -> Method:
    asked = spec.specialist.method
    if not len(spec.pictures):
        return "crops"
    is_free = spec.has_crop_check and spec.specialist.depth == "auto" and len(spec.pictures) < ENOUGH_TO_TRAIN
    if asked == "trained" or (asked == "auto" and not is_free):
        return "trained"
    if spec.extended and all(Arbitration.from_json(spec.extended.network.arbitration).look_alikes.values()):
        return "crops"  # The pictures that someone adds are often the few that the base has trouble with.
    from cl_ray.models.yolo.survey import survey

    resemblances = survey(spec.base, objects, CPU, spec.pictures, PROBE_FRAMES)
    if asked == "auto":
        return "crops" if min(each.coverage for each in resemblances.values()) >= ENOUGH_COVERAGE else "trained"
    if unseen := [label for label, resemblance in resemblances.items() if not resemblance.look_alikes]:
        raise DataError(
            f"The base puts no box on {unseen[0]}, so there are no crops to check. Set specialist.method=trained."
        )
    return "crops"
