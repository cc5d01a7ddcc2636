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
from dataclasses import dataclass, field, replace
from pathlib import Path

import tracers
from common import Word, output_of, started, words


@dataclass
class Second:
    end: float  # by time.time
    requests: float
    longest_ms: float
    # The CPU time for one request of an untraced twin, or of the client, that takes turns with the
    # service on one CPU. It shows how fast the host was in this second.
    pace: float = 1

    @property
    def work(self) -> float:
        """The requests, scaled to one speed of the host."""
        return self.requests * self.pace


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
                requests, longest_us, *pace = map(float, line.split())
                load.seconds.append(Second(time.time(), requests, longest_us / 1e3, *pace))

        threading.Thread(target=listen, daemon=True).start()
        time.sleep(0.2)
        yield load


def last_cpu() -> int:
    return max(os.sched_getaffinity(0))


@contextlib.contextmanager
def redis(on_one_cpu: bool = False) -> Iterator[Load]:
    with tracers.redis(tracers.private_copy("redis-server")) as (pid, socket):
        ending = threading.Event()

        def saturate() -> None:
            for task in (pid, threading.get_native_id()) if on_one_cpu else ():
                os.sched_setaffinity(task, [last_cpu()])
            # Without a pipeline the client would run out of CPU time before the server does.
            count, only_set = 200000, ("-t", "set", "-P", 8, "--csv")
            while not ending.is_set():
                with started("redis-benchmark", "-s", socket, "-n", count, *only_set) as client:
                    (row,) = csv.DictReader(client.stdout or [])
                    pace = tracers.cpu_seconds(client.pid) / count if on_one_cpu else 1
                count = int(float(row["rps"]))
                load.seconds.append(Second(time.time(), count, float(row["max_latency_ms"]), pace))

        client = threading.Thread(target=saturate)
        load = Load(pid, client.start)
        yield load
        ending.set()
        client.join()


@contextlib.contextmanager
def cpu_clock(*pids: int) -> Iterator[dict[float, float]]:
    """The processes' CPU time at each whole second of the time of day."""
    readings: dict[float, float] = {}
    ending = threading.Event()

    def read() -> None:
        while not ending.wait(1 - time.time() % 1):
            readings[round(time.time())] = sum(map(tracers.cpu_seconds, pids))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield readings
    finally:
        ending.set()
        reader.join()


def logged_seconds(prefix: str) -> list[Second]:
    """From pgbench's log, without the first and the last, which are not whole."""
    lines = next(Path().glob(f"{prefix}.*")).read_text().splitlines()[1:-1]
    rows = [[float(word) for word in line.split()] for line in lines]
    return [Second(row[0] + 1, row[1], row[5] / 1e3) for row in rows]


@contextlib.contextmanager
def postgresql() -> Iterator[Load]:
    """One backend under `pgbench -S`, which is busy from the start. A twin works in short spells.

    All keep to one CPU. On two they lose half their rate to wake-ups, traced or not.
    """
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_owner = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
    one_cpu = ("taskset", "-c", last_cpu())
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

            def select(name: str, *work: Word) -> list[Word]:
                logged = ("-l", "--aggregate-interval", 1, "--log-prefix", name)
                named = ("env", f"PGAPPNAME={name}")
                return [*one_cpu, *named, tools / "pgbench", *work, "-T", 90, *logged, *place]

            def backend(name: str) -> int:
                query = f"select pid from pg_stat_activity where application_name = '{name}'"
                return int(output_of(tools / "psql", "-Atc", query, *place))

            lookup = "\\set n random(1, 99999)\nselect * from pgbench_accounts where aid = :n;\n"
            Path("spell").write_text(lookup * 100 + "\\sleep 25 ms")
            with started(*select("load", "-S")), started(*select("twin", "-fspell")) as twin_client:
                time.sleep(0.5)
                load, twin = Load(backend("load"), lambda: None), backend("twin")
                for pid in (twin, twin_client.pid):
                    os.sched_setscheduler(pid, os.SCHED_FIFO, os.sched_param(1))
                with cpu_clock(twin, twin_client.pid) as clock:
                    time.sleep(1.5)
                    yield load
                # pgbench writes its log only when it ends, which it does when its backend does.
                for pid in (load.pid, twin):
                    os.kill(pid, 15)
                time.sleep(0.5)
            twins = {second.end: second.requests for second in logged_seconds("twin")}
            load.seconds += [
                replace(own, pace=(clock[own.end] - clock[own.end - 1]) / twins[own.end])
                for own in logged_seconds("load")
                if own.end in twins and own.end - 1 in clock and own.end in clock
            ]
            postgres.send_signal(3)
            postgres.wait()
        os.chdir("/")
