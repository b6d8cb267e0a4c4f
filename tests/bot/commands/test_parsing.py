import random
import time

import pytest

from bot.commands.definitions import DEFINITIONS
from bot.commands.mistakes import Mistake
from bot.commands.model import Help, Kill, Run, Skip
from bot.commands.parsing import parse_arguments, parse_comment
from bot.replies import refusals
from bot.replies.voice import Voice

CLEAN = '/bot run --stage-list "A-1, B-*" --disable-fail-fast'


@pytest.mark.parametrize(
    "typed",
    [
        "/bot run --stage-list \u201cA-1, B-*\u201d --disable-fail-fast",
        "/bot run --stage-list \u2018A-1, B-*\u2019 --disable-fail-fast",
        '/bot run \u2014stage-list "A-1, B-*" \u2013disable-fail-fast',
        '/bot\u00a0run\t--stage-list "A-1,\u00a0B-*"  --disable-fail-fast \r\n',
        '\ufeff/Bot Run --Stage-List "A-1, B-*" --DISABLE-FAIL-FAST',
        f"     {CLEAN}",
        f"Thanks, that's `it`.\r\n\r\n{CLEAN}\r\nLet us see.",
        f"> /bot kill\n\n```\n/bot kill\n```\n{CLEAN} <!-- once more -->",
        f"{CLEAN}\n{CLEAN}",
        '/bot run --stage-list="A-1, B-*" --disable-fail-fast',
        "/bot run --stage-list A-1, B-\\* --disable-fail-fast",
        "/bot run --stage-list A-1 --disable-fail-fast --stage-list B-*",
    ],
)
def test_a_command_as_people_type_it_reads_as_the_clean_one(typed):
    assert parse_comment(typed) == parse_comment(CLEAN)
    assert parse_comment(CLEAN).selection.stage_list == ("A-1", "B-*")


@pytest.mark.parametrize(
    "comment",
    [
        "`/bot run`",
        "``/bot run``",
        "Type `\n/bot run\n` here",
        "```\n/bot run\n```",
        "````text\n```\n/bot run\n```\n````",
        "~~~\n/bot run",
        "- ```\n  /bot run\n  ```",
        "> /bot run",
        "  >> /bot run",
        "<!-- /bot run -->",
        "See <!--\n/bot run\n--> this",
        "<!--\n/bot run",
        "<pre>\n/bot run\n</pre>",
        "<BLOCKQUOTE>\n/bot run\n</blockquote>",
        "Please /bot run",
        "/bots run",
        "/bot/run",
    ],
)
def test_a_command_that_is_only_talked_about_is_none(comment):
    assert parse_comment(comment) is None


def test_a_lone_backtick_hides_nothing():
    assert parse_comment("It prints ` here.\n\n/bot kill\n\nAnd ` there.") == Kill()


def test_list_values_lose_backslashes_blanks_and_repeats_and_keep_brackets():
    run = parse_comment(r'/bot run --stage-list "A-\*, B-[Post-Merge]-1, A-\*, "')
    assert run.selection.stage_list == ("A-*", "B-[Post-Merge]-1")


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ('"https://host/pull/1#issuecomment-2"', "https://host/pull/1#issuecomment-2"),
        ("it's only docs", "it's only docs"),
        ("'the authors' docs, that's all'", None),
        ("'it's docs'", "it's docs"),
        ('"the "flaky" one, again"', 'the "flaky" one, again'),
        ('"a \\"quoted\\" word"', 'a "quoted" word'),
        ('"--post-merge passed; $(x) C:\\dir"', "--post-merge passed; $(x) C:\\dir"),
        ('"two\r\nlines"', "two\nlines"),
        ("docs only - no code", "docs only - no code"),
    ],
)
def test_a_reason_is_kept_whole(typed, reason):
    assert parse_comment(f"/bot skip --comment {typed}") == Skip(reason=reason or typed[1:-1])


def test_exactly_upstreams_seven_flags_and_our_two_make_a_run_partial():
    assert {flag.name for flag in DEFINITIONS["run"].flags if flag.partial} == {
        *(
            "--stage-list",
            "--gpu-type",
            "--test-backend",
            "--only-multi-gpu-test",
            "--disable-multi-gpu-test",
        ),
        *("--skip-test", "--debug", "--test", "--model"),
    }


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("runx", "unknown_command"),
        ("run --json", "unknown_flag"),
        ("kill --post-merge", "foreign_flag"),
        ("run please", "stray_word"),
        ("run --skip-test=true", "unwanted_value"),
        ("run --reuse-test last", "not_a_number"),
        ("run --test x --repeat 0", "not_a_count"),
        ("run --repeat 3", "needs_flag"),
        ("run --reuse-test --disable-reuse-test", "conflict"),
        ('skip --comment "never closed', "unclosed_quote"),
        ("kill\n/bot run", "several_commands"),
        ("run" + " x" * 3000, "too_long"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes(words, kind):
    with pytest.raises(Mistake) as raised:
        parse_comment(f"/bot {words}")
    assert raised.value.kind == kind


def test_help_wins_over_other_flags():
    assert parse_comment("/bot skip --nonsense -h") == Help("skip")


def test_the_terminal_reads_the_same_commands_and_has_flags_of_its_own():
    command, options = parse_arguments(["run", "--stage-list", "A-1, B-*", "--json", "--disable-fail-fast"])
    assert (command, options.json) == (parse_comment(CLEAN), True)


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_flags_gives_one_command(seed):
    draw = random.Random(seed)
    values = {"none": [], "list": ["a, b"], "text": ["abc1234"], "texts": ["x[1,2] y"], "number": ["7"]}
    apart = ("--debug", "--repeat", "--disable-reuse-test", "--add-multi-gpu-test")
    flags = [flag for flag in DEFINITIONS["run"].flags if not flag.terminal_only and flag.name not in apart]
    for _ in range(100):
        chosen = draw.sample(flags, draw.randint(0, 6))
        arguments = [word for flag in chosen for word in (flag.name, *values[flag.kind])]
        draw.shuffle(chosen)
        typed = " ".join(" ".join([flag.name, *(f'"{v}"' for v in values[flag.kind])]) for flag in chosen)
        run = parse_comment(f"/bot run {typed}")
        assert run == parse_arguments(["run", *arguments])[0]
        assert isinstance(run, Run)
        assert bool(run.partial_flags) == any(flag.partial for flag in chosen)


def test_any_text_gives_a_command_nothing_or_a_short_explanation():
    draw = random.Random(1)
    pieces = [
        "/bot ",
        "run",
        "skip",
        " ",
        "\n",
        '"',
        "'",
        "`",
        "```",
        "--",
        "--comment",
        "=",
        "<!--",
        "\\",
        "\0",
    ]
    pieces += ["--stage-list", "--reuse-test", "\u2014", "\u201c", ",", ">", "@x", "9", "-->", "\u0130"]
    explained = 0
    for _ in range(4000):
        try:
            parse_comment("/bot " + "".join(draw.choices(pieces, k=draw.randint(0, 10))))
        except Mistake as mistake:
            explained += 1
            reply = refusals.mistake(Voice(terminal=False), mistake)
            assert len(reply) < 300
            assert parse_comment(reply) is None
    assert explained > 1000


@pytest.mark.parametrize("piece", ["`", "` ``", "`\n", "<!---->", "<code></code>", '"a ', "/bot\n", "\n"])
def test_no_comment_makes_the_scanner_blow_up(piece):
    started = time.process_time()
    parse_comment(("x " + piece * 65_000)[:65_000] + "\n/bot kill" * (piece != "/bot\n"))
    # Quadratic behaviour would take minutes; this is no speed target.
    assert time.process_time() - started < 10
