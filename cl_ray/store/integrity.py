"""Whether a store still holds all that its revisions name."""

from cl_ray.core.errors import StoreError
from cl_ray.io import files
from cl_ray.store.objects import TENSORS
from cl_ray.store.records import Version
from cl_ray.store.store import Store


def missing_files(store: Store, version: Version) -> list[str]:
    """The locations of the version's tensor files that are gone. None is read: that is for `verify`."""
    locations = (store.objects.location(digest, TENSORS) for digest in sorted(version.tensor_files))
    return [location for location in locations if not files.exists(location)]


def whole_version(store: Store, digest: str) -> Version | None:
    """None if its record is damaged or any of its files is gone, so that it has to be learned again."""
    try:
        version = store.version(digest)
    except StoreError:
        return None
    return None if missing_files(store, version) else version
