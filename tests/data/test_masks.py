import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from cl_ray.core.errors import DataError
from cl_ray.data import IGNORE, check_dataset
from tests.data.layouts import encoded, noise, opened, write

CLASSES = ["sky", "road", "car"]
MASK = noise()[..., 0] % 3
COLORS = np.uint8([(0, 0, 255), (128, 64, 128), (255, 0, 0)])


def read(root, mask, image=None, **options):
    write(root, {"images/a.jpg": noise() if image is None else image, "masks/a.png": mask})
    dataset = opened(root, **({} if "colors" in options else {"classes": CLASSES}) | options)
    return dataset.read_mask(dataset.train[0])


def with_palette(mask):
    image = Image.fromarray(mask)
    image.putpalette(COLORS.tobytes())
    return image


SAVED_AS = {
    "grey": lambda mask: mask,
    "palette": with_palette,
    "16-bit": lambda mask: mask.astype(np.uint16),
    "RGB": lambda mask: np.dstack([mask] * 3),
    "16-bit RGB": lambda mask: cv2.imencode(".png", np.dstack([mask] * 3).astype(np.uint16))[1].tobytes(),
    "RGBA": lambda mask: np.dstack([mask] * 3 + [mask * 0 + 255]),
    "grey and alpha": lambda mask: np.dstack([mask, mask * 0 + 255]),
}


@pytest.mark.parametrize("kind", SAVED_AS)
@given(mask=arrays(np.uint8, (20, 40), elements=st.integers(0, 2)))
def test_masks_round_trip(tmp_path_factory, kind, mask):
    assert np.array_equal(read(tmp_path_factory.mktemp("masks"), SAVED_AS[kind](mask)), mask)


def test_one_bit_mask(tmp_path):
    assert np.array_equal(read(tmp_path, MASK > 0), MASK > 0)


@pytest.mark.parametrize("mask", [COLORS[MASK], with_palette(MASK)])
def test_declared_colours(tmp_path, mask):
    colors = {"sky": "#0000ff", "road": [128, 64, 128], "ignore": [255, 0, 0]}
    assert np.array_equal(read(tmp_path, mask, colors=colors), np.uint8([0, 1, IGNORE])[MASK])
    del colors["ignore"]
    with pytest.raises(DataError, match=r"masks/a.png holds the colour \[255, 0, 0\]"):
        read(tmp_path, mask, colors=colors)


@pytest.mark.parametrize(
    ("mask", "options", "message"),
    [
        (COLORS[MASK], {}, "is a colour mask. Declare"),
        (MASK | 255, {}, r"a.png holds value 255, but there are 3 classes \(0-2\). If .* set ignore: \[255\].$"),
        (MASK | 255, {"classes": ["a", "b"]}, r"set ignore: \[255\]. If .* second class, set values: \[0, 255\]"),
        (MASK.astype(np.uint16) + 256, {}, "holds values 256, 257, 258"),
        (noise()[..., 0], {}, "nearest-neighbour"),
        (MASK[:10], {}, "is 40x10, but its image is 40x20"),
        (encoded(MASK, ".jpg"), {}, "is a JPEG"),
        (MASK, {"classes": None}, "does not name its classes"),
        (MASK, {"keep": ["cars"]}, "keep lists cars.*Did you mean car"),
    ],
)
def test_errors_name_the_cause(tmp_path, mask, options, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, mask, **options)


@pytest.mark.parametrize(("options", "white"), [({"values": [0, 255]}, 1), ({"ignore": [255]}, IGNORE)])
def test_both_readings_of_black_and_white(tmp_path, options, white):
    mask = read(tmp_path, np.uint8(MASK > 0) * 255, classes=["a", "b"], **options)
    assert np.array_equal(mask, (MASK > 0) * white)


@pytest.mark.parametrize(
    ("options", "classes", "indices"),
    [
        ({"keep": ["car", "sky"]}, ("car", "sky"), [1, IGNORE, 0]),
        ({"rename": {"sky": "other", "car": "other"}}, ("other", "road"), [0, 1, 0]),
        ({"rename": {"car": "auto"}, "keep": ["auto"]}, ("auto",), [IGNORE, IGNORE, 0]),
        ({"ignore": [0]}, tuple(CLASSES), [IGNORE, 1, 2]),
    ],
)
def test_classes_are_kept_renamed_and_merged(tmp_path, options, classes, indices):
    assert np.array_equal(read(tmp_path, MASK, **options), np.uint8(indices)[MASK])
    assert opened(tmp_path, classes=CLASSES, **options).classes == classes


@pytest.mark.parametrize("drawn_upright", [True, False])
def test_masks_line_up_with_a_rotated_photo(tmp_path, drawn_upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = np.rot90(MASK, -1)
    mask = read(tmp_path, turned if drawn_upright else MASK, encoded(noise(), ".jpg", exif=exif))
    assert np.array_equal(mask, turned)


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/val/a.jpg", "masks/val/a.png", "val"),
        ("valid/images/a.jpg", "valid/labels/a.png", "val"),
        ("test_images/a.png", "test_masks/a_mask.png", "test"),
        ("Images/drive 1/é (1).v2.JPG", "Masks/drive 1/e\u0301 (1).v2.PNG", "train"),
        ("val/a.png", "valannot/a.png", "val"),
        ("val/a.png", "val_labels/a_L.png", "val"),
        ("img_dir/validation/a.jpg", "ann_dir/validation/a.jpg.png", "val"),
        ("images/image_01.png", "masks/mask_01.png", "train"),
        ("images/test_drive/a.png", "masks/test_drive/a.png", "train"),
        ("images/a_L.png", "masks/a_L.png", "train"),
        ("a.jpg", "a_mask.png", "train"),
        ("a.jpg", "a.png", "train"),
        ("segmentation/images/a.jpg", "segmentation/masks/a.png", "train"),
        ("seg_dataset/eval/test/a.jpg", "seg_dataset/eval/test_masks/a.png", "test"),
        ("night_images/a.jpg", "night_masks/a.png", "train"),
        ("TestSet/a.jpg", "TestSet/a_mask.png", "test"),
        ("Eval/7_sat.jpg", "Eval/7_mask.png", "val"),
        ("images/ulm_1_leftImg8bit.png", "labels/ulm_1_gtFine_labelTrainIds.png", "train"),
        ("images/a-raw.png", "masks/a-truth.png", "train"),
        ("images/val/a.png", "masks/a.png", "val"),
    ],
)
def test_folder_layouts(tmp_path, image, mask, split):
    write(tmp_path, {image: noise(), mask: MASK, ".DS_Store": b"", "masks/._a.png": b"", "__MACOSX/a.png": b""})
    dataset = opened(tmp_path, classes=CLASSES)
    (sample,) = dataset.splits[split]
    assert (sample.image, sample.label) == (str(tmp_path / image), str(tmp_path / mask))
    assert not check_dataset(dataset).problems
    assert [frame.image for frame in opened(tmp_path, labelled=False).splits[split]] == [sample.image]


def test_roboflow_names_its_classes(tmp_path):
    table = "Pixel Value, Class\n0, background\n1, road\n2, car"
    write(tmp_path, {"train/a.jpg": noise(), "train/a_mask.png": MASK, "train/_classes.csv": table})
    assert opened(tmp_path).classes == ("background", "road", "car")


def test_two_masks_for_one_image_are_an_error(tmp_path):
    write(tmp_path, {"images/a.jpg": noise(), "masks/a.png": MASK, "labels/a.png": MASK})
    with pytest.raises(DataError, match="masks of the same image"):
        check_dataset(opened(tmp_path, classes=CLASSES)).raise_errors()
