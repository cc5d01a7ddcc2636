"""Writes a C++ program that prints each value that it passes and gets back."""

from collections.abc import Callable
from pathlib import Path
from random import Random

from cases import CALLS, WORDS, Case, Shape, integer_in, used_definitions

NOINLINE = "__attribute__((noinline))"


class Cpp:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.definitions: list[str] = []

    def integer(self) -> Shape:
        bits, signed = self.rng.choice([8, 16, 32, 32, 64, 64]), self.rng.random() < 0.5
        name = f"{'' if signed else 'u'}int{bits}_t"
        return Shape(
            name, name, lambda: f"bb<{name}>({integer_in(self.rng, bits, signed) % 2**64}u)"
        )

    def one_of(self, name: str, pattern: str, *values: object) -> Shape:
        is_float = name in ("float", "double")
        return Shape(name, name, lambda: pattern.format(self.rng.choice(values), name), is_float)

    def leaf(self) -> Shape:
        makers: list[Callable[[], Shape]] = [
            lambda: self.one_of("__int128", "(bb<{1}>({0}) * 0x7654321012345678)", -(2**62), 5),
            lambda: self.one_of("bool", "bb({})", "true", "false"),
            lambda: self.one_of("char", "bb('{}')", "a", "Z"),
            lambda: self.one_of(self.rng.choice(["float", "double"]), "bb<{1}>({0})", 1.5, -0.25),
            lambda: self.one_of("const char*", 'bb<{1}>("{0}")', *WORDS),
            lambda: self.one_of("std::string", '{1}(bb("{0}"))', *WORDS),
            lambda: self.one_of("std::string_view", '{1}(bb("{0}"))', *WORDS),
            lambda: self.one_of("void*", "bb((void*){})", "0x1230", "0x7fff00001000"),
            lambda: self.one_of("std::error_code", "{1}(bb({0}), std::generic_category())", 2, 11),
            self.enumeration,
            self.special_structure,
            self.special_structure,
        ]
        return self.integer() if self.rng.random() < 0.45 else self.rng.choice(makers)()

    def enumeration(self) -> Shape:
        name = f"T{len(self.definitions)}"
        base, first = self.rng.choice([("int", 0), ("int8_t", -2), ("uint8_t", 200), ("long", -9)])
        self.definitions.append(
            f"enum class {name} : {base} {{ V0 = {first}, V1 }};\n"
            f'void print({name} x) {{ put(x == {name}::V0 ? "V0" : "V1"); }}'
        )
        return Shape(name, f"enum {base}", lambda: f"bb({name}::V{self.rng.randrange(2)})")

    def composite(
        self, name: str, key: str, parts: list[Shape], *forms: str, part: str = ""
    ) -> Shape:
        """A value is `name` and one of `forms`, in which {0}, {1}... are values of the parts."""

        def literal() -> str:
            form = self.rng.choice(forms).format(*(one.literal() for one in parts))
            return f"{name}{form}"

        key = f"{key}({','.join(one.key for one in parts)})"
        return Shape(name, key, literal, any(one.has_float for one in parts), part)

    def structure(
        self, parts: list[Shape], *, suffix: str = "", extra: str = "", head: str = ""
    ) -> Shape:
        """`suffix` follows each field's name, and `extra` is more members, with @ for the type."""
        name = f"T{len(self.definitions)}"
        fields = "".join(f"{one.name} f{index}{suffix}; " for index, one in enumerate(parts))
        show = "print_items" if "[" in suffix else "print"
        prints = "".join(
            f'put("{", " if index else ""}f{index} = "); {show}(x.f{index}); '
            for index in range(len(parts))
        )
        self.definitions.append(
            f"struct {head} {name} {{ {fields}{extra.replace('@', name)} }};\n"
            f'void print(const {name}& x) {{ put("{{"); {prints}put("}}"); }}'
        )
        values = parts * 2 if "[" in suffix else parts
        form = "{{" + ", ".join(f"{{{index}}}" for index in range(len(values))) + "}}"
        part = f"x.f{len(parts) - 1}" if parts and not suffix and not head else ""
        return self.composite(name, f"struct{suffix}{extra}{head}", values, form, part=part)

    def special_structure(self) -> Shape:
        """One whose way of being passed does not follow from its fields' types alone."""
        one, two = [self.integer()], [self.integer(), self.integer()]
        small = self.one_of("int", "bb({})", -3, 0, 7)
        construct = f"@({one[0].name} v) : f0(v) {{}} "
        makers: list[Callable[[], Shape]] = [
            lambda: self.structure([]),
            lambda: self.structure(one, suffix="[2]"),
            lambda: self.structure([small] * 3, suffix=" : 5"),
            lambda: self.structure(two, head="__attribute__((packed))"),
            lambda: self.structure(one, head="alignas(16)"),
            lambda: self.structure(two, extra="~@() { bb(0); }"),
            lambda: self.structure(two, extra="~@() = default;"),
            lambda: self.structure(one, extra=construct + "@(const @& x) : f0(x.f0) {}"),
            lambda: self.structure(one, extra=construct + "@(@&&) = default;"),
            lambda: self.structure(one, extra=construct + "virtual void run() {}"),
        ]
        return self.rng.choice(makers)()

    def shape(self, depth: int) -> Shape:
        if depth == 0:
            return self.leaf()
        a, b, c = (self.shape(self.rng.randrange(depth)) for _ in range(3))
        make = self.composite

        def pointer(kind: str) -> Shape:
            held = f"(new {a.name}({{0}}))"
            return make(f"std::{kind}<{a.name}>", kind, [a], held, held, "()")

        def vector() -> Shape:
            item = self.integer() if a.name == "bool" else a
            forms = ("()", f"(vector_of<{item.name}>({{0}}, {{1}}))")
            return make(f"std::vector<{item.name}>", "vector", [item, item], *forms)

        makers: list[Callable[[], Shape]] = [
            lambda: make(f"std::optional<{a.name}>", "optional", [a], "(std::in_place, {0})", "()"),
            lambda: make(
                f"std::pair<{a.name}, {b.name}>", "pair", [a, b], "({0}, {1})", part="x.second"
            ),
            lambda: pointer(self.rng.choice(["unique_ptr", "shared_ptr"])),
            vector,
            lambda: self.structure([a, b, c][: self.rng.randint(1, 3)]),
            lambda: self.structure([a, b]),
        ]
        return self.rng.choice(makers)()

    @staticmethod
    def use(name: str, shape: Shape, how: str) -> str:
        if how == "part" and shape.part:
            return f"{{ auto& x = {name}; use({shape.part}); }}"
        return {"address": f"escape({name});", "none": ""}.get(how, f"use({name});")

    def function(self, case: Case, results: list[str]) -> str:
        taken = [f"{one.shape.name} p{index}" for index, one in enumerate(case.parameters)]
        uses = [
            self.use(f"p{index}", one.shape, one.use) for index, one in enumerate(case.parameters)
        ]
        # The number keeps the compiler from merging functions.
        value = f"bb({case.name[4:]}); if (which == 0) return {results[0]}; return {results[1]};"
        head, helper = f"{NOINLINE} {case.result.name}", ""
        if case.form == "tail":
            helper = f"static {head} make_{case.name}(int which) {{ {value} }}\n"
            value = f"return make_{case.name}(which);"
        text = f"{head} {case.name}({', '.join(taken)}, int which) {{ {' '.join(uses)} "
        if case.form == "method":
            return (
                f"namespace {{ struct Owner_{case.name} {{ int id; {text}bb(id); {value} }} }}; }}"
            )
        return f"{helper}{'' if case.form == 'exported' else 'static '}{text}{value} }}"

    def driver(self, case: Case, results: list[str]) -> str:
        lines = []
        constant = self.rng.randrange(100)
        for which in range(CALLS):
            passed = []
            lines.append("{")
            for index, one in enumerate(case.parameters):
                literal = str(constant) if one.use == "constant" else one.shape.literal()
                lines.append(f"{one.shape.name} p{index} = {literal};")
                lines.append(f'show("{case.name}", "p{index}", p{index});')
                passed.append(literal if one.use == "constant" else f"std::move(p{index})")
            owner = f"Owner_{case.name}{{bb(7)}}." if case.form == "method" else ""
            lines.append(f"auto r = {owner}{case.name}({', '.join(passed)}, bb({which}));")
            if case.result_use != "whole":
                lines.append(self.use("r", case.result, case.result_use))
            shown = "r" if case.result_use == "whole" else results[which]
            lines.append(f'show("{case.name}", "ret", {shown}); }}')
        return f"{NOINLINE} void run_{case.name}() {{\n" + "\n".join(lines) + "\n}"

    def program(self, cases: list[Case]) -> str:
        body = []
        for case in cases:
            results = [case.result.literal() for _ in range(CALLS)]
            body += [self.function(case, results), self.driver(case, results)]
        used = used_definitions(self.definitions, "\n".join(body))
        calls = [f"run_{case.name}();" for case in cases]
        prelude = Path(__file__).with_name("prelude.h").read_text()
        return "\n".join([prelude, *used, *body, "int main() {", *calls, "}\n"])
