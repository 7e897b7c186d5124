import functools
import hashlib
import http.server
import shutil
import threading

import pytest
from helpers import write_folder

import oneshot_jax as oneshot
from oneshot_jax.data import catalog
from oneshot_jax.data.settings import DataSettings
from oneshot_jax.data.sources import open_dataset


@pytest.fixture
def published(tmp_path, symbols, own_cache, monkeypatch):
    """Serves a small set on loopback, and gives a function that lists it under a checksum."""
    archive = shutil.make_archive(tmp_path / "set", "zip", write_folder(tmp_path / "set", symbols.thinned(1)))
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(checksum=None):
        with open(archive, "rb") as file:
            digest = checksum or hashlib.file_digest(file, "md5").hexdigest()
        download = catalog.Download(f"http://127.0.0.1:{server.server_port}/set.zip", f"md5:{digest}", "set*.zip")
        monkeypatch.setitem(catalog.CATALOG, "coil-100", [download])

    yield publish
    server.shutdown()
    server.server_close()


def test_a_set_is_missing_until_it_is_fetched(published, cli):
    published()
    with pytest.raises(oneshot.OneshotError, match="oneshot fetch coil-100"):
        open_dataset(None, DataSettings(source="coil-100"))
    assert cli("fetch", "coil-100")[0] == 0
    assert len(open_dataset(None, DataSettings(source="coil-100")).classes) == 24


def test_a_download_with_the_wrong_checksum_is_not_kept(published, own_cache):
    published("0" * 32)
    with pytest.raises(oneshot.OneshotError, match="does not match"):
        oneshot.fetch("coil-100")
    assert not [path for path in own_cache.rglob("*") if path.is_file()]


def test_a_damaged_copy_is_fetched_again_and_a_missing_file_is_named(published, tmp_path):
    published()
    copy = oneshot.fetch("coil-100") / "set.zip"
    copy.write_bytes(b"damaged")
    oneshot.fetch("coil-100")
    assert copy.read_bytes() == (tmp_path / "set.zip").read_bytes()
    copy.unlink()
    (tmp_path / "set.zip").unlink()
    with pytest.raises(oneshot.OneshotError, match=r"Could not download.*404"):
        oneshot.fetch("coil-100")
