"""One peer's DINOv2 on one thread: python backbone_peers.py PEER FOLDER. It needs only NumPy and that peer.

FOLDER holds pixels.npy and network.onnx. The embeddings are written there, and CPU seconds a picture are printed.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np


def pretrained():
    import torch
    from transformers import AutoModel

    class ClassToken(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = AutoModel.from_pretrained("facebook/dinov2-small")

        def forward(self, pixels):
            return self.network(pixels).pooler_output

    return ClassToken().eval()


def with_torch(variant, _, __):
    import torch

    torch.set_num_threads(1)
    dtype = torch.bfloat16 if "bfloat16" in variant else torch.float32
    network = pretrained().to(dtype)
    if "compile" in variant:
        network = torch.compile(network, options={"freezing": True})
    return torch.no_grad()(lambda batch: network(torch.from_numpy(batch).to(dtype)).float().numpy())


def _quantised(folder):
    """Weights in int8, and activations scaled as they come."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    options = {"op_types_to_quantize": ["MatMul"], "per_channel": True, "weight_type": QuantType.QInt8}
    # Without VNNI, products of full 8-bit weights overflow.
    overflows = "vnni" not in Path("/proc/cpuinfo").read_text()
    quantize_dynamic(folder / "network.onnx", folder / "int8.onnx", reduce_range=overflows, **options)
    return folder / "int8.onnx"


def with_onnxruntime(variant, folder, _):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    path = _quantised(folder) if variant == "int8" else folder / "network.onnx"
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"pixels": batch})[0]


def with_openvino(variant, folder, batches):
    sys.modules["openvino_telemetry"] = None  # Its tools would report their use. Without this package they do not.
    import openvino

    core = openvino.Core()
    network = core.read_model(folder / "network.onnx")
    if variant == "int8":
        import nncf

        options = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": 8, "fast_bias_correction": True}
        network = nncf.quantize(network, nncf.Dataset(list(batches[:: len(batches) // 8])), **options)
    compiled = core.compile_model(network, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return lambda batch: compiled(batch)[0].copy()


if __name__ == "__main__":
    (runtime, _, variant), folder = sys.argv[1].partition(" "), Path(sys.argv[2])
    batches = np.load(folder / "pixels.npy")
    run = globals()[f"with_{runtime}"](variant, folder, batches)
    run(batches[0])
    embeddings, seconds = [], []
    for batch in batches:
        started = time.process_time()
        embeddings.append(run(batch))
        seconds.append((time.process_time() - started) / len(batch))
        if sum(seconds) * len(batch) > 60:
            break
    np.save(folder / "embeddings.npy", np.concatenate(embeddings))
    print(np.median(seconds))
