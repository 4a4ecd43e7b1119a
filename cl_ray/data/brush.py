"""Label Studio's run-length code for brush masks: a stream of bits that holds an RGBA picture, row by row."""

from collections.abc import Sequence

import numpy as np

_CHANNELS = 4
_LENGTH_BITS = (3, 4, 8, 16)
_LONGEST_RUN = 2**16


def encode_brush(mask: np.ndarray) -> list[int]:
    """The `rle` of a result, from a boolean mask of height x width."""
    flat = np.asarray(mask, bool).ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    lengths = np.diff(starts, append=flat.size) * _CHANNELS
    fields = [f"{flat.size * _CHANNELS:032b}{8 - 1:05b}", *(f"{bits - 1:04b}" for bits in _LENGTH_BITS)]
    for painted, length in zip(flat[starts].tolist(), lengths.tolist(), strict=True):
        for done in range(0, length, _LONGEST_RUN):
            run = min(length - done, _LONGEST_RUN)
            choice = next(choice for choice, bits in enumerate(_LENGTH_BITS) if run <= 2**bits)
            fields.append(f"1{choice:02b}{run - 1:0{_LENGTH_BITS[choice]}b}{255 * painted:08b}")
    return np.packbits(np.frombuffer("".join(fields).encode(), np.uint8) == ord("1")).tolist()


def decode_brush(rle: Sequence[int], size: tuple[int, int]) -> np.ndarray:
    """A boolean mask of height x width. Raises ValueError if `rle` is not a whole picture of that size."""
    content = bytes(rle)
    position = 0

    def take(bits: int) -> int:
        nonlocal position
        start, position = position, position + bits
        if position > 8 * len(content):
            raise ValueError("a brush mask is cut short")
        return int.from_bytes(content[start // 8 : (position + 7) // 8]) >> (-position % 8) & ((1 << bits) - 1)

    width, height = size
    count, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if (count, value_bits) != (width * height * _CHANNELS, 8):
        raise ValueError(f"a brush mask is not of the size {width}x{height} that it states")
    values = bytearray()
    while len(values) < count:
        repeats = take(1)
        length = take(length_bits[take(2)]) + 1
        values += bytes([take(8)]) * length if repeats else take(8 * length).to_bytes(length)
    alpha = np.frombuffer(values, np.uint8, count)[_CHANNELS - 1 :: _CHANNELS].reshape(height, width)
    return alpha > alpha.max() // 2  # The brush has a soft edge.
