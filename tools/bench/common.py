"""What the benchmarks share: building programs, timing commands, and the result's rows."""

import contextlib
import functools
import hashlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UTRACE = Path(os.environ.get("UTRACE", ROOT / "build" / "utrace"))
PROGRAMS = Path(__file__).resolve().parent / "programs"
WORK = ROOT / "build" / "bench"

Word = str | Path | int


@dataclass
class Row:
    measure: str
    utrace: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


@dataclass
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def words(*command: Word) -> list[str]:
    return [str(word) for word in command]


@functools.cache
def build(source: Path, compiler: str) -> Path:
    """Compiles one file, say build(PROGRAMS / "calls.c", "gcc -O2 -g")."""
    folder = WORK / hashlib.sha1(compiler.encode() + source.read_bytes()).hexdigest()[:12]
    output = folder / source.stem
    if not output.exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(words(*compiler.split(), "-o", output, source), check=True)
    return output


def output_of(*command: Word) -> str:
    return subprocess.run(words(*command), check=True, capture_output=True, text=True).stdout


def measure(*command: Word) -> Usage:
    """Runs a command with its output discarded."""
    # A child's peak memory starts at its parent's, so the small `time` stands in between.
    with tempfile.NamedTemporaryFile("r") as report:
        timed = words("/usr/bin/time", "-f", "%U %S %M", "-o", report.name, *command)
        start = time.perf_counter()
        subprocess.run(timed, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        user, system, peak_kb = map(float, report.read().split())
    return Usage(seconds, user + system, peak_kb / 1024)


def median(rounds: int, sample: Callable[[], float]) -> float:
    return statistics.median(sample() for _ in range(rounds))


@contextlib.contextmanager
def started(*command: Word) -> Iterator["subprocess.Popen[str]"]:
    """A process with piped standard streams, killed on the way out if it still runs."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(words(*command), stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
