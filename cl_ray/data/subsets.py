"""Splits that list files give, such as Validation.txt or ImageSets/Main/test.txt. They mean the same in any format."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress

from cl_ray.core.errors import DataError
from cl_ray.data.dataset import Problem
from cl_ray.data.filenames import (
    FILLER_WORDS,
    IMAGE_WORDS,
    SPLIT_WORDS,
    is_image,
    named_split,
    split_in_words,
    stem,
    words,
)
from cl_ray.data.finding import ImageFinder
from cl_ray.data.roles import Listed, file_key
from cl_ray.data.text import MAX_TEXT_BYTES, is_name_file, marked_files, parse_json, read_lines, read_table, some
from cl_ray.data.tree import Tree
from cl_ray.io import files

OTHER = "other"
"""A subset that is named like none of the splits. It is for training."""
_ORDER = (OTHER, "trainval", "test", "train", "val")
"""A frame in several lists belongs to the last of them."""
_LIST_WORDS = {*SPLIT_WORDS, *IMAGE_WORDS, *FILLER_WORDS, "list", "files", "filenames", "names", "ids"}
_IMAGE_SETS = re.compile(r"(?:^|/)ImageSets/(?:([^/]+)/)?[^/]+$", re.IGNORECASE)
_SPLIT_TITLES = {"split", "subset", "set"}
_SPLIT_COLUMN = re.compile(rb"(?i)\b(split|subset|set)\b")
_NAME_COLUMN = re.compile(r"image|img|file|name|frame")
_SIBLINGS = 50


def assign_splits(
    tree: Tree, frames: list[Listed], labelled: Container[str], image_sets: str = "Main"
) -> tuple[list[Listed], list[Problem]] | None:
    """The frames that the lists keep, in their splits; None without lists. `labelled` has the keys with labels."""
    members, problems = _members(tree, frames, image_sets)
    if not members:
        return None
    if members.get("train") and members["train"] <= members.get("val", set()):
        del members["val"]  # Darknet demands a validation list, so people give it the training one.
    subsets = {path: subset for subset in _ORDER for path in members.get(subset, ())}
    lists_training = bool(members.keys() & {OTHER, "trainval", "train"})
    kept = []
    for frame in frames:
        subset, has_label = subsets.get(frame.path), frame.key in labelled
        in_folder = named_split(posixpath.dirname(frame.path))
        if subset in SPLIT_WORDS and in_folder not in ("val", "test"):
            kept.append(frame._replace(split=SPLIT_WORDS[subset]))
        elif in_folder or (subset and (has_label or "train" not in members)) or (has_label and not lists_training):
            kept.append(frame)
        else:
            tree.leave_out([frame.path], "images that are in no split's list")
    return kept, problems


def _members(tree: Tree, frames: list[Listed], image_sets: str) -> tuple[dict[str, set[str]], list[Problem]]:
    """The paths of each subset's frames."""
    members: dict[str, set[str]] = {}
    problems: list[Problem] = []
    texts = _lists(tree, frames, image_sets)
    lists = [(path, subset, read_lines(tree.locate(path))) for path, subset in texts.items()] or [*_tables(tree)]
    if not lists:
        return members, problems
    finder = ImageFinder(tree, (frame.path for frame in frames))
    by_key = {file_key(frame.path): frame.path for frame in frames}
    for path, subset, lines in lists:
        beside = re.split(r"ImageSets/|[^/]*$", path, flags=re.IGNORECASE)[0]
        found, unknown = set(), []
        for line in lines:
            matches = next(filter(None, (finder.find(name, path) for name in _readings(line))), [])
            if len(matches) > 1 and (nearby := by_key.get(file_key(f"{beside}{line}.jpg"))):
                matches = [nearby]
            found.update(matches)
            unknown += [line] * (not matches)
        if found or not lines:
            tree.use(path)
        if found:
            members.setdefault(subset, set()).update(found)
        if unknown and subset != OTHER and (found or path in texts):
            detail = f"lists {len(unknown):,} that are not under {tree}, such as {unknown[0]}"
            problems.append(Problem.counted(tree.locate(path), "listed images that are missing", detail, len(unknown)))
    return members, problems


def _tables(tree: Tree) -> Iterator[tuple[str, str, list[str]]]:
    """Each subset's names from val.csv, a CSV file with a column for the split, or JSON such as {"val": [...]}."""
    for path in some(tree.ending(".csv"), _SIBLINGS):
        if _subset(path) or _SPLIT_COLUMN.search(tree.head(path)[:2000]):
            groups = _groups(read_table(tree.locate(path)), _subset(path))
            yield from ((path, subset, names) for subset, names in groups.items())
    for path in marked_files(tree, ".json", rb'(?i)"(train|val|test)\w*"\s*:\s*\[\s*"'):
        with suppress(DataError):  # Any JSON file may have such a key.
            content = parse_json(files.read_bytes(tree.locate(path), MAX_TEXT_BYTES), path)
            for key, names in content.items() if isinstance(content, dict) else ():
                if (subset := _subset(key)) and isinstance(names, list):
                    yield path, subset, [str(name) for name in names]


def _groups(table: list[list[str]], subset: str | None) -> dict[str, list[str]]:
    """The names in each subset of a table. Without a column for the split, all are in `subset`."""
    titled = [at for at, row in enumerate(table[:10]) if _SPLIT_TITLES.intersection(map(str.lower, row))]
    if not table or not (titled or subset):
        return {}
    header, *rows = table[titled[0] if titled else 0 :]
    titles = [title.lower() for title in header]
    split = next((at for at, title in enumerate(titles) if title in _SPLIT_TITLES), None)
    by_content = [at for at, cell in enumerate(table[-1]) if is_image(cell)]
    name = [*by_content, *(at for at, title in enumerate(titles) if _NAME_COLUMN.search(title)), 0][0]
    groups = defaultdict(list)
    for row in table if any(map(is_image, header)) else rows:
        if len(row) > max(name, split or 0):
            groups[(subset if split is None else split_in_words(row[split])) or OTHER].append(row[name])
    return groups


def _readings(line: str) -> Iterator[str]:
    """A line is an image's name, which its mask's name or a flag may follow."""
    yield line.strip('"')
    yield re.split(r"[\s,;]", line)[0].strip('"')


def _has_own_folder(tree: Tree, path: str) -> bool:
    """Whether Night.txt lists obj_Night_data/, as a subset's list does. A file such as exclude.txt does not."""
    name = stem(posixpath.basename(path))
    return name == "default" or name.encode() in posixpath.dirname(tree.head(path).partition(b"\n")[0])


def _lists(tree: Tree, frames: list[Listed], image_sets: str) -> dict[str, str]:
    """The files that may be lists, each with its subset."""
    texts = [path for path in tree.ending(".txt", ".lst", ".list") if not is_name_file(path)]
    if in_sets := {path: (match[1] or "").lower() for path in texts if (match := _IMAGE_SETS.search(path))}:
        return _voc_lists(tree, in_sets, image_sets)
    images = {posixpath.basename(stem(frame.path)) for frame in frames}
    texts = [path for path in texts if posixpath.basename(stem(path)) not in images]
    lists = {path: subset for path in texts if (subset := _subset(path))}
    folders = set(map(posixpath.dirname, lists))
    siblings = [path for path in texts if posixpath.dirname(path) in folders and path not in lists]
    others = [path for path in siblings[:_SIBLINGS] if _has_own_folder(tree, path)]
    return dict.fromkeys(others, OTHER) | lists | _darknet_lists(tree, texts)


def _voc_lists(tree: Tree, folders: dict[str, str], wanted: str) -> dict[str, str]:
    """ImageSets has a folder of lists for each task. `folders` gives the one that each file is in."""
    folder = next((name for name in (wanted.lower(), "main", "segmentation") if name in folders.values()), "")
    names = {path: posixpath.basename(stem(path)) for path in folders if folders[path] == folder}
    lists = {}
    for path, name in names.items():
        # car_train.txt beside train.txt says which of those images show a car.
        if "_" not in name or name.rpartition("_")[2] not in names.values() or _subset(path):
            split = _subset(path) or split_in_words(name)
            lists[path] = OTHER if split is None or (split == "train" and not _subset(path)) else split
    tree.leave_out(folders.keys() - lists.keys(), "lists for another task")
    return lists


def _subset(path: str) -> str | None:
    found = words(posixpath.basename(stem(path)))
    if not all(word in _LIST_WORDS or word.isdigit() for word in found):
        return None
    return "trainval" if "trainval" in found or {"train", "val"} <= set(found) else split_in_words(" ".join(found))


def _darknet_lists(tree: Tree, texts: list[str]) -> dict[str, str]:
    """obj.data says which list is which, as in `valid = data/test.txt`."""
    by_name = {posixpath.basename(path): path for path in texts}
    lists: dict[str, str] = {}
    for description in [path for path in tree.ending(".data") if b".txt" in tree.head(path)][:1]:
        for line in read_lines(tree.use(description), MAX_TEXT_BYTES):
            key, _, value = (part.strip() for part in line.partition("="))
            if path := by_name.get(posixpath.basename(value.replace("\\", "/"))):
                lists.setdefault(path, split_in_words(key) or OTHER)
    return lists
