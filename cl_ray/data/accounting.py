"""Every image, label file and video under a source is read, or left out for a reason that the user is told."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from cl_ray.core.errors import redact
from cl_ray.data.filenames import LABEL_WORDS, image_stem, is_image, is_video_file, stem, words
from cl_ray.data.roles import file_key, sort_files
from cl_ray.data.text import is_name_file, some
from cl_ray.data.tree import Tree

LeftOut = dict[str, list[str]]
"""Locations by reason. A reason is a plural phrase, as in "Left out 3 videos"."""

PREVIEWS = "previews that a tool drew"
_LABEL_FILE = re.compile(r"\.(txt|xml|json|jsonl|ndjson|csv|npy|npz|mat|tfrecords?|record|parquet)$", re.IGNORECASE)
_NOTE = re.compile(r"(^|/)(readme|licen[cs]e|citation|changelog|requirements)[^/]*$|(^|/)notes\.json$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|tar|t?gz|bz2|xz|zst|7z|rar)$", re.IGNORECASE)
_OTHER_PICTURE = re.compile(r"\.(dng|raw|cr[23]|nef|arw|orf|rw2|raf|jp2|jxl|exr|hdr|psd|tga|svg|dcm)$", re.IGNORECASE)
_FILE_NAME = re.compile(rb"([^\s/\\\"',;<>=]{1,200})\.\w{3,4}")
_BINARY = re.compile(r"\.(np[yz]|mat|(tf)?records?|parquet)$")
_LABEL_CONTENT = re.compile(rb"(?i)label|class|categor|box|region|annotation|polygon|object|x_?min|(\b\d+[, ]+){4}")


def unusable(path: str) -> str | None:
    """Why a file that may hold frames gives none."""
    if _ARCHIVE.search(path):
        return "archives, which are not unpacked"
    return "pictures in a format that is not read" if _OTHER_PICTURE.search(path) else None


def account(tree: Tree, read: set[str], labelled: bool, selected: bool) -> tuple[int, LeftOut]:
    """How many files were read, and the rest. `read` has the locations of the samples' images and labels."""
    reasons = {location: reason for location, reason in tree.left_out.items() if location not in read}
    used = read | (tree.used - reasons.keys())
    # Where the user named one file, only the folders that it leads to are the source.
    folders = {location.rpartition("/")[0] for location in read} if tree.focus and not tree.labels_root else None
    rest = [path for path in tree.paths if (at := tree.locate(path)) not in used and at not in reasons]
    rest = [path for path in rest if folders is None or tree.locate(path).rpartition("/")[0] in folders]
    masks = {mask.path for mask in sort_files(tree)[1]} if any(map(is_image, rest)) else set()
    skipped = {file_key(location.removeprefix(tree.root + "/")) for location in reasons if is_image(location)}
    unnamed = "images outside the selection" if selected else "images outside the dataset's splits"
    for path in rest:
        if path in tree.previews:
            reason = PREVIEWS
        elif is_video_file(path):
            reason = "videos"
        elif path in masks or _is_label_file(path):
            reason = "masks that are not used" if path in masks else "other text and label files"
            reason = "labels of images that are left out" if labelled and file_key(path) in skipped else reason
        else:
            reason = unnamed if is_image(path) else unusable(path) or ""
        if reason:
            reasons[tree.locate(path)] = reason
    return len(used), by_reason(reasons.items())


def by_reason(reasons: Iterable[tuple[str, str]]) -> LeftOut:
    left_out = defaultdict(list)
    for location, reason in sorted(reasons):
        left_out[reason].append(redact(location))
    return dict(left_out)


def unread_labels(tree: Tree) -> list[str]:
    """Some files that seem to label the images, where no format fits."""
    names = {posixpath.basename(stem(path)) for path in tree.images}

    def labels_images(path: str) -> bool:
        is_sidecar = posixpath.basename(image_stem(stem(path))) in names
        if _BINARY.search(path):
            return is_sidecar or path.endswith(("record", "records"))
        head = tree.head(path)
        is_draft = b'"predictions"' in head or posixpath.basename(path) == "manifest.json"
        if is_draft or not _LABEL_CONTENT.search(head):
            return False
        mentioned = {name.decode(errors="replace") for name in _FILE_NAME.findall(head)}
        return is_sidecar or bool(mentioned & names or LABEL_WORDS.intersection(words(path)))

    return [path for path in some(sorted(filter(_is_label_file, tree.paths)), 50) if labels_images(path)]


def _is_label_file(path: str) -> bool:
    return bool(_LABEL_FILE.search(path)) and not (_NOTE.search(path) or is_name_file(path))
