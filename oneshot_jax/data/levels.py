"""From numbers of any type to 8-bit pixels. Where the numbers leave black and white in doubt, they are refused."""

import numpy as np

PixelRange = tuple[float, float]
"""The values of black and of white."""

_OVERSHOOT = 0.2  # Of the range: resampling rings by this much at every sharp edge.
_FEW = 0.01
_FOURTEEN_BITS = 2**14
_HOW_TO_STATE = (
    "State the values of black and white, such as --pixel-range 0,4095 for 12 bits (in Python, "
    "recognizer.with_pixel_range(0, 4095); in a config, data.pixel_range = [0, 4095])"
)


def checked(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind not in "buif" or not numbers.size:
        raise ValueError("it holds no numbers")
    if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
        raise ValueError("it holds NaN or infinity")
    return numbers


def channels_last(numbers: np.ndarray) -> np.ndarray:
    """One picture as height x width, or height x width x channels."""
    if numbers.ndim == 3 and numbers.shape[0] <= 4 < numbers.shape[2]:
        numbers = numbers.transpose(1, 2, 0)
    if numbers.ndim != 2 and not (numbers.ndim == 3 and numbers.shape[2] <= 4):
        raise ValueError(
            f"a picture is height x width, with up to 4 channels first or last, not {numbers.shape}; "
            "for other signals set features.kind to 'vectors'"
        )
    return numbers[..., 0] if numbers.shape[2:] == (1,) else numbers


def _lies_in(numbers: np.ndarray, black: float, white: float) -> bool:
    """Fractions may overshoot, and a few of them by more. Whole numbers were not resampled, so may not."""
    low, high, span = float(numbers.min()), float(numbers.max()), white - black
    if black <= low and high <= white:
        return True
    if low <= black - span / 2 or high > white + span or (numbers == np.rint(numbers)).all():
        return False
    return bool(np.mean((numbers < black - _OVERSHOOT * span) | (numbers > white + _OVERSHOOT * span)) <= _FEW)


def _fills_16_bits(numbers: np.ndarray) -> bool:
    """A sensor's 10, 12 or 14 bits look like a dark picture, unless they were widened, which leaves a pattern."""
    return bool(numbers.max() >= _FOURTEEN_BITS or not (numbers % 257).any() or not (numbers % 64).any())


def _evident_range(numbers: np.ndarray) -> PixelRange:
    found = f"its values run from {float(numbers.min()):.4g} to {float(numbers.max()):.5g}"
    if numbers.dtype == np.uint16:
        if _fills_16_bits(numbers):
            return 0, 65535
        raise ValueError(f"{found} in 16 bits, so it is either very dark or has fewer bits. {_HOW_TO_STATE}")
    if _lies_in(numbers, 0, 1):
        return 0, 1
    if _lies_in(numbers, 0, 255):
        # Normalised pictures, and those of 0..1 with a hot pixel, lie in it too, and would come out black.
        lit = numbers[numbers > 0]
        if (numbers == np.rint(numbers)).all() or np.median(lit) > 3 or np.mean(lit > 32) > 10 * _FEW:
            return 0, 255
    raise ValueError(
        f"{found}, which is not plainly 0..1 or 0..255. If they were normalised by a mean and a deviation, give "
        f"the picture as it was before. {_HOW_TO_STATE}"
    )


def _range(numbers: np.ndarray, stated: PixelRange | None) -> PixelRange:
    is_fraction = numbers.dtype.kind in "bf" and _lies_in(numbers, 0, 1)
    if stated is None or (is_fraction and stated[1] - stated[0] >= 255):
        return _evident_range(numbers)
    if not _lies_in(numbers, *stated):
        raise ValueError(
            f"its values run from {float(numbers.min()):.4g} to {float(numbers.max()):.5g}, outside the stated "
            f"pixel range of {stated[0]:g} to {stated[1]:g}"
        )
    return stated


def eight_bits(numbers: np.ndarray, stated: PixelRange | None) -> np.ndarray:
    """Of a picture with its channels last. 8-bit numbers are never in doubt, and stay as they are."""
    if numbers.dtype == np.uint8:
        return numbers
    numbers = numbers.astype(numbers.dtype.newbyteorder("="), copy=False)
    has_alpha = numbers.shape[2:] in ((2,), (4,))
    black, white = _range(numbers[..., :-1] if has_alpha else numbers, stated)
    scaled = (numbers.astype(np.float32) - black) * (255 / (white - black))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)
