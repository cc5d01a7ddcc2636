"""What the generators of both languages share: type shapes, and the functions made over them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Protocol

CALLS = 2  # of each function, with different values
WORDS = ["", "a", "cart", "naïve ✓", "order 1234", "more than fifteen bytes", "long " * 30]


@dataclass
class Shape:
    name: str  # as the language spells the type
    key: str  # equal for types that differ only in their names
    literal: Callable[[], str]  # a new random value each time
    has_float: bool = False
    part: str = ""  # an expression that reads only some of a value named x


@dataclass
class Parameter:
    shape: Shape
    use: str  # "whole", "address", "part", "none", or "constant" for one that callers never vary


@dataclass
class Case:
    name: str
    parameters: list[Parameter]
    result: Shape
    result_use: str  # "whole", "part" or "none"
    form: str  # "local", "exported", "method" or "tail"

    def values(self) -> dict[str, tuple[Shape, bool]]:
        """Each value by its name in the trace, and whether the program needs all of it."""
        found = {"ret": (self.result, self.result_use == "whole")}
        for index, parameter in enumerate(self.parameters):
            found[f"p{index}"] = (parameter.shape, parameter.use in ("whole", "address"))
        return found


class Language(Protocol):
    def shape(self, depth: int) -> Shape:
        ...

    def integer(self) -> Shape:
        ...

    def program(self, cases: list[Case]) -> str:
        ...


def integer_in(rng: Random, bits: int, signed: bool) -> int:
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    return rng.choice([low, high, 0, 1, max(low, -11), *(rng.randint(low, high) for _ in range(5))])


def used_definitions(definitions: list[str], code: str) -> list[str]:
    """Those that `code` needs. Number N defines the type TN, from earlier ones."""
    needed = set(re.findall(r"\bT\d+\b", code))
    used = []
    for index in reversed(range(len(definitions))):
        if f"T{index}" in needed:
            needed.update(re.findall(r"\bT\d+\b", definitions[index]))
            used.append(definitions[index])
    return used[::-1]


def make_cases(rng: Random, language: Language, count: int) -> list[Case]:
    """One function for each of `count` distinct shapes, which it both takes and returns."""
    shapes: dict[str, Shape] = {}
    while len(shapes) < count:
        shape = language.shape(rng.choice([0, 1, 1, 1, 2, 2]))
        shapes.setdefault(shape.key, shape)
    pool = list(shapes.values())
    cases = []
    for index, shape in enumerate(pool):
        others = rng.choice([0, 1, 1, 2, 3, 6])
        taken = [shape] + [
            rng.choice([language.integer(), rng.choice(pool)]) for _ in range(others)
        ]
        rng.shuffle(taken)
        uses = ["whole"] * 5 + ["address"] * 2 + ["part", "none"]
        parameters = [Parameter(one, rng.choice(uses)) for one in taken]
        if rng.random() < 0.2:
            parameters.insert(rng.randint(0, others), Parameter(language.integer(), "constant"))
        result_use = rng.choice(["whole"] * 4 + ["part", "none"])
        form = rng.choice(["local", "local", "exported", "method", "tail"])
        cases.append(Case(f"case{index}", parameters, shape, result_use, form))
    return cases
