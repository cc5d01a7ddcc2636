"""Each export of one recording, beside `uftrace dump --chrome` of the same program."""

import tempfile
from pathlib import Path

from common import UTRACE, Row, measure, median, output_of, words
from recording import MEMORY_LIMIT_MB, check_whole, record_command, record_with_uftrace

FORMATS = ["perfetto", "chrome", "folded", "flamegraph", "pprof", "ctf"]


def time_row(recording: Path, output: Path, calls: int, peer_seconds: float) -> Row:
    command = words(UTRACE, "export", "--format", output.name, "-i", recording, "-o", output)
    usage = sorted((measure(*command) for _ in range(3)), key=lambda used: used.seconds)[1]
    return Row(
        f"`{output.name}` of {calls:,} calls",
        f"{usage.seconds:.3f} s, {usage.peak_mb:.0f} MB",
        f"{peer_seconds:.3f} s (uftrace dump --chrome)",
        f"{peer_seconds / usage.seconds:.1f}x faster",
        f"as fast, under {MEMORY_LIMIT_MB} MB",
        usage.seconds <= peer_seconds and usage.peak_mb < MEMORY_LIMIT_MB,
    )


def run(quick: bool) -> list[Row]:
    calls = 10_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, dumped = folder / "calls.utrace", folder / "uftrace.json"
        output_of(*record_command(ours, calls))
        check_whole(ours, calls)
        theirs = record_with_uftrace(folder / "uftrace.data", calls)
        # Both write to a file.
        dump = ["sh", "-c", 'exec uftrace dump --chrome -d "$0" >"$1"', str(theirs), str(dumped)]
        peer_seconds = median(3, lambda: measure(*dump).seconds)
        rows = [time_row(ours, folder / kind, calls, peer_seconds) for kind in FORMATS]
        size, peer = (path.stat().st_size / 1e6 for path in (folder / "perfetto", dumped))
        cells = (f"{size:.1f} MB", f"{peer:.1f} MB (uftrace's JSON)", f"{size / peer:.2f}")
        return [*rows, Row("Size of the Perfetto file", *cells, "at most 0.5", 2 * size <= peer)]
