"""Asks `utrace list` what it finds in a file."""

from harness import utrace


def listed(program, *options, **settings):
    return utrace("list", program, "--json", *options, **settings)


def matches(program, *options, **settings):
    return listed(program, *options, **settings).of_type("match")


def names(program, *options, **settings):
    """The names of the functions that can be probed, sorted, once for each body."""
    return sorted(row["name"] for row in matches(program, *options, **settings) if row["probeable"])


def refusal(program, *options, status=1):
    """The one line that a failing `list` prints."""
    lines = utrace("list", program, *options, status=status).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]
