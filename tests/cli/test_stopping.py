import os
import signal
import socket
import subprocess
import sys

import pytest

ENDLESS = """
import signal, threading
import jax
from oneshot_jax.cli import commands, main

@commands.app.command()
def endless():
    loop = jax.jit(lambda x: jax.lax.while_loop(lambda x: x > 0, lambda x: x * 0.5 + 1, x)).lower(1.0).compile()
    threading.Timer(0.3, print, ["running"], {"flush": True}).start()
    loop(1.0).block_until_ready()

signal.signal(signal.SIGINT, signal.default_int_handler)  # Even if the tests run in the background.
main()
"""


@pytest.mark.parametrize(("number", "in_cluster"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_a_signal_ends_even_an_endless_kernel(number, in_cluster):
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", "1", "--process-id", "0"]
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS, *cluster * in_cluster, "endless"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
    ) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            process.send_signal(number)
            assert b"Traceback" not in process.communicate(timeout=30)[1]
            assert process.returncode == 128 + number
        finally:
            process.kill()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("redirection", ["> /dev/full", ">&-"])
def test_a_full_or_closed_stdout_gives_one_message(redirection):
    done = subprocess.run(
        ["sh", "-c", f'"$0" -m oneshot_jax list {redirection}', sys.executable], capture_output=True
    )
    assert done.returncode == 2
    assert done.stderr.startswith(b"Error: Cannot write the output")
    assert done.stderr.count(b"\n") == 1
