"""The reference pages say what the code says, and their examples are ones that it reads."""

import argparse
import dataclasses
import re
import shlex
from unittest import mock

import pytest
import yaml

from bot.cli import main as stagebot
from bot.commands.commands_and_flags import DEFINITIONS
from bot.commands.parsing import parse_arguments, parse_comment
from bot.forges.github.setup_reader import PERMISSIONS
from bot.forges.github.webhook_parsing import EVENTS
from bot.settings import Settings
from engine import cli as engine
from pipelines.catalog.formats import stage_table, waiver_file
from pipelines.catalog.formats.lists import parse_lists
from pipelines.catalog.model import Platform, Waiver
from tests.docs.pages import DOCS, FENCE, PAGES, ROOT

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")


def read(name):
    return (DOCS / name).read_text()


def section(name, heading):
    """Return the text from a heading to the next, of whatever level."""
    return re.split(r"^#{2,} ", read(name).partition(f"# {heading}\n")[2], flags=re.M)[0]


def first_column(text):
    """Return the words in backticks that the rows of a text's tables begin with."""
    return {word for cell in re.findall(r"^\| (.*?) \|", text, re.M) for word in re.findall("`(.+?)`", cell)}


def blocks(*languages):
    for page in PAGES:
        for _, language, text in FENCE.findall(page.read_text()):
            if language in languages:
                yield page.name, text


def cases(pairs):
    """Make each pair of a page and an example a case. There must be some, or their pattern is wrong."""
    found = [pytest.param(text, id=f"{page}: {text.splitlines()[0][:50]}") for page, text in pairs]
    assert found
    return found


# Settings


def test_every_setting_is_documented_in_its_own_words_and_no_other():
    rows = re.findall(r"^\| `STAGEBOT_(\w+)` \|.*\| (.+) \|$", read("reference/settings.md"), re.M)
    assert dict(rows) == {name.upper(): field.description for name, field in Settings.model_fields.items()}


def test_every_settings_default_is_the_documented_one():
    for name, cell in re.findall(r"^\| `STAGEBOT_(\w+)` \|([^|]*)\|", read("reference/settings.md"), re.M):
        default = Settings.model_fields[name.lower()].get_default(call_default_factory=True)
        if name != "HOME":
            assert cell.strip(" `").lower() == ("" if default in (None, (), {}) else str(default).lower()), (
                name
            )


def test_no_page_names_a_variable_that_the_code_does_not_read():
    agent = "".join(path.read_text() for path in (ROOT / "pipelines/executors/jenkins/agent").glob("*.py"))
    for page in PAGES:
        names = set(re.findall(r"STAGEBOT_([A-Z]+(?:_[A-Z]+)*)\b", page.read_text()))
        unknown = [
            n for n in names if n.lower() not in Settings.model_fields and f'"STAGEBOT_{n}"' not in agent
        ]
        assert unknown == [], page.name


def test_the_apps_permissions_and_events_are_those_that_the_code_needs():
    text = (
        section("operate/deployment.md", "3. Register a GitHub App")
        .lower()
        .replace("commit statuses", "statuses")
    )
    permissions = re.findall(r"^\| ([\w ]+) \| (read|write) \|", text, re.M)
    events = re.findall(r"^\| ([\w ]+) \|", text.partition("| event | for |")[2], re.M)

    assert {name.replace(" ", "_"): level for name, level in permissions} == PERMISSIONS
    assert tuple(name.replace(" ", "_") for name in events) == EVENTS


# Commands


class Parsing(BaseException):
    """Stops a command as it begins to read its arguments."""


def parser_for(program, *words):
    """Return the parser that a command line reaches, and the arguments that are left for it."""

    def stop(parser, arguments=None, namespace=None):
        raise Parsing(parser, list(arguments))

    with (
        mock.patch.multiple(argparse.ArgumentParser, parse_args=stop, parse_intermixed_args=stop),
        pytest.raises(Parsing) as stopped,
    ):
        {"stagebot": stagebot, "stagebot-engine": engine}[program].main(list(words))
    return stopped.value.args


def flags_by_command(command, parser):
    """Return the flags of a command and of each below it, each flag as its spellings."""
    yield command, [a.option_strings for a in parser._actions if a.option_strings and a.dest != "help"]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, below in action.choices.items():
                yield from flags_by_command(f"{command} {name}", below)


def all_commands():
    # `waivers` picks these two out before it parses.
    lines = [f"stagebot {name}" for name in (*stagebot.SUMMARIES, "waivers add", "waivers remove")]
    for line in (*lines, "stagebot-engine"):
        yield from flags_by_command(line, parser_for(*line.split())[0])


COMMANDS = dict(all_commands())


def reference_of(command):
    """Return the text that must document a command: for stagebot's, what the table of commands links to."""
    program, name, *_ = *command.split(), ""
    listing = section("reference/commands.md", "In a terminal only")
    if program == "stagebot-engine":
        return (
            read("engine/visual.md" if name == "visual" else "engine/language-models.md") if name else listing
        )
    page = re.search(rf"^\| \[`{name}`\]\(([\w./-]*)", listing, re.M)[1]
    return (
        read(f"reference/{page}") if page else section("reference/commands.md", f"`stagebot {name}`")
    ) + listing


def test_every_command_of_a_comment_and_its_flags_are_documented_in_their_own_words():
    rows = dict(
        re.findall(r"^\| `([a-z-]+)` \| (.+) \|$", section("reference/commands.md", "Commands"), re.M)
    )
    assert rows == {name: definition.help for name, definition in DEFINITIONS.items()}

    rows = re.findall(r"^\| `(--.+?)` \| (yes|no) \| (.+) \|$", read("reference/commands.md"), re.M)
    assert rows == [
        (
            f"{', '.join((flag.name, *flag.aliases))} {flag.placeholder}".strip(),
            # It needs a flag that makes the run partial.
            "no" if flag.partial or flag.name == "--repeat" else "yes",
            flag.help,
        )
        for flag in DEFINITIONS["run"].flags
        if not flag.terminal_only
    ]
    flags = {flag.name for definition in DEFINITIONS.values() for flag in definition.flags}
    assert flags <= set(FLAG.findall(read("reference/commands.md")))


def test_the_commands_of_the_terminal_alone_are_listed():
    assert first_column(section("reference/commands.md", "In a terminal only")) == set(stagebot.SUMMARIES)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_subcommand_and_flag_is_documented(command):
    text = reference_of(command)
    named = set(FLAG.findall(text))

    assert re.search(rf"(^|`|{' '.join(command.split()[-2:-1])} ){command.split()[-1]}\b", text, re.M)
    assert [spellings[-1] for spellings in COMMANDS[command] if named.isdisjoint(spellings)] == []


def command_lines():
    start = re.compile(r"(?:^|\$ |bin/)(stagebot(?:-engine)? [a-z-].*|/bot .*)")
    for page, text in blocks("", "sh", "console"):
        for line in text.replace("\\\n", " ").splitlines():
            if found := start.search(line.strip()):
                yield page, found[1]


@pytest.mark.parametrize("line", cases(command_lines()))
def test_every_example_of_a_command_parses(line):
    if line.startswith("/bot"):
        assert parse_comment(line)
        return
    program, *words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
    if program == "stagebot" and words[0] in DEFINITIONS:
        assert parse_arguments(words)
    elif words != ["--version"]:
        parser, arguments = parser_for(program, *words)
        assert parser.parse_known_args(arguments)[1] == []


def test_no_page_names_a_command_or_a_flag_of_one_that_does_not_exist():
    known = {name: {flag for spellings in flags for flag in spellings} for name, flags in COMMANDS.items()}
    for name, definition in DEFINITIONS.items():
        known[f"stagebot {name}"] = {word for flag in definition.flags for word in (flag.name, *flag.aliases)}
    wrong = []
    for page in PAGES:
        for span in re.findall(r"`((?:stagebot|stagebot-engine|/bot) [a-z][^`\n]*)`", page.read_text()):
            line = span.replace("/bot", "stagebot") + " "
            command = max((name for name in known if line.startswith(name + " ")), key=len, default=None)
            if command in (None, "stagebot-engine") or set(FLAG.findall(span)) - known[command] - {"--help"}:
                wrong.append((page.name, span))
    assert wrong == []


# Formats


def test_every_key_of_the_stage_table_is_documented_and_no_other():
    own_keys = {field.name for field in dataclasses.fields(Platform)} - {
        "name",
        "facts",
        "unread_keys",
        "source",
    } | {"cpu"}
    platforms = section("reference/test-lists.md", "Platforms")

    assert first_column(section("reference/test-lists.md", "The stage table")) == set(stage_table._TABLE_KEYS)
    assert first_column(section("reference/test-lists.md", "Stages")) == set(stage_table._STAGE_KEYS)
    assert first_column(platforms) == own_keys
    assert [
        kind for kind in stage_table._KINDS if f"`{kind}`" not in section("reference/test-lists.md", "Stages")
    ] == []


@pytest.mark.parametrize("text", cases(blocks("yaml")))
def test_every_example_of_a_stage_table_or_a_list_parses(text):
    given = yaml.safe_load(text)
    if given.get("version") == "0.0.1":
        found, findings = parse_lists(text, "example")
        assert found and findings == []
    elif given.keys() & set(stage_table._TABLE_KEYS):
        # Most examples show only a part, whose stages stand on platforms that are left out.
        stages = given.get("stages", [])
        platforms = {} if "version" in given else {stage["platform"]: {} for stage in stages}
        rest = {"version": 1, "platforms": platforms, "stages": []}
        absent = {key: value for key, value in rest.items() if key not in given}
        parsed = stage_table.parse_table(text + (yaml.safe_dump(absent) if absent else ""), "example")
        assert len(parsed.stages) == len(stages)
    else:
        pytest.fail("this is neither a stage table nor a list; teach this test what it is")


def waiver_examples():
    line = re.compile(rf"^[^\s\[$]+(?<!:) (?:{'|'.join(waiver_file.MARKERS)})\b.*", re.M)
    return [(page, found) for page, text in blocks("", "text") for found in line.findall(text)]


@pytest.mark.parametrize("line", cases(waiver_examples()))
def test_every_example_of_a_waiver_parses(line):
    found, findings = waiver_file.parse_waivers(line, "example")
    assert (len(found), findings) == (1, [])


def test_every_part_of_a_waiver_is_documented():
    page = read("guides/waivers.md")
    grammar = FENCE.search(page)[3]
    assert tuple(re.findall(r"(\w+)=", grammar)) == waiver_file._KEYS
    assert set(waiver_file.MARKERS) <= first_column(page)

    # Between them, the scopes in the table and the examples must fill each field that a line can.
    scopes = first_column(section("guides/waivers.md", "Where it applies"))
    lines = [f"{scope}test_a.py SKIP" for scope in scopes] + [line for _, line in waiver_examples()]
    found, findings = waiver_file.parse_waivers("\n".join(lines), "example")
    fields = {field.name for field in dataclasses.fields(Waiver)}
    assert findings == []
    assert {name for waiver in found for name in fields if getattr(waiver, name)} == fields
    assert {scope.partition(":")[0] for scope in scopes} == set(
        re.findall(r"\w+", waiver_file._PREFIX.pattern)
    )
