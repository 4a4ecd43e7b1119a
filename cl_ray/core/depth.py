"""From 16-bit samples to the 8 bits that networks take. It needs only numpy: exports can carry a copy."""

import numpy as np

_SENSOR_BITS = (8, 10, 12, 14, 16)
_OUTLIERS = 0.005
"""The share of pixels at each end of a thermal frame that may be dead or saturated."""


def to_eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Scale a uint16 frame by its own values alone, so that training and service see the same picture."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3]  # Alpha says nothing about the depth.
        if (pixels == pixels[..., :1]).all():
            return to_eight_bits(pixels[..., 0])[..., None].repeat(3, axis=2)

    high_byte, low_byte = pixels >> 8, pixels & 255
    if not low_byte.any() or np.array_equal(high_byte, low_byte):  # 8-bit data, saved as 16.
        return high_byte.astype(np.uint8)

    largest = int(pixels.max())
    if pixels.ndim == 2 and largest > 255:
        shares = np.cumsum(np.bincount(pixels.ravel())) / pixels.size
        low, high = np.searchsorted(shares, (_OUTLIERS, 1 - _OUTLIERS)).tolist()
        if high > low > high / 2:  # A thermal camera's values are a narrow band, far from zero.
            table = np.interp(np.arange(largest + 1), (low, high), (0, 255))
            return table.round().astype(np.uint8)[pixels]

    bits = next(bits for bits in _SENSOR_BITS if largest < 2**bits)
    return (pixels >> (bits - 8)).astype(np.uint8)
