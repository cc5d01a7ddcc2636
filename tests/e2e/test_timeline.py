"""--sched, --syscalls, --counter and --track, and -K where the kernel allows it."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from export_readers import read_chrome, read_perfetto
from harness import ROOT, UTRACE, build, run, started, tell, tracing, utrace

MS = 1_000_000
SPLIT = ("running_ns", "runnable_ns", "blocked_ns")


def waits():
    return build("timeline/waits.c", "gcc -O1 -fno-inline -g")


def trace(*options, tasks):
    return utrace(*options, "--json", "--", waits(), *tasks.split(), status=3)


def with_every_switch(attempt):
    """A kernel can leave a switch out now and then, and the calls around it then have no split."""
    results = (attempt() for _ in range(5))
    return next(result for result in results if "--sched leaves out" not in result.stderr)


def children(result, parent):
    (caller,) = result.calls(parent)
    return [call for call in result.calls() if call["parent_id"] == caller["id"]]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("timeline") / "waits.utrace"
    options = ["--sched", "--syscalls", "--counter", "page-faults", "--track", "push@count"]
    tasks = ["nap", "files", "child", "pages", "queue"]

    def record():
        utrace("record", "-o", path, "-N", "cpu_time_ns", *options, "--", waits(), *tasks, status=3)
        return utrace("profile", "-i", path)

    with_every_switch(record)
    return path


def test_sched_tells_sleep_from_waiting_for_a_cpu():
    options = ("--sched", "-F", "nap", "-F", "spin")
    result = with_every_switch(lambda: trace(*options, tasks="nap share"))
    (nap,), (spin,) = result.calls("nap"), result.calls("spin")
    assert all(sum(call[part] for part in SPLIT) == call["duration_ns"] for call in (nap, spin))
    assert nap["blocked_ns"] > nap["running_ns"]
    assert spin["blocked_ns"] < spin["runnable_ns"] and spin["running_ns"] >= 39 * MS


def test_nothing_is_added_unless_asked_for():
    result = trace("-F", "start_child", tasks="child")
    assert [line["type"] for line in result.lines] == ["header", "call", "summary"]
    assert not {*SPLIT, "counters"} & set(result.lines[1])


def test_system_calls_are_leaves_of_their_caller():
    result = trace("--syscalls", "-F", "use_files", tasks="files")
    made = children(result, "use_files")
    assert [(call["name"], call["ret"], call.get("errno"), call["error"]) for call in made] == [
        ("openat", -2, "ENOENT", True),
        ("openat", made[1]["ret"], None, False),
        ("read", 7, None, False),
        ("close", 0, None, False),
    ]
    assert {call["kind"] for call in made} == {"syscall"} and len(result.calls()) == 5


def test_all_system_calls_of_a_program_without_symbols():
    result = utrace("profile", "--all-syscalls", "--json", "--", shutil.which("cat"), "/dev/null")
    assert result.counts["exit_group"] == 1 and result.counts["read"] > 0


def test_marks_sit_in_the_graph(recording):
    shown = utrace("-i", recording, "-G", "start_child", "-G", "use_files").stdout
    graph = [line.split("|")[1] for line in shown.splitlines() if "|" in line]
    text = re.sub(r"fork \d+", "fork N", "\n".join(graph))
    assert "\n   openat() = -ENOENT; /* " in text
    assert re.search(r"\n   /\* signal SIGUSR1 \*/\n   on_signal\(.*\n     getppid\(\)", text)
    assert re.search(r"\n   clone\(\) \{.*\n     /\* fork N \*/\n   \} = \d+;", text)
    assert text.endswith("/* exit 3 */")


def test_followed_child_returns_from_the_fork_and_execs():
    result = trace("--syscalls", "--sched", "-f", "-F", "start_child", tasks="child")
    marks = result.of_type("mark")
    (child,) = [mark["child"] for mark in marks if mark["kind"] == "fork"]
    assert [mark["kind"] for mark in marks if mark["pid"] == child] == ["exec", "exit"]
    assert sorted(call["ret"] for call in result.calls("clone")) == [0, child]


def test_goroutines_system_calls_are_theirs_and_their_time_is_not_split():
    program = build("timeline/reader.go")
    result = utrace("--syscalls", "--sched", "-F", "main.probe", "--json", "--", program)
    made = result.calls("chdir")
    assert {call["parent_id"] for call in made} == {c["id"] for c in result.calls("main.probe")}
    assert [(call["errno"], "blocked_ns" in call) for call in made] == [("ENOENT", True)] * 4
    assert not any("blocked_ns" in call for call in result.calls("main.probe"))


def test_inlined_futures_keep_their_names_beside_system_calls():
    program = build("async/futures.rs", "rustc -g -O")
    result = utrace("--async", "--syscalls", "-F", "*::work::*", "--json", "--", program, "host")
    names = {span["name"].removeprefix("futures::work::") for span in result.of_type("span")}
    assert names == {"host", "stages", "tick", "limited"}


def test_counters_are_each_threads_own():
    counters = ["--counter", "page-faults,context-switches"]
    result = trace(*counters, "-F", "touch", "-F", "nap", tasks="pages nap")
    faults = {}
    for call in result.calls("touch"):
        faults.setdefault(call["tid"], []).append(call["counters"]["page-faults"])
    assert [counts[1:] for counts in faults.values()] == [[100, 200, 0]] * 2
    (nap,) = result.calls("nap")
    assert nap["counters"]["context-switches"] >= nap["ret"] >= 1


def test_hardware_counter_counts_or_says_why_not():
    options = ["--counter", "instructions:u", "-F", "touch", "--json"]
    result = utrace(*options, "--", waits(), "pages", status=None)
    if result.status == 3:
        assert result.calls("touch")[-1]["counters"]["instructions:u"] >= 301
    else:
        assert result.status == 1 and "no hardware counter for instructions:u" in result.stderr


def test_full_ring_pairs_and_splits_nothing_wrongly():
    options = ["--sched", "--syscalls", "--counter", "context-switches", "-m", "4k"]
    result = trace(*options, "-F", "seek_to", "-F", "nap", tasks="storm")
    assert result.summary["lost_events"] > 0
    returned = {call["id"]: call for call in result.calls() if call["end"] == "return"}
    seeks = [c for c in returned.values() if c["name"] == "lseek" and c["parent_id"] in returned]
    assert seeks and all(call["ret"] == returned[call["parent_id"]]["ret"] for call in seeks)
    for call in returned.values():
        assert call["name"] == "nap" or call["name"] == "clock_nanosleep" or not call["blocked_ns"]


def test_stacks_shows_a_thread_that_hung_before_the_attach():
    with started(waits(), "ask") as target:
        assert target.stdout.readline() == "ready\n"
        while not Path(f"/proc/{target.pid}/syscall").read_text().startswith("0 "):
            pass
        result = utrace("stacks", "--sched", "-p", target.pid, "-F", "nap", "-d", "10ms")
    assert f"# thread {target.pid} waits: asleep in read for over " in result.stdout


def test_stacks_of_a_recording_show_the_state_at_that_moment(recording):
    (sleep,) = utrace("-i", recording, "--json").calls("clock_nanosleep")
    moment = sleep["start_ns"] + sleep["running_ns"] + sleep["blocked_ns"] // 2
    (stack,) = utrace("stacks", "-i", recording, "--at", f"{moment}ns", "--json").of_type("stack")
    assert [call["name"] for call in stack["calls"]] == ["main", "nap", "clock_nanosleep"]
    assert (stack["state"], stack["system_call"]) == ("asleep", "clock_nanosleep")


def test_other_processes_are_not_reported():
    with started(waits(), "ask", "ask", "ask") as target:
        assert target.stdout.readline() == "ready\n"
        with tracing("--all-syscalls", "-p", target.pid, "--json") as tracer:
            run(waits(), "files", "child", status=3)
            assert tell(target, "") == "ready"
            result = tracer.stop()
    assert result.calls("write") and {line["pid"] for line in result.lines[1:-1]} == {target.pid}


def test_budget_pauses_system_calls_and_keeps_the_functions_exact():
    options = ["--syscalls", "-F", "call_kernel_often", "--max-overhead", "1%", "--json"]
    with started(waits(), "busy") as target:
        with tracing("profile", "-p", target.pid, *options) as tracer:
            tracer.wait_for_note("the kernel's events come too often for the overhead budget")
            sampled = tracer.stop().summary["sampled"]
    assert "getppid" in sampled and "call_kernel_often" not in sampled and "read" not in sampled


def test_tables_have_the_split_and_the_counters(recording):
    (nap,) = utrace("profile", "-i", recording, "--json").of_type("function", "nap")
    assert sum(nap[part] for part in SPLIT) == nap["total_ns"] and nap["split_calls"] == 1
    assert set(nap["counters"]) == {"page-faults"}
    table = utrace("profile", "-i", recording).stdout
    assert re.search(r"RUNNING +RUNNABLE +BLOCKED +page-faults +FUNCTION", table)
    assert "openat [syscall]" in table
    top = utrace("top", "-i", recording, "--batch").stdout
    assert re.search(r"RUNNING +RUNNABLE +BLOCKED", top)


def test_track_is_kept_and_can_be_added_later(recording):
    result = utrace("-i", recording, "--json", "--track", "push", "--track", "push@queue.length")
    values = {}
    for line in result.of_type("track"):
        values.setdefault(line["name"], []).append(line["value"])
    assert values == {"push@count": [1, 2, 3], "push": [1, 3, 6], "push@queue.length": [0, 1, 3]}
    notes = utrace("profile", "-i", recording, "--track", "pop", "--track", "push@size").stderr
    assert "'pop' matches no traced function" in notes and "no such number in 3 calls" in notes


@pytest.mark.parametrize("name, read", [("a.pftrace", read_perfetto), ("a.json", read_chrome)])
def test_exports_hold_waits_counters_and_marks(recording, tmp_path, name, read):
    utrace("export", "-i", recording, "-o", tmp_path / name)
    timeline = read(tmp_path / name)
    assert [value for track, value in timeline.counters if track == "push@count"] == [1, 2, 3]
    assert max(value for track, value in timeline.counters if track == "page-faults") > 300
    assert {"signal", "fork", "exit"} <= {text.split()[0] for _, text in timeline.marks}
    slices = {name: (end - start, notes) for _, name, start, end, notes in timeline.slices}
    assert slices["asleep in clock_nanosleep"][0] == slices["clock_nanosleep"][1]["blocked_ns"]


def test_flight_recorder_splits_no_call_whose_start_it_dropped(tmp_path):
    options = ["--sched", "-F", "main", "-F", "nap", "--last", "400ms", "-o", tmp_path / "last"]
    utrace("record", *options, "--", waits(), *["nap"] * 50, status=3)
    result = utrace("-i", *tmp_path.iterdir(), "--json")
    assert "blocked_ns" not in result.calls("main")[0] and result.calls("nap")[-1]["blocked_ns"]


@pytest.mark.parametrize(
    "options, message",
    [
        ("--counter page-fault", "'page-fault' is no counter: use page-faults, "),
        ("--track push@", "give FUNCTION, FUNCTION@ARGUMENT or"),
    ],
)
def test_bad_option(options, message):
    assert message in utrace(*options.split(), "--", waits(), status=2).stderr


def test_kernel_functions_work_or_the_message_says_why_not():
    result = utrace("-K", "vfs_read", "--json", "--", waits(), "files", status=None)
    if result.status == 3:
        assert [call["ret"] for call in children(result, "use_files")] == [7]
    else:
        assert result.status == 1 and "-K needs a kernel that allows fentry" in result.stderr


def test_guide_finds_the_lock_wait_and_the_fsync(tmp_path):
    guide = (ROOT / "docs" / "why-slow.md").read_text()
    shutil.copy(ROOT / "examples" / "why-slow" / "bank.c", tmp_path)

    def follow(command):
        words = [UTRACE if word == "utrace" else word for word in shlex.split(command)]
        return run(*words, cwd=tmp_path)

    compiler, record, table, *others = re.findall(r"^\$ (?:sudo )?(.*)", guide, re.MULTILINE)
    follow(compiler)
    profile = with_every_switch(lambda: follow(record) and follow(table)).stdout
    waiter, holder, _ = (follow(command).stdout for command in others)
    assert "BLOCKED" in profile and " check_balance\n" in profile
    assert re.search(r"\| check_balance\(\) \{\n.*\|   futex\(\) = 0; /\* .*blocked", waiter)
    assert re.search(r"\|     fsync\(\) = 0;", holder)
    assert read_perfetto(tmp_path / "bank.pftrace").slices
