"""The whole config file."""

from typing import Any, Self, TypeVar

from pydantic import model_validator

from cl_ray.config.base import Location, Name, Task
from cl_ray.config.compare import CompareSettings
from cl_ray.config.data import DataOptions
from cl_ray.config.learning import Domain, ExpertSettings, NewClass, RouterSettings, TrainSettings
from cl_ray.config.resources import Resources
from cl_ray.config.serve import ServeSettings
from cl_ray.config.specialists import SpecialistSettings
from cl_ray.config.tune import TuneSettings

_Entry = TypeVar("_Entry", Domain, NewClass)
_ALTERNATIVES = {"steps": "epochs", "epochs": "steps"}
_MAPPINGS = {"colors", "rename", "select"}


class Config(DataOptions):
    """Data options, `expert` and `train` at this level are defaults for every domain."""

    store: Location
    """The folder or URI that holds what is learned."""
    task: Task | None = None
    """Default: the store's, or what the data is labelled for."""
    data_root: Location | None = None
    """What the file's data paths are relative to. Default: the file's folder."""
    domains: dict[Name, Domain] = {}
    """The driving conditions."""
    new_classes: dict[Name, NewClass] = {}
    """Classes to add to a detector."""
    expert: ExpertSettings = ExpertSettings()
    router: RouterSettings = RouterSettings()
    specialist: SpecialistSettings = SpecialistSettings()
    train: TrainSettings = TrainSettings()
    resources: Resources = Resources()
    serve: ServeSettings = ServeSettings()
    tune: TuneSettings = TuneSettings()
    compare: CompareSettings = CompareSettings()

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        if both := self.domains.keys() & self.new_classes.keys():
            raise ValueError(f"{min(both)} names both a domain and a class; they share one namespace")
        if reserved := self.domains.keys() & {"pretrained", "nearest"}:
            raise ValueError(f"{min(reserved)} is a value of init, so it cannot name a domain")
        return self

    def domain(self, name: str) -> Domain:
        """A domain with the file's defaults filled in."""
        return self._with_defaults(self.domains[name], {*DataOptions.model_fields, "expert", "train"})

    def new_class(self, name: str) -> NewClass:
        """A class with the file's defaults filled in. The file's data options describe its domains, so stay out."""
        return self._with_defaults(self.new_classes[name], {"specialist", "train"})

    def _with_defaults(self, entry: _Entry, keys: set[str]) -> _Entry:
        defaults = self.model_dump(include=keys, exclude_unset=True)
        return entry.model_validate(merge(defaults, entry.model_dump(exclude_unset=True)))


def merge(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Lay `given` over `defaults`, section by section. A mapping of the user's own is replaced whole."""
    merged = {key: value for key, value in defaults.items() if not given.get(_ALTERNATIVES.get(key, ""))}
    for key, value in given.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict) and key not in _MAPPINGS
        merged[key] = merge(merged[key], value) if nested else value
    return merged
