"""What features hand to models: plain vectors, packed bits, or sets of regions."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8

from oneshot_jax.runtime.errors import OneshotError


class Bits(NamedTuple):
    """Binary features, eight to a byte, lowest bit first."""

    packed: UInt8[np.ndarray, "pictures bytes"]

    @classmethod
    def pack(cls, bits: Bool[np.ndarray, "pictures features"]) -> Bits:
        return cls(np.packbits(bits, axis=-1, bitorder="little"))

    def unpack(self) -> UInt8[np.ndarray, "pictures features"]:
        return np.unpackbits(self.packed, axis=-1, bitorder="little")


class Regions(NamedTuple):
    """Interest regions. Lengths are in units of the square root of the picture's area."""

    position: Float[np.ndarray, "pictures regions 2"]
    radius: Float[np.ndarray, "pictures regions"]
    descriptor: Float[np.ndarray, "pictures regions descriptor"]
    present: Bool[np.ndarray, "pictures regions"]
    """False for the padding of a picture with few regions."""
    extent: Float[np.ndarray, "pictures 2"]
    """Width and height, whose product is 1."""
    whole: Float[np.ndarray, "pictures whole"] | None = None
    """A descriptor of the whole picture."""
    mirrored_descriptor: Float[np.ndarray, "pictures regions descriptor"] | None = None
    mirrored_whole: Float[np.ndarray, "pictures whole"] | None = None

    def mirror(self) -> Regions:
        if self.mirrored_descriptor is None:
            raise OneshotError("model.mirrored needs features that describe mirror images: set features.mirrored.")
        x, y = np.moveaxis(self.position, -1, 0)
        position = np.stack([self.extent[:, :1] - x, y], -1)
        return self._replace(position=position, descriptor=self.mirrored_descriptor, whole=self.mirrored_whole)


class Segments(NamedTuple):
    """A square grid of patches, and sets of them that may each be a thing. Lengths are in patches."""

    tokens: Float[np.ndarray, "pictures patches dimensions"]
    colours: UInt8[np.ndarray, "pictures patches bins"]
    attention: Float[np.ndarray, "pictures patches"]
    members: UInt8[np.ndarray, "pictures segments bytes"]
    """A bit for each patch. Padding has none, and comes last."""
    box: Float[np.ndarray, "pictures segments 4"]
    persistence: Float[np.ndarray, "pictures segments"]
    stretch: Float[np.ndarray, " pictures"]
    """The logarithm of a patch's width over its height, in the picture."""
    is_boxed: Bool[np.ndarray, " pictures"]
    """Then every segment is a view of the thing in the box."""


def as_vectors(signals: Any) -> Float[np.ndarray, "pictures features"]:
    if isinstance(signals, Bits):
        return signals.unpack().astype(np.float32)
    if isinstance(signals, Regions | Segments):
        raise OneshotError("This model takes one vector a picture, and these features give regions.")
    return signals.astype(np.float32, copy=False)
