"""Processes that are watched for as they start, restart and are upgraded."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from agents import serving
from harness import UTRACE, build, repeating, run, started, tell, tracing, utrace
from processes import code_differences, control_group, wait_until, wait_until_idle

PROFILE = ("profile", "--json", "-F", "work")
EXACT = (*PROFILE, "--max-overhead", "off")


def job(number=0):
    return build("core/job.c", f"gcc -O2 -g -DBUILD={number}")


def own_path(folder):
    """A path for the program, with a name that no other test's has."""
    return folder / f"j{os.getpid()}-{abs(hash(folder)) % 10**6}"


@pytest.fixture
def app(tmp_path, one_cpu):
    """The kernel waits only 10 ms for utrace to stop a process at its start, hence the one CPU."""
    return own_path(tmp_path)


def install(path, number):
    shutil.copy(job(number), f"{path}.new")
    os.rename(f"{path}.new", path)


@contextlib.contextmanager
def server(*command, **options):
    """A job that has made its first 5 calls."""
    with started(*command, 5, "serve", **options) as process:
        assert process.stdout.readline() == "done\n"
        yield process


@contextlib.contextmanager
def ahead_of_utrace(flags=0):
    os.sched_setscheduler(0, os.SCHED_FIFO | flags, os.sched_param(3))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def exact_count(result):
    rows = result.of_type("function", "work")
    # A kernel without preemption can let the process take its first steps before utrace runs.
    was_late = "was already running when its probes went in" in result.stderr
    assert any(row["sampled"] for row in rows) == was_late, result.stderr
    return sum(row["count"] for row in rows)


def descriptors_of(pid):
    names = []
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            names.append(os.readlink(entry))
    return names


@pytest.mark.parametrize("options", [(), ("--links", "perf"), ("-f",)], ids=str)
def test_every_call_counts_from_each_start(app, options):
    starts = 3 if options else 100
    install(app, 0)
    with tracing(*EXACT, "--exe", app, *options) as tracer:
        assert " in 0 processes" in tracer.notes
        for _ in range(starts):
            run(app, 3)
        with server(app) as process:
            assert [tell(process, word) for word in ("fork", "sh", f"exec {app}")] == ["done"] * 3
        assert exact_count(tracer.stop()) == starts * 3 + 15


def test_starts_on_any_cpu_are_counted_in_full_or_marked(tmp_path):
    app = own_path(tmp_path)
    install(app, 0)
    with tracing(*PROFILE, "--exe", app) as tracer:
        for _ in range(20):
            run(app, 3)
        (row,) = tracer.stop().of_type("function", "work")
    assert row["count"] == 60 or (row["sampled"] and row["count"] < 60)


def test_start_is_caught_though_its_cpu_is_taken_away_for_longer_than_the_hold(app):
    install(app, 0)
    with tracing(*EXACT, "--exe", app) as tracer:
        with ahead_of_utrace(os.SCHED_RESET_ON_FORK):
            with started(app, 3) as process:
                time.sleep(0.005)
                end = time.monotonic() + 0.04
                while time.monotonic() < end:
                    pass
                assert process.wait() == 0
        assert exact_count(tracer.stop()) == 3


def test_start_that_is_not_handled_before_the_end_is_marked(app):
    install(app, 0)
    job(1)
    with tracing(*EXACT, "--exe", app) as tracer:
        run(app, 3)
        for thread in map(int, os.listdir(f"/proc/{tracer.process.pid}/task")):
            if os.sched_getscheduler(thread) == os.SCHED_FIFO:
                os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
        # On the one CPU, utrace does not run again until it has been told to end.
        with ahead_of_utrace():
            install(app, 1)
            os.waitpid(os.posix_spawn(app, [app, "3"], {}), 0)
            tracer.process.send_signal(signal.SIGINT)
        rows = tracer.wait().of_type("function", "work")
    assert sum(row["count"] for row in rows) == 6 or all(row["sampled"] for row in rows)


def test_table_of_descriptors_need_not_grow_while_a_process_waits(app):
    with tracing(*PROFILE, "--exe", app) as tracer:
        status = Path(f"/proc/{tracer.process.pid}/status").read_text()
    assert int(status.split("FDSize:")[1].split()[0]) >= 1024


def test_a_call_that_longjmp_leaves_is_not_timed_up_to_the_next_one(app):
    shutil.copy(build("core/leaper.c", "gcc -O2 -g"), app)
    with started(app) as process:
        assert process.stdout.readline() == "done\n"
        with tracing("--json", "-F", "work", "--exe", app) as tracer:
            assert tell(process, "fork") == "done"
            left, returned = tracer.stop().calls()
    assert (left["end"], returned["end"]) == ("unwound", "return")
    assert left["start_ns"] + left.get("duration_ns", 0) <= returned["start_ns"] - 200_000_000


@pytest.mark.parametrize("way", ["rename", "overwrite", "link"])
def test_new_build_counts_from_its_first_call(app, way):
    def upgrade(number):
        if way == "rename":
            install(app, number)
        elif way == "overwrite":
            shutil.copy(job(number), app)
        else:
            shutil.copy(job(number), f"{app.parent}/release{number}")
            os.symlink(f"release{number}", f"{app}.new")
            os.rename(f"{app}.new", app)

    for number in range(3):
        job(number)
    with tracing(*PROFILE, "--exe", app) as tracer:
        assert f"there is no {app} yet" in tracer.notes
        for number in (0, 1, 2, 0)[: 3 if way == "link" else 4]:
            upgrade(number)
            for _ in range(3):
                run(app, 2)
        assert exact_count(tracer.stop()) == (18 if way == "link" else 24)


def test_old_build_is_traced_until_its_last_process_ends_and_then_let_go(app):
    install(app, 0)
    with server(app) as old, tracing(*PROFILE, "--exe", app) as tracer:
        install(app, 1)
        with server(app) as new:
            assert (tell(old, "call"), tell(old, "fork"), tell(new, "call")) == ("done",) * 3
            assert f"{app} (deleted)" in descriptors_of(tracer.process.pid)
            old.kill()
            wait_until(lambda: f"{app} (deleted)" not in descriptors_of(tracer.process.pid))
            tell(new, "call")
        assert exact_count(tracer.stop()) == 25


def test_more_processes_than_the_limit_of_a_single_look(app):
    install(app, 0)
    with contextlib.ExitStack() as stack:
        early = [stack.enter_context(server(app)) for _ in range(260)]
        assert "--watch" in utrace(*PROFILE, "--name", app.name, status=1).stderr
        tracer = stack.enter_context(tracing(*EXACT, "--name", app.name, "--watch"))
        assert "in 260 processes" in tracer.notes
        for process in [*early, stack.enter_context(server(app))]:
            tell(process, "call")
        assert exact_count(tracer.stop()) == 262 * 5


def test_other_programs_get_no_probes_even_with_the_same_name(app):
    install(app, 0)
    (app.parent / "other").mkdir()
    namesake = shutil.copy(job(0), app.parent / "other" / app.name)
    with tracing(*PROFILE, "--exe", app) as tracer:
        with server(app) as target, server(namesake) as other:
            assert code_differences(target.pid) and not code_differences(other.pid)
            assert tell(target, f"exec {namesake}") == "done"
            # The hooks in its libraries come out a moment after it has left.
            wait_until(lambda: not code_differences(target.pid))
            assert tell(other, f"exec {app}") == "done"
        assert exact_count(tracer.stop()) == 10


def test_containers_of_one_image_are_each_counted_once(app):
    image, place = app.parent / "image", app.parent / "place"
    for folder in (image, place, app.parent / "empty"):
        folder.mkdir()
    install(image / app.name, 0)
    mount = f"mount -t overlay none -o lowerdir={image}:{app.parent}/empty {place}"
    container = ("unshare", "-mpf", "--kill-child", "sh", "-c", f'{mount} && exec "$@"', "sh")
    with tracing(*PROFILE, "--exe", place / app.name) as tracer:
        with server(*container, place / app.name) as a, server(*container, place / app.name) as b:
            assert (tell(a, "call"), tell(b, "call"), tell(b, "fork")) == ("done",) * 3
        result = tracer.stop()
    assert exact_count(result) == 25, result.stderr
    assert "is held at its start" not in result.stderr


def test_starts_with_a_preloaded_library_are_each_held_and_that_is_said(app):
    install(app, 0)
    runs = []
    with tracing(*EXACT, "--exe", app) as tracer:
        with repeating(lambda _: runs.append(run(app, 1, env={"LD_PRELOAD": "libm.so.6"}))):
            tracer.wait_for_note("a library in LD_PRELOAD may move its code")
        assert exact_count(tracer.stop()) == len(runs) >= 20


def test_file_that_cannot_be_leased_is_traced_process_by_process(app):
    install(app, 0)
    os.chown(app, 12345, 12345)
    prefix = ("setpriv", "--bounding-set", "-lease", "--inh-caps", "-lease")
    with tracing(*EXACT, "--exe", app, prefix=prefix) as tracer:
        run(app, 2)
        with server(app) as process:
            tell(process, "fork")
        result = tracer.stop()
    assert "needs CAP_LEASE" in result.stderr
    assert exact_count(result) == 12


@pytest.mark.parametrize("compiler", ["gcc -O2 -g", "gcc -O2 -g -static"])
def test_every_process_of_a_program_that_moves_its_code_lives(app, compiler):
    shutil.copy(build("core/huge_pages.c", compiler), app)
    with tracing(*EXACT, "-F", "stays", "--exe", app) as tracer:
        for how in ("mremap", "copy") * 2:
            assert run(app, how, input="go\n").stdout == "300\n"
        result = tracer.stop()
    assert "has been moved out of its file's mapping" in result.stderr
    assert result.counts == {"stays": 400}


@pytest.mark.parametrize("compiler", ["gcc -O2 -g", "gcc -O2 -g -static"])
def test_program_that_moves_its_code_lives_where_its_start_cannot_be_held(app, compiler):
    shutil.copy(build("core/huge_pages.c", compiler), app)
    ptrace, trace_me, detach = ctypes.CDLL(None).ptrace, 0, 17
    with tracing(*EXACT, "-F", "stays", "-F", "work", "--exe", app) as tracer:
        for how in ("mremap", "copy"):
            assert run(app, how, input="go\n").stdout == "300\n"
            with started(app, how, preexec_fn=lambda: ptrace(trace_me, 0, None, None)) as debugged:
                os.waitpid(debugged.pid, 0)
                assert ptrace(detach, debugged.pid, None, None) == 0
                assert tell(debugged) == "300"
        tracer.stop()


@pytest.mark.parametrize("watch", [(), ("--watch",)], ids=["once", "watched"])
def test_process_that_may_not_be_inspected_is_not_taken_for_none(app, watch):
    install(app, 0)
    without = ("setpriv", "--bounding-set", "-sys_ptrace", "--inh-caps", "-sys_ptrace")
    with server(app):
        result = run(*without, UTRACE, *PROFILE, "--name", app.name, *watch, status=1)
    assert "CAP_SYS_PTRACE" in result.stderr


def test_member_of_a_group_is_found_late_and_that_is_said(app):
    install(app, 0)
    with control_group(app.parent / "groups") as group, server(app) as outsider:
        with tracing(*EXACT, "--cgroup", group, "--watch") as tracer:
            for is_first in (True, False):
                with server(app) as member:
                    (group / "cgroup.procs").write_text(str(member.pid))
                    wait_until(lambda: code_differences(member.pid, "libc"))
                    if is_first:
                        tracer.wait_for_note("first calls are missing")
                    tell(member, "fork")
                    assert not code_differences(outsider.pid)
                    (group.parent / "cgroup.procs").write_text(str(member.pid))
                    wait_until(lambda: not code_differences(member.pid))
            result = tracer.stop()
    [row] = result.of_type("function", "work")
    assert row["sampled"] and row["count"] >= 5


def test_busy_process_that_starts_later_is_kept_within_the_budget(app):
    install(app, 0)
    with tracing(*PROFILE, "--exe", app) as tracer:
        run(app, 1)
        with server(app) as process:
            process.stdin.write("spin\n")
            process.stdin.flush()
            tracer.wait_for_note("over the overhead budget")
            assert tell(process, "call") == "done"
        assert tracer.stop().of_type("function", "work")[0]["sampled"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_starts_and_upgrades_go_on_without_utrace(app, ending):
    install(app, 0)
    job(1)
    with tracing(*PROFILE, "--exe", app) as tracer:
        with server(app) as process:
            assert code_differences(process.pid)
            tracer.process.send_signal(ending)
            wait_until(lambda: not code_differences(process.pid))
            assert tell(process, "fork") == "done"
        subprocess.run(["cp", job(1), app], check=True, timeout=30)
        run(app, 100, timeout=30)
        if ending == signal.SIGSTOP:
            tracer.process.send_signal(signal.SIGCONT)
            tracer.wait_for_note("utrace was suspended")
            wait_until_idle(tracer.process.pid)
            run(app, 7)
            rows = tracer.stop().of_type("function", "work")
            assert all(row["sampled"] for row in rows)
            assert sum(row["count"] for row in rows) == 12


def test_agent_counts_again_after_a_suspension_and_says_that_it_missed_calls(app):
    install(app, 0)
    with server(app) as process, serving("--exe", app, "-F", "work") as agent:
        agent.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: not code_differences(process.pid))
        agent.process.send_signal(signal.SIGCONT)
        agent.wait_for_note("utrace was suspended")
        agent.scrape_when(lambda now: tell(process, "call") and now.count("work"))
        assert agent.scrape().total("utrace_sampled") == 1


def test_agent_goes_on_after_a_mistyped_pattern_and_says_what_is_near(app):
    install(app, 0)
    with server(app), serving("--exe", app, "-F", "worrk") as agent:
        assert "worrk" in agent.notes and "work" in agent.notes.split("worrk", 1)[1]


def test_mistakes_are_refused_at_once(app):
    install(app, 0)
    assert "wrk" in utrace("--exe", app, "-F", "wrk", status=1).stderr
    assert "use --name" in utrace("--exe", "no-such-file", status=2).stderr
    assert "is a folder" in utrace("--exe", app.parent, status=2).stderr
    assert "--watch needs" in utrace("--watch", "--", app, 1, status=2).stderr
    assert "no process runs" in utrace("backtrace", "--exe", app, status=1).stderr
    assert "work" in utrace("list", "--exe", app).stdout
