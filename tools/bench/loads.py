"""Services under load, each of which reports its own figures second by second."""

import contextlib
import csv
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import tracers
from common import Word, output_of, started, words


@dataclass
class Second:
    end: float  # by time.time
    requests: float
    longest_ms: float


@dataclass
class Load:
    pid: int
    begin: Callable[[], object]
    seconds: list[Second] = field(default_factory=list)  # whole once the service has ended


@contextlib.contextmanager
def program(*command: Word) -> Iterator[Load]:
    """One that speaks as programs/service.c does."""
    with started(*command) as service:
        load = Load(service.pid, lambda: print(file=service.stdin, flush=True))

        def listen() -> None:
            for line in service.stdout or []:
                requests, longest_us = map(float, line.split())
                load.seconds.append(Second(time.time(), requests, longest_us / 1e3))

        threading.Thread(target=listen, daemon=True).start()
        time.sleep(0.2)
        yield load


@contextlib.contextmanager
def redis() -> Iterator[Load]:
    with tracers.redis(tracers.private_copy("redis-server")) as (pid, socket):
        ending = threading.Event()

        def saturate() -> None:
            # Without a pipeline the client would run out of CPU time before the server does.
            count, only_set = 200000, ("-t", "set", "-P", 8)
            while not ending.is_set():
                report = output_of("redis-benchmark", "-s", socket, "-n", count, *only_set, "--csv")
                (row,) = csv.DictReader(report.splitlines())
                count = int(float(row["rps"]))
                load.seconds.append(Second(time.time(), count, float(row["max_latency_ms"])))

        client = threading.Thread(target=saturate)
        load = Load(pid, client.start)
        yield load
        ending.set()
        client.join()


@contextlib.contextmanager
def postgresql() -> Iterator[Load]:
    """One backend under `pgbench -S`, which is busy from the start.

    Both keep to one CPU. On two they lose half their rate to wake-ups, traced or not.
    """
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_owner = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
    one_cpu = ("taskset", "-c", max(os.sched_getaffinity(0)))
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "nobody")
        os.chdir(folder)
        output_of(*as_owner, tools / "initdb", "-N", "-U", "bench", "data")
        place = ("-h", folder, "-U", "bench", "postgres")
        server = (tools / "postgres", "-D", "data", "-k", folder, "-c", "listen_addresses=")
        with started(*one_cpu, *as_owner, *server) as postgres:
            while subprocess.run(words(tools / "pg_isready", "-q", *place[:4])).returncode != 0:
                time.sleep(0.1)
            output_of(tools / "pgbench", "-i", "-q", *place)
            logged = ("-l", "--aggregate-interval", 1, "--log-prefix", "log")
            with started(*one_cpu, tools / "pgbench", "-S", "-T", 60, *logged, *place):
                time.sleep(1)
                query = "select pid from pg_stat_activity where application_name = 'pgbench'"
                load = Load(int(output_of(tools / "psql", "-Atc", query, *place)), lambda: None)
                yield load
                # pgbench writes its log only when it ends, which it does when its backend does.
                os.kill(load.pid, 15)
                time.sleep(0.5)
            # The first and the last second are not whole.
            for line in next(Path().glob("log.*")).read_text().splitlines()[1:-1]:
                start, count, _, _, _, longest_us = map(float, line.split()[:6])
                load.seconds.append(Second(start + 1, count, longest_us / 1e3))
            postgres.send_signal(3)
            postgres.wait()
        os.chdir("/")
