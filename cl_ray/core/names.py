"""When two class names mean the same class. It needs nothing else: exports carry a copy."""

import re
import unicodedata
from collections.abc import Sequence


def name_key(name: str) -> str:
    """`Traffic light`, `traffic_light` and `TrafficLight` have one key."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def index_of(name: str, names: Sequence[str]) -> int | None:
    """Where `names` has that class. A list that has it in two spellings gives the exact one."""
    if name in names:
        return names.index(name)
    key = name_key(name)
    return next((index for index, other in enumerate(names) if name_key(other) == key), None)
