import os
import sys

import pytest

from oneshot_jax.runtime.files import write_atomically


@pytest.mark.skipif(sys.platform != "linux", reason="needs files without names")
def test_a_process_killed_while_it_writes_would_leave_nothing_behind(tmp_path, monkeypatch):
    meanwhile = []
    monkeypatch.setattr(os, "fsync", lambda _: meanwhile.append(os.listdir(tmp_path)))
    write_atomically(tmp_path / "model", b"whole")
    assert meanwhile == [[]]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model": b"whole"}
