"""The one image decoder, for training and prediction alike."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from cl_ray.core.depth import to_eight_bits
from cl_ray.core.errors import DataError
from cl_ray.data.filenames import is_image
from cl_ray.io import files
from cl_ray.io.files import TooLarge

MAX_PIXELS = 64_000_000
MAX_SIDE = 65_500
"""JPEG's limit, so that any image can be saved with its labels drawn."""
MAX_FILE_BYTES = 256 * 2**20
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_JPEG_END = b"\xff\xd9"

ImageSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray


class Header(NamedTuple):
    size: tuple[int, int]
    """Width and height of the upright image."""
    orientation: int
    """EXIF's: 1 is upright, and 5 to 8 swap the sides."""

    def is_sideways(self, size: tuple[int, ...]) -> bool:
        """Whether labels of this size were drawn by a tool that did not turn the photo upright."""
        return self.orientation > 4 and size != self.size and size == self.size[::-1]


def read_image(source: ImageSource, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """An upright RGB array: uint8, height x width x 3."""
    if isinstance(source, np.ndarray):
        return _checked_array(source, max_pixels)
    if isinstance(source, Image.Image):
        admit(source.size, "The image", max_pixels)
        with _decoding("The image"):
            return as_rgb(ImageOps.exif_transpose(source))
    content, name = _content(source)
    with opened(content, name, max_pixels) as (image, header):
        pixels = None
        if image.format in ("JPEG", "PNG") and image.mode == "RGB" and not _has_deep_color(image, content):
            # OpenCV decodes straight into an array. Where it fails, Pillow says why.
            flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
            pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
        return upright(decoded(image, content) if pixels is None else pixels, header.orientation)


def read_header(location: str) -> Header:
    with opened(*_content(location)) as (_, header):
        return header


@contextmanager
def opened(content: bytes, name: str, max_pixels: int = MAX_PIXELS) -> Iterator[tuple[Image.Image, Header]]:
    """An image within the limits, not yet decoded. A failure to decode it becomes an error about `name`."""
    if not content:
        raise DataError(f"{name} is empty.")
    with _decoding(name):
        image = _open(content, name)
        admit(image.size, name, max_pixels)
        yield image, _header(image)


def _open(content: bytes, name: str = "") -> Image.Image:
    """Not Image.open: it has a pixel limit of its own, and Ultralytics replaces it with one that installs packages."""
    if content[4:8] == b"ftyp" and content[8:12] in _HEIF_BRANDS and b"avif" not in content[16:32]:
        from pillow_heif import HeifImageFile

        return HeifImageFile(io.BytesIO(content), "")
    Image.init()
    for factory, accepts in (Image.OPEN[kind] for kind in _FORMATS if kind in Image.OPEN):
        if accepts and accepts(content[:16]) is True:
            return factory(io.BytesIO(content), "")
    if content.startswith(b"version https://git-lfs"):
        raise DataError(f"{name} is not an image, but Git LFS's pointer to one. Fetch it with git lfs pull.")
    start = content[:16].decode("ascii", "replace").split("\n")[0].strip()
    if start.isascii() and start.isprintable() and len(start) > 3:
        raise DataError(f'{name} is not an image, but text that starts with "{start}".')
    remedy = "It is damaged, or has the wrong name." if is_image(name) else "It is damaged, or of an unknown format."
    raise DataError(f"{name} is not an image that can be read. {remedy}")


def decoded(image: Image.Image, content: bytes) -> np.ndarray:
    """The RGB pixels of what `opened` gave for `content`, not yet turned upright."""
    if _has_deep_color(image, content):
        image.load()  # Where the file is damaged, Pillow says why.
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        return to_eight_bits(cv2.imdecode(np.frombuffer(content, np.uint8), flags))
    try:
        return as_rgb(image)
    except OSError:
        if image.format == "JPEG" and (pixels := _without_end_marker(image, content)) is not None:
            return pixels
        raise


def _has_deep_color(image: Image.Image, content: bytes) -> bool:
    """Whether the file has 16 bits in each channel, of which Pillow keeps the upper 8."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in image.getexif().get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PNG" and content[24] == 16


def _without_end_marker(image: Image.Image, content: bytes) -> np.ndarray | None:
    """Some cameras omit a JPEG's last two bytes. It is whole if what follows in their place changes no pixel."""
    end = _JPEG_END if image.info.get("progressive") else b""
    first, second = (as_rgb(_open(content.removesuffix(b"\xff") + fill * 32 + end)) for fill in (b"\x00", b"\xa5"))
    return first if np.array_equal(first, second) else None


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def as_rgb(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("its pixels are floats of unknown range, where 8 or 16 bits are needed")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them.
        image = Image.fromarray(to_eight_bits(np.asarray(image).clip(0, 65535).astype(np.uint16)))
    if image.mode == "P":
        image = image.convert("RGBA")
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _header(image: Image.Image) -> Header:
    # PNG's own getexif decodes the pixels, and Pillow turns a TIFF upright by itself.
    tag = 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    orientation = tag if isinstance(tag, int) and 1 <= tag <= 8 else 1
    return Header(image.size[::-1] if orientation > 4 else image.size, orientation)


def _content(source: object) -> tuple[bytes, str]:
    if isinstance(source, str | os.PathLike):
        location = files.locate(source)
        return files.read_bytes(location, MAX_FILE_BYTES), location
    if not isinstance(source, bytes | bytearray | memoryview):
        raise DataError(f"An image is a path, bytes, a PIL image or an RGB array, not {type(source).__name__}.")
    if len(source) > MAX_FILE_BYTES:
        raise TooLarge(f"The image has {len(source):,} bytes; the limit is {MAX_FILE_BYTES:,}.")
    return bytes(source), "The image"


def _checked_array(array: np.ndarray, max_pixels: int) -> np.ndarray:
    if array.dtype == np.uint16 and array.size and array.ndim > 1:
        array = to_eight_bits(array)
    if array.dtype != np.uint8:
        raise DataError(f"The array holds {array.dtype}. Scale it to 0-255 and convert it with astype('uint8').")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise DataError(f"The array has shape {array.shape}, but an RGB image is height x width x 3.")
    admit((array.shape[1], array.shape[0]), "The array", max_pixels)
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array[..., :3])


def admit(size: tuple[int, int], name: str, max_pixels: int = MAX_PIXELS) -> None:
    if max(size) > MAX_SIDE:
        raise TooLarge(f"{name} is {size[0]}x{size[1]}; no side may be over {MAX_SIDE:,} pixels. Scale it down.")
    if size[0] * size[1] > max_pixels:
        raise TooLarge(f"{name} is {size[0]}x{size[1]}; the limit is {max_pixels:,} pixels. Scale it down.")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise TooLarge(f"{name} has far more than {MAX_PIXELS:,} pixels. Scale it down.") from error
    except Exception as error:  # Pillow's plugins raise many kinds on damaged files.
        raise DataError(f"{name} cannot be decoded, and may be damaged or truncated: {error}.") from error
