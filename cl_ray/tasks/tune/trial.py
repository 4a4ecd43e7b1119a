"""One point of a sweep, and what became of it. Light to import: Tune's actors do."""

from dataclasses import dataclass, field
from typing import Any, Literal

QUARTERS = 4
Point = dict[str, Any]


@dataclass
class Trial:
    number: int
    point: Point
    status: Literal["running", "completed", "stopped", "failed"] = "running"
    scores: dict[int, float] = field(default_factory=dict)
    """The held-out score after each quarter of the steps."""
    seconds: float = 0.0
    error: str | None = None

    @property
    def name(self) -> str:
        return f"trial {self.number}"

    @property
    def score(self) -> float | None:
        return self.scores[max(self.scores)] if self.scores else None
