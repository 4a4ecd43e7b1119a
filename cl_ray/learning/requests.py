"""`add-domain` and `add-class`, as the config that would say the same."""

from typing import Any

from cl_ray.config import Config, DataOptions, DataSpec, Domain, NewClass, load_config, merge, validate
from cl_ray.core.errors import DataError
from cl_ray.data import open_dataset
from cl_ray.models.kinds import kind_named
from cl_ray.store import Store, StoreLocation, Version

_SHARED = {*DataOptions.model_fields, "expert", "train", "router", "specialist"}


def defaults_of(config: Config) -> dict[str, Any]:
    """What a store remembers of a config, so that `add-domain` need not be told it again."""
    defaults = config.model_dump(mode="json", include=_SHARED - {"format", "select"}, exclude_unset=True)
    defaults.get("expert", {}).pop("weights", None)
    return defaults


def domain_config(
    store: StoreLocation, name: str, given: dict[str, Any], extend: bool = False
) -> tuple[Config, dict[str, Any] | None]:
    """The config, and the defaults to record if the store has none yet. `given` holds `data` and the user's keys."""
    opened = Store(store)
    stored = opened.manifest().defaults if opened.exists() else {}
    if extend and (live := _live(opened, name)):
        stored = {**stored, **_own_options(live), "expert": live.settings.get("expert", {})}
    own = {key: given.pop(key) for key in Domain.model_fields.keys() - _SHARED if key in given}
    inherited = {key: value for key, value in stored.items() if key not in DataOptions.model_fields}
    if "arch" in given.get("expert", {}):
        expert = inherited.get("expert", {})
        expert.pop("options", None)
        if kind_named(expert.get("arch")) is not kind_named(given["expert"]["arch"]):
            expert.pop("encoder", None)
    inherited |= inherited_data_options(stored, {"data": own["data"], **given})
    config = load_config({**merge(inherited, given), "store": store, "domains": {name: own}})
    return config, None if stored else defaults_of(config)


def class_config(store: StoreLocation, name: str, given: dict[str, Any], extend: bool = False) -> Config:
    if extend and "data" in given and (live := _live(Store(store), name)):
        given = merge(inherited_data_options(_own_options(live), given), given)
    own = {key: given.pop(key) for key in NewClass.model_fields.keys() - {"train", "specialist"} if key in given}
    return load_config({**given, "store": store, "new_classes": {name: own}})


def _live(store: Store, name: str) -> Version | None:
    entry = store.manifest().entries.get(name) if store.exists() else None
    return store.version(entry.live) if entry and entry.live else None


def _own_options(version: Version) -> dict[str, Any]:
    """How a version's data was read. Further data of that name is read in the same way."""
    return {key: value for key, value in version.source.items() if key in _SHARED - {"format", "select"}}


def inherited_data_options(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The store's way of reading masks, unless this dataset has classes of its own."""
    options = {key: value for key, value in stored.items() if key in DataOptions.model_fields}
    spec = validate(DataSpec, {key: value for key, value in given.items() if key in DataSpec.model_fields})
    try:
        classes = spec.classes or (options and open_dataset(spec, unnamed=True).classes)
    except DataError:
        return options
    if not classes or list(classes) == options.get("classes"):
        return options
    # Among other classes, an inherited value could silently hide one of them.
    beyond = [value for value in options.get("ignore") or () if spec.classes and value >= len(classes)]
    return {"ignore": beyond} if beyond else {}
