import huggingface_hub
import pytest

from oneshot_jax import OneshotError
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
