"""What services under a changing load keep under the default budget, by their own figures."""

import os
import statistics
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

import loads
import tracers
from common import PROGRAMS, Row, Word, build
from loads import Load

Service = Callable[[], AbstractContextManager[Load]]


@dataclass
class Case:
    name: str
    service: Service
    options: tuple[Word, ...] = ()
    begins_late: bool = False
    bystander: Service | None = None  # its figures are then the ones that count
    least_kept: float = 0.88
    is_crowded: bool = False  # so that no program would start in time at the usual priority


@dataclass
class Run:
    """Throughputs are shares of the same service's median second before and after the trace."""

    usual: float
    worst: float
    typical: float
    longest_ms: float
    own_worst: float
    own_longest_ms: float
    overhead: float  # while the trace is live
    shown: float
    lost_events: float
    stolen: float  # the share of the machine's CPU time that its host kept from it


def times_of(pid: int) -> tuple[float, float]:
    """The CPU time of the process and its children, and the clock, in seconds."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"), time.time()


def stolen_seconds() -> float:
    """For each CPU, since the machine was started."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def set_own_nice(nice: int) -> None:
    for thread in threading.enumerate():
        os.setpriority(os.PRIO_PROCESS, thread.native_id or 0, nice)


def longest_of_untraced_start(case: Case, seconds: float) -> float:
    """A load's first requests are its slowest, traced or not."""
    with case.service() as load:
        load.begin()
        time.sleep(seconds + 0.1)
    return max(second.longest_ms for second in load.seconds)


def run_case(case: Case, seconds: float) -> Run:
    """The traced seconds count from the command until utrace has exited."""
    with ExitStack() as services:
        load = services.enter_context(case.service())
        judged = services.enter_context(case.bystander()) if case.bystander else load
        if case.is_crowded:
            set_own_nice(-20)
            services.callback(set_own_nice, 0)
        if judged is not load:
            judged.begin()
        if not case.begins_late:
            load.begin()
            time.sleep(2.1)
        start, stolen_before = time.time(), stolen_seconds()
        with tracers.utrace(load.pid, *case.options) as lines:
            before = times_of(load.pid)
            if case.begins_late:
                load.begin()
            time.sleep(seconds + 0.1)
            after = times_of(load.pid)
        end, stolen_after = time.time(), stolen_seconds()
        time.sleep(4)
    traced = [second for second in judged.seconds if start < second.end < end + 1]
    plain = [second for second in judged.seconds if second not in traced and second.end < end + 4]
    live = [second for second in traced if before[1] < second.end - 0.5 < after[1]]
    usual = statistics.median(second.work for second in plain)
    longest_at_start = longest_of_untraced_start(case, seconds) if case.begins_late else 0
    summary = lines[-1]
    # As the budget counts it: the CPU time, or the elapsed time where that is more.
    budget_time = max(now - then for now, then in zip(after, before))
    return Run(
        statistics.median(second.requests for second in plain),
        min(second.work for second in traced) / usual,
        statistics.median(second.work for second in traced) / usual,
        max(second.longest_ms for second in traced),
        min(second.work for second in plain) / usual,
        max(longest_at_start, *(second.longest_ms for second in plain)),
        1 - statistics.mean(second.work for second in live) / usual,
        summary["probe_cost_ns"] / 1e9 / budget_time,
        summary["lost_events"] / max(2 * summary["calls"], 1),
        (stolen_after - stolen_before) / (end - start),
    )


def shows_its_cost(run: Run) -> bool:
    """Within a factor of 1.5, or two points: a small loss cannot be measured any closer."""
    low, high = sorted((run.overhead, run.shown))
    return high <= max(1.5 * low, low + 0.02)


def measure(case: Case, runs: int) -> Row:
    """Each figure is the median of the runs, as a shared machine's own speed changes by a tenth."""
    figures = [astuple(run_case(case, 4)) for _ in range(runs)]
    run = Run(*(float(statistics.median(each)) for each in zip(*figures)))
    result = (
        f"{run.worst:.0%} kept in the worst second, {run.typical:.0%} in the median;"
        f" longest {run.longest_ms:.0f} ms; {run.overhead:.0%} lost, {run.shown:.0%} shown"
        + (f"; {run.lost_events:.1%} of the events lost" if run.lost_events else "")
    )
    peer = f"{run.usual:,.0f}/s, {run.own_worst:.0%}, {run.own_longest_ms:.0f} ms"
    if run.stolen >= 0.01:
        peer += f"; the host took {run.stolen:.0%} during the trace"
    met = (
        run.worst >= case.least_kept
        and run.longest_ms <= run.own_longest_ms + 15
        and run.lost_events < 0.01
        and (case.bystander is not None or shows_its_cost(run))
    )
    target = f"{case.least_kept}, 15 ms more"
    return Row(case.name, result, f"untraced: {peer}", f"{run.worst:.2f}", target, met)


def cases() -> list[Case]:
    def service(mode: str, count: int, name: str = "gcc -O2 -g -pthread") -> Service:
        return lambda: loads.program(build(PROGRAMS / "service.c", name), mode, count)

    def locked() -> AbstractContextManager[Load]:
        return loads.program(build(PROGRAMS / "locked.rs", "rustc -O -g"))

    def python() -> AbstractContextManager[Load]:
        return loads.program("/usr/bin/python3", PROGRAMS / "interpreted.py")

    def redis() -> AbstractContextManager[Load]:
        return loads.redis(on_one_cpu=True)

    bystander = service("idle", 0, "gcc -O1 -pthread")
    narrow = ("-f", "-F", "request", *tracers.NO_BUDGET)
    return [
        Case("PostgreSQL, no `-F`", loads.postgresql),
        Case("Redis, `-F '*'`", redis, ("-F", "*")),
        Case("Redis, idle at the attach", redis, ("-F", "*"), begins_late=True),
        Case("Redis and its client on two CPUs", loads.redis, ("-F", "*")),
        Case("64 threads, idle at the attach", service("steady", 64), begins_late=True),
        Case("Another hot function every 100 ms", service("shift", 1)),
        Case("A child for each 20 requests", service("fork", 20)),
        Case("The same with `-f`", service("fork", 20), ("-f",)),
        Case("A bystander's forks meanwhile", service("fork", 20), ("-f",), bystander=bystander),
        Case("Children that call exec, with `-f`", service("exec", 0), ("-f",)),
        Case("Forks with `-f` and no budget", service("fork", 20), narrow, least_kept=0.5),
        Case("Execs with `-f` and no budget", service("exec", 1), narrow, least_kept=0.5),
        Case("python3, no `-F`", python),
        Case("Rust, 20,000 calls under a lock", locked, ("-F", "locked::*"), begins_late=True),
        Case("2,000 runnable threads", service("steady", 2000), is_crowded=True),
    ]


def run(quick: bool) -> list[Row]:
    wanted = os.environ.get("BUDGET_CASE", "")
    return [measure(case, 1 if quick else 3) for case in cases() if wanted in case.name]
