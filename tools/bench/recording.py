"""Recordings beside uftrace's of the same program: size, speed of reading, and memory."""

import json
import tempfile
from pathlib import Path

from common import PROGRAMS, UTRACE, Row, Word, build, measure, median, output_of

SOURCE = PROGRAMS / "recorded.c"
# Without optimisation every function starts with an instruction that is cheap to probe.
COMPILER = "gcc -O0 -g -pthread"
LEAVES = ["-F", "parse_field", "-F", "lookup_price"]
MEMORY_LIMIT_MB = 100
FLAT = 1.2


def record_command(path: Path, calls: int, threads: int = 1, leaves: bool = False) -> list[Word]:
    """With `leaves`, of those alone: 8 in 10 of the program's calls, and the quickest to record."""
    probes = LEAVES if leaves else [*LEAVES, "-F", "*_request"]
    made = calls * 10 // 8 if leaves else calls
    return [UTRACE, "record", "-o", path, *probes, "--", build(SOURCE, COMPILER), made, threads]


def record_with_uftrace(path: Path, calls: int) -> Path:
    program = build(SOURCE, f"{COMPILER} -pg")
    output_of("uftrace", "record", "--no-event", "--no-libcall", "-d", path, program, calls, 1)
    return path


def check_whole(path: Path, calls: int) -> None:
    summary = json.loads(output_of(UTRACE, "info", "--json", path).splitlines()[-1])
    if summary["calls"] != calls:
        raise RuntimeError(f"{path} should hold {calls} calls: {summary}")


def seconds_of(*command: Word) -> float:
    return median(3, lambda: measure(*command).seconds)


def size_row(ours: Path, theirs: Path, calls: int) -> Row:
    size = ours.stat().st_size / calls
    peer = sum(file.stat().st_size for file in theirs.iterdir()) / calls
    cells = (f"{size:.1f}", f"{peer:.1f} (uftrace)", f"{peer / size:.1f}x smaller")
    return Row("Bytes a call on disk", *cells, "at most 8", size <= 8)


def speed_row(view: str, ours: Path, theirs: Path, calls: int) -> Row:
    own = seconds_of(UTRACE, view, "-i", ours)
    peer = seconds_of("uftrace", view, "--no-pager", "-d", theirs)
    cells = (f"{own:.3f} s", f"{peer:.3f} s (uftrace)", f"{peer / own:.1f}x faster")
    return Row(f"`{view}` of {calls:,} calls", *cells, "2x faster", peer >= 2 * own)


def memory_row(view: str, peaks_mb: list[float], cases: str) -> Row:
    met = max(peaks_mb) < min(MEMORY_LIMIT_MB, FLAT * peaks_mb[0] + 2)
    peaks = " / ".join(f"{peak:.0f}" for peak in peaks_mb)
    target = f"flat, under {MEMORY_LIMIT_MB} MB"
    return Row(f"Memory of `{view}`: {cases}", f"{peaks} MB", target=target, met=met)


def run(quick: bool) -> list[Row]:
    calls = 10_000 if quick else 1_000_000
    cases = [(calls, 1, False), (10 * calls, 1, True), (calls, calls // 10, False)]
    described = f"{calls:,} calls / {10 * calls:,} calls / {calls // 10:,} threads"
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.utrace") for index in range(len(cases))]
        peaks = [measure(*record_command(p, *case)).peak_mb for p, case in zip(paths, cases)]
        for path, (expected, *_) in zip(paths, cases):
            check_whole(path, expected)
        theirs = record_with_uftrace(Path(folder, "uftrace.data"), calls)
        rows = [size_row(paths[0], theirs, calls)]
        rows += [speed_row(view, paths[0], theirs, calls) for view in ("report", "replay")]
        rows.append(memory_row("record", peaks, described))
        for view in ("report", "replay"):
            peaks = [measure(UTRACE, view, "-i", path).peak_mb for path in paths]
            rows.append(memory_row(view, peaks, described))
        return rows
