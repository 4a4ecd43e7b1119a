"""`cl_ray.export`: everything is built and checked in a scratch folder, and only then put in place."""

import json
import os
import re
import tempfile
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any

from cl_ray import files
from cl_ray.errors import ClRayError
from cl_ray.exporting.parts import BOX_LIMITS, write_expert, write_router
from cl_ray.exporting.runner.model import FORMAT, INDEX
from cl_ray.inference.model import Model
from cl_ray.inference.outputs import discard
from cl_ray.store import StoreLocation
from cl_ray.store.objects import checksum
from cl_ray.store.writing import write

RUNNER = (
    *(f"exporting/runner/{name}.py" for name in ("__init__", "__main__", "model", "detection")),
    *("experts/arc/arbitration.py", "experts/arc/verdict.py", "resizing.py", "results.py"),
)


def export(store: StoreLocation, out: str | os.PathLike[str]) -> dict[str, Any]:
    """Write the store's router and live experts as ONNX, and give what export.json says of them."""
    model, out = Model(store, "fp32"), files.locate(out)
    earlier = _earlier_files(out)
    with tempfile.TemporaryDirectory(prefix="cl-ray-export-") as scratch:
        index = _build(model, Path(scratch))
        _install(Path(scratch), index, out, earlier)
    return json.loads(json.dumps(index))


def _build(model: Model, folder: Path) -> dict[str, Any]:
    _copy_runner(folder / "runner")
    index = {
        "format": FORMAT,
        "task": model.task,
        "revision": model.manifest.revision,
        "image": "RGB, uint8, height x width x 3; each graph scales and normalises it",
        "router": write_router(model, folder),
        "fallback": model.routing.fallback,
        **({"boxes": BOX_LIMITS} if model.task == "detection" else {}),
        "domains": {domain: write_expert(model, domain, folder) for domain in model.domains},
    }
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return index | {"files": {path.relative_to(folder).as_posix(): checksum(path.read_bytes()) for path in paths}}


def _copy_runner(folder: Path) -> None:
    """The product's own modules, side by side, with their imports of one another made relative."""
    folder.mkdir()
    for module in RUNNER:
        source = resources.files("cl_ray").joinpath(module).read_text("utf-8")
        (folder / PurePosixPath(module).name).write_text(re.sub(r"from cl_ray(\.\w+)*\.", "from .", source), "utf-8")


def _earlier_files(out: str) -> dict[str, str]:
    """The checksums of the export that is in `out`, if there is one."""
    if files.is_file(out):
        raise ClRayError(f"{out} is a file. --out takes a folder.")
    if not files.exists(location := f"{out}/{INDEX}"):
        return {}
    try:
        listed = json.loads(files.read_bytes(location))["files"]
        return {name: digest for name, digest in listed.items() if ".." not in PurePosixPath(name).parts}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ClRayError(f"{location} is not from `cl-ray export`. Choose another --out.") from None


def _install(scratch: Path, index: dict[str, Any], out: str, earlier: dict[str, str]) -> None:
    """Only files that are as an export wrote them are ever replaced or deleted."""
    new = index["files"]
    present = {
        name: checksum(files.read_bytes(f"{out}/{name}")) for name in new | earlier if files.exists(f"{out}/{name}")
    }
    for name in sorted(new.keys() & present):
        if present[name] not in (new[name], earlier.get(name)):
            raise ClRayError(f"{out}/{name} is not as `cl-ray export` wrote it. Move it, or choose another --out.")
    for name in new:
        write(f"{out}/{name}", (scratch / name).read_bytes())
    write(f"{out}/{INDEX}", json.dumps(index, indent=1, ensure_ascii=False).encode())
    for name in present.keys() - new.keys():
        if present[name] == earlier[name]:
            discard(f"{out}/{name}")
