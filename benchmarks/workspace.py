"""Where the accuracy experiments find their data, keep their stores, and run their commands."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measuring import command

Rows = Iterator[tuple[str, dict[str, Any]]]
"""What was learned, and its figures by name."""


class Learned(NamedTuple):
    outcomes: list[dict[str, Any]]
    seconds: int
    megabytes: int
    """The peak of the largest process."""

    @property
    def metrics(self) -> dict[str, Any]:
        return self.outcomes[-1]["metrics"]

    @property
    def staged(self) -> int:
        return sum(outcome["status"] == "staged" for outcome in self.outcomes)


@dataclass(frozen=True)
class Workspace:
    inputs: Path
    work: Path
    seeds: Sequence[int]

    @property
    def data(self) -> Path:
        return self.inputs / "data"

    @property
    def cache(self) -> Path:
        return self.work / "cache"

    def fresh(self, name: str, copy_of: Path | None = None) -> Path:
        shutil.rmtree(folder := self.work / name, ignore_errors=True)
        return shutil.copytree(copy_of, folder) if copy_of else folder

    def learn(self, *arguments: object, cold: bool = False) -> Learned:
        """Run a learning command. Its time counts only if `cold`: otherwise it may find its frames' features cached."""
        features, aside = self.cache / "features", self.cache / "features-aside"
        features.mkdir(parents=True, exist_ok=True)
        if cold:
            features.rename(aside)
        try:
            side, output = command("cl_ray", *arguments, "--json")
        finally:
            if cold:
                features.mkdir(exist_ok=True)
                for file in aside.iterdir():
                    file.replace(features / file.name)
                aside.rmdir()
        return Learned(json.loads(output)["outcomes"], round(side.median), round(side.megabytes or 0))
