"""A guess at where a picture's thing lies: where there is detail, in colours that the border lacks."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

_SIDE, _RIM = 32, 2
_COLOUR_SPREAD, _BLUR = 0.01, 0.05
_RADIUS = 0.2  # That the thing is given, as a standard deviation in shares of the picture's side.
_LEAST_VARIANCE = 0.001
# Towards the middle: of the picture while the thing is sought, of the thing, and of the picture if none is sought.
_SEEKING_PULL, _THING_PULL, _PICTURE_PULL = 2.8, 5.0, 7.0


class Placed(NamedTuple):
    places: Float[Any, "... patches 2"]
    """From the thing's middle, as if all things had one size."""
    weights: Float[Any, "... patches"]


def in_the_middle(places: Float[np.ndarray, "patches 2"]) -> Placed:
    return Placed(places, np.exp(-_PICTURE_PULL * (places**2).sum(1)))


def _unlike_border(pixels: UInt8[Array, "side side 3"]) -> Float[Array, "32 32"]:
    step = len(pixels) // _SIDE
    red, green, blue = (pixels / 255).reshape(_SIDE, step, _SIDE, step, 3).mean((1, 3)).transpose(2, 0, 1)
    colours = (red + green + blue) / 3, 1.5 * (red - green), 1.5 * ((red + green) / 2 - blue)
    is_border = np.pad(np.zeros((_SIDE - 2 * _RIM,) * 2, bool), _RIM, constant_values=True)

    def density(among: Any) -> Array:
        distances = sum((own[among].ravel()[:, None, None] - own) ** 2 for own in colours)
        return jnp.exp(-distances / _COLOUR_SPREAD).mean(0) + 1e-3

    return 1 / (1 + 2 * density(is_border) / density(np.s_[::2, ::2]))


def on_the_thing(
    pixels: UInt8[Array, "side side 3"], places: Float[np.ndarray, "patches 2"], detail: Float[Array, " patches"]
) -> Placed:
    """`places` run from -0.5 to 0.5, across and down."""
    across, down = np.exp(-(((places.T[..., None] + 0.5 - (np.arange(_SIDE) + 0.5) / _SIDE) / _BLUR) ** 2) / 2)
    share = (down @ _unlike_border(pixels) * across).sum(1) / (down.sum(1) * across.sum(1))
    mass = share**3 * (detail + 1e-3) * np.exp(-_SEEKING_PULL * (places**2).sum(1))
    offsets = places - (mass := mass / mass.sum()) @ places
    offsets *= _RADIUS / jnp.sqrt(mass @ offsets**2 + _LEAST_VARIANCE)
    return Placed(offsets, share / share.mean() * jnp.exp(-_THING_PULL * (offsets**2).sum(1)))
