"""Embeddings from a small network trained on the known classes alone."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.fitting.extraction import read_all
from oneshot_jax.model import Features, Known
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.devices import resident
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.features.convnet import texture_blend
from oneshot_zoo.features.convnet.network import Moments, Network, as_named, from_named
from oneshot_zoo.features.convnet.settings import Training
from oneshot_zoo.features.convnet.warps import views
from oneshot_zoo.features.histograms import textures_of_each
lazy from oneshot_zoo.features.convnet.training import Course, train

_INK_SPREADS = 2.2


class State(NamedTuple):
    networks: dict[str, np.ndarray]
    blend: texture_blend.Blend | None


def _around_ink(image: Image.Image) -> Image.Image:
    """A square on the ink's centre of mass, sized by its spread."""
    ink = 255 - np.asarray(image.convert("L"))
    if not ink.any():
        return image
    centre, variance = [], 0.0
    for profile in (ink.sum(0), ink.sum(1)):
        position = np.arange(len(profile)) + 0.5
        centre.append(np.average(position, weights=profile))
        variance += np.average((position - centre[-1]) ** 2, weights=profile)
    half = max(_INK_SPREADS * variance**0.5, min(image.size) / 4)
    canvas = Image.new(image.mode, (round(2 * half),) * 2, "white")
    canvas.paste(image, (round(half - centre[0]), round(half - centre[1])))
    return canvas


class Convnet(Training, Features):
    """Five-layer networks, trained with optax on the known classes and averaged over warped views."""

    state_type: ClassVar[Any] = State
    batch: ClassVar[int] = 64
    trained: ClassVar[bool] = True
    is_embedding: ClassVar[bool] = True

    def prepare(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        image = _around_ink(picture.image()) if self.centre_ink else picture.image()
        pixels = np.atleast_3d(square(image, self.size, "RGB" if self.colour else "L"))
        return pixels, square(image, texture_blend.SIDE, "L")

    def fit(self, known: Dataset, seed: int) -> State:

        known.require(classes=2, pictures=2, purpose="Training a network")
        (pixels, grey), groups = trees.stack(read_all(self.prepare, known.pictures)), known.groups
        everything = Known(pixels, known.class_numbers, None, seed, groups=groups)
        spared = [
            texture_blend.spared_classes(len(groups), number, seed) if self.texture is None else np.zeros(0, int)
            for number in range(self.networks)
        ]
        courses = [Course(~np.isin(np.arange(len(groups)), own), number) for number, own in enumerate(spared)]
        networks = train(self, everything, courses)
        if self.texture == 0:
            return State(as_named(networks), None)

        def trial(number: int) -> texture_blend.Trial:
            rows = texture_blend.tried_rows(everything, spared[number])
            embed = functools.partial(_mean_embedding, *trees.take(networks, np.array([number])), settings=self)
            return texture_blend.Trial(rows, in_batches(embed, pixels[rows], self.batch))

        textures = replace(everything, signals=in_batches(textures_of_each, grey, self.batch))
        trials = [trial(number) for number in range(self.networks) if len(spared[number])]
        return State(as_named(networks), texture_blend.fit_blend(textures, self.texture, trials))

    def extractor(self, state: State) -> Callable[[tuple[np.ndarray, np.ndarray]], Any]:
        network = jax.eval_shape(lambda: self.network(jax.random.key(0)))
        trained = resident(from_named((network, [(0, 0)] * (len(network.layers) + 1)), state.networks))

        def extract(batch: tuple[np.ndarray, np.ndarray]) -> Any:
            embeddings = _mean_embedding(*trained, batch[0], settings=self)
            return state.blend(np.asarray(embeddings), textures_of_each(batch[1])) if state.blend else embeddings

        return extract


@kernel
def _mean_embedding(
    networks: Network,
    moments: Moments,
    pixels: UInt8[Array, "pictures side side channels"],
    *,
    settings: Convnet,
) -> Float[Array, "pictures embedding"]:
    def embed(view: Array) -> Array:
        # Every picture gets the same warps, so its embedding does not depend on its batch.
        keys = jnp.broadcast_to(jax.random.key(view), len(pixels))
        strength = jnp.where(view == 0, 0, 0.5)
        seen = views(pixels, jnp.zeros(len(pixels), int), keys, settings.warps, strength)
        return jnp.hstack(
            [trees.take(networks, n)(seen, trees.take(moments, n))[0] for n in range(trees.length(networks))]
        )

    mean = jax.lax.map(embed, jnp.arange(settings.views)).mean(0)
    return mean / jnp.linalg.norm(mean, axis=1, keepdims=True)
