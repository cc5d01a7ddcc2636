"""Builds examples/tokio-shop, and says where its faults are."""

import functools
import subprocess

from harness import BUILT, ROOT

SOURCE = ROOT / "examples" / "tokio-shop"

# Of orders 1 to 300, numbers 17 and 217 wait for 200 ms, 42 blocks for 30 ms, and 15 fail.
REQUESTS = 300


@functools.cache
def shop(profile):
    """The executable of the "debug" or the "release" build."""
    target = BUILT / "tokio-shop"
    flags = {"debug": [], "release": ["--release"]}[profile]
    command = ["cargo", "build", "--quiet", "--offline", "--target-dir", target, *flags]
    subprocess.run(command, cwd=SOURCE, check=True)
    return target / profile / "shop"


def line_of(file, text):
    """The number of the one line of src/`file` that holds `text`."""
    lines = (SOURCE / "src" / file).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number
