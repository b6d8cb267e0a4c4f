"""Finds the rows of TensorRT-LLM's stage table among the rest of `L0_Test.groovy`."""

import re
from typing import NamedTuple

from pipelines.catalog.findings import CatalogError, warning
from pipelines.catalog.formats.stage_table import MAX_JOBS
from pipelines.catalog.model import Finding, Source
from pipelines.catalog.stage_names import MAX_SHARDS, NAME, NAME_RULE
from pipelines.catalog.trtllm.groovy import Code, NotConstant, Value

SANITY_LIST = "l0_sanity_check"

_STAGE_MAP = re.compile(r"(?:x86|SBSA)\w*TestConfigs|multiNodes\w*Configs")
_SANITY_MAP = re.compile(r"\w+SanityCheckConfigs")
_ARM_MAP = re.compile(r"SBSA|aarch64")
_HELPER = "buildStageConfigs"
# Where the helper puts the shard's number, in a name such as `Stage-{split}_of_8`.
_SHARD_SLOT = "{split}"
_LONGEST_STATEMENT = 100
# After one of these a variable no longer has the value that the file gave it.
_CHANGES = ("++", "--", "-=", "*=")


class Row(NamedTuple):
    """One shard, as the pipeline lists it."""

    name: str
    platform: str
    list: str
    shard: int
    shards: int
    # None where the row leaves it out.
    gpus: int | None
    nodes: int | None
    arm: bool
    source: Source


def read_rows(text: str, path: str) -> tuple[list[Row], list[Finding]]:
    """Give the live rows, and a warning for each stage definition that cannot be understood."""
    reader = _Reader(Code(text), path)
    reader.read()
    return reader.rows, list(reader.warnings.values())


class _Reader:
    def __init__(self, code: Code, path: str) -> None:
        self.rows: list[Row] = []
        self.warnings: dict[int, Finding] = {}
        self._code = code
        self._path = path
        self._names: dict[str, Value] = {}
        # The variable last assigned to, which is the only sign of what kind of map follows.
        self._variable = ""

    def read(self) -> None:
        place = 0
        while place < len(self._code.tokens):
            try:
                place = self._step(place) or place + 1
            except NotConstant as problem:
                self._warn(place, problem)
                place += 1

    def _warn(self, place: int, problem: object) -> None:
        source = self._source(place)
        message = f"cannot understand this stage definition, so it is left out: {problem}"
        self.warnings.setdefault(source.line, warning(source, message))

    def _source(self, place: int) -> Source:
        return Source(self._path, self._code.tokens[place].line)

    def _step(self, place: int) -> int | None:
        """Read what begins here, and give the place after it if it has been read to its end."""
        code = self._code
        kind, word, _ = code.tokens[place]
        if word == _HELPER and code.word(place + 1) == "(":
            return self._helper(place)
        if kind == "word" and code.word(place + 1) in ("=", "+="):
            self._assignment(place)
        elif kind == "word" and any(code.reads(place + 1, *signs) for signs in _CHANGES):
            self._names.pop(word, None)
        elif word == "def" and code.word(place + 2) == "(":
            self._forget_parameters(place + 2)
        elif word == "(" and (loop := self._loop(place)):
            return loop
        elif word == "[" and code.word(place - 1) in ("=", "+=") and _SANITY_MAP.fullmatch(self._variable):
            return self._sanity_map(place)
        elif word == "[" and self._is_stage_map(place):
            return self._map(place)
        elif kind == "string" and (row := self._row_after(place)) and self._names_a_list(row):
            try:
                self._row(range(place, place + 1), row)
            except NotConstant as problem:
                self._warn(place, problem)
            return row + 1
        elif word == "[" and self._names_a_list(place):
            raise NotConstant("it has no quoted name before it")
        return None

    def _assignment(self, place: int) -> None:
        code = self._code
        self._variable = name = code.word(place)
        start = end = place + 2
        while end < min(start + _LONGEST_STATEMENT, len(code.tokens)) and code.word(end) not in (";", "}"):
            if code.tokens[end].line != code.tokens[place].line:
                break
            end += 1
        try:
            value = code.value(range(start, end), self._names)
        except NotConstant:
            value = None
        # A member, as in `pipeline.count`, is not the variable of that name.
        if code.word(place - 1) != ".":
            self._names.pop(name, None)
            if value is not None and code.word(place + 1) == "=":
                self._names[name] = value
        head = code.word(start)
        # Filtering or joining the known maps defines no new stage.
        joined = head.endswith("Configs") and code.word(start + 1) != "("
        understood = (
            head == "[" or joined or not {name, _HELPER}.isdisjoint(map(code.word, range(start, end)))
        )
        if _STAGE_MAP.fullmatch(name) and not (understood or self._range(start)):
            raise NotConstant(f"{name} is given something other than a map, a range or {_HELPER}")

    def _forget_parameters(self, opener: int) -> None:
        """A function's parameter hides a constant of the same name."""
        for word in map(self._code.word, range(opener, opener + _LONGEST_STATEMENT)):
            if word == "{":
                break
            self._names.pop(word, None)

    def _names_a_list(self, opener: int) -> bool:
        code = self._code
        name = code.word(opener + 3)
        return code.word(opener + 2) == code.word(opener + 4) == "," and name[:1] in "\"'" and "l0_" in name

    def _is_stage_map(self, opener: int) -> bool:
        code = self._code
        if code.word(opener - 1) in ("=", "+=") and _STAGE_MAP.fullmatch(code.word(opener - 2)):
            return True
        if code.word(opener + 2) != ":":
            return False
        if code.word(opener - 1) == "+" and _STAGE_MAP.fullmatch(self._variable):
            return True
        try:
            items = code.split(code.inside(opener), ",")
        except NotConstant:
            return False
        return any(
            code.reads(item.start + 1, ":", "[") and self._names_a_list(item.start + 2) for item in items
        )

    def _map(self, opener: int) -> int:
        code = self._code
        for item in code.split(code.inside(opener), ","):
            try:
                match code.split(item, ":"):
                    case []:
                        pass
                    case [name, row] if (
                        code.word(row.start) == "[" and code.inside(row.start).stop == row[-1]
                    ):
                        self._row(name, row.start)
                    case _:
                        raise NotConstant('expected "NAME": [platform, list, shard, shards], and a comma')
            except NotConstant as problem:
                self._warn(item.start, problem)
        return code.inside(opener).stop

    def _row_after(self, name: int) -> int | None:
        """Find the row that a quoted name is paired with, as in `"a": [`, `"a", [` or `map["a"] = [`."""
        code = self._code
        place = name + (5 if code.reads(name + 1, ".", "toString") else 1)
        place += code.word(place) in (")", "]")
        return place + 1 if code.word(place) in (":", ",", "=") and code.word(place + 1) == "[" else None

    def _range(self, opener: int) -> list[range] | None:
        """Give the two bounds of `(low..high)`."""
        code = self._code
        if code.word(opener) != "(" or code.word(opener + 2) not in ("..", "..<"):
            return None
        bounds = code.split(code.inside(opener), "..", "..<")
        return bounds if len(bounds) == 2 else None

    def _loop(self, opener: int) -> int | None:
        code = self._code
        if not (bounds := self._range(opener)):
            return None
        brace = bounds[1].stop + 3
        if code.word(brace - 1) not in ("collectEntries", "each") or code.word(brace) != "{":
            return None
        body = code.inside(brace)
        in_stage_map = _STAGE_MAP.fullmatch(code.word(opener - 2))
        pairs = [
            (place, row)
            for place in body[:_LONGEST_STATEMENT]
            if code.tokens[place].kind == "string" and (row := self._row_after(place))
            if in_stage_map or self._names_a_list(row)
        ]
        if not pairs and not in_stage_map:
            return None
        try:
            if not pairs:
                raise NotConstant("the loop gives no quoted name and row")
            low, high = (_count(code.value(bound, self._names), "a bound", 0) for bound in bounds)
            counter = code.word(body.start) if code.word(body.start + 1) == "->" else "it"
            for number in range(low, high + (code.word(opener + 2) == "..")):
                self._names[counter] = number
                for place, row in pairs:
                    self._row(range(place, place + 1), row)
            self._names.pop(counter, None)
        except NotConstant as problem:
            self._warn(opener, problem)
        return body.stop

    def _helper(self, place: int) -> int:
        code = self._code
        arguments = code.inside(place + 1)
        if code.word(arguments.stop + 1) != "{":
            given = code.split(arguments, ",")[:6]
            if len(given) < 4:
                raise NotConstant(f"{_HELPER} needs a name, a platform, a list and a count")
            name, platform, test_list, count, *rest = (code.value(one, self._names) for one in given)
            for shard in range(1, _count(count, "the count", 0) + 1):
                template = str(name) if _SHARD_SLOT in str(name) else f"{name}-{_SHARD_SLOT}"
                self._add(
                    template.replace(_SHARD_SLOT, str(shard)),
                    [platform, test_list, shard, count, *rest],
                    place,
                )
        return arguments.stop

    def _sanity_map(self, opener: int) -> int:
        code = self._code
        for item in code.split(code.inside(opener), ",") if code.word(opener + 1) != ":" else ():
            try:
                fields = (
                    code.split(code.inside(item.start + 2), ",") if code.reads(item[0] + 1, ":", "[") else []
                )
                if len(fields) < 2:
                    raise NotConstant('expected "VARIANT": [image, "GPU", ...]')
                variant, gpu = code.value(item[:1], self._names), code.value(fields[1], self._names)
                name = f"{gpu}-PackageSanityCheck-{variant}"
                self._add(name, [str(gpu).lower(), SANITY_LIST, 1, 1], item.start)
            except NotConstant as problem:
                self._warn(item.start, problem)
        return code.inside(opener).stop

    def _row(self, name: range, opener: int) -> None:
        code = self._code
        # What follows the node count only tells Jenkins how to launch the stage.
        values = [code.value(field, self._names) for field in code.split(code.inside(opener), ",")[:6]]
        self._add(str(code.value(name, self._names)), values, name.start)

    def _add(self, name: str, values: list[Value], place: int) -> None:
        if not NAME.fullmatch(name):
            raise NotConstant(NAME_RULE)
        match values:
            case [str(platform), str(test_list), shard, shards, *rest] if platform and test_list:
                sizes = [_count(one, "the GPU or node count", 0) for one in rest if not isinstance(one, bool)]
            case _:
                raise NotConstant("a row is [platform, list, shard, shards], then perhaps GPUs and nodes")
        if len(self.rows) >= MAX_JOBS:
            raise CatalogError.at(self._source(place), f"the table has more than {MAX_JOBS:,} shards")
        gpus, nodes = (*sizes, None, None)[:2]
        numbers = _count(shard, "the shard", 1), _count(shards, "the shard count", 1)
        arm = _ARM_MAP.search(self._variable) is not None
        self.rows.append(Row(name, platform, test_list, *numbers, gpus, nodes, arm, self._source(place)))


def _count(value: Value, what: str, least: int) -> int:
    if type(value) is not int or not least <= value <= MAX_SHARDS:
        raise NotConstant(f"{what} must be a whole number from {least} to {MAX_SHARDS}")
    return value
