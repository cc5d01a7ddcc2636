"""The reference, the man page and the completions, in the programs that read them."""

import os
import pty
import re
import select
import shutil

import pytest
from harness import ROOT, TIMEOUT, UTRACE, build, run, started, utrace

VIEWS = re.findall(r"^  ([a-z]+) +[A-Z]", utrace("--help-all").stdout, re.MULTILINE)


def generated(kind):
    return utrace("--generate", kind).stdout


def options_in_help(view):
    names = re.findall(r"^  (-\S+)", utrace(view, "--help").stdout, re.MULTILINE)
    return set(",".join(names).split(","))


def test_reference_has_the_variables_that_the_code_reads():
    sources = [*(ROOT / "src").rglob("*.cpp"), *(ROOT / "symbolizer").rglob("*.cpp")]
    text = "".join(source.read_text() for source in sources)
    read = set(re.findall(r'(?:getenv|environment|sudo_id)\("(\w+)"\)', text))
    section = generated("markdown").split("## Environment")[1].split("##")[0]
    listed = ", ".join(re.findall(r"^\| `(.*?)`", section, re.MULTILINE)).split(", ")
    assert set(listed) == read | {"PATH"}


def test_man_page_is_clean_and_has_every_view_and_option():
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", input=generated("man"))
    assert page.stderr == ""
    assert {"trace", "doctor"} <= set(VIEWS)
    words = set(re.split(r"[\s,]+", page.stdout))
    for view in VIEWS:
        assert options_in_help(view) | {view} <= words


# Each shell's utrace is a function that prints the words that the completed line gave it.
SHELLS = {
    "bash": (
        "bash --noprofile --rcfile {folder}/.rc -i",
        ".rc",
        "bash-completion/completions/utrace",
        ". /usr/share/bash-completion/bash_completion; utrace() {{ echo \"<<$*>>\"; }}",
    ),
    "zsh": (
        "zsh -d -i",
        ".zshrc",
        "_utrace",
        "fpath+=({folder}); autoload compinit; compinit -uD; utrace() {{ echo \"<<$*>>\"; }}",
    ),
    "fish": (
        "fish -i --private",
        "fish/config.fish",
        "fish/completions/utrace.fish",
        'set fish_autosuggestion_enabled 0; function utrace; echo "<<$argv>>"; end',
    ),
}


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, tmp_path_factory):
    """Types a line and Tab into an interactive shell, and gives what the line became."""
    folder = tmp_path_factory.mktemp(request.param)
    command, start_file, script, start = SHELLS[request.param]
    files = {start_file: start.format(folder=folder), script: generated(request.param)}
    for name, text in {**files, "orders.utrace": "", "bin/shop-server": ""}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "bin/shop-server").chmod(0o755)
    (folder / "bin/utrace").symlink_to(UTRACE)
    (folder / "bin/hostile").symlink_to(build("symbols/hostile_names.c"))
    # Where this is missing, fish fills it from all man pages.
    (folder / "fish/generated_completions").mkdir(parents=True)
    environment = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(folder))
    environment |= {"TERM": "xterm", "PATH": f"{folder}/bin:/usr/bin:/bin"}
    near, far = pty.openpty()

    def type_line(line, after_cursor=""):
        back = "\x02" * len(after_cursor)
        os.write(near, f"utrace {line}{after_cursor}{back}\t\r".encode())
        shown = ""
        while not (answer := re.search("<<(.*)>>", shown)):
            assert select.select([near], [], [], TIMEOUT)[0], shown
            shown += os.read(near, 65536).decode(errors="replace")
        assert not (folder / "pwned").exists()
        return " ".join(answer[1].split())

    type_line.sees_past_cursor = request.param != "fish"
    words = ["setsid", "--ctty", *command.format(folder=folder).split()]
    with started(*words, stdin=far, stdout=far, stderr=far, env=environment, cwd=folder):
        yield type_line
    os.close(near)
    os.close(far)


@pytest.mark.parametrize(
    "typed, added",
    [
        ("prof", "ile"),
        ("--max-overh", "ead"),
        ("-p 1 --group-by", "-thread"),
        ("report --dif", "f"),
        ("graph -F 'shop::*' --callers-o", "f"),
        ("export --format flame", "graph"),
        ("export --format=ppr", "of"),
        ("profile --sort count,err", "ors"),
        ("top -s old", "est"),
        ("profile -i ord", "ers.utrace"),
        ("info ord", "ers.utrace"),
        ("record -- shop-se", "rver"),
        ("list -F x --exit-probes ure", "tprobe"),
        ("list --max-overh", ""),
        ("latency --dif", ""),
        ("-F ord", ""),
    ],
)
def test_tab_completes(complete, typed, added):
    assert complete(typed).rstrip("=,") == (typed + added).replace("'", "")


@pytest.mark.parametrize(
    "typed, name",
    [
        ("-F sub", "sub$(touch pwned)"),
        ("-N tic", "tick`touch pwned`"),
        ("-F lis", "list;touch pwned&x|y>pwned"),
        ("-F quo", "quote'$HOME' !! #{a,b}"),
        ("-F 'sub", "sub$(touch pwned)"),
        ("-F twin\\(", "twin(b"),
        ("-F shop::c", "shop::cart::"),
        ("-F shop::cart::t", "shop::cart::total"),
        ("-F 'shop::p", "shop::pay"),
        ("-F sto", "store.(*Store).Get"),
        ("-F 'store.(*S", "store.(*Store).Get"),
        ("-F only_", "only_inlined"),
        ("-F esc", "esc"),
    ],
)
def test_tab_completes_a_function_whatever_its_name_holds(complete, typed, name):
    assert complete(f"list bin/hostile {typed}") == f"list bin/hostile {typed[:2]} {name}"


def test_tab_finds_the_target_wherever_the_line_names_it(complete, tmp_path):
    if complete.sees_past_cursor:
        assert complete("-G shop::p", " -- hostile") == "-G shop::pay -- hostile"
    assert complete("list bin/hostile --not=shop::p") == "list bin/hostile --not=shop::pay"
    name = f"tab{os.getpid()}"
    with started(shutil.copy(build("symbols/hostile_names.c"), tmp_path / name)) as target:
        target.stdout.readline()
        assert complete(f"top -p {target.pid} -F shop::p") == f"top -p {target.pid} -F shop::pay"
        assert complete(f"-p $(pidof {name}) -F shop::p") == f"-p {target.pid} -F shop::pay"
        assert complete(f"--name {name} -Nshop::p") == f"--name {name} -Nshop::pay"


def offered(before_cursor, after_cursor="", status=0):
    answer = utrace("--complete", "fish", f"utrace {before_cursor}", after_cursor, status=status)
    assert answer.stderr == ""
    return answer.stdout.splitlines()


def test_names_are_offered_a_scope_at_a_time_and_each_selects_its_function():
    program = build("symbols/hostile_names.c")
    assert offered(f"list {program} -F shop::") == ["shop::cart::", "shop::pay"]
    own = offered(f"list {program} -F ")
    assert {"main", "shop::"} <= set(own) and "_start" not in own
    for name in own:
        if not name.endswith(("::", "/", ".")):
            assert len(utrace("list", "--json", program, "-F", name).of_type("match")) == 1
    assert "puts" in offered("--module libc -F put", f" -- {program}")
    assert offered(f"-i {ROOT}/tests/samples/version-1.utrace -G ch") == ["charge", "checkout"]


def test_completion_runs_nothing_and_is_silent_about_a_wrong_line(tmp_path):
    script, pipe = tmp_path / "script", tmp_path / "pipe"
    script.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    script.chmod(0o755)
    os.mkfifo(pipe)
    for rest in (f"-- {script}", f"-p $({script})", f"-i {pipe}", f"-- {pipe}", "-p 0", "-p", "'"):
        assert offered("-F ", f" {rest}") == []
    assert offered("-p 1 -K ", status=1) == offered("-- ls -F ", status=1) == []
    assert not (tmp_path / "ran").exists()
