"""Pascal VOC: an XML file of boxes for each image, or masks in SegmentationClass."""

import math
import posixpath
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import redact
from cl_ray.data.classes import class_name
from cl_ray.data.formats.base import Format, Reading, unlabelled
from cl_ray.data.formats.drawings import from_files, only_boxes, read_drawn
from cl_ray.data.formats.label_files import Paired, by_key, in_splits
from cl_ray.data.formats.mask_options import read_masks
from cl_ray.data.shapes import Drawing, Polygon, Shape, rectangle
from cl_ray.data.text import MAX_TEXT_BYTES, expecting, some
from cl_ray.data.tree import Tree
from cl_ray.io import files

_HINT = "The labels of JPEGImages/a.jpg are in Annotations/a.xml or SegmentationClass/a.png, or beside it."
_MASK_FOLDERS = ("segmentationclass", "segmentationclasspng", "segmentationclassraw", "segmentationclassaug")


def _parse(location: str) -> Drawing:
    with expecting(redact(location), "Pascal VOC"):
        root = ElementTree.fromstring(files.read_bytes(location, MAX_TEXT_BYTES))
        if not root.tag.endswith("annotation"):
            raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
        width, height = (int(float(_text(root, f"size/{side}") or 0)) for side in ("width", "height"))
        objects = [item for item in root.findall("{*}object") if _text(item, "deleted") != "1"]
        return Drawing([_object(item) for item in objects], (width, height))


def _object(item: Element) -> Shape:
    if not (name := _text(item, "name")):
        raise KeyError("object/name")
    label, outline = class_name(name), _outline(item)
    if item.find("{*}robndbox") is not None:  # roLabelImg's turned box.
        x, y, width, height, angle = _numbers(item, "robndbox", "cx", "cy", "w", "h", "angle")
        shape = rectangle(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle))
    elif outline and item.find("{*}bndbox") is None:
        shape = Shape(label)
    else:
        x1, y1, x2, y2 = _numbers(item, "bndbox", "xmin", "ymin", "xmax", "ymax")
        attributes = {_text(each, "name"): _text(each, "value") for each in item.findall("{*}attributes/{*}attribute")}
        # VOC counts pixels from 1, and includes both ends. Many tools write 0 at the edge all the same.
        shape = rectangle(label, (x1 - bool(x1), y1 - bool(y1), x2, y2), float(attributes.get("rotation") or 0))
    shape = shape._replace(regions=(outline,), is_outline=True) if outline else shape
    return shape._replace(difficult=_text(item, "difficult").lower() in ("1", "1.0", "true"))


def _outline(item: Element) -> Polygon | None:
    """LabelMe's web tool writes pt/x and pt/y, and Roboflow x1, y1, x2 and so on."""
    if (polygon := item.find("{*}polygon")) is None:
        return None
    numbers = [float(each.text or "") for each in polygon.iter() if each.tag.rstrip("0123456789") in ("x", "y")]
    return Polygon.of(numbers) if numbers else None


def _numbers(item: Element, parent: str, *tags: str) -> list[float]:
    texts = {tag: _text(item, f"{parent}/{tag}") for tag in tags}
    if missing := [tag for tag, text in texts.items() if not text]:
        raise KeyError(f"object/{parent}/{missing[0]}")
    return [float(text) for text in texts.values()]


def _text(element: Element, path: str) -> str:
    return element.findtext("{*}" + path.replace("/", "/{*}"), "").strip()


def _masks(tree: Tree) -> Paired:
    folders = {
        path: f"/{posixpath.dirname(path).lower()}/" for path in tree.images if "segmentationclass" in path.lower()
    }
    found = ([path for path, folder in folders.items() if f"/{name}/" in folder] for name in _MASK_FOLDERS)
    paths = next(filter(None, found), [])
    return by_key(tree, paths) if paths else Paired([], {}, [])


def _annotations(tree: Tree) -> Paired:
    paths = tree.ending(".xml")
    return by_key(tree, paths) if paths else Paired([], {}, [])


def offers(tree: Tree) -> list[Task | None]:
    annotations, has_masks = _annotations(tree), _masks(tree).any
    keys = {frame.key for frame in annotations.frames}
    heads = [tree.head(path) for path in some([path for key, path in annotations.labels.items() if key in keys], 20)]
    tasks: list[Task | None] = ["detection"] if heads else []
    if has_masks:  # CVAT writes an XML file for each image even where there are only masks.
        tasks.insert(len(tasks) if any(b"bndbox" in head for head in heads) else 0, "segmentation")
    return [*tasks, None] if tasks else []


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    if task is None:
        paired = by_key(tree, [])
        every = paired._replace(labels={frame.key: "" for frame in paired.frames})
        return unlabelled(tree, in_splits(tree, every).frames)
    if task == "segmentation" and (masks := _masks(tree)).any:
        void = {} if options.ignore is not None or 255 in (options.values or ()) else {"ignore": (255,)}
        return read_masks(tree, options.model_copy(update=void), in_splits(tree, masks, "Segmentation"), _HINT)

    paired = in_splits(tree, _annotations(tree))
    drawn = from_files(tree, paired.frames, paired.labels, _parse)
    drawn.problems += paired.problems
    if task == "segmentation" and not any(
        shape.has_outline for each in drawn.drawings.values() for shape in each.shapes
    ):
        raise only_boxes(tree, "voc")
    return read_drawn(tree, options, task, drawn, background=True, hint=_HINT)


VOC = Format(offers, read, may_outline=True)
