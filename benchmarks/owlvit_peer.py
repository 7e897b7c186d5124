"""OWL-ViT's outputs, on one thread: python owlvit_peer.py PICTURE... It needs only torch and transformers.

Nothing in them depends on the example. They go to PICTURE.owlvit.npz, unless that exists.
"""

import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
lazy import torch
lazy from transformers import OwlViTForObjectDetection, OwlViTProcessor
lazy from transformers.image_transforms import center_to_corners_format

NAME = "google/owlvit-base-patch32"


def main(paths):
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    processor, network = OwlViTProcessor.from_pretrained(NAME), OwlViTForObjectDetection.from_pretrained(NAME)
    head = network.eval().class_head
    for path in paths:
        start, image = time.process_time(), Image.open(path).convert("RGB")
        grid, _ = network.image_embedder(processor(images=image, return_tensors="pt")["pixel_values"])
        tokens = grid.flatten(1, 2)
        outputs = {
            "boxes": center_to_corners_format(network.box_predictor(tokens, grid)) * torch.tensor(image.size * 2),
            "embeddings": head.dense0(tokens),
            "shift": head.logit_shift(tokens),
            "scale": head.elu(head.logit_scale(tokens)) + 1,
        }
        seconds = time.process_time() - start
        np.savez(
            f"{path}.owlvit.npz", seconds=seconds, **{name: array[0].numpy() for name, array in outputs.items()}
        )


if __name__ == "__main__":
    if new := [path for path in sys.argv[1:] if not Path(f"{path}.owlvit.npz").exists()]:
        main(new)
