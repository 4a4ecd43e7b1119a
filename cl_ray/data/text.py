"""Text files among the labels."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cl_ray.core.errors import DataError
from cl_ray.data.classes import class_name
from cl_ray.data.images import MAX_FILE_BYTES
from cl_ray.data.tree import Tree
from cl_ray.io import files

MAX_JSON_BYTES = 2**30
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "class_names.txt")


def decode_lines(content: bytes, name: str) -> list[str]:
    try:
        return [line.strip() for line in content.decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise DataError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def read_lines(location: str) -> list[str]:
    """The lines that are not blank."""
    return [line for line in decode_lines(files.read_bytes(location, MAX_FILE_BYTES), location) if line]


def read_names(tree: Tree) -> list[str] | None:
    """Class names from a file with one on each line, if there is one."""
    lists = {path: read_lines(tree.locate(path)) for path in tree.ending(*NAME_FILES) if is_name_file(path)}
    longest = max(lists, key=lambda path: len(lists[path]), default="")
    for path, names in lists.items():
        if names != lists[longest][: len(names)]:
            raise DataError(f"{tree.name(path)} and {longest} list different classes. Make them agree.")
    return [class_name(name) for name in lists[longest]] if lists else None


def is_name_file(path: str) -> bool:
    return posixpath.basename(path).lower() in NAME_FILES


def json_files(tree: Tree, mark: bytes) -> list[str]:
    """The JSON files that match `mark` near their start. A folder with one for each image is passed over."""
    paths = tree.documents(".json")
    crowding = Counter(map(posixpath.dirname, paths))
    candidates = sorted((path for path in paths if crowding[posixpath.dirname(path)] <= 20), key=len)
    return [path for path in sorted(candidates[:100]) if re.search(mark, _start(tree.locate(path)))]


def _start(location: str) -> bytes:
    with files.stream(location) as content:
        return content.read(2**16).replace(b"\0", b"")  # Without its zeros, UTF-16 matches too.


def parse_json(content: bytes, name: str, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(content, object_hook=hook)
    except UnicodeDecodeError:
        raise DataError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise DataError(f"{name} is nested too deeply to be a label file.") from None
    except ValueError as error:
        raise DataError(f"{name} is not valid JSON: {error}.") from None


@contextmanager
def expecting(name: str, kind: str) -> Iterator[None]:
    """A missing or mistyped field becomes an error about the file."""
    try:
        yield
    except KeyError as error:
        raise DataError(f"{name} lacks the field {error}, which {kind} needs.") from None
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise DataError(f"{name} cannot be read as {kind}: {error}.") from None
