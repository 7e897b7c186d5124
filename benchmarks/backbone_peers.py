"""One peer's network on one thread: python backbone_peers.py PEER WEIGHTS FOLDER. It needs only that peer.

FOLDER holds pixels.npy and, after `torch export`, network.onnx. The embeddings are written there, and the
CPU seconds for a picture are printed.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np


def with_torch(variant, weights, folder, batches):
    import torch
    from transformers import AutoModel

    class Embedding(torch.nn.Module):
        def __init__(self):
            super().__init__()
            whole = AutoModel.from_pretrained(weights)
            self.network = getattr(whole, "vision_model", whole)
            self.options = {} if self.network is whole else {"interpolate_pos_encoding": True}

        def forward(self, pixels):
            return self.network(pixels, **self.options).pooler_output

    torch.set_num_threads(1)
    dtype = torch.bfloat16 if "bfloat16" in variant else torch.float32
    network = Embedding().eval().to(dtype)
    if variant == "export":
        example = (torch.from_numpy(batches[0]),)
        torch.onnx.export(network, example, folder / "network.onnx", input_names=["pixels"], external_data=False)
        sys.exit()
    if "compiled" in variant:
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


def with_onnxruntime(variant, weights, folder, batches):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    path = _quantised(folder) if variant == "int8" else folder / "network.onnx"
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"pixels": batch})[0]


def with_openvino(variant, weights, folder, batches):
    sys.modules["openvino_telemetry"] = None  # Its tools would report their use. Without this package they do not.
    import openvino

    core = openvino.Core()
    network = core.read_model(folder / "network.onnx")
    if variant == "int8":
        import nncf

        options = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(batches)}
        network = nncf.quantize(network, nncf.Dataset(list(batches)), **options)
    compiled = core.compile_model(network, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return lambda batch: compiled(batch)[0].copy()


if __name__ == "__main__":
    (runtime, _, variant), weights, folder = sys.argv[1].partition(" "), sys.argv[2], Path(sys.argv[3])
    batches = np.load(folder / "pixels.npy")
    run = globals()[f"with_{runtime}"](variant, weights, folder, batches)
    run(batches[0])
    embeddings, seconds = [], []
    for batch in batches:
        started = time.process_time()
        embeddings.append(run(batch))
        seconds.append((time.process_time() - started) / len(batch))
    np.save(folder / "embeddings.npy", np.concatenate(embeddings))
    print(np.median(seconds))
