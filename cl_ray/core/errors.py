"""Errors that a user can act on. The command line prints them without a traceback."""

import difflib
import re
from collections.abc import Iterable


class ClRayError(Exception):
    """Names the file, the value and the remedy, and never a credential."""

    def __str__(self) -> str:
        return redact(super().__str__())


class ConfigError(ClRayError):
    """A setting is missing, misspelt or impossible."""


class DataError(ClRayError):
    """An image, a label file or a dataset cannot be used."""


class StoreError(ClRayError):
    """A store cannot be read or changed."""


class OutOfGpuMemory(ClRayError):
    """Work that may fit if it has a GPU to itself."""


def redact(text: str) -> str:
    """`text` without the passwords and signed queries of the URIs in it."""
    text = re.sub(r"(?<=://)[^/\s]*@|(?<=://)[^/\s:]*:(?!\d+/)[^\s@]*@", "***@", text)
    return re.sub(r"(://[^\s?]*\?)[^\s]*[^\s.,:;'\")]", r"\1***", text)


def choices(wrong: str, valid: Iterable[str]) -> str:
    """The end of an error message: the likely meaning of `wrong`, or else what is valid."""
    names = list(valid)
    if close := difflib.get_close_matches(wrong, names, n=1, cutoff=0.7):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."
