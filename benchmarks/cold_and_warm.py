"""Tables of jobs, each timed at first and then at every size."""

import os
import shutil
from pathlib import Path

from measuring import command, once, peak_megabytes, process

_HEADINGS = "   cold compiles peak MB  warm: small, usual, tenfold"


def _print_row(name, cold, compiles, peak, warm):
    print(f"{name:32}{cold:7.2f}{compiles:9}{peak:8.0f} ", *(f"{seconds:8.3f}" for seconds in warm), flush=True)


def forget_features(cache):
    """Those of pictures, so that each is new."""
    for folder in Path(cache).glob("features/*/"):
        shutil.rmtree(folder)


def python_table():
    """Gives `row(name, job, inputs)`."""
    import jax

    compiled = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append("backend_compile" in event)
    )

    def row(name, job, inputs):
        def timed(given):
            forget_features(os.environ["ONESHOT_CACHE"])
            return once(lambda: job(given))

        compiled.clear()
        cold, warm = timed(inputs[0]), []
        for given in inputs:
            before, seconds = sum(compiled), timed(given)
            warm.append(seconds if sum(compiled) == before else timed(given))
        _print_row(name, cold, sum(compiled), peak_megabytes(), warm)

    print(f"{'Python':32}{_HEADINGS}")
    return row


def command_table(root, jobs):
    """`jobs` has, by name, the arguments for each size."""
    bare = min(process(["-c", "import jax"], root)[0] for _ in range(5))
    print(f"\n{'command line':32}{_HEADINGS}; a bare import is {bare:.2f}")
    for number, (name, commands) in enumerate(jobs.items()):
        cache = root / f"cache{number}"

        def timed(arguments, cache=cache):
            forget_features(cache)
            before, (seconds, peak) = len(list(cache.glob("compiled/*"))), command(arguments, cache)
            return seconds, peak, len(list(cache.glob("compiled/*"))) - before

        runs, warm = [timed(commands[0])], []
        for arguments in commands:
            runs.append(timed(arguments))
            again = 2 if len(commands) == 1 and runs[-1][0] < 4 else runs[-1][2] > 0
            warm.append(min([runs[-1][0], *(timed(arguments)[0] for _ in range(again))]))
        (cold, *_), peaks, compiles = zip(*runs, strict=True)
        _print_row(name, cold, sum(compiles), max(peaks), warm)
