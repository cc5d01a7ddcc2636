"""Inlined copies: how long finding them takes, and how many are traced exactly."""

import json
import re
import shutil
import subprocess
import sys

from common import ROOT, UTRACE, WORK, Row, Word, measure, median, output_of, words

SHOP = ROOT / "examples" / "tokio-shop"
# Optimised and full of inlined copies, of which none is the crate's.
BALLAST = """
#include <regex>
bool ballast_NUMBER(const char* text) { return std::regex_match(text, std::regex("a+")); }
"""


def release_shop(ballast_mb: int) -> Word:
    """The tokio example, linked with copies of one C++ object for about that much more DWARF."""
    folder = WORK / "inlining"
    program = folder / f"shop-{ballast_mb}"
    if program.exists():
        return program
    folder.mkdir(parents=True, exist_ok=True)
    objects = []
    if ballast_mb:
        (folder / "ballast.cpp").write_text(BALLAST)
        subprocess.run(words("g++", "-O2", "-g", "-c", "ballast.cpp"), check=True, cwd=folder)
        sections = [
            line.split() for line in output_of("size", "-A", folder / "ballast.o").splitlines()
        ]
        size = sum(int(row[1]) for row in sections if row and row[0].startswith(".debug"))
        image = (folder / "ballast.o").read_bytes()
        objects = [folder / f"{number}.o" for number in range((ballast_mb << 20) // size + 1)]
        for number, copy in enumerate(objects):
            copy.write_bytes(image.replace(b"ballast_NUMBER", b"ballast_%06d" % number))
    linked = [f"-Clink-arg={word}" for word in (*objects, "-lstdc++", "-Wl,--no-gc-sections")]
    cargo = words("cargo", "rustc", "--quiet", "--offline", "--release", "--target-dir", folder)
    subprocess.run([*cargo, "--", *(linked if objects else [])], check=True, cwd=SHOP)
    for copy in objects:
        copy.unlink()
    shutil.copy(folder / "release" / "shop", program)
    return program


def finding_copies(ballast_mb: int, rounds: int) -> list[Row]:
    program = release_shop(ballast_mb)
    command = words(UTRACE, "list", program, "-F", "shop::*")
    seconds = median(rounds, lambda: measure(*command).seconds)
    memory = measure(*command).peak_mb
    off = median(rounds, lambda: measure(*command, "--inlined", "off").seconds)
    plain = words(UTRACE, "list", program, "-F", "shop::main", "--inlined", "off")
    one = median(rounds, lambda: measure(*plain).seconds)
    peer = median(rounds, lambda: measure("nm", "-C", program).seconds)
    label = f"a crate's inlined copies in {ballast_mb} MB of DWARF"
    return [
        Row(f"Finding {label}", f"{seconds:.2f} s", target="under 3 s", met=seconds < 3),
        Row(
            f"Peak memory for {label}", f"{memory:.0f} MB", target="under 500 MB", met=memory < 500
        ),
        Row("The same with `--inlined off`", f"{off:.2f} s", ratio=f"{off / seconds:.2f}"),
        Row("One function there, `--inlined off`", f"{one:.3f} s", f"`nm -C`: {peer:.3f} s"),
    ]


def rate_row(label: str, percent: int) -> Row:
    measured = f"Inlined copies with a call that are exact: {label}"
    return Row(measured, f"{percent}%", target="at least 80%", met=percent >= 80)


def generated_programs(seeds: int) -> list[Row]:
    check = words(
        sys.executable, ROOT / "tools/inline_check/compare.py", WORK / "inlined", 1, seeds
    )
    report = subprocess.run(check, capture_output=True, text=True).stdout
    rows = []
    summary = r"(\S+): (\d+)% of copies exact; (\d+) of (\d+) exact counts wrong; (\d+) lack"
    for compiler, percent, wrong, compared, idle in re.findall(summary, report):
        rows.append(rate_row(f"generated programs, {compiler}", int(percent)))
        counts = f"{wrong} of {compared}"
        rows.append(Row("Exact counts that are wrong", counts, target="0", met=wrong == "0"))
        rows.append(Row("Exact counts that lack deleted calls", f"{idle} of {compared}"))
    return rows


def real_program() -> Row:
    listing = output_of(UTRACE, "list", "--json", "-F", "*", release_shop(0))
    copies = [copy for line in listing.splitlines() for copy in json.loads(line).get("copies", [])]
    exact = [copy["tracing"] == "exact" for copy in copies if copy["has_call"]]
    return rate_row("all of the tokio example", 100 * sum(exact) // len(exact))


def run(quick: bool) -> list[Row]:
    rows = finding_copies(5 if quick else 200, 1 if quick else 3)
    return rows + generated_programs(1 if quick else 8) + [real_program()]
