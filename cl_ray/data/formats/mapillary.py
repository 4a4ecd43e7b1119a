"""Mapillary Vistas: a config file for each version of the labels, and masks that index its classes."""

import re

from cl_ray.config import DataOptions, Task
from cl_ray.data.filenames import natural, split_of
from cl_ray.data.formats.base import Format, Rank, Reading, unlabelled
from cl_ray.data.formats.label_files import matched
from cl_ray.data.formats.mask_options import read_masks
from cl_ray.data.legends import read_config
from cl_ray.data.roles import Listed, sort_files
from cl_ray.data.tree import Tree

_CONFIG = re.compile(r"(?:^|/)config(?:_(v[\d.]+))?\.json$")
_FILE = re.compile(r"(?:^|/)(?:(v[\d.]+)/)?(images|labels)/([^/]+)\.\w+$")
_HINT = "The mask of training/images/a.jpg is training/v2.0/labels/a.png."


def _files(tree: Tree, folder: str, version: str | None = None) -> list[Listed]:
    matches = ((path, match) for path in tree.images if (match := _FILE.search(path)))
    wanted = ((path, match[3]) for path, match in matches if match.group(1, 2) == (version, folder))
    return [Listed(split_of(path), path, f"{split_of(path)}/{name}") for path, name in wanted]


def _release(tree: Tree) -> tuple[str, list[Listed]] | None:
    """The newest config that has masks, unless the user named one, with those masks."""
    for path in sorted(tree.documents(".json"), key=natural, reverse=True):
        if (match := _CONFIG.search(path)) and b'"readable"' in tree.head(path):
            masks = _files(tree, "labels", match[1]) or _files(tree, "labels")
            if masks:
                return path, masks
    return None


def offers(tree: Tree) -> list[Task | None]:
    return ["segmentation", None] if _release(tree) else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    frames, release = _files(tree, "images") or sort_files(tree)[0], _release(tree)
    if task is None or release is None:
        return unlabelled(tree, frames)
    config, masks = release
    paired = matched(tree, frames, masks, "masks")
    tree.use(config)
    others = {*tree.images} - {frame.path for frame in frames} - {mask.path for mask in masks}
    tree.leave_out(others, "masks that are not used")
    return read_masks(tree, options, paired, _HINT, read_config(tree, config))


MAPILLARY = Format(offers, read, Rank.PUBLISHED)
