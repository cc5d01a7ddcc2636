"""The C++ service of examples/shop."""

import contextlib

from harness import ROOT, build, started


def shop():
    return build(ROOT / "examples" / "shop" / "shop.cpp")


@contextlib.contextmanager
def running_shop():
    """Yields its process id."""
    with started(shop()) as service:
        yield service.pid
