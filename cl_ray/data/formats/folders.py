"""Folders of images, with masks beside them or in a parallel folder."""

from cl_ray.config import DataOptions, Task
from cl_ray.data.formats import yolo_yaml
from cl_ray.data.formats.base import Format, Reading, unlabelled
from cl_ray.data.formats.label_files import in_splits, matched
from cl_ray.data.formats.mask_options import read_masks
from cl_ray.data.roles import BRUSH_FILE, Listed, sort_files
from cl_ray.data.subsets import assign_splits
from cl_ray.data.tree import Tree

_HINT = "A mask has its image's name, in a folder such as masks/ or with a suffix such as _mask."


def _masks(tree: Tree) -> list[Listed]:
    return [mask for mask in sort_files(tree)[1] if not BRUSH_FILE.search(mask.path)]


def offers(tree: Tree) -> list[Task | None]:
    frames, masks = sort_files(tree)[0], _masks(tree)
    is_voc = any("/segmentationclass" in f"/{mask.path.lower()}" for mask in masks)
    # A few pictures that are named like masks, and belong to no image, do not make a dataset.
    is_likely = len(masks) * 2 >= len(frames) > 0 or {mask.key for mask in masks} & {frame.key for frame in frames}
    return ["segmentation"] if (is_likely or (masks and tree.labels_root)) and not is_voc else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    paired = matched(tree, sort_files(tree)[0], _masks(tree), "masks")
    splits = yolo_yaml.read_splits(tree)
    frames = [frame._replace(split=splits.get(frame.path, frame.split)) for frame in paired.frames]
    return read_masks(tree, options, in_splits(tree, paired._replace(frames=frames), "Segmentation"), _HINT)


def read_frames(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    frames, masks = sort_files(tree)
    assigned = assign_splits(tree, frames, {frame.key for frame in frames})
    return unlabelled(tree, assigned[0] if assigned else frames or masks)


MASKS = Format(offers, read)
IMAGES = Format(lambda tree: [], read_frames)
