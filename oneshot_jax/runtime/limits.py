"""Sizes past which work is refused at once. An environment variable moves each."""

import os
from typing import NamedTuple

from oneshot_jax.runtime.errors import OneshotError


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    def value(self) -> float:
        setting = os.environ.get(self.variable, self.default)
        try:
            return float(setting)
        except ValueError:
            raise OneshotError(f"{self.variable} must be a number, not '{setting}'.") from None

    def check(self, amount: float, subject: str, remedy: str = "") -> None:
        if amount > (limit := self.value()):
            raise OneshotError(
                f"{subject}: {amount:,.0f} {self.unit} is past the limit of {limit:,.0f}. "
                f"{remedy}{' ' if remedy else ''}{self.variable} sets the limit."
            )


PIXELS = Limit("ONESHOT_MAX_PIXELS", 150_000_000, "pixels")
ARCHIVE = Limit("ONESHOT_MAX_ARCHIVE_BYTES", 200 * 10**9, "unpacked bytes")
HYPOTHESES = Limit("ONESHOT_MAX_HYPOTHESES", 2_000_000, "hypotheses")
MEMORY = Limit("ONESHOT_MAX_MEMORY_BYTES", 8 * 10**9, "bytes in memory")
GROWTH = Limit("ONESHOT_MAX_GROWTH", 1000, "times the usual size")
CACHE = Limit("ONESHOT_MAX_CACHE_BYTES", 10 * 10**9, "bytes in the cache")
WAIT = Limit("ONESHOT_MAX_WAIT_SECONDS", 300, "seconds")
