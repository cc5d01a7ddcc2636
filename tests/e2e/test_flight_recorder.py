"""record --last and --trigger on a running program."""

import contextlib
import signal

import pytest
from harness import build, started, tell, tracing, utrace


@contextlib.contextmanager
def flight(path, *options):
    with started(build("recording/orders.c")) as target:
        assert tell(target, "1") == "paid"
        with tracing("record", "-o", path, "-p", target.pid, *options) as tracer:
            yield target, tracer
        assert tell(target, "1") == "paid"


def replay(path):
    return utrace("--json", "-i", path)


def test_a_slow_call_is_written_whole_and_earlier_ones_are_not(tmp_path):
    path = tmp_path / "slow"
    options = ["-F", "price", "--last", "100ms", "--trigger", "checkout > 900ms"]
    with flight(path, *options) as (target, tracer):
        tell(target, "2 400")
        assert not list(tmp_path.iterdir())
        tell(target, "4 1000")
        assert f"wrote {path}, as checkout took " in tracer.wait().stderr
    result = replay(path)
    slow = result.calls("checkout")[-1]
    assert slow["duration_ns"] > 1e9
    within = [call["ret"] for call in result.calls("price") if call["parent_id"] == slow["id"]]
    assert within == [100, 200, 300, 400] == [call["ret"] for call in result.calls("price")]
    assert "a flight recorder kept the time from" in result.stderr


def test_each_error_gets_a_file_of_its_own(tmp_path):
    with flight(tmp_path / "a.utrace", "--trigger", "error", "--windows", 2) as (target, tracer):
        assert tell(target, "5") == "declined"
        tracer.wait_for_note("as charge failed after")
        assert tell(target, "6") == "declined"
        tracer.wait()
    assert replay(tmp_path / "a.utrace").calls("total")[-1]["ret"] == 1500
    assert replay(tmp_path / "a.2.utrace").calls("total")[-1]["ret"] == 2100


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT])
def test_a_signal_writes_the_window(tmp_path, number):
    with flight(tmp_path / "window", "--last", "1h") as (target, tracer):
        tell(target, "3")
        tracer.process.send_signal(number)
        tracer.wait()
    assert replay(tmp_path / "window").calls("total")[0]["ret"] == 600


def test_a_trigger_that_never_fires_leaves_the_earlier_file(tmp_path):
    (tmp_path / "window").write_text("earlier")
    with flight(tmp_path / "window", "--trigger", "checkout > 1h") as (target, tracer):
        tell(target, "3")
        assert "no trigger fired" in tracer.stop().stderr
    assert (tmp_path / "window").read_text() == "earlier"


@pytest.mark.parametrize(
    "options, status, message",
    [
        (["--trigger", "checkout > soon"], 2, "soon"),
        (["--trigger", "chekout > 1s"], 1, "chekout"),
        (["--last", "0"], 2, "above 0"),
        (["--windows", "2"], 2, "need --last"),
        (["--last", "1s", "-o", "no/folder"], 1, "cannot create no/folder"),
    ],
)
def test_mistakes_are_refused_before_the_wait(tmp_path, options, status, message):
    program = build("recording/orders.c")
    result = utrace("record", *options, "--", program, input="1\n", status=status, cwd=tmp_path)
    assert message in result.stderr and result.stdout == ""
