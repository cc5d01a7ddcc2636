"""Programs and libraries that were not written for these tests."""

import re
import shutil
import subprocess

import pytest
from harness import run, tracing, utrace
from redis_server import redis_server

EXACT = ("--max-overhead", "off", "--inlined", "off")


def real_cargo():
    return run("rustup", "which", "cargo").stdout.strip() if shutil.which("rustup") else "cargo"


def instruction_offsets(path):
    """From the file offset of each instruction that objdump finds to its mnemonic."""
    listing = subprocess.run(
        ["objdump", "-dF", "--no-show-raw-insn", path], capture_output=True, text=True, check=True
    )
    mnemonics = {}
    for line in listing.stdout.splitlines():
        if line.startswith("0"):
            bias = int(line[:16], 16) - int(line.rsplit("0x", 1)[1][:-2], 16)
        elif line.startswith(" "):
            address, _, text = line.partition(":\t")
            mnemonics[int(address, 16) - bias] = text.split(" ", 1)[0]
    return mnemonics


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6", "libcrypto.so.3"])
def test_every_site_starts_a_safe_instruction(library):
    path = run("g++", f"-print-file-name={library}").stdout.strip()
    mnemonics = instruction_offsets(path)
    matches = utrace("list", "--json", path, "-F", "*", "--inlined", "off").of_type("match")
    with_code = [match for match in matches if match["symbol"]]
    assert sum(match["probeable"] for match in with_code) > 0.97 * len(with_code) > 1000
    for match in matches:
        for site in match["sites"]:
            assert not re.match("v|lock|notrack|syscall|ud2|int3|cs|ds", mnemonics[site]), match


def test_redis_counts_equal_its_own(tmp_path):
    with redis_server(tmp_path) as (redis, socket):
        with tracing("profile", "--json", "-p", redis.pid, "-F", "*Command", *EXACT) as tracer:
            run(
                "redis-benchmark",
                "-s",
                socket,
                "-n",
                1000,
                "-t",
                "set,get,incr,lpush,lpop,sadd,hset,zadd,mset",
            )
            counts = tracer.stop().counts
        stats = run("redis-cli", "-s", socket, "info", "commandstats").stdout
    own = {name: int(calls) for name, calls in re.findall(r"cmdstat_(\w+):calls=(\d+)", stats)}
    assert len(own) >= 9
    assert {name: counts[f"{name}Command"] for name in own} == own


def test_node_runs_under_thousands_of_probes():
    script = "console.log([1, 2, 3].map(x => x * x).join())"
    result = utrace(
        "profile",
        "--json",
        "-F",
        "node::*",
        "-F",
        "uv_*",
        "--module",
        "*node*",
        "--module",
        "libuv*",
        "--",
        "node",
        "-e",
        script,
    )
    assert "1,4,9" in result.stderr.splitlines()
    assert int(re.search(r"tracing (\d+)", result.stderr)[1]) > 2000
    assert result.counts["uv_run"] >= 1


def test_cargo_runs_under_thousands_of_probes():
    expected = run("cargo", "--version").stdout
    # Debian's cargo is stripped, and leaves the functions of libc to probe.
    has_symbols = "cargo" in run("nm", shutil.which(real_cargo()), status=None).stdout
    selection = ("-F", "cargo::*") if has_symbols else ("-F", "*", "--module", "libc.so*")
    result = utrace("profile", "--json", *selection, "--", "cargo", "--version")
    assert expected.strip() in result.stderr.splitlines()
    assert int(re.search(r"tracing (\d+)", result.stderr)[1]) > 1000
    assert result.summary["calls"] > 0


def test_budget_makes_up_no_unwound_call(tmp_path):
    """Links are replaced again and again here, and redis never unwinds."""
    with redis_server(tmp_path) as (redis, socket):
        with tracing("--json", "-p", redis.pid, "-F", "*", "--errors", "-m", "64m") as tracer:
            run("redis-benchmark", "-s", socket, "-n", 30000, "-t", "set")
            result = tracer.stop()
    assert result.summary["sampled"]
    assert [call["name"] for call in result.calls() if call["end"] == "unwound"] == []
