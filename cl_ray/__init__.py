"""Continual learning for road-scene perception, on Ray.

Each name is imported when first used, so that the command line starts at once and prediction never loads Ray.
"""

import os
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cl_ray.distributed.discover import discover as discover
    from cl_ray.distributed.doctor import doctor as doctor
    from cl_ray.distributed.experiments import compare as compare
    from cl_ray.distributed.experiments import tune as tune
    from cl_ray.distributed.learning import add_class as add_class
    from cl_ray.distributed.learning import add_domain as add_domain
    from cl_ray.distributed.learning import train as train
    from cl_ray.distributed.predict import predict as predict
    from cl_ray.inference.model import Model
    from cl_ray.serving.command import serve as serve
    from cl_ray.tasks.evaluate.command import evaluate as evaluate
    from cl_ray.tasks.export import export as export
    from cl_ray.tasks.footage.sample import sample as sample

    load = Model

# By default torch's idle threads spin for milliseconds, which slows jobs that share cores many times over.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
# ONNX Runtime reports usage unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_PUBLIC = {
    "load": "inference.model:Model",
    "Model": "inference.model:Model",
    "train": "distributed.learning:train",
    "add_domain": "distributed.learning:add_domain",
    "add_class": "distributed.learning:add_class",
    "tune": "distributed.experiments:tune",
    "evaluate": "tasks.evaluate.command:evaluate",
    "compare": "distributed.experiments:compare",
    "predict": "distributed.predict:predict",
    "sample": "tasks.footage.sample:sample",
    "discover": "distributed.discover:discover",
    "serve": "serving.command:serve",
    "export": "tasks.export:export",
    "doctor": "distributed.doctor:doctor",
    "describe": "store.listing:describe",
    "history": "store.listing:history",
    "promote": "store.changes:promote",
    "rollback": "store.changes:rollback",
    "remove": "store.changes:remove",
    "verify": "store.integrity:verify",
    "gc": "store.gc:gc",
    "Detection": "core.results:Detection",
    "Prediction": "core.results:Prediction",
    "Route": "core.results:Route",
    "Outcome": "learning.learn:Outcome",
    "LearningFailed": "learning.learn:LearningFailed",
    "ClRayError": "core.errors:ClRayError",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'cl_ray' has no attribute {name!r}")
    return pkgutil.resolve_name(f"cl_ray.{_PUBLIC[name]}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_PUBLIC})
