"""`add-domain` and `add-class`, as the config that would say the same."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cl_ray.config import Config, DataOptions, DataSpec, Domain, NewClass, load_config, merge, validate
from cl_ray.core.errors import DataError
from cl_ray.core.names import index_of
from cl_ray.data import Dataset, open_dataset
from cl_ray.data.classes import background_of
from cl_ray.models.kinds import kind_for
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
    """The config, and the defaults to record if the store is new. `given` holds `data` and the user's keys."""
    opened = Store(store)
    stored = opened.manifest().defaults if opened.exists() else {}
    if extend and (live := _live(opened, name)):
        stored = {**stored, **_own_options(live), "expert": live.settings.get("expert", {})}
        given = _with_names_of(live, given)
    is_segmentation = opened.exists() and opened.manifest().task == "segmentation"
    known = _classes_in_service(opened) if is_segmentation else ()
    own = {key: given.pop(key) for key in Domain.model_fields.keys() - _SHARED if key in given}
    inherited = {key: value for key, value in stored.items() if key not in DataOptions.model_fields}
    if (arch := given.get("expert", {}).get("arch")) and (expert := inherited.get("expert")):
        task = opened.manifest().task
        before, asked = (kind_for(validate(Domain, {"data": ".", "expert": e}), task) for e in (expert, {"arch": arch}))
        if before is not asked:
            expert.pop("encoder", None)
        expert.pop("options", None)
    inherited |= inherited_data_options(stored, {**own, **given}, known)
    config = load_config({**merge(inherited, given), "store": store, "domains": {name: own}})
    return config, None if opened.exists() and opened.manifest().entries else defaults_of(config)


def class_config(store: StoreLocation, name: str, given: dict[str, Any], extend: bool = False) -> Config:
    if extend and "data" in given and (live := _live(Store(store), name)):
        given = _with_names_of(live, given)
        given = merge(inherited_data_options(_own_options(live), given), given)
    own = {key: given.pop(key) for key in NewClass.model_fields.keys() - {"train", "specialist"} if key in given}
    return load_config({**given, "store": store, "new_classes": {name: own}})


def _live(store: Store, name: str) -> Version | None:
    entry = store.manifest().entries.get(name) if store.exists() else None
    return store.version(entry.live) if entry and entry.live else None


def _own_options(version: Version) -> dict[str, Any]:
    """How a version's data was read. Further data of that name is read in the same way."""
    return {key: value for key, value in version.source.items() if key in _SHARED - {"format", "select"}}


def _with_names_of(version: Version, given: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in applicable_names(version.source, given).items() if value} | given


def own_classes(given: dict[str, Any]) -> tuple[str, ...] | None:
    """The classes of a dataset under these options alone. None if it cannot be opened with them."""
    with suppress(DataError):
        return open_dataset(_data_spec(given), unnamed=True).classes
    return None


def applicable_names(recorded: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Of one dataset's `rename` and `keep`, the parts that concern the classes that another names for itself."""
    if not (own := (recorded.get("rename") or recorded.get("keep")) and own_classes(given)):
        return {}
    rename = {old: new for old, new in (recorded.get("rename") or {}).items() if old in own}
    keep = [name for name in recorded.get("keep") or () if name in {rename.get(each, each) for each in own}]
    return {"rename": rename or None, "keep": keep or None}


def _data_spec(given: dict[str, Any]) -> DataSpec:
    return validate(DataSpec, {key: value for key, value in given.items() if key in DataSpec.model_fields})


def _classes_in_service(store: Store) -> list[str]:
    domains = store.live(store.manifest(), "domain").values() if store.exists() else ()
    return list(dict.fromkeys(name for version in domains for name in version.networks[0].classes))


def inherited_data_options(stored: dict[str, Any], given: dict[str, Any], known: Sequence[str] = ()) -> dict[str, Any]:
    """The data options that a dataset takes from its store. `known` are the classes of the store's experts.

    A dataset with the store's classes, or with no names for them, is read as the store's was. Any other is read by
    its own names alone, since an inherited value could hide one of its classes.
    """
    options = {key: value for key, value in stored.items() if key in DataOptions.model_fields}
    spec = _data_spec(given)
    masks, known = bool(known), known or options.get("keep") or options.get("classes") or ()
    if spec.classes:
        classes = spec.classes
    else:
        try:
            dataset = open_dataset(spec, "segmentation" if masks else None, unnamed=True) if options or known else None
        except DataError:
            return options
        classes = dataset.classes if dataset else ()
        if dataset and not spec.keep and (matched := _without_unpainted(dataset, known)):
            # `classes` is read before `rename`, and `keep` after it.
            return {"keep": [name for name in matched if name in classes]} if spec.rename else {"classes": matched}
    if not classes or list(classes) == options.get("classes"):
        return options
    beyond = [value for value in options.get("ignore") or () if spec.classes and value >= len(classes)]
    return {"ignore": beyond} if beyond else {}


def _without_unpainted(dataset: Dataset, known: Sequence[str]) -> list[str] | None:
    """Labelling tools call whatever nobody painted `background`. A store without such a class leaves it unlabelled."""
    painted = [name for name in dataset.classes if name != dataset.unpainted]
    further = [name for name in painted if index_of(name, known) is None]
    if not dataset.unpainted or background_of(known) or further == painted:
        return None
    # The store's other classes stay, so that the expert can learn them from the other domains.
    places = (index_of(name, painted) for name in known)
    return [name if place is None else painted[place] for name, place in zip(known, places, strict=True)] + further
