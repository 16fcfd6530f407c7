"""Where things are in a checkout."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def allot_binary() -> Path:
    """$ALLOT, else build/allot. A relative path starts at the root of the checkout."""
    return ROOT / os.environ.get("ALLOT", "build/allot")


def cache_dir() -> Path:
    """Downloads that are kept between runs: $ALLOT_CACHE, else .cache."""
    return ROOT / os.environ.get("ALLOT_CACHE", ".cache")
