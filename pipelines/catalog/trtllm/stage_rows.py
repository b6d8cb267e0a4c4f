"""Extracts the stage definitions from TensorRT-LLM's `L0_Test.groovy`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pipelines.catalog.findings import CatalogError, warning
from pipelines.catalog.formats.stage_table import MAX_JOBS
from pipelines.catalog.model import Finding, Source
from pipelines.catalog.stage_names import MAX_SHARDS, NAME, NAME_RULE
from pipelines.catalog.trtllm.groovy import GroovyCode, NotConstant, Value

SANITY_LIST = "l0_sanity_check"

_STAGE_MAP = re.compile(r"(?:x86|SBSA)\w*TestConfigs|multiNodes\w*Configs")
_SANITY_MAP = re.compile(r"\w+SanityCheckConfigs")
_ARM_MAP = re.compile(r"SBSA|aarch64")
_SLURM_MAP = re.compile(r"Slurm|multiNodes")
_HELPER = "buildStageConfigs"
# `buildStageConfigs` replaces this with the shard's number, as in `Stage-{split}_of_8`.
_SHARD_SLOT = "{split}"
_MAX_STATEMENT_TOKENS = 100
# After one of these operators, a variable is not a known constant.
_MUTATIONS = ("++", "--", "-=", "*=")


class StageRow(NamedTuple):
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
    on_slurm: bool
    source: Source


def read_rows(text: str, path: str) -> tuple[list[StageRow], list[Finding]]:
    """Return the rows outside comments, and a warning for each stage definition that cannot be parsed."""
    reader = _Reader(GroovyCode(text), path)
    reader.read()
    return reader.rows, list(reader.warnings.values())


class _Reader:
    def __init__(self, code: GroovyCode, path: str) -> None:
        self.rows: list[StageRow] = []
        self.warnings: dict[int, Finding] = {}
        self._code = code
        self._path = path
        self._names: dict[str, Value] = {}
        # The variable last assigned to. Its name is the only hint of what kind of map follows.
        self._variable = ""
        self._sanity_labels = _sanity_labels(code)

    def read(self) -> None:
        index = 0
        while index < len(self._code.tokens):
            resume_at = None
            with self._definition_at(index):
                resume_at = self._step(index)
            index = resume_at or index + 1

    @contextmanager
    def _definition_at(self, index: int) -> Iterator[None]:
        """Turn NotConstant into a warning on this token's line."""
        try:
            yield
        except NotConstant as problem:
            source = self._source(index)
            message = f"cannot understand this stage definition, so it is left out: {problem}"
            self.warnings.setdefault(source.line, warning(source, message))

    def _source(self, index: int) -> Source:
        return Source(self._path, self._code.tokens[index].line)

    def _step(self, index: int) -> int | None:
        """Parse the construct at `index`. Return the index to resume at, or None for the next token."""
        code = self._code
        kind, word, _ = code.tokens[index]
        if word == _HELPER and code.word(index + 1) == "(":
            return self._helper(index)
        if kind == "word" and code.word(index + 1) in ("=", "+="):
            self._assignment(index)
        elif kind == "word" and any(code.reads(index + 1, *signs) for signs in _MUTATIONS):
            self._names.pop(word, None)
        elif word == "def" and code.word(index + 2) == "(":
            self._forget_parameters(index + 2)
        elif word == "(" and (loop := self._loop(index)):
            return loop
        elif word == "[" and code.word(index - 1) in ("=", "+=") and _SANITY_MAP.fullmatch(self._variable):
            return self._sanity_map(index)
        elif word == "[" and self._is_stage_map(index):
            return self._map(index)
        elif kind == "string" and (row := self._row_after(index)) and self._has_test_list(row):
            with self._definition_at(index):
                self._row(range(index, index + 1), row)
            return row + 1
        elif word == "[" and self._has_test_list(index):
            raise NotConstant("it has no quoted name before it")
        return None

    def _assignment(self, index: int) -> None:
        code = self._code
        self._variable = name = code.word(index)
        start = end = index + 2
        while end < min(start + _MAX_STATEMENT_TOKENS, len(code.tokens)) and code.word(end) not in (";", "}"):
            if code.tokens[end].line != code.tokens[index].line:
                break
            end += 1
        value = None
        with suppress(NotConstant):
            value = code.value(range(start, end), self._names)
        # An attribute, as in `pipeline.count`, is not the variable of that name.
        if code.word(index - 1) != ".":
            self._names.pop(name, None)
            if value is not None and code.word(index + 1) == "=":
                self._names[name] = value
        head, words = code.word(start), {code.word(one) for one in range(start, end)}
        # Filtering or joining existing maps defines no new stage.
        joined = head.endswith("Configs") and code.word(start + 1) != "("
        is_known_form = head == "[" or joined or name in words or _HELPER in words
        if _STAGE_MAP.fullmatch(name) and not (is_known_form or self._range(start)):
            raise NotConstant(f"{name} is given something other than a map, a range or {_HELPER}")

    def _forget_parameters(self, opener: int) -> None:
        """Drop the constants that a function's parameters shadow."""
        for word in map(self._code.word, range(opener, opener + _MAX_STATEMENT_TOKENS)):
            if word == "{":
                break
            self._names.pop(word, None)

    def _has_test_list(self, opener: int) -> bool:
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
            code.reads(item.start + 1, ":", "[") and self._has_test_list(item.start + 2) for item in items
        )

    def _map(self, opener: int) -> int:
        code = self._code
        for item in code.split(code.inside(opener), ","):
            with self._definition_at(item.start):
                if not (parts := code.split(item, ":")):
                    continue
                row = parts[-1]
                if len(parts) != 2 or code.word(row.start) != "[" or code.inside(row.start).stop != row[-1]:
                    raise NotConstant('expected "NAME": [platform, list, shard, shards], and a comma')
                self._row(parts[0], row.start)
        return code.inside(opener).stop

    def _row_after(self, name: int) -> int | None:
        """Return the index of the row after a quoted name, as in `"a": [`, `"a", [` or `map["a"] = [`."""
        code = self._code
        index = name + (5 if code.reads(name + 1, ".", "toString") else 1)
        index += code.word(index) in (")", "]")
        return index + 1 if code.word(index) in (":", ",", "=") and code.word(index + 1) == "[" else None

    def _range(self, opener: int) -> list[range] | None:
        """Return the two bounds of `(low..high)`."""
        code = self._code
        if code.word(opener) != "(" or code.word(opener + 2) not in ("..", "..<"):
            return None
        bounds = code.split(code.inside(opener), "..", "..<")
        return bounds if len(bounds) == 2 else None

    def _loop(self, opener: int) -> int | None:
        """Unroll `(low..high).each { ... }` or `.collectEntries { ... }` into rows."""
        code = self._code
        if not (bounds := self._range(opener)):
            return None
        brace = bounds[1].stop + 3
        if code.word(brace - 1) not in ("collectEntries", "each") or code.word(brace) != "{":
            return None
        body = code.inside(brace)
        in_stage_map = _STAGE_MAP.fullmatch(code.word(opener - 2))
        pairs = [
            (index, row)
            for index in body[:_MAX_STATEMENT_TOKENS]
            if code.tokens[index].kind == "string" and (row := self._row_after(index))
            if in_stage_map or self._has_test_list(row)
        ]
        if not pairs and not in_stage_map:
            return None
        with self._definition_at(opener):
            if not pairs:
                raise NotConstant("the loop gives no quoted name and row")
            low, high = (_count(code.value(bound, self._names), "a bound", 0) for bound in bounds)
            counter = code.word(body.start) if code.word(body.start + 1) == "->" else "it"
            for number in range(low, high + (code.word(opener + 2) == "..")):
                self._names[counter] = number
                for index, row in pairs:
                    self._row(range(index, index + 1), row)
            self._names.pop(counter, None)
        return body.stop

    def _helper(self, index: int) -> int:
        """Expand a call of `buildStageConfigs` into one row for each shard."""
        code = self._code
        arguments = code.inside(index + 1)
        if code.word(arguments.stop + 1) != "{":
            given = code.split(arguments, ",")[:6]
            if len(given) < 4:
                raise NotConstant(f"{_HELPER} needs a name, a platform, a list and a count")
            name, platform, test_list, count, *rest = (code.value(one, self._names) for one in given)
            template = str(name) if _SHARD_SLOT in str(name) else f"{name}-{_SHARD_SLOT}"
            for shard in range(1, _count(count, "the count", 0) + 1):
                values = [platform, test_list, shard, count, *rest]
                self._add(template.replace(_SHARD_SLOT, str(shard)), values, index)
        return arguments.stop

    def _sanity_map(self, opener: int) -> int:
        code = self._code
        for item in code.split(code.inside(opener), ",") if code.word(opener + 1) != ":" else ():
            with self._definition_at(item.start):
                is_row = code.reads(item.start + 1, ":", "[")
                fields = code.split(code.inside(item.start + 2), ",") if is_row else []
                if len(fields) < 2:
                    raise NotConstant('expected "VARIANT": [image, "GPU", ...]')
                variant, gpu = code.value(item[:1], self._names), code.value(fields[1], self._names)
                name = f"{gpu}-PackageSanityCheck-{variant}"
                label = self._sanity_labels.get(str(gpu), str(gpu).lower())
                self._add(name, [label, SANITY_LIST, 1, 1], item.start)
        return code.inside(opener).stop

    def _row(self, name: range, opener: int) -> None:
        code = self._code
        # Fields after the node count only tell Jenkins how to launch the stage.
        values = [code.value(field, self._names) for field in code.split(code.inside(opener), ",")[:6]]
        self._add(str(code.value(name, self._names)), values, name.start)

    def _add(self, name: str, values: list[Value], index: int) -> None:
        if not NAME.fullmatch(name):
            raise NotConstant(NAME_RULE)
        match values:
            case [str(platform), str(test_list), shard, shards, *rest] if platform and test_list:
                sizes = [_count(one, "the GPU or node count", 0) for one in rest if not isinstance(one, bool)]
            case _:
                raise NotConstant("a row is [platform, list, shard, shards], then perhaps GPUs and nodes")
        if len(self.rows) >= MAX_JOBS:
            raise CatalogError.at(self._source(index), f"the table has more than {MAX_JOBS:,} shards")
        gpus, nodes = (*sizes, None, None)[:2]
        numbers = _count(shard, "the shard", 1), _count(shards, "the shard count", 1)
        arm, on_slurm = (pattern.search(self._variable) is not None for pattern in (_ARM_MAP, _SLURM_MAP))
        source = self._source(index)
        self.rows.append(StageRow(name, platform, test_list, *numbers, gpus, nodes, arm, on_slurm, source))


def _sanity_labels(code: GroovyCode) -> dict[str, str]:
    """Find the GPUs whose label is not their name, as in `if (... == "GPU") { gpu_type = "label" }`."""
    return {
        code.word(index + 1)[1:-1]: code.word(index + 6)[1:-1]
        for index, token in enumerate(code.tokens[:-6])
        if token.text == "==" and code.reads(index + 2, ")", "{", "gpu_type", "=")
        if code.tokens[index + 1].kind == code.tokens[index + 6].kind == "string"
    }


def _count(value: Value, what: str, least: int) -> int:
    if type(value) is not int or not least <= value <= MAX_SHARDS:
        raise NotConstant(f"{what} must be a whole number from {least} to {MAX_SHARDS}")
    return value
