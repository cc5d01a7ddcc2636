"""Plans arm64 files on this machine, and checks their sites against objdump. Nothing runs them."""

import getpass
import os
import random
import struct
from pathlib import Path

import pytest
from arm64_code import INSTRUCTION, Code, tool
from arm64_decoder import check_decoder
from harness import BUILT, PROGRAMS, build, run, utrace
from listing import matches, refusal
from recording_by_hand import Recording

CLANG = "clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -shared -fPIC -g -w"
PROTECTED = "-O2 -mbranch-protection=standard"


def shapes(flags="-O2"):
    return build("arm64/shapes.c", f"{CLANG} -fno-semantic-interposition {flags}")


def go_shapes(flags=""):
    return build("arm64/shapes.go", f"env GOARCH=arm64 go build {flags}")


def from_debian(package, path):
    """A file of an arm64 package. apt keeps that architecture's lists apart from this machine's."""
    folder = BUILT / "debian-arm64" / package
    if not (folder / "root").exists():
        (folder / "partial").mkdir(parents=True, exist_ok=True)
        settings = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "APT::Sandbox::User": getpass.getuser(),
            "Acquire::Languages": "none",
            "Dir::State::lists": folder,
            "Dir::State::status": os.devnull,
            "Dir::Cache": folder,
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        run(*apt, "update")
        run(*apt, "download", package, cwd=folder)
        run("dpkg-deb", "-x", max(folder.glob("*.deb")), folder / "unpacked")
        (folder / "unpacked").rename(folder / "root")
    return folder / "root" / path


def line_of(source, tag):
    lines = (PROGRAMS / "arm64" / source).read_text().splitlines()
    (number,) = [at + 1 for at, line in enumerate(lines) if line.endswith(f"// line: {tag}")]
    return f"{source}:{number}"


def by_name(program, *options):
    return {row["name"]: row for row in matches(program, *options)}


LIBRARIES = {
    "libc": lambda: Path("/usr/aarch64-linux-gnu/lib/libc.so.6"),
    "libstdc++": lambda: Path("/usr/aarch64-linux-gnu/lib/libstdc++.so.6"),
    "libcrypto": lambda: from_debian("libssl3", "usr/lib/aarch64-linux-gnu/libcrypto.so.3"),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_instruction_and_site_of_a_library_agrees_with_objdump(library):
    path = LIBRARIES[library]()
    code, rows = Code(path), matches(path, "-F", "*")
    assert check_decoder(code.instructions) > 40_000 and code.in_exclusive
    assert code.check(rows) > 4000
    assert sum(row["probeable"] for row in rows) > 0.98 * len(rows)


def test_random_words_decode_as_objdump_has_them(tmp_path):
    bits = random.Random(1).getrandbits
    words = [bits(32) for _ in range(60_000)]
    # Hints, system instructions, exceptions and branches through registers are rare among those.
    rare = {0xD503201F: 0xFE0, 0xD5000000: 0x3FFFFF, 0xD4000000: 0xE00003, 0xD61F03E0: 0x1600C1F}
    words += [fixed | bits(32) & free for fixed, free in rare.items() for _ in range(3000)]
    (tmp_path / "words").write_bytes(struct.pack(f"<{len(words)}I", *words))
    text = tool("objdump", "-D", "-b", "binary", "-m", "aarch64", tmp_path / "words")
    assert check_decoder(INSTRUCTION.findall(text)) > 20_000


@pytest.mark.parametrize("flags", ["-O0", "-O2", PROTECTED, f"{PROTECTED} -march=armv8.5-a"])
def test_functions_in_c(flags):
    code, rows = Code(shapes(flags)), by_name(shapes(flags))
    # objdump alone cannot tell an unoptimised computed goto from a tail call.
    assert code.names(rows.pop("interprets"), "exit", "tail_call") == ["ret"]
    code.check(rows.values())
    # A probe on a lone `ret` could crash a caller that was built with BTI.
    skipped = {name for name, row in rows.items() if not row["probeable"]}
    lone = {"empty"} if flags == "-O0" else {"empty", "same"}
    assert skipped == (set() if PROTECTED in flags else lone)
    assert not code.probes(rows["switches"], "tail_call")
    assert code.names(rows["framed"], "exit") == ["ldp" if "armv8.5" in flags else "ret"]
    if flags == "-O0":
        return
    assert code.names(rows["tail_calls_out"], "exit", "tail_call") == ["b"]
    assert code.names(rows["tail_calls_pointer"], "exit", "tail_call") == ["br"]
    assert code.probes(rows["tail_calls_here"], "exit") == code.probes(rows["helper"], "exit")
    assert [copy["tracing"] for copy in rows["inlined_twice"]["copies"]] == ["exact"] * 2


def test_tail_call_that_only_an_exception_leads_to():
    program = build("arm64/catches.cpp", f"{CLANG} -O2")
    code, (row,) = Code(program), matches(program)
    code.check([row])
    assert code.names(row, "exit", "tail_call") == ["ret", "b"]


def test_go_functions_have_the_same_sites_when_stripped():
    code, rows = Code(go_shapes()), by_name(go_shapes(), "-F", "*")
    assert code.check(rows.values()) > 1500
    with_code = [row for row in rows.values() if row["symbol"]]
    compiled = [row for row in with_code if "assembly" not in str(row["reason"])]
    assert sum(row["probeable"] for row in compiled) > 0.99 * len(compiled)
    for name in ("main.framed", "main.largeFrame"):
        (entry,) = code.probes(rows[name], "entry")
        assert "b.ls" in map(code.name, range(code.function_around(entry).start, entry, 4))
    assert code.names(rows["main.switches"], "exit", "tail_call") == ["ret"] * 9
    assert code.names(rows["main.recovers"], "exit") == ["ret"] * 2
    assert code.names(rows["main.same"], "entry", "exit") == ["ret"] * 2
    # A preempted goroutine runs again the instructions that fill x27.
    sites = {code.at[site] for row in with_code for site in code.probes(row, "entry", "exit")}
    assert not [one for one in sites if one[1].split()[:1] == ["x27,"] and one[0][:2] != "st"]

    stripped = by_name(go_shapes("-ldflags=-s"))
    assert "main.switches" in stripped
    assert all(row["probes"] == rows[name]["probes"] for name, row in stripped.items())


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_line_has_its_variables(flags):
    (row,) = matches(shapes(flags), "--line", line_of("shapes.c", "second"))
    assert Code(shapes(flags)).check([row]) == 1
    assert row["places"][0]["values"] == {"a": True, "first": True}


def test_line_in_go():
    (row,) = matches(go_shapes(), "--line", line_of("shapes.go", "framed"))
    assert row["places"][0]["values"] == {"a": True, "first": True} and len(row["sites"]) == 1


def test_line_in_an_exclusive_sequence_gets_its_site_outside():
    code = Code(shapes())
    (row,) = matches(shapes(), "--line", line_of("shapes.c", "exclusive"))
    assert int(row["places"][0]["address"], 16) in code.in_exclusive
    assert code.check([row]) == 1


def test_marker():
    (row,) = matches(shapes(), "--usdt", "shapes:marked")
    assert Code(shapes()).names(row, "point") == ["nop"]
    assert list(row["places"][0]["values"].values()) == [True, True, True, False]


def test_recording_that_was_made_on_arm64_replays_as_it_did_there():
    sample = PROGRAMS.parent / "samples" / "arm64.utrace"
    replayed = utrace("replay", "-i", sample).stdout
    assert replayed == sample.with_suffix(".txt").read_text()
    assert "charge(amount=1500, wait_ms=0) = -22;" in replayed


def test_recording_from_arm64_opens_here(tmp_path):
    recording = Recording("work", host="graviton", architecture="aarch64")
    recording.enter(1000, 7, 0xFFFF_FFFF_E000, 0)
    recording.leave(3000, 7, 0xFFFF_FFFF_E000)
    path = recording.save(tmp_path / "recording")
    assert utrace("info", "--json", path).lines[0]["architecture"] == "aarch64"
    assert [call["duration_ns"] for call in utrace("--json", "-i", path).calls("work")] == [2000]


def test_what_does_not_work_yet_is_said_or_refused():
    assert "no uretprobes" in refusal(shapes(), "--exit-probes", "uretprobe")
    on_path = {**os.environ, "PATH": f"{go_shapes().parent}:{os.environ['PATH']}"}
    for words in (["--", go_shapes()], ["profile", "--sample", "--", go_shapes().name]):
        (line,) = utrace(*words, env=on_path, status=1).stderr.splitlines()
        assert "is an arm64 file, and this machine is x86-64" in line


@pytest.mark.parametrize(
    "target, kind",
    [("riscv64", "for RISC-V"), ("aarch64_be", "a big-endian file"), ("armv7a", "a 32-bit file")],
)
def test_file_of_another_kind_is_refused(target, kind):
    program = build("arm64/catches.cpp", CLANG.replace("aarch64", target) + " -mno-relax -g0")
    assert f"is {kind}; utrace reads only" in refusal(program)
    assert f"is {kind}; utrace reads only" in utrace("--", program, status=1).stderr
