"""Polling with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(probe: Callable[[], T | None], what: str, timeout: float = 30) -> T:
    """Return the first true value of `probe()`, or raise TimeoutError.

    A probe that raises AssertionError counts as false. Its last complaint goes into the timeout's
    message, so `assert seen == wanted` in a probe shows how far things got.
    """
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        try:
            if value := probe():
                return value
            last = repr(value)
        except AssertionError as error:
            last = str(error)
        if time.monotonic() >= deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}; last saw {last}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
