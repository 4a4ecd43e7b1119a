"""`cl_ray.export`: everything is built and checked in a scratch folder, and only then put in place."""

import json
import os
import re
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any

from cl_ray.core.boxes import LIMITS
from cl_ray.core.errors import ClRayError
from cl_ray.graphs.tracing import GraphFolder, OnnxFiles, free_sizes
from cl_ray.inference.experts import write_expert
from cl_ray.inference.model import Model
from cl_ray.inference.runner.model import FORMAT, INDEX, UNFINISHED
from cl_ray.io import files
from cl_ray.io.scratch import scratch_folder
from cl_ray.io.writing import discard, require_folder, write
from cl_ray.models.base import Json
from cl_ray.store import StoreLocation
from cl_ray.store.objects import checksum

RUNNER = (
    *(f"inference/runner/{name}.py" for name in ("__init__", "__main__", "model", "experts", "detection")),
    *(f"models/yolo/{name}.py" for name in ("arbitration", "specialists/verdict")),
    *(f"core/{name}.py" for name in ("boxes", "depth", "names", "resizing", "results")),
)


def export(store: StoreLocation, out: str | os.PathLike[str]) -> dict[str, Any]:
    """Write a store's router and live experts as ONNX, with a runner that needs no torch.

    Args:
        store: The store's folder or URI.
        out: A folder or URI. An earlier export there is replaced.

    Returns:
        What export.json says: each graph, and how to feed and read it.

    Example:
        >>> list(cl_ray.export("runs/roads", "export")["domains"])
        ['day', 'night']
    """
    model, out = Model(store, "fp32", device="cpu", backend="torch"), files.locate(out)
    earlier = _earlier_files(out)
    with scratch_folder() as scratch:
        index = _build(model, scratch)
        _install(scratch, index, out, earlier)
    return json.loads(json.dumps(index))


def _build(model: Model, folder: Path) -> dict[str, Any]:
    _copy_runner(folder / "runner")
    graphs = GraphFolder(OnnxFiles(folder))
    index = {
        "format": FORMAT,
        "task": model.task,
        "revision": model.manifest.revision,
        "image": "RGB, uint8, height x width x 3; each graph scales and normalises it",
        "router": _write_router(model, graphs),
        "fallback": model.routing.fallback,
        **({"boxes": LIMITS} if model.task == "detection" else {}),
        "domains": {domain: _write_expert(model, domain, graphs) for domain in model.domains},
    }
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return index | {"files": {path.relative_to(folder).as_posix(): checksum(path.read_bytes()) for path in paths}}


def _write_router(model: Model, graphs: GraphFolder) -> Json | None:
    if (router := model.routing.router) is None:
        return None
    graph, size = router.graph()
    file = graphs.write("router.onnx", graph, [size] if size else free_sizes(), {"distances": ()})
    thresholds = dict(zip(router.domains, router.thresholds.tolist(), strict=True))
    return {"kind": model.manifest.router.kind, "file": file, "size": size, "thresholds": thresholds}


def _write_expert(model: Model, domain: str, graphs: GraphFolder) -> Json:
    version, classes = model.domains[domain], list(model.new_classes.values())
    return {"version": version.id, **write_expert(version.networks[0], classes, model.store.objects, graphs, domain)}


def _copy_runner(folder: Path) -> None:
    """The product's own modules, side by side, with their imports of one another made relative."""
    folder.mkdir()
    for module in RUNNER:
        source = resources.files("cl_ray").joinpath(module).read_text("utf-8")
        (folder / PurePosixPath(module).name).write_text(re.sub(r"from cl_ray(\.\w+)*\.", "from .", source), "utf-8")


def _earlier_files(out: str) -> dict[str, set[str]]:
    """For each file of the export that is in `out`, the checksums that it may have. An unfinished one has several."""
    require_folder(out)
    if not files.exists(location := f"{out}/{INDEX}"):
        return {}
    try:
        listed = json.loads(files.read_bytes(location))["files"]
        return {
            name: {digests} if isinstance(digests, str) else set(digests)
            for name, digests in listed.items()
            if ".." not in PurePosixPath(name).parts
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ClRayError(f"{location} is not from `cl-ray export`. Choose another --out.") from None


def _install(scratch: Path, index: dict[str, Any], out: str, earlier: dict[str, set[str]]) -> None:
    """Only files that are as an export wrote them are ever replaced or deleted.

    Meanwhile the index says that the export is unfinished. Every runner refuses that, and the next export resumes it.
    """
    new = index["files"]
    ours = earlier | {name: earlier.get(name, set()) | {digest} for name, digest in new.items()}
    present = {name: checksum(files.read_bytes(f"{out}/{name}")) for name in ours if files.exists(f"{out}/{name}")}
    for name in sorted(new.keys() & present):
        if present[name] not in ours[name]:
            raise ClRayError(f"{out}/{name} is not as `cl-ray export` wrote it. Move it, or choose another --out.")
    _write_index(out, {"format": UNFINISHED, "files": {name: sorted(digests) for name, digests in ours.items()}})
    for name, digest in new.items():
        if present.get(name) != digest:
            write(f"{out}/{name}", (scratch / name).read_bytes())
    for name in present.keys() - new.keys():
        if present[name] in ours[name]:
            discard(f"{out}/{name}")
    _write_index(out, index)


def _write_index(out: str, index: dict[str, Any]) -> None:
    write(f"{out}/{INDEX}", json.dumps(index, indent=1, ensure_ascii=False).encode())
