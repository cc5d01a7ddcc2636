"""Rust futures as spans: under a scripted executor, and in the tokio example."""

import json
import time
from collections import Counter

import pytest
from harness import PROGRAMS, UTRACE, Run, build, started, tell, tracing, utrace
from tokio_shop import REQUESTS, line_of, shop

DEBUG = "rustc -g"
RELEASE = "rustc -g -O"
WORK = ("-F", "futures::work::*", "-N", "*closure*", "-N", ".*(Limit.*|descend|task)")
MS = 1_000_000


def program(compiler=DEBUG):
    return build("async/futures.rs", compiler)


def line(text):
    lines = (PROGRAMS / "async" / "futures.rs").read_text().splitlines()
    return next(number for number, source in enumerate(lines, 1) if source.endswith(text))


def play(scene, *options, compiler=DEBUG):
    return utrace("--async", "--json", "-A", *WORK, *options, "--", program(compiler), scene)


def spans(result, name):
    return result.of_type("span", f"futures::work::{name}")


def await_lines(span):
    return [wait["line"] for wait in span["waits"]]


@pytest.mark.parametrize("compiler", [DEBUG, RELEASE, DEBUG + " -Csymbol-mangling-version=v0"])
def test_a_reused_address_starts_a_new_span(compiler):
    found = spans(play("reuse", compiler=compiler), "leaf")
    assert [span["args"]["id"] for span in found] == [10, 11, 12, 13, 14]
    assert [span["ret"] for span in found][2:4] == ["Ok(12)", 'Err("unlucky")']
    assert [span["error"] for span in found] == [False, False, False, True, False]
    for span in found:
        assert (span["polls"], span["end"]) == (2, "return")
        assert await_lines(span) == [line("leaf waits")]
        assert span["busy_ns"] + span["waits"][0]["duration_ns"] == span["duration_ns"]


def test_a_future_is_one_span_across_threads():
    result = play("threads")
    (outer,) = spans(result, "twice")
    assert (outer["polls"], outer["ret"]) == (4, 3)
    assert await_lines(outer) == [line("first wait"), line("second wait"), line("second wait")]
    first, second = spans(result, "leaf")
    assert first["tid"] != second["tid"]
    assert [(inner["parent_id"], inner["awaiter"]) for inner in (first, second)] == [
        (outer["id"], "futures::work::twice")
    ] * 2


def test_a_dropped_future_is_cancelled_with_what_it_awaits():
    result = play("cancel")
    dropped, finished = spans(result, "twice")
    assert (dropped["end"], dropped["error"], finished["ret"]) == ("cancelled", False, 11)
    assert "ret" not in dropped and dropped["duration_ns"] > dropped["busy_ns"]
    assert [span["end"] for span in spans(result, "leaf")] == ["cancelled", "return", "return"]


def test_a_future_that_vanishes_has_no_wall_time():
    vanished, successor = spans(play("forget"), "leaf")
    assert vanished["end"] == "cancelled" and "duration_ns" not in vanished
    assert (successor["polls"], successor["ret"]) == (1, "Ok(2)")


def test_a_panic_unwinds_spans():
    result = play("panic")
    assert [span["end"] for span in spans(result, "leaf")] == ["return", "unwound"]
    assert [(span["end"], span["error"]) for span in spans(result, "twice")] == [("unwound", True)]


def test_joined_futures_overlap_under_their_awaiter():
    result = play("join")
    (outer,), (slow, fast) = spans(result, "both"), spans(result, "leaf")
    assert [(span["polls"], span["parent_id"]) for span in (slow, fast)] == [
        (4, outer["id"]),
        (2, outer["id"]),
    ]
    profile = utrace("profile", "--async", "--json", *WORK, "--", program(), "join")
    (row,) = profile.of_type("function", "futures::work::both")
    (leaves,) = profile.of_type("function", "futures::work::leaf")
    assert row["self_ns"] == row["total_ns"] - leaves["max_ns"]
    assert (row["polls"], leaves["polls"]) == (4, 6)


def test_boxed_recursion_nests():
    found = spans(play("recurse"), "level")
    assert [(span["depth"], span["ret"]) for span in found] == [(3, 0), (2, 1), (1, 2), (0, 3)]


def test_where_sees_a_futures_arguments_and_result():
    for condition in ("id == 11", "ret.0 == 11"):
        found = spans(play("reuse", "--where", condition), "leaf")
        assert [span["ret"] for span in found] == ["Ok(11)"]


def test_attaching_marks_what_began_earlier_and_stacks_says_where_tasks_wait(tmp_path):
    recording = tmp_path / "attach.utrace"
    with started(program(), "attach") as target:
        assert target.stdout.readline() == "waiting\n"
        with tracing("record", "--async", "-p", target.pid, *WORK, "-o", recording) as tracer:
            assert tell(target) == "waiting"
            tracer.stop()
    early, late = spans(utrace("--async", "--json", "-i", recording), "twice")
    assert (early["began_earlier"], early["ret"], "duration_ns" in early) == (True, 3, False)
    assert (late["began_earlier"], late["end"]) == (False, "open")
    (stack,) = utrace("stacks", "--async", "--json", "-i", recording).of_type("stack")
    assert [call["waits_at"]["line"] for call in stack["calls"]] == [
        line("second wait"),
        line("leaf waits"),
    ]
    text = utrace("stacks", "--async", "-i", recording).stdout
    assert f"waits at futures.rs:{line('leaf waits')} for" in text


def test_lost_events_never_join_two_futures():
    command = ("--async", "--json", "-A", "-m", "4k", *WORK, "--", program(), "many")
    with started(UTRACE, *command) as tracer:
        # So slow a reader fills the buffers again and again.
        pieces = iter(lambda: time.sleep(0.05) or tracer.stdout.read(1 << 16), "")
        output = "".join(pieces)
        result = Run(tracer.wait(), output, "")
    assert result.status == 0
    assert result.summary["lost_events"] > 0
    timed = [span for span in spans(result, "leaf") if "duration_ns" in span]
    assert timed
    for span in timed:
        assert (span["polls"], span["ret"]) == (3, f"Ok({span['args']['id']})")


def test_without_async_polls_are_labelled_and_a_recording_says_what_it_lacks(tmp_path):
    recording = tmp_path / "polls.utrace"
    utrace("record", *WORK, "-o", recording, "--", program(), "reuse")
    result = utrace("--json", "-i", recording)
    assert [call["poll"] for call in result.calls("futures::work::leaf")] == [True] * 10
    assert "add --async to time whole calls" in result.stderr
    joined = utrace("--json", "--async", "-i", recording)
    assert len(joined.calls()) == 10 and "--async is needed also when recording" in joined.stderr


def test_inlined_futures_claim_only_what_their_states_show():
    result = play("host", compiler=RELEASE)
    (stages,), (tick,), (limited,) = (spans(result, name) for name in ("stages", "tick", "limited"))
    assert (stages["inlined"], stages["polls"], stages["end"]) == (True, 4, "return")
    assert await_lines(stages) == [line("first stage"), *[line("second stage")] * 2]
    assert "duration_ns" in stages and "ret_raw" not in stages
    # Three calls in a loop look like one that waits three times.
    assert (tick["may_be_several"], "duration_ns" in tick) == (True, False)
    assert await_lines(tick) == [line("tick waits")] * 3
    assert (limited["end"], await_lines(limited)) == ("gone", [line("limited waits")])


def test_an_inlined_future_that_is_named_exactly_has_a_span_for_each_call():
    options = ("--async", "--json", "-F", "futures::work::tick")
    found = spans(utrace(*options, "--", program(RELEASE), "host"), "tick")
    assert [(span["polls"], span["end"]) for span in found] == [(2, "return")] * 3
    assert all("duration_ns" in span for span in found)


def test_a_poll_method_stands_in_for_an_outermost_future_that_was_inlined():
    (span,) = spans(play("wrapped", compiler=RELEASE), "guarded")
    assert (span["polls"], span["end"], span["args"]) == (3, "return", {"id": 2})
    assert await_lines(span) == [line("guarded waits")] * 2


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("async") / "shop.utrace"
    utrace("record", "--async", "-o", path, "--", shop("debug"), REQUESTS)
    return path


def test_one_command_finds_the_slow_wait(recording):
    result = utrace("--async", "--json", "-t", "190ms", "-i", recording)
    slow = result.of_type("span", "shop::stock::ask_warehouse")
    assert [await_lines(span) for span in slow] == [[line_of("stock.rs", "from_millis(200)")]] * 2
    assert slow[0]["waits"][0]["file"].endswith("tokio-shop/src/stock.rs")
    assert slow[0]["waits"][0]["duration_ns"] >= 190 * MS


def test_one_command_finds_the_blocking_call(recording):
    result = utrace("--async", "--json", "-t", "29ms", "-i", recording)
    by_id = {line["id"]: line for line in result.lines if "id" in line}
    path = result.calls("shop::pricing::reload_tax_table")
    while path[-1]["parent_id"]:
        path.append(by_id[path[-1]["parent_id"]])
    assert [call["name"].split("::")[-1] for call in path] == [
        *("reload_tax_table", "tax_percent", "total", "checkout", "handle")
    ]
    assert path[-1]["busy_ns"] >= 30 * MS


def test_one_command_finds_the_failures(recording):
    result = utrace("--async", "--json", "--errors", "-i", recording)
    assert Counter((span["name"], span["ret"]) for span in result.of_type("span")) == {
        ("shop::pay::charge", "Err(Declined)"): 15,
        ("shop::checkout", "Err(Declined)"): 15,
        ("shop::handle", 402): 15,
    }


def test_views_count_futures_and_not_polls(recording):
    def view(*words):
        return utrace(*words, "--async", "--json", "-i", recording)

    counts = view("profile").counts
    assert (counts["shop::handle"], counts["shop::db::query"]) == (REQUESTS, 3 * REQUESTS)
    queries = view("graph").of_type("node", "shop::db::query")
    assert [(node["depth"], node["count"]) for node in queries] == [(3, REQUESTS)] * 3
    slowest = view("trace", "-G", "shop::stock::ask_warehouse", "--slowest", "1").of_type("span")
    assert [span["duration_ns"] >= 200 * MS for span in slowest] == [True]
    for words in (["latency", "-F", "shop::checkout"], ["top", "--batch"]):
        assert "shop::checkout [async]" in utrace(*words, "--async", "-i", recording).stdout


def test_a_timeline_has_one_slice_a_future_and_they_nest(recording, tmp_path):
    exported = tmp_path / "shop.json"
    utrace("export", "--async", "--format", "chrome", "-i", recording, "-o", exported)
    slices = [e for e in json.loads(exported.read_text())["traceEvents"] if e["ph"] == "X"]
    spans_ns = sorted(
        span["duration_ns"]
        for span in utrace("--async", "--json", "-i", recording).of_type("span", "shop::handle")
    )
    handles = [one for one in slices if one["name"] == "shop::handle"]
    assert sorted(round(one["dur"] * 1000) for one in handles) == spans_ns
    assert all(one["args"]["polls"] >= 1 for one in handles)
    assert len({one["tid"] for one in handles}) < 40


@pytest.mark.parametrize("profile", ["debug", "release"])
def test_a_trigger_fires_on_wall_time_and_keeps_the_whole_span(profile, tmp_path):
    window = tmp_path / "slow.utrace"
    trigger = ("--last", "10ms", "--trigger", "shop::stock::ask_warehouse > 150ms")
    utrace("record", "--async", *trigger, "-o", window, "--", shop(profile), 200)
    replay = utrace("--async", "--json", "-i", window)
    (span,) = replay.of_type("span", "shop::stock::ask_warehouse")
    assert span["duration_ns"] > 150 * MS


@pytest.mark.parametrize("selection", [[], ["-F", "shop::stock::ask_warehouse"]])
def test_one_command_names_the_slow_await_of_a_release_build(selection):
    result = utrace("--async", "--json", "-t", "190ms", *selection, "--", shop("release"), 30)
    (span,) = result.of_type("span", "shop::stock::ask_warehouse")
    assert span["inlined"] and await_lines(span) == [line_of("stock.rs", "from_millis(200)")]
    assert span["awaiter"] == ("shop::handle" if selection else "shop::stock::reserve")


def test_a_future_that_was_inlined_into_block_on_is_one_span():
    result = utrace("--async", "--json", "-A", "-F", "shop::serve", "--", shop("release"), 30)
    (span,) = result.of_type("span", "shop::serve")
    assert (span["end"], span["args"]) == ("return", {"requests": 30})
    assert set(await_lines(span)) == {line_of("main.rs", "oldest.await")}
    assert span["duration_ns"] >= 200 * MS
