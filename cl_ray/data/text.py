"""Text files among the labels."""

import csv
import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from xml.etree.ElementTree import ParseError

from cl_ray.core.errors import DataError
from cl_ray.data.classes import class_name
from cl_ray.data.images import MAX_FILE_BYTES
from cl_ray.data.tree import Tree
from cl_ray.io import files

MAX_JSON_BYTES = 2**30
"""Of a JSON or XML file that holds the labels of many images."""
MAX_TEXT_BYTES = 16 * 2**20
"""Of a text or XML file that holds one image's labels, or the classes."""
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "class_names.txt")
_CROWD = 20
_Item = TypeVar("_Item")


def decode_lines(content: bytes, name: str) -> list[str]:
    try:
        return [line.strip() for line in content.decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise DataError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def read_lines(location: str, limit: int = MAX_FILE_BYTES) -> list[str]:
    """The lines that are not blank."""
    return [line for line in decode_lines(files.read_bytes(location, limit), location) if line]


def read_table(location: str, limit: int = MAX_FILE_BYTES) -> list[list[str]]:
    """The rows of a CSV file with commas, semicolons or tabs, without empty ones or a title above them."""
    lines = read_lines(location, limit)
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines[:100]))
    csv.field_size_limit(MAX_FILE_BYTES)  # In Label Studio's, a cell holds whole masks.
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    rows = [row for row in rows if any(row)]
    width = Counter(sum(map(bool, row)) for row in rows).most_common(1)
    start = next((at for at, row in enumerate(rows) if sum(map(bool, row)) >= width[0][0]), 0)
    return rows[start:]


def read_names(tree: Tree) -> list[str] | None:
    """Class names from a file with one on each line, if there is one."""
    paths = [path for path in tree.ending(*NAME_FILES) if is_name_file(path)]
    lists = {path: read_lines(tree.use(path), MAX_TEXT_BYTES) for path in paths}
    longest = max(lists, key=lambda path: len(lists[path]), default="")
    for path, names in lists.items():
        if names != lists[longest][: len(names)]:
            raise DataError(f"{tree.name(path)} and {longest} list different classes. Make them agree.")
    return [class_name(name) for name in lists[longest]] if lists else None


def is_name_file(path: str) -> bool:
    return posixpath.basename(path).lower() in NAME_FILES


def some(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """Up to `most` items from all over a list, to recognise a format by."""
    return items[:: max(-(-len(items) // most), 1)]


def marked_files(tree: Tree, suffix: str, *marks: bytes) -> list[str]:
    """The files that match every mark near their start. A folder with one for each image is passed over."""
    paths = tree.documents(suffix)
    crowding = Counter(map(posixpath.dirname, paths))
    candidates = sorted((path for path in paths if crowding[posixpath.dirname(path)] <= _CROWD), key=len)

    def is_marked(path: str) -> bool:
        return all(re.search(mark, tree.head(path)) for mark in marks)

    found = [path for path in candidates[:100] if is_marked(path)]
    # Where there is one, there may be one in each of a thousand folders.
    return sorted(found + [path for path in candidates[100:] if found and is_marked(path)])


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
    except ParseError as error:
        advice = " If it has accents or other scripts, save it as UTF-8." * ("invalid token" in str(error))
        raise DataError(f"{name} is not valid XML: {error}.{advice}") from None
    except KeyError as error:
        raise DataError(f"{name} lacks the field {error}, which {kind} needs.") from None
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        if "encoding" in str(error):
            raise DataError(f"{name} is not UTF-8 text. Save it as UTF-8, and say so in its first line.") from None
        raise DataError(f"{name} cannot be read as {kind}: {error}.") from None
