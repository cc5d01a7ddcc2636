"""The code in memory is not, or is no longer, that of the file which was planned."""

import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import MACHINE, build, run, started, tell, tracing, utrace
from listing import matches
from processes import code_differences

LOADER = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}[MACHINE]
BOTH = ("profile", "--json", "-F", "work", "-F", "stays")


@pytest.mark.parametrize("how", ["mremap", "copy"])
@pytest.mark.parametrize("compiler", ["gcc -O2 -g", "gcc -O2 -g -static"])
def test_program_that_moves_its_code_lives_and_the_note_says_what_is_lost(how, compiler):
    with tracing(*BOTH, "--", build("core/huge_pages.c", compiler), how) as tracer:
        tracer.wait_for_note("has been moved out of its file's mapping")
        tracer.process.stdin.write("go\n")
        tracer.process.stdin.close()
        result = tracer.wait()
    assert "300\n" in result.stderr
    assert result.counts == {"stays": 100}


def test_code_that_was_moved_before_the_attach_is_skipped_with_the_reason():
    with started(build("core/huge_pages.c"), "mremap") as target:
        tell(target)
        with tracing(*BOTH, "-p", target.pid) as tracer:
            assert tell(target) == "300"
            result = tracer.stop()
        assert "huge pages" in utrace("-F", "work", "-p", target.pid, status=1).stderr
    assert result.counts == {"stays": 100}
    (skipped,) = result.summary["skipped"]
    assert skipped["name"] == "work" and "huge pages" in skipped["reason"]


def test_code_that_only_the_second_process_has_patched_is_left_alone_there():
    program = build("core/service.c")
    with started(program) as plain, started(program) as patched:
        tell(plain), tell(patched, "patch")
        with tracing("--json", "-p", f"{plain.pid},{patched.pid}", "-F", "work") as tracer:
            assert (tell(plain), tell(patched)) == ("42", "9")
            result = tracer.stop()
        assert tell(patched) == "9"
    assert [(call["pid"], call["ret"]) for call in result.calls()] == [(plain.pid, 42)]
    assert "differs from the file" in result.summary["skipped"][0]["reason"]


@pytest.mark.parametrize("keeps_time", ["", "-p"])
def test_program_that_is_written_over_between_two_runs_is_planned_again(tmp_path, keeps_time):
    first, second = (build("core/rebuilt.c", f"gcc -O2 -g {flag}") for flag in ("", "-DSECOND"))
    program = shutil.copy(first, tmp_path / "program")
    script = f"{program}; cp {keeps_time} {second} {program}; {program}"
    result = utrace("--json", "-f", "-F", "work", "--", "sh", "-c", script)
    assert "100\n200\n" in result.stderr
    assert [call["ret"] for call in result.calls()] == [1] * 100 + [2] * 100


def test_library_that_is_written_over_between_two_loads_is_planned_again(tmp_path):
    library = tmp_path / "librebuilt.so"
    with started(build("core/service.c")) as target:
        tell(target)
        options = ("--module", "librebuilt*", "-F", "work", "--max-overhead", "off")
        with tracing("--json", "-p", target.pid, *options) as tracer:
            for flag, answer in [("", "100"), ("-DSECOND", "200"), ("", "100")]:
                run("cp", build("core/rebuilt.c", f"gcc -O2 -g -shared -fPIC {flag}"), library)
                assert tell(target, f"load {library}") == answer
            result = tracer.stop()
    assert [call["ret"] for call in result.calls()] == [1] * 100 + [2] * 100 + [1] * 100


def test_probes_stay_when_the_files_are_looked_at_again_after_the_main_thread_has_left(tmp_path):
    """On a copy, as another tracer that detached from the file would take them out."""
    with started(shutil.copy(build("core/service.c", "gcc -O0 -g"), tmp_path)) as target:
        tell(target)
        with tracing("profile", "--json", "-p", target.pid, "-F", "work") as tracer:
            tell(target, "leave")
            time.sleep(1.5)  # past all the looks for late libraries
            tell(target)
            assert tracer.stop().counts == {"work": 1}


def test_probes_that_the_kernel_drops_after_the_main_thread_has_left_are_told_of(tmp_path):
    program = shutil.copy(build("core/service.c", "gcc -O0 -g"), tmp_path)
    with started(program) as target, started(program) as other:
        tell(target), tell(other)
        with tracing("profile", "--json", "-p", target.pid, "-F", "work") as tracer:
            tell(target, "leave")
            utrace("profile", "-p", other.pid, "-F", "work", "-d", "10ms")
            tell(target)
            result = tracer.stop()
    assert result.counts == {"work": 1} or result.summary["sampled"] == ["work"]


def test_program_that_the_loader_is_asked_to_run_is_the_one_traced():
    program = build("core/service.c")
    assert utrace("profile", "--json", "--", LOADER, program, "once").counts["work"] == 1
    with started(LOADER, program) as target:
        tell(target)
        with tracing("profile", "--json", "-p", target.pid, "-F", "work") as tracer:
            tell(target)
            assert tracer.stop().counts == {"work": 1}


def test_path_with_a_newline(tmp_path):
    program = shutil.copy(build("core/service.c"), tmp_path / "two\nlines")
    assert utrace("profile", "--json", "-F", "work", "--", program, "once").counts == {"work": 1}


def test_jump_to_a_return_thunk_is_a_return():
    program = build("core/service.c", "gcc -O2 -g -fcf-protection=none -mfunction-return=thunk")
    (call,) = utrace("--json", "-F", "work", "--", program, "once").calls()
    assert (call["end"], call["ret"]) == ("return", 7)


def test_no_probe_takes_the_place_of_a_usdt_marker():
    program = build("core/marker.c")
    (match,) = matches(program, "-F", "work")
    assert 0x90 not in [program.read_bytes()[site] for site in match["sites"]]
    assert utrace("profile", "--json", "-F", "work", "--", program).counts == {"work": 1}


def test_no_uretprobe_meets_a_shadow_stack():
    def roles(*launcher):
        found = utrace("list", "--json", "-F", "work", "--", *launcher, program).of_type("match")
        return {probe["role"] for probe in found[0]["probes"]}

    program = build("core/service.c", "gcc -O0 -g")
    assert "uretprobe" in roles()
    assert "uretprobe" not in roles("env", "GLIBC_TUNABLES=glibc.cpu.hwcaps=SHSTK")


@pytest.mark.parametrize("links", ["multi", "perf"])
def test_list_shows_the_very_sites_that_a_run_attaches(links):
    program = build("core/callers.c")
    with started(program, stderr=subprocess.DEVNULL) as target:
        tell(target)
        found = matches(f"-p{target.pid}", "--links", links)
        listed = {site for match in found for site in match["sites"]}
        with tracing("-p", target.pid, "--links", links):
            base = int(Path(f"/proc/{target.pid}/maps").read_text().split("-")[0], 16)
            assert {at - base for at in code_differences(target.pid, "callers")} == listed


def test_one_processes_hazard_leaves_the_others_their_uretprobes():
    program = build("core/service.c", "gcc -O0 -g")
    with started(program) as plain, started(program) as profiled:
        tell(plain), tell(profiled, "profile")
        with tracing("--json", "-p", f"{plain.pid},{profiled.pid}", "-F", "work") as tracer:
            sites = [len(code_differences(target.pid, "service")) for target in (plain, profiled)]
            tell(plain), tell(profiled)
            assert [call["ret"] for call in tracer.stop().calls()] == [42, 42]
    assert sites[0] < sites[1]
