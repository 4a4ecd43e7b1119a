"""A command packed for a cluster, and unpacked there.

It travels as a file among the job's uploads: no shell reads it, and Ray, which logs each job's command line, never
sees a password in a URL.
"""

import io
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from cl_ray.config import Config, load_config, parse_overrides
from cl_ray.core.errors import ClRayError
from cl_ray.data.frames import is_stream
from cl_ray.distributed.runtime import connect
from cl_ray.distributed.visibility import nearest_folder, require_here, require_shared
from cl_ray.io import archives, files
from cl_ray.store import Store

REQUEST, CONFIG = "request.json", "config.yaml"
RESULT = "result| "
"""Ray merges a job's two outputs into one log. This marks the lines of standard output."""
_READ = ("data", "labels", "source", "negatives", "base_data", "expert", "base", "adopt")


@dataclass(frozen=True)
class Request:
    command: list[str]
    folder: str
    """Where it was typed."""
    read: list[str]
    written: str | None
    present: list[str]
    """The local paths among those, or the folders that will hold them, that exist where it was typed."""
    config: str | None = None
    """The argument that the uploaded config stands for."""

    @classmethod
    def pack(cls, command: Sequence[str], given: Mapping[str, Any], upload: Path) -> Self:
        """`given` is the command's arguments, parsed."""
        if given.get("address"):
            raise ClRayError("A submitted command runs on the cluster that it is sent to. Leave out its own --address.")
        if command[0] == "doctor":  # It has no paths.
            return cls(list(command), os.getcwd(), [], None, [])._saved(upload)
        overrides = given.get("overrides") or ()
        if given.get("config"):
            # `compare` keeps its work under --out, so its config need name no store.
            config = load_config(given["config"], overrides, {"store": given["out"]} if command[0] == "compare" else {})
            (upload / CONFIG).write_text(config.model_dump_json(exclude_unset=True), encoding="utf-8")
            read, store = _read_by(config), config.store
        else:
            settings = parse_overrides(overrides)
            weights = settings["expert"].get("weights") if isinstance(settings.get("expert"), dict) else None
            read, store = [*map(given.get, _READ), *map(settings.get, _READ), weights], given["store"]
        store = Store(store).location
        # A command that has an --out only reads the store.
        read, written = [*read, store], files.locate(given.get("out") or given.get("folder") or store)
        named = [path for path in read if isinstance(path, str) and not is_stream(path)]
        sources = [archives.split(files.locate(path))[0] for path in named]
        present = [path for path in sources if not files.is_remote(path) and os.path.exists(path)]
        present += [] if files.is_remote(written) else [nearest_folder(written)]
        return cls(list(command), os.getcwd(), sources, written, present, given.get("config"))._saved(upload)

    def _saved(self, upload: Path) -> Self:
        (upload / REQUEST).write_text(json.dumps(asdict(self)))
        return self


def _read_by(config: Config) -> list[Any]:
    domains = [config.domain(name) for name in config.domains]
    return [
        config.expert.weights,
        *(path for d in domains for path in (d.data, d.labels, d.base_data, d.adopt, d.expert.weights)),
        *(path for new in config.new_classes.values() for path in (new.data, new.labels, new.negatives, new.base_data)),
        *(path for unseen in config.compare.unseen.values() for path in (unseen.data, unseen.labels)),
        *config.compare.replay.values(),
        config.compare.old_data,
    ]


@contextmanager
def unpacked() -> Iterator[list[str]]:
    """On the cluster: the command to run, once every node is known to see its paths."""
    request = Request(**json.loads(Path(REQUEST).read_text()))
    command = list(request.command)
    if request.config:
        command[command.index(request.config, 1)] = os.path.abspath(CONFIG)
    require_here(request.present)
    results = io.StringIO()
    with connect():
        require_shared(request.read, filter(None, [request.written]))
        if os.path.isdir(request.folder):  # If not, no relative path has come this far.
            os.chdir(request.folder)
        try:
            with redirect_stdout(results):
                yield command
        finally:
            sys.stdout.writelines(f"{RESULT}{line}\n" for line in results.getvalue().splitlines())
