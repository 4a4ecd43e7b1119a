"""The particular things that labelling tools write, beyond a plain export."""

import base64
import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as coco_masks

from cl_ray.core.errors import DataError
from cl_ray.data import IGNORE, NoLabels, TooLarge, check_dataset
from cl_ray.data.brush import decode_brush, encode_brush
from cl_ray.data.text import MAX_JSON_BYTES, MAX_TEXT_BYTES
from tests.data import exports
from tests.data.exports import STUDIO_SIZE, Frame, covered, cvat_document
from tests.data.layouts import encoded, noise, opened, write
from tests.data.test_checking import run

FRAMES = [Frame(f"f{number}", "train", [(0, 2, 2, 20, 12), (1, 24, 4, 30, 10)]) for number in range(4)]
MASK = FRAMES[0].mask
COLORED = exports.colored(FRAMES[0])


def coco(*annotations):
    images = [{"id": 1, "file_name": "a.png", "width": 40, "height": 20}]
    listed = [{"image_id": 1, "category_id": 1, **annotation} for annotation in annotations]
    return {"a.json": {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": listed}}


def cvat(shapes):
    return {"annotations.xml": cvat_document(f'<image name="a.png" width="40" height="20">{shapes}</image>')}


def studio(*values, image="/data/upload/3/0a1b2c3d-a.png"):
    result = [{"id": value.pop("id", index), **STUDIO_SIZE, "value": value} for index, value in enumerate(values)]
    return {"export.json": [{"annotations": [{"result": result}], "data": {"image": image}}]}


def labelme(*shapes):
    return {"a.json": {"shapes": [{"label": "car", **shape} for shape in shapes], "imageWidth": 40, "imageHeight": 20}}


def voc(content):
    return {"a.xml": f"<annotation><object><name>car</name>{content}</object></annotation>"}


def first(root, labels, task=None, **options):
    dataset = opened(write(root, {"a.png": noise()} | labels), task, **options)
    check_dataset(dataset).raise_errors()
    return (dataset.read_mask if dataset.task == "segmentation" else dataset.read_boxes)(dataset.train[0])


TURNED = {
    "coco": coco({"bbox": [12, 8, 16, 4], "attributes": {"rotation": 90}}),
    "cvat": cvat('<box label="car" xtl="12" ytl="8" xbr="28" ybr="12" rotation="270"/>'),
    "cvat ellipse": cvat('<ellipse label="car" cx="20" cy="10" rx="8" ry="2" rotation="90"/>'),
    "studio": studio({"x": 55, "y": 10, "width": 40, "height": 20, "rotation": 90, "rectanglelabels": ["car"]}),
    "studio, label apart": studio(
        {"id": "r", "x": 45, "y": 10, "width": 10, "height": 80}, {"id": "r", "labels": ["car"]}
    ),
    "studio ellipse": studio({"x": 50, "y": 50, "radiusX": 5, "radiusY": 40, "ellipselabels": ["car"]}),
    "roLabelImg": voc("<robndbox><cx>20</cx><cy>10</cy><w>16</w><h>4</h><angle>1.5707963</angle></robndbox>"),
    "cvat voc": voc(
        "<bndbox><xmin>13</xmin><ymin>9</ymin><xmax>28</xmax><ymax>12</ymax></bndbox>"
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    ),
    "labelme parts": labelme(
        {"points": [(18, 2), (22, 2), (20, 6)], "group_id": 1}, {"points": [(19, 9), (21, 9), (20, 18)], "group_id": 1}
    ),
    "yolo corners": {"a.txt": "0 .55 .1 .55 .9 .45 .9 .45 .1", "_darknet.labels": "car"},
}


@pytest.mark.parametrize("kind", TURNED)
def test_turned_and_round_shapes_give_the_upright_box(tmp_path, kind):
    assert np.allclose(first(tmp_path, TURNED[kind], "detection").xyxy, [[18, 2, 22, 18]], atol=1e-3)


def test_a_real_crowd_stays_one(tmp_path):
    crowd = {"bbox": [0, 0, 40, 20], "iscrowd": 1, "segmentation": {"counts": [0, 800], "size": [20, 40]}}
    assert first(tmp_path, coco({"bbox": [1, 1, 5, 5]}, crowd)).crowd.tolist() == [False, True]


@given(st.lists(st.tuples(st.floats(-5, 45), st.floats(-5, 25)), min_size=3, max_size=8))
def test_polygons_cover_the_pixels_that_pycocotools_gives(tmp_path_factory, points):
    ring = np.ravel(points).round(2).tolist()
    dataset = opened(
        write(tmp_path_factory.mktemp("ring"), {"a.png": noise()} | coco({"segmentation": [ring]})), "segmentation"
    )
    expected = coco_masks.decode(coco_masks.frPyObjects([ring], 20, 40))[..., 0]
    assert (dataset.read_mask(dataset.train[0]) != expected).sum() <= 2  # Moving the origin can tip a tie.


@given(arrays(bool, (20, 40)))
def test_any_mask_survives_each_run_length_code(tmp_path_factory, mask):
    mask[3, 3] = True
    rle = coco_masks.encode(np.asfortranarray(mask.astype(np.uint8)))
    runs = ", ".join(map(str, exports.runs(mask.ravel())))
    picture = base64.b64encode(encoded(mask)).decode()
    for labels in (
        coco({"segmentation": rle | {"counts": rle["counts"].decode()}}),
        cvat(f'<mask label="car" rle="{runs}" left="0" top="0" width="40" height="20"/>'),
        studio({"rle": encode_brush(mask), "brushlabels": ["car"]}),
        labelme({"shape_type": "mask", "points": [(0, 0), (39, 19)], "mask": picture}),
    ):
        assert np.array_equal(first(tmp_path_factory.mktemp("runs"), labels, "segmentation"), mask)


def test_the_brush_code_takes_long_runs_and_literal_colours():
    wide = np.zeros((300, 400), bool)
    wide[100:250] = True
    assert np.array_equal(decode_brush(encode_brush(wide), (400, 300)), wide)
    # The editor writes a coloured stroke's pixels one by one: here a full one, and a faint edge.
    bits = f"{8:032b}00111" + "0010001101111111" + "000111" + "".join(f"{v:08b}" for v in (9, 8, 7, 255, 9, 8, 7, 40))
    assert decode_brush(np.packbits([int(bit) for bit in bits]).tolist(), (2, 1)).tolist() == [[True, False]]


def test_layers_outrank_size_and_lines_are_counted(tmp_path):
    shapes = (
        '<polygon label="car" points="2,2;8,2;8,8;2,8" z_order="0"/><polyline label="car" points="0,0;9,9"/>'
        '<polygon label="road sign" points="4,0;30,0;30,20;4,20" z_order="1"/>'
    )
    assert np.array_equal(first(tmp_path, cvat(shapes)), covered(2, 2, 4, 8) + 2 * covered(4, 0, 30, 20))
    assert check_dataset(opened(tmp_path)).left_out == {"lines": 1}


def test_labelme_marks_what_to_ignore_and_needs_no_file_for_every_image(tmp_path):
    labels = labelme(
        {"points": exports.outline(0, 0, 9, 9)}, {"label": "__ignore__", "points": exports.outline(0, 0, 1, 1)}
    )
    mask = first(tmp_path, labels | {f"{name}.png": noise(1) for name in "bcd"})
    assert np.array_equal(mask, np.where(covered(0, 0, 2, 2), IGNORE, covered(0, 0, 10, 10)))
    assert check_dataset(opened(tmp_path)).left_out == {"images without labels": 3}


def test_tracks_label_the_frames_that_they_pass_through(tmp_path):
    boxes = "".join(f'<box frame="{n}" outside="{n // 2}" xtl="{n}" ytl="1" xbr="9" ybr="9"/>' for n in (0, 1, 2))
    images = {f"images/frame_{number:06}.PNG": noise(number) for number in range(4)}
    dataset = opened(
        write(tmp_path / "cvat", images | {"annotations.xml": cvat_document(f'<track label="car">{boxes}</track>')})
    )
    expected = [[[0, 1, 9, 9]], [[1, 1, 9, 9]], [], []]
    assert [dataset.read_boxes(sample).xyxy.tolist() for sample in dataset.train] == expected

    lines = "".join(f"{n} 7 Car 0 0 -1 {n} 1 9 9 1 1 1 1 1 1 1\n" for n in (0, 1))
    images = {f"training/image_02/0003/{number:06}.png": noise(number) for number in range(4)}
    dataset = opened(write(tmp_path / "kitti", images | {"training/label_02/0003.txt": lines}))
    assert [dataset.read_boxes(sample).xyxy.tolist() for sample in dataset.train] == expected


def test_frames_outside_a_cvat_job_are_not_taken_for_empty(tmp_path):
    meta = "<meta><job><start_frame>1</start_frame><stop_frame>2</stop_frame></job></meta>"
    track = '<track label="car"><box frame="1" xtl="1" ytl="1" xbr="9" ybr="9"/></track>'
    images = {f"frame_{number:06}.png": noise(number) for number in range(5)}
    report = check_dataset(opened(write(tmp_path, images | {"job.xml": f"<annotations>{meta}{track}</annotations>"})))
    assert (report.images, report.left_out) == ({"train": 2}, {"images without labels": 3})


def test_kittis_other_folders_stop_nothing(tmp_path):
    images, labels = exports.kitti(FRAMES, {"train": "training"})
    others = {
        "testing/image_2/f0.png": noise(),
        "training/image_3/f0.png": noise(),
        "training/calib/f0.txt": "P0: 7 0 6",
    }
    masks = {f"training/semantic/{frame.name}.png": np.uint8([7, 26, 20])[MASK] for frame in FRAMES}
    write(tmp_path, images | labels | others | masks | {"ImageSets/val.txt": "f3", "ImageSets/train.txt": "f0\nf1\nf2"})
    for task, cars in (("detection", 4), ("segmentation", 4 * 180)):
        report = check_dataset(opened(tmp_path, task))
        assert (report.errors, report.images, report.totals["car"]) == ([], {"train": 3, "val": 1}, cars)


def test_label_studio_tasks_that_nobody_submitted_are_left_out(tmp_path):
    images, labels = exports.label_studio(FRAMES, {"train": "all"})
    ((name, tasks),) = labels.items()
    drafts = [{"data": task["data"], "predictions": task["annotations"]} for task in tasks]
    write(tmp_path, images | {"tasks.json": drafts})
    assert run(tmp_path).exit_code == 0
    tasks[0]["annotations"], tasks[1]["annotations"][0]["result"] = [], []
    report = check_dataset(opened(write(tmp_path, {name: tasks})))
    assert (report.images, report.totals["car"], report.left_out["images without labels"]) == ({"train": 3}, 2, 1)
    assert opened(tmp_path / name).format == "label_studio"


@pytest.mark.parametrize(
    "image",
    ["/data/upload/1/0a1b2c3d-my_a.png", "/data/local-files/?d=x%5Cmy%20a.png", "https://example.com/my%20a.png?sig=1"],
)
def test_label_studios_names_lead_to_the_original_files(tmp_path, image):
    labels = studio({"x": 0, "y": 0, "width": 50, "height": 50, "rectanglelabels": ["car"]}, image=image)
    assert opened(write(tmp_path, {"my a.png": noise()} | labels)).train[0].image == f"{tmp_path}/my a.png"


LEGENDS = {
    "label_colors.txt": "0 0 0\tbackground\n0 0 142\tcar\n220 220 0\troad sign\n",
    "class_dict.csv": "Name; R; G; B\nbackground; 0; 0; 0\ncar; 0; 0; 142\nroad sign; 220; 220; 0\n",
    "colours.csv": 'id,class,color\n0,background,#000000\n1,car,"(0, 0, 142)"\n2,road sign,#DCDC00\n',
    "config.json": {"labels": [{"name": name, "color": color} for name, color in exports.COLORS.items()]},
    "class_colors.json": exports.COLORS,
    "dataset_meta.json": {
        "label_map": dict(enumerate(exports.COLORS)),
        "segmentation_colors": [*exports.COLORS.values()],
    },
}


def indexed(mask, colors):
    image = Image.fromarray(mask)
    image.putpalette(np.uint8(colors).tobytes())
    return image


@pytest.mark.parametrize("name", LEGENDS)
@pytest.mark.parametrize(
    "mask", [COLORED, MASK, indexed(2 - MASK, [*exports.COLORS.values()][::-1])], ids=["RGB", "grey", "palette"]
)
def test_legends_name_colours_and_values(tmp_path, name, mask):
    assert np.array_equal(first(tmp_path, {"masks/a.png": mask, name: LEGENDS[name]}), MASK)
    assert opened(tmp_path).classes == tuple(exports.COLORS)


def test_a_legends_void_is_unlabelled_and_its_gaps_are_errors(tmp_path):
    table = "name,r,g,b\ncar,0,0,142\nroad sign,220,220,0\n"
    with pytest.raises(DataError, match=r"colour \[0, 0, 0\], which .*classes.csv does not declare"):
        first(tmp_path, {"masks/a.png": COLORED, "classes.csv": table})
    assert np.array_equal(first(tmp_path, {"classes.csv": table + "Void,0,0,0"}), np.uint8([IGNORE, 0, 1])[MASK])


def test_the_users_names_for_values_outrank_a_legend(tmp_path):
    labels = {"masks/a.png": MASK, "labelmap.txt": exports.format_labelmap(exports.COLORS)}
    assert np.array_equal(first(tmp_path / "renamed", labels, classes=["other", "auto", "schild"]), MASK)
    alphabetical = {"masks/a.png": MASK, "class_dict.csv": "name,r,g,b\ncar,0,0,9\nroad,9,0,0\nsky,0,9,0"}
    assert np.array_equal(first(tmp_path / "reordered", alphabetical, classes=["sky", "road", "car"]), MASK)


def test_palettes_may_differ_only_in_looks(tmp_path):
    colors = np.uint8([*exports.COLORS.values()])
    write(tmp_path, {"b.png": noise(1), "masks/b.png": indexed(MASK, colors)})
    optimised = indexed(2 - MASK, [(2, 2, 2), (1, 1, 1), (0, 0, 0)])
    for mask in (indexed(MASK, colors // 2), optimised):
        assert np.array_equal(first(tmp_path, {"masks/a.png": mask}, classes=[*"abc"]), MASK)
    with pytest.raises(DataError, match="palettes differ"):
        first(tmp_path, {"masks/a.png": indexed(2 - MASK, colors[::-1])}, classes=[*"abc"])


@pytest.mark.parametrize(
    "lists",
    [
        {
            "splits/Train.txt": "f0\nf1\n",
            "splits/VALID.txt": "f2\n",
            "splits/test_list.txt": "images/f3.png masks/f3.png",
        },
        {"val.txt": "C:\\old\\f2.png", "test.txt": "f3.jpg"},
        {"metadata.csv": "image_id;Split\nf0;train\nf1;extra\nf2;Validation\nf3;test"},
        {"frames.csv": "sep=,\rDrive 7\rfile, set\rf0.png, train\rf1.png, train\rf2.png, val\rf3.png, test"},
        {"train.csv": "file\nf0.png\nf1.png", "val.csv": "f2.png", "test.csv": "id,path\n1,f3.png"},
        {"splits.json": {"train": ["f0", "f1"], "val": ["f2"], "test": ["f3"]}},
    ],
)
@pytest.mark.parametrize("writer", [exports.color_masks, exports.labelme, exports.coco, exports.kitti, exports.cvat])
def test_lists_mean_the_same_in_every_format(tmp_path, writer, lists):
    images, labels = writer(FRAMES, {"train": "default"})
    dataset = opened(write(tmp_path, images | labels | lists))
    names = {split: [sample.image[-6:-4] for sample in samples] for split, samples in dataset.splits.items()}
    assert (names, dataset.left_out) == ({"train": ["f0", "f1"], "val": ["f2"], "test": ["f3"]}, {})


def test_darknets_description_says_which_list_is_which(tmp_path):
    images, labels = exports.cvat_yolo(FRAMES, {"train": "all"})
    del labels["all.txt"]
    lists = {"train.txt": "x/f0.png\nx/f1.png", "test.txt": "x/f2.png", "obj.data": "train=train.txt\nvalid=x/test.txt"}
    report = check_dataset(opened(write(tmp_path, images | labels | lists)))
    assert report.images == {"train": 2, "val": 1}
    assert report.left_out == {"images that are in no split's list": 1, "labels of images that are left out": 1}


@pytest.mark.parametrize("writer", [exports.coco, exports.cvat, exports.cvat_ultralytics])
def test_a_test_split_without_labels_is_left_out(tmp_path, writer):
    images, labels = writer([*FRAMES, Frame("f9", "test", [])], {"train": "Train", "test": "Test"})
    labels.get("annotations/instances_Test.json", {}).pop("annotations", None)
    report = check_dataset(opened(write(tmp_path, images | labels)))
    assert (report.errors, report.images, sum(report.left_out.values())) == ([], {"train": 4}, 1)


def test_an_empty_file_among_cocos_is_an_error(tmp_path):
    images, labels = exports.coco(FRAMES, {"train": "train"})
    with pytest.raises(DataError, match=r"instances_val\.json is not valid JSON"):
        opened(write(tmp_path, images | labels | {"annotations/instances_val.json": b""}))


def test_an_accent_in_two_encodings_is_one_class(tmp_path):
    shapes = [{"label": label, "points": exports.outline(0, 0, 9, 9)} for label in ("ve\u0301lo", "v\u00e9lo")]
    assert first(tmp_path, labelme(*shapes), "detection").labels.tolist() == [0, 0]


def test_a_whole_beside_its_parts_is_not_read_twice(tmp_path):
    images, parts = exports.coco([*FRAMES[:3], FRAMES[3]._replace(split="val")], {"train": "train", "val": "val"})
    whole = exports.coco(FRAMES, {"train": "all"})[1]
    report = check_dataset(opened(write(tmp_path, images | parts | whole)))
    assert (report.images, report.left_out) == (
        {"train": 3, "val": 1},
        {"label files that the splits were cut from": 1},
    )


@pytest.mark.parametrize("writer", [exports.labelme, exports.kitti])
def test_a_tools_files_give_way_to_what_they_were_converted_to(tmp_path, writer):
    images, labels = writer(FRAMES, {"train": "train"})
    converted = {path.replace(".png", ".txt"): "0 .5 .5 .1 .1" for path in images} | {"classes.txt": "car"}
    dataset = opened(write(tmp_path, images | labels | converted))
    assert (dataset.format, [*map(len, dataset.left_out.values())]) == ("yolo", [4])


@pytest.mark.parametrize(
    "labels",
    [
        {"via.json": {"a.png123": {"filename": "a.png", "regions": []}}},
        {"ann/a.png.json": {"objects": [{"classTitle": "car"}]}},
        {"_annotations.csv": "filename,class,xmin\na.png,car,1"},
        {"_annotations.txt": "a.png 1,2,30,14,0"},
        {"gt/gt.txt": "1,1,10,4,8,8,1,1,1"},
    ],
)
def test_labels_that_cannot_be_read_are_an_error(tmp_path, labels):
    result = run(write(tmp_path, {"a.png": noise()} | labels))
    assert (result.exit_code, "No errors" in result.stderr) == (1, False)
    assert "no format that can be read" in " ".join(result.stderr.split())
    assert run(tmp_path, "format=images").exit_code == 0


def test_a_cameras_notes_are_no_labels(tmp_path):
    write(tmp_path, {"a.png": noise(), "a.json": {"speed": 3}, "README.txt": "No labels yet for a.png."})
    with pytest.raises(NoLabels, match="no labels in a known layout"):
        opened(tmp_path)
    assert json.loads(run(tmp_path, "--json").stdout)["left_out"] == {"other text and label files": 1}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"masks/a.png": MASK * 0, "classes.txt": "background\ncar"}, "only pixels of background, so there is nothing"),
        (studio(), "nothing to learn"),
        (coco({"segmentation": {"counts": [5, 5], "size": [20, 40]}}), "runs do not add up"),
        (coco({"segmentation": {"counts": [0, 10**10], "size": [10**5, 10**5]}}), "the limit is 64,000,000 pixels"),
        (coco({"segmentation": [[0, 0, 1e9, 0, 0, 9]]}), "more than 1,000,000 pixels round"),
        (coco(*[{"segmentation": [[0, 0, 9, 0, 0, 9]]}] * 10_001), "the limit is 10,000"),
        (coco({"bbox": [1, 1, 5, 5]}), "labelled for detection .* no polygons"),
        (studio({"rle": [255] * 20, "brushlabels": ["car"]}), "not of the size 40x20"),
        (labelme({"shape_type": "spline", "points": [(1, 1)]}), "unknown type spline"),
        ({"task-1-annotation-1-by-1-tag-car-0.png": MASK}, "Export the project as JSON"),
        ({"annotations.xml": '<!DOCTYPE a [<!ENTITY e "x">]><annotations><meta>&e;</meta></annotations>'}, "Entities"),
    ],
)
def test_errors_name_the_cause(tmp_path, labels, message):
    with pytest.raises(DataError, match=message):
        first(tmp_path, labels, "segmentation")


@pytest.mark.parametrize(
    ("writer", "limit"),
    [(exports.cvat, MAX_JSON_BYTES), (exports.label_studio, MAX_JSON_BYTES), (exports.kitti, MAX_TEXT_BYTES)],
)
def test_files_past_the_limit_are_refused_unread(tmp_path, writer, limit):
    images, labels = writer(FRAMES, {"train": "train"})
    with open(write(tmp_path, images | labels) / min(labels), "ab") as file:
        file.truncate(limit + 1)
    with pytest.raises((TooLarge, DataError), match=f"the limit is {limit:,}"):
        check_dataset(opened(tmp_path)).raise_errors()


@pytest.mark.parametrize("given", ["second", "second/annotations.xml"])
def test_given_labels_replace_those_beside_the_images(tmp_path, given):
    images, old = exports.labelme([frame._replace(boxes=frame.boxes[1:]) for frame in FRAMES], {"train": "train"})
    new = exports.cvat(FRAMES, {"train": "default"})[1]
    write(tmp_path, images | old | {f"second/{path}": content for path, content in new.items()})
    report = check_dataset(opened(tmp_path, labels=tmp_path / given))
    assert (report.totals["car"], report.left_out) == (4, {"label files that the given labels replace": 4})


def test_labels_and_images_that_do_not_belong_together(tmp_path):
    labels = write(tmp_path / "export", exports.voc(FRAMES, {"train": "train"})[1])
    with pytest.raises(DataError, match=r"holds no images.*add labels="):
        opened(labels)
    with pytest.raises(DataError, match="export holds no labels for the images in"):
        opened(write(tmp_path / "frames", {"other.png": noise()}), labels=labels)


def test_suffixes_choose_the_mask_of_classes(tmp_path):
    masks = {f"gt/a_gtFine_{kind}.png": cv2.flip(MASK, 0) for kind in ("color", "instanceIds")}
    write(tmp_path, {"img/a_leftImg8bit.png": noise(), "gt/a_gtFine_labelIds.png": MASK} | masks)
    dataset = opened(tmp_path, classes=[*"abc"])
    assert np.array_equal(dataset.read_mask(*dataset.train), MASK)
    assert [*map(len, dataset.left_out.values())] == [2]
