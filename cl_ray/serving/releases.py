"""What is in service, noted in Ray's key-value store so that a new reconciler or replica can carry on with it."""

from dataclasses import dataclass

from pydantic import TypeAdapter
from ray.experimental import internal_kv

from cl_ray.serving.messages import Release

_RELEASES = TypeAdapter(dict[str, Release])


@dataclass(frozen=True)
class SavedReleases:
    key: str

    def read(self) -> dict[str, Release]:
        return _RELEASES.validate_json(internal_kv._internal_kv_get(self.key) or "{}")

    def write(self, releases: dict[str, Release]) -> None:
        internal_kv._internal_kv_put(self.key, _RELEASES.dump_json(releases))
