"""A redis of the test's own, on a socket in its folder."""

import contextlib
import subprocess

from harness import started
from processes import wait_until


@contextlib.contextmanager
def redis_server(tmp_path):
    socket = tmp_path / "redis.sock"
    options = ("--port", "0", "--unixsocket", socket, "--save", "", "--dir", tmp_path)
    with started("redis-server", *options, stdout=subprocess.DEVNULL) as redis:
        wait_until(socket.exists)
        yield redis, socket
