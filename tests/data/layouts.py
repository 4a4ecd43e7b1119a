"""Tiny generated datasets in the published layouts. Each writer returns its root."""

import io
import json
import zipfile
import zlib

import numpy as np
from PIL import Image

from cl_ray.config import DataSpec
from cl_ray.data import open_dataset
from cl_ray.data.scenes import generate_scene

SIZE = (96, 64)
# For each class of a generated scene: sky, building, road, sidewalk, vegetation, car, person.
CITYSCAPES_NAMES = ("sky", "building", "road", "sidewalk", "vegetation", "car", "person")
LABEL_IDS = np.uint8([23, 11, 7, 8, 21, 26, 24])
TRAIN_IDS = np.uint8([10, 2, 0, 1, 8, 13, 11])
SHIFT_IDS = np.uint8([13, 1, 7, 8, 9, 10, 4])
SHIFT_DOMAINS = {
    "day": ("clear", "daytime"),
    "night": ("clear", "night"),
    "rain": ("rainy", "daytime"),
    "fog": ("foggy", "daytime"),
}


def encoded(content, suffix=".png", **options):
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        buffer = io.BytesIO()
        content.save(buffer, Image.registered_extensions()[suffix.lower()], **options)
        return buffer.getvalue()
    if isinstance(content, dict | list):
        content = json.dumps(content)
    return content.encode() if isinstance(content, str) else content


def write(root, contents):
    """`contents` maps relative paths to arrays, PIL images, JSON values, text or bytes."""
    for name, content in contents.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(content, path.suffix))
    return root


def zipped(contents, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, encoded(content, "." + name.rpartition(".")[2]))
    return buffer.getvalue()


def opened(root, task=None, labelled=True, **options):
    return open_dataset(DataSpec(data=str(root), **options), task, labelled=labelled)


def noise(seed=0, size=(40, 20)):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)


def scene(name, condition="day"):
    """The scene that a writer stores under this name."""
    return generate_scene(condition.replace("snow", "fog"), zlib.crc32(name.encode()), SIZE)


def _numbered(train, val, test=0):
    splits = ["train"] * train + ["val"] * val + ["test"] * test
    return [(split, number) for number, split in enumerate(splits)]


def cityscapes(root, train=3, val=2):
    for split, number in _numbered(train, val, 1):
        stem = f"{split}/ulm/ulm_{number:06}_000019"
        drawn = scene(stem)
        contents = {
            f"leftImg8bit/{stem}_leftImg8bit.png": drawn.image,
            f"gtFine/{stem}_gtFine_labelIds.png": LABEL_IDS[drawn.mask] * (split != "test"),
            f"gtFine/{stem}_gtFine_color.png": drawn.image,
            f"gtFine/{stem}_gtFine_instanceIds.png": drawn.mask.astype(np.uint16),
            f"gtFine/{stem}_gtFine_polygons.json": {"imgWidth": SIZE[0], "imgHeight": SIZE[1], "objects": []},
        }
        write(root, contents)
    return root


def acdc(root, train=3, val=2, conditions=("fog", "night", "rain", "snow")):
    for condition in conditions:
        for split, number in _numbered(train, val, 1):
            name = f"GOPR0475/GOPR0475_frame_{number:06}"
            stem = f"{condition}/{split}/{name}"
            drawn = scene(stem, condition)
            write(root, {f"rgb_anon/{stem}_rgb_anon.png": drawn.image})
            write(root, {f"rgb_anon/{condition}/{split}_ref/{name}_rgb_ref_anon.png": noise()})
            if split != "test":
                write(root, {f"gt/{stem}_gt_labelTrainIds.png": TRAIN_IDS[drawn.mask]})
                write(root, {f"gt/{stem}_gt_labelColor.png": drawn.image})
    return root


def dark_zurich(root, train=3, val=2):
    for split, number in _numbered(train, val):
        name = f"GOPR0356/GOPR0356_frame_{number:06}"
        stem = f"{split}/night/{name}"
        drawn = scene(stem, "night")
        write(root, {f"rgb_anon/{stem}_rgb_anon.png": drawn.image})
        if split == "val":
            write(root, {f"gt/{stem}_gt_labelTrainIds.png": TRAIN_IDS[drawn.mask]})
            write(root, {f"rgb_anon/val_ref/day/{name}_ref_rgb_anon.png": noise()})
    return root


def nighttime_driving(root, test=2):
    for number in range(test):
        stem = f"test/night/01_frame_{number:04}"
        drawn = scene(stem, "night")
        write(root, {f"leftImg8bit/{stem}_leftImg8bit.png": drawn.image})
        write(root, {f"gtCoarse_daytime_trainvaltest/{stem}_gtCoarse_labelTrainIds.png": TRAIN_IDS[drawn.mask]})
    return root


def idd(root, train=3, val=2):
    """Every frame has the same polygons and the same id, in a drive of its own."""
    shapes = [
        ("sky", 0, 0, 95, 31, 0),
        ("road", 0, 32, 95, 59, 0),
        ("autorickshaw", 10, 20, 29, 39, 0),
        ("animal", 50, 30, 59, 39, 0),
        ("bus", 0, 0, 95, 63, 1),
    ]
    objects = [
        {"label": label, "deleted": deleted, "polygon": [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]}
        for label, x1, y1, x2, y2, deleted in shapes
    ]
    for split, number in _numbered(train, val):
        stem = f"{split}/{number}/005506"
        polygons = {"imgWidth": SIZE[0], "imgHeight": SIZE[1], "objects": objects}
        write(root, {f"leftImg8bit/{stem}_leftImg8bit.{'jpg' if number % 2 else 'png'}": scene(stem).image})
        write(root, {f"gtFine/{stem}_gtFine_polygons.json": polygons})
    return root


def _scalabel(drawn):
    return [
        {"category": label.replace("person", "pedestrian"), "box2d": {"x1": x1, "y1": y1, "x2": x2 - 1, "y2": y2 - 1}}
        for label, (x1, y1, x2, y2) in zip(drawn.labels, drawn.boxes.tolist(), strict=True)
    ]


def shift(root, train=3, val=2, conditions=tuple(SHIFT_DOMAINS)):
    """One sequence for each condition and split."""
    for split, count in (("train", train), ("val", val)):
        images, masks, frames, rows = {}, {}, [], ["video,view,town,start_weather_coarse,start_timeofday_coarse"]
        for condition in conditions:
            video, (weather, time) = f"{split}-{condition}", SHIFT_DOMAINS[condition]
            rows.append(f"{video},front,01,{weather},{time}")
            for number in range(count):
                stem, name = f"{video}/{number:08}", f"{number:08}_img_front.jpg"
                drawn = scene(stem, condition)
                images[f"{video}/{name}"] = drawn.image
                masks[f"{stem}_semseg_front.png"] = SHIFT_IDS[drawn.mask][..., None] * np.uint8([1, 0, 0])
                attributes = {"weather_coarse": weather, "timeofday_coarse": time}
                frames.append({"name": name, "videoName": video, "attributes": attributes, "labels": _scalabel(drawn)})
        contents = {"img.zip": zipped(images), "semseg.zip": zipped(masks), "det_2d.json": {"frames": frames}}
        write(root / "discrete/images" / split / "front", contents | {"seq.csv": "\n".join(rows)})
    return root


def bdd100k(root, train=4, val=2):
    """Even frames are by day, and odd ones at night."""
    frames = {"train": [], "val": []}
    for split, number in _numbered(train, val):
        name = f"{number:08x}-6257be58"
        drawn = scene(name, "night" if number % 2 else "day")
        contents = {
            f"images/100k/{split}/{name}.jpg": drawn.image,
            f"images/10k/{split}/{name}.jpg": drawn.image,
            f"labels/sem_seg/masks/{split}/{name}.png": TRAIN_IDS[drawn.mask],
            f"labels/sem_seg/colormaps/{split}/{name}.png": drawn.image,
        }
        write(root, contents)
        attributes = {"weather": "clear", "timeofday": "night" if number % 2 else "daytime"}
        frames[split].append({"name": f"{name}.jpg", "attributes": attributes, "labels": _scalabel(drawn)})
    return write(root, {f"labels/det_20/det_{split}.json": listed for split, listed in frames.items()})
