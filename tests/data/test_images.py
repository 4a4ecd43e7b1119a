import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from cl_ray.core.errors import DataError
from cl_ray.data import MAX_FILE_BYTES, TooLarge, list_images, read_image
from cl_ray.data.images import opened
from tests.data.layouts import encoded, noise, write, zipped

GREY = noise()[..., 0]


def test_every_kind_of_source_gives_the_same_pixels(tmp_path):
    path = write(tmp_path, {"é [1].v2.PNG": noise()}) / "é [1].v2.PNG"
    for source in (path, str(path), path.read_bytes(), Image.open(path), noise()):
        image = read_image(source)
        assert np.array_equal(image, noise())
        assert image.flags.writeable


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encoded(GREY), np.dstack([GREY] * 3)),
        (encoded(GREY.astype(np.uint16) * 257), np.dstack([GREY] * 3)),
        (encoded(GREY.astype(np.uint16) * 257, ".tif"), np.dstack([GREY] * 3)),
        (encoded(np.dstack([noise(), GREY])), noise()),
        (encoded(Image.fromarray(noise()).convert("CMYK"), ".tif"), noise()),
        (encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), ".jpg"), np.full((8, 8, 3), (255, 0, 0))),
        (encoded(noise(), ".webp", lossless=True), noise()),
        (encoded(noise(), ".bmp"), noise()),
    ],
    ids=["grey", "16-bit", "16-bit TIFF", "RGBA", "CMYK TIFF", "CMYK JPEG", "WebP", "BMP"],
)
def test_pixel_formats(content, expected):
    assert np.array_equal(read_image(content), expected)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_agrees_with_pillow(suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(noise(), suffix, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert np.array_equal(read_image(content), expected)
    assert np.array_equal(read_image(Image.open(io.BytesIO(content))), expected)
    with opened(content, "photo") as (_, header):
        assert header.size == expected.size


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>", "not an image.*<html>"),
        (np.zeros((4, 4, 3), np.float32), "holds float32"),
        (np.zeros((3, 8, 8), np.uint8), r"shape \(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), "shape"),
        (None, "not NoneType"),
        ("/no/such.png", "/no/such.png cannot be read: it does not exist"),
    ],
)
def test_what_is_no_image_is_refused_with_the_cause(source, cause):
    with pytest.raises(DataError, match=cause):
        read_image(source)


@given(st.sampled_from([".jpg", ".png", ".webp"]), st.floats(0.01, 0.97))
def test_a_truncated_file_is_never_read_in_part(suffix, share):
    content = encoded(noise(size=(64, 64)), suffix)
    with pytest.raises(DataError, match="truncated"):
        read_image(content[: int(len(content) * share)])


def test_limits_hold_before_decoding(tmp_path):
    header = bytearray(encoded(noise(), ".jpg"))
    start = header.index(b"\xff\xc0") + 5
    for side, message in ((9_000, "9000x9000"), (30_000, "64,000,000")):
        header[start : start + 4] = side.to_bytes(2) * 2
        with pytest.raises(TooLarge, match=message):
            read_image(bytes(header))
    with pytest.raises(TooLarge, match="799 pixels"):
        read_image(encoded(noise()), max_pixels=799)
    with open(tmp_path / "huge.png", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(TooLarge, match=r"huge\.png has 268,435,457 bytes"):
        read_image(tmp_path / "huge.png")


def test_listing_is_in_natural_order_without_junk(tmp_path):
    names = ["a/f9.jpg", "a/F10.JPG", "b.png"]
    contents = dict.fromkeys([*names, "._b.png", "__MACOSX/a/f9.jpg", ".git/x.png", "Thumbs.db", "notes.txt"], b"x")
    root = write(tmp_path / "frames [1]", contents)
    (root / "a/loop").symlink_to(root)
    assert list_images(root) == [f"{root}/{name}" for name in names]
    assert list_images(root / "b.png") == [f"{root}/b.png"]
    write(tmp_path, {"all.zip": zipped(contents)})
    assert list_images(tmp_path / "all.zip") == [f"{tmp_path}/all.zip!/{name}" for name in names]


def test_the_package_imports_no_heavy_library():
    code = "import sys, cl_ray.data; assert not {'torch', 'ray', 'ultralytics'} & set(sys.modules)"
    code += "; assert not {'pillow_heif', 'faster_coco_eval', 'cl_ray.data.formats.coco'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
