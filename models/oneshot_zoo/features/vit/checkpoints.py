"""Building networks from checkpoints in the layouts of Hugging Face's `transformers`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from jaxtyping import Float

from oneshot_jax.runtime.errors import OneshotError
from oneshot_zoo.features.vit.layers import (
    ACTIVATIONS,
    Attention,
    AttentionPool,
    Block,
    FeedForward,
    LayerNorm,
    Linear,
)
from oneshot_zoo.features.vit.transformer import Stem, VisionTransformer

CONFIG, WEIGHTS = "config.json", "model.safetensors"
ALIGNMENT = 64
"""JAX uses an array in place, with no copy, if it starts at a multiple of this."""
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_FAMILIES = {
    "dinov2": "dinov2",
    "dinov2_with_registers": "dinov2",
    "siglip": "siglip",
    "siglip_vision_model": "siglip",
}
# A config leaves out whatever has its usual value.
_USUAL = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}
_USUAL_ACTIVATIONS = {"dinov2": "gelu", "siglip": "gelu_pytorch_tanh"}
# A classifier's or an image-and-text model's checkpoint holds the network under one of these.
_PREFIXES = ("dinov2.", "dinov2_with_registers.", "vision_model.")


def read_config(folder: Path) -> dict[str, Any]:
    """Of the vision network, with its `family` added."""
    config = json.loads((folder / CONFIG).read_bytes())
    if (family := _FAMILIES.get(config["model_type"])) is None:
        raise ValueError(f"its model_type is '{config['model_type']}', and not one of {', '.join(_FAMILIES)}")
    config = _USUAL | {"hidden_act": _USUAL_ACTIVATIONS[family]} | config.get("vision_config", config)
    activation = "swiglu" if config.get("use_swiglu_ffn") else config["hidden_act"]
    if activation not in ACTIVATIONS:
        raise ValueError(f"its hidden_act is '{activation}', and not one of {', '.join(ACTIVATIONS)}")
    return config | {"family": family, "hidden_act": activation}


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    """In float32. Those stored so are mapped: the library would copy each, and JAX then copy it again."""
    with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
        content = np.asarray(np.memmap(folder / WEIGHTS, mode="r"))
        start = 8 + int.from_bytes(content[:8], "little")
        header, names = json.loads(content[8:start].tobytes()), file.keys()

        def array(name: str) -> np.ndarray:
            if header[name]["dtype"] != "F32":
                return file.get_tensor(name).astype(np.float32)
            return content[start:][slice(*header[name]["data_offsets"])].view("<f4").reshape(header[name]["shape"])

        prefix = next((prefix for prefix in _PREFIXES if any(name.startswith(prefix) for name in names)), "")
        return {name.removeprefix(prefix): array(name) for name in names if name.startswith(prefix)}


def _bicubic(new: int, old: int, antialias: bool) -> Float[np.ndarray, "new old"]:
    """PyTorch's resampling matrix. Without antialiasing it has another cubic, and repeats the edges."""
    a, stretch = (-0.5, max(old / new, 1)) if antialias else (-0.75, 1)
    taps = np.arange(old) if antialias else np.arange(-2, old + 2)
    t = np.abs(taps - ((np.arange(new)[:, None] + 0.5) * old / new - 0.5)) / stretch
    weights = np.where(t <= 1, ((a + 2) * t - a - 3) * t * t + 1, a * (((t - 5) * t + 8) * t - 4)) * (t < 2)
    return ((weights / weights.sum(1, keepdims=True)) @ np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)


class _Checkpoint(NamedTuple):
    config: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]

    def linear(self, name: str) -> Linear:
        weight = self.arrays[f"{name}.weight"]
        has_bias = self.config.get("qkv_bias", True) or not name.endswith(("query", "key", "value"))
        return Linear(weight, self.arrays[f"{name}.bias"] if has_bias else np.zeros(len(weight), np.float32))

    def norm(self, name: str) -> LayerNorm:
        return LayerNorm(*self.linear(name), self.config["layer_norm_eps"])

    def attention(self, *layers: Linear) -> Attention:
        query, key, value, output = layers
        return Attention(query, key, value, output, self.config["num_attention_heads"])

    def feed_forward(self, norm: str, name: str) -> FeedForward:
        activation = self.config["hidden_act"]
        widen, narrow = ("weights_in", "weights_out") if activation == "swiglu" else ("fc1", "fc2")
        return FeedForward(
            self.norm(norm), self.linear(f"{name}.{widen}"), self.linear(f"{name}.{narrow}"), activation
        )

    def patches(self, projection: str, positions: np.ndarray, size: int) -> tuple[Linear, np.ndarray]:
        """The projection of a patch's pixels, and the positions' embeddings for pictures of this side."""
        weight, bias = self.linear(projection)
        if size % (patch := weight.shape[-1]):
            raise OneshotError(f"features.size must be a multiple of {patch}, not {size}.")
        side, width = math.isqrt(len(positions)), len(weight)
        resample = _bicubic(size // patch, side, antialias="embeddings.register_tokens" in self.arrays)
        grid = resample @ np.tensordot(resample, positions.reshape(side, side, width), 1)
        return Linear(weight.transpose(0, 2, 3, 1).reshape(width, -1), bias), grid.reshape(-1, width)


def _dinov2(stored: _Checkpoint, size: int) -> VisionTransformer:
    positions = stored.arrays["embeddings.position_embeddings"][0]
    class_token = stored.arrays["embeddings.cls_token"][0] + positions[:1]
    leading = np.concatenate([class_token, *stored.arrays.get("embeddings.register_tokens", ())])
    patches = stored.patches("embeddings.patch_embeddings.projection", positions[1:], size)
    attention = ("attention.query", "attention.key", "attention.value", "output.dense")
    blocks = [
        Block(
            stored.norm(f"{block}.norm1"),
            stored.attention(*(stored.linear(f"{block}.attention.{name}") for name in attention)),
            stored.arrays[f"{block}.layer_scale1.lambda1"],
            stored.feed_forward(f"{block}.norm2", f"{block}.mlp"),
            stored.arrays[f"{block}.layer_scale2.lambda1"],
        )
        for block in (f"encoder.layer.{number}" for number in range(stored.config["num_hidden_layers"]))
    ]
    stem = Stem(IMAGENET_MEAN, _IMAGENET_DEVIATION, *patches, leading)
    return VisionTransformer(stem, blocks, stored.norm("layernorm"), None)


def _siglip(stored: _Checkpoint, size: int) -> VisionTransformer:
    positions, half, one = stored.arrays["embeddings.position_embedding.weight"], np.float32(0.5), np.float32(1)
    blocks = [
        Block(
            stored.norm(f"{block}.layer_norm1"),
            stored.attention(*(stored.linear(f"{block}.self_attn.{name}_proj") for name in ("q", "k", "v", "out"))),
            one,
            stored.feed_forward(f"{block}.layer_norm2", f"{block}.mlp"),
            one,
        )
        for block in (f"encoder.layers.{number}" for number in range(stored.config["num_hidden_layers"]))
    ]
    thirds = (np.split(stored.arrays[f"head.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
    attention = stored.attention(*map(Linear, *thirds, strict=True), stored.linear("head.attention.out_proj"))
    pool = AttentionPool(stored.arrays["head.probe"], attention, stored.feed_forward("head.layernorm", "head.mlp"))
    stem = Stem(half, half, *stored.patches("embeddings.patch_embedding", positions, size), positions[:0])
    return VisionTransformer(stem, blocks, stored.norm("post_layernorm"), pool)


def build(config: Mapping[str, Any], arrays: Mapping[str, np.ndarray], size: int) -> VisionTransformer:
    """For pictures of this side."""
    return {"dinov2": _dinov2, "siglip": _siglip}[config["family"]](_Checkpoint(config, arrays), size)
