"""Text files among the labels."""

import posixpath

from cl_ray import files
from cl_ray.data.images import MAX_FILE_BYTES
from cl_ray.data.tree import Tree
from cl_ray.errors import DataError

NAME_FILES = ("classes.txt", "obj.names", "classes.names")


def decode_lines(content: bytes, name: str) -> list[str]:
    try:
        return [line.strip() for line in content.decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise DataError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def read_lines(location: str) -> list[str]:
    """The lines that are not blank."""
    return [line for line in decode_lines(files.read_bytes(location, MAX_FILE_BYTES), files.redact(location)) if line]


def read_names(tree: Tree) -> list[str] | None:
    """Class names from a file with one on each line, if there is one."""
    lists = {path: read_lines(tree.locate(path)) for path in tree.ending(*NAME_FILES) if is_name_file(path)}
    longest = max(lists, key=lambda path: len(lists[path]), default="")
    for path, names in lists.items():
        if names != lists[longest][: len(names)]:
            raise DataError(f"{tree.name(path)} and {longest} list different classes. Make them agree.")
    return lists.get(longest)


def is_name_file(path: str) -> bool:
    return posixpath.basename(path).lower() in NAME_FILES
