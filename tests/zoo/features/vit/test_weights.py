import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub.utils import _http

from oneshot_jax import OneshotError
from oneshot_zoo.features.vit.checkpoints import read_arrays
from oneshot_zoo.features.vit.weights import load, locate


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """A cache in which `me/net` has its config and not yet its weights."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    for name, text in {"refs/main": "a" * 40, f"snapshots/{'a' * 40}/config.json": "{}"}.items():
        (path := tmp_path / "models--me--net" / name).parent.mkdir(parents=True)
        path.write_text(text)
    return tmp_path / "models--me--net/snapshots"


def test_both_files_come_from_one_commit_though_the_hub_has_moved_on(hub_cache, monkeypatch):
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, file, revision: hub_cache / (revision or "newer") / file
    )
    assert (locate("me/net", "dinov2") / "config.json").exists()


def test_a_failed_download_gives_its_cause(hub_cache, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(OneshotError, match="No space left"):
        locate("me/net", "dinov2")


def test_a_folder_that_is_absent_incomplete_or_damaged_is_named(tmp_path):
    with pytest.raises(OneshotError, match="must be a folder"):
        load(str(tmp_path / "absent"), "dinov2", 14)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(OneshotError, match=r"lacks model\.safetensors"):
        load(str(tmp_path), "dinov2", 14)
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(OneshotError, match="not usable as a network's weights"):
        load(str(tmp_path), "dinov2", 14)


@pytest.mark.parametrize("skips", [True, False])
def test_a_text_network_is_not_downloaded_unless_the_server_cannot_skip_it(hub_cache, monkeypatch, skips):
    vision = np.arange(16, dtype=np.float32)
    stored = safetensors.numpy.save({"text_model.a": np.ones(300_000, np.float32), "vision_model.b": vision})

    def serve(request):
        first, _, last = request.headers.get("range", "").removeprefix("bytes=").partition("-")
        content = stored[int(first) : int(last) + 1 if last else None] if first and skips else stored
        return _http.httpx2.Response(200 if content is stored else 206, content=content, headers={"etag": "e"})

    client = _http.httpx2.Client(transport=_http.httpx2.MockTransport(serve))
    monkeypatch.setattr(_http, "_GLOBAL_CLIENT", client)
    folder = locate("me/net", "siglip")
    assert ((folder / "model.safetensors").stat().st_size < 1000) == skips
    np.testing.assert_array_equal(read_arrays(folder)["b"], vision)
    client.close()
    assert locate("me/net", "siglip") == folder
