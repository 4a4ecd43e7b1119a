"""What the names of files and folders say: the kind of file, its split, and whether it is only a preview."""

import functools
import posixpath
import re
import unicodedata

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "validating", "eval", "evaluation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "testdev"), "test"),
}
IMAGE_WORDS = {"image", "images", "img", "imgs", "rgb", "frames", "photos", "jpegimages"}
LABEL_WORDS = {"mask", "masks", "label", "labels", "ann", "anns", "annot", "annotation", "annotations", "gt", "seg"}
LABEL_WORDS |= {"segmentation", "segmentations", "semantic", "groundtruth", "gtfine", "segmentationobject"}
LABEL_WORDS |= {f"segmentation{kind}" for kind in ("class", "classpng", "classraw", "classaug", "objectpng")}
FILLER_WORDS = {"dir", "set", "data", "split"}
_BESIDE_SPLIT = IMAGE_WORDS | LABEL_WORDS | FILLER_WORDS | {"dataset", "subset", "obj"}
_LOOSE_SPLIT_WORDS = {"eval", "evaluation", "dev"}
"""They name a split, unless a folder within names one."""
_COMPOUNDS = {
    first + second: (first, second)
    for split in (*SPLIT_WORDS, "default")
    for other in _BESIDE_SPLIT
    for first, second in ((split, other), (other, split))
}

_IMAGE = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|tiff?|gif|p[pg]m|avif|hei[cf]|hif)$", re.IGNORECASE)
_VIDEO = re.compile(
    r"\.(mp4|m4v|mov|mkv|webm|avi|mpe?g|m2?ts|ts|flv|wmv|3gp|h26[45]|hevc|mjpe?g"
    r"|asf|dav|dhav|26[345]|h263|avc|ifv|mxf|vob|ps|m[12p]v|ogv|dv|3g2|f4v|ivf|y4m|qt|divx|rm|rmvb|wtv)$",
    re.IGNORECASE,
)
_PREVIEW_WORDS = r"visuali[sz]ations?|visuali[sz]ed|viz|previews?|overlays?|thumbnails?|thumbs"
_PREVIEW_FOLDER = re.compile(rf"({_PREVIEW_WORDS}|masks_human|human_masks)(/|$)", re.IGNORECASE)
_PREVIEW_SUFFIX = re.compile(rf"([-_.]({_PREVIEW_WORDS})|\.\w+___fuse)$", re.IGNORECASE)
_PLOT = re.compile(
    r"(train|val|test)_batch\d+(_labels|_pred)?|labels_correlogram|confusion_matrix(_normalized)?"
    r"|(Box|Mask)?(F1|PR?|R)_curve|label_viz"
)


def is_image(path: str) -> bool:
    return bool(_IMAGE.search(path))


def is_video_file(path: str) -> bool:
    return bool(_VIDEO.search(path))


def natural(path: str) -> tuple[str, str]:
    """A sort key that puts frame9 before frame10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), canonical(path).casefold()), path


def canonical(path: str) -> str:
    """macOS spells accents in file names differently from the text files that list them."""
    return unicodedata.normalize("NFC", path)


def stem(path: str) -> str:
    """The path without its extension."""
    return canonical(posixpath.splitext(path)[0])


def image_stem(name: str) -> str:
    """A name from a label file without its extension, which it may lack already."""
    return canonical(_IMAGE.sub("", name))


def words(name: str) -> list[str]:
    """`TrainSet2`, `train_set_2` and `trainset 2` have the same words."""
    name = re.sub(r"test[-_ ]dev", "testdev", name.lower())
    return [part for word in re.findall(r"[^\W\d_]+|\d+", name) for part in _COMPOUNDS.get(word, (word,))]


def split_of(path: str) -> str:
    """The split that a file's folders name, such as `valid` or `train2017`. Without one it is for training."""
    return named_split(posixpath.dirname(path)) or "train"


def split_in_words(name: str) -> str | None:
    """The split of a subset's name such as `Validation` or `night_test`."""
    named = {SPLIT_WORDS[word] for word in words(name) if word in SPLIT_WORDS}
    return named.pop() if len(named) == 1 else None


def split_in_name(path: str) -> str | None:
    """The split of a file such as instances_val2017.json, by its name or else its folders."""
    return split_in_words(posixpath.basename(path)) or named_split(posixpath.dirname(path))


@functools.lru_cache(maxsize=4096)
def named_split(folder: str) -> str | None:
    """A folder called just `val` outranks one such as `train_val_data` or `test_drive`."""
    parts = [words(part) for part in folder.split("/")]
    for part in sorted(
        parts, key=lambda part: (bool(_LOOSE_SPLIT_WORDS & {*part}), sum(not word.isdigit() for word in part))
    ):
        named = {SPLIT_WORDS[word] for word in part if word in SPLIT_WORDS}
        if len(named) == 1 and all(word in SPLIT_WORDS or word in _BESIDE_SPLIT or word.isdigit() for word in part):
            return named.pop()
    return None


def previews_among(images: list[str]) -> set[str]:
    """The pictures that a tool drew to show labels or a training run. A frame's preview needs that frame to exist."""
    folders = {folder for folder in {path.rpartition("/")[0] for path in images} if _PREVIEW_FOLDER.search(folder)}
    plots, originals, frames = set(), {}, set()
    for path in images:
        folder, _, name = path.rpartition(".")[0].rpartition("/")
        original = _PREVIEW_SUFFIX.sub("", name)
        if _PLOT.fullmatch(name):
            plots.add(path)
        elif folder in folders or original != name:
            originals[path] = image_stem(original)
        else:
            frames.add(name)
    runs = {posixpath.dirname(path) for path in plots}
    plots |= {path for run in runs for name in ("labels.jpg", "results.png") for path in [posixpath.join(run, name)]}
    return plots.intersection(images) | {path for path, name in originals.items() if name in frames}
