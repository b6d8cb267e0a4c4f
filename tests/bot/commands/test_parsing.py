import random
import time

import pytest

from bot.commands.commands_and_flags import DEFINITIONS
from bot.commands.errors import CommandError
from bot.commands.model import HelpCommand, KillCommand, RunCommand, SkipCommand
from bot.commands.parsing import parse_arguments, parse_comment
from bot.replies import refusals
from bot.replies.opening_lines import ReplyStyle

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
        f"\u202a{CLEAN}\u202c",
        CLEAN.replace(" ", "", 1),
        f"Thanks, that's `it`.\r\n\r\n{CLEAN}\r\nLet us see.",
        f"> /bot kill\n\n```\n/bot kill\n```\n{CLEAN} <!-- once more -->",
        f"{CLEAN}\n{CLEAN}",
        '/bot run --stage-list="A-1, B-*" --disable-fail-fast',
        "/bot run --stage-list A-1, B-\\* --disable-fail-fast",
        '/bot run\n--stage-list "A-1, B-*"\r\n\r\n    \u2014disable-fail-fast\nThanks',
        '/bot run \\\n  --stage-list "A-1, B-*" \\\n  --disable-fail-fast',
        "/bot run --stage-list A-1,\nB-* --disable-fail-fast",
        f"{CLEAN}\n\u2014Ada",
        f"{CLEAN}\n---\n- one\n- two",
        f"- one\n- two\n{CLEAN}",
        f"The `test`s fail\n{CLEAN}\nsee `x`",
        f'<img src="plot.png">\n{CLEAN}',
        f"<div>a &b <![x]>\n{CLEAN}",
        f"---- Captured stdout call ----\n____ test_a ____\n{CLEAN}",
        f"```\nFrom: a@example.org\nDate: today\n```\n{CLEAN}",
        f"On Tuesday, dev wrote:\n\n> /bot kill\n> Reply to this email directly\n\n{CLEAN}",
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
        "<blockquote>\n\n/bot run\n\n</blockquote>",
        "<code>\n\nlike `this`:\n\n/bot run\n\n</code>",
        "1. Type\n\n   ~~~\n   /bot run\n   ~~~",
        '[link](https://example.org "\n/bot run\n")',
        "Please /bot run",
        "/bots run",
        "/bot/run",
    ],
)
def test_a_command_that_is_only_talked_about_is_none(comment):
    assert parse_comment(comment) is None


SKIP = '/bot skip --comment "docs only"'


@pytest.mark.parametrize(
    ("comment", "kind"),
    [
        (f"Never do this:\n\n    {SKIP}\n", "indented"),
        (f"Never do this:\n\n\t{SKIP}\n", "indented"),
        (f"- Never do this:\n\n      {SKIP}\n", "indented"),
        (f"    {SKIP}\n\nwould be wrong.", "indented"),
        ("    /bot reuse-pipeline", "indented"),
        (f"> They said\n{SKIP}", "under_quote"),
        ("it`s fixed\n/bot status\nlet`s see", "between_backticks"),
        (f"- {SKIP}", "not_at_line_start"),
        (f"Never do this:\n    {SKIP}", "indented"),
        ("```\nAssertionError```\n/bot run", "in_open_fence"),
        ("```\nAssertionError\n'''\n\n/bot run", "in_open_fence"),
        ("/bot: run", "unknown_command"),
        ("- [ ] /bot run", "not_at_line_start"),
        ("**/bot** run", "not_at_line_start"),
        (f"No.\n\n{SKIP}\n\n\u2014Reply to this email directly, or unsubscribe.", "in_email"),
        ("**/bot run**", "not_at_line_start"),
        ("@the-bot /bot run", "not_at_line_start"),
        (f"No.\n\n=== ? ===\n\n{SKIP}\n\nReply to this email directly, or unsubscribe.", "in_email"),
        ("/bot run\n--stage-lisst A", "unknown_flag"),
    ],
)
def test_a_command_in_a_doubtful_place_is_answered_and_not_obeyed(comment, kind):
    with pytest.raises(CommandError) as raised:
        parse_comment(comment)
    assert raised.value.kind == kind
    assert parse_comment(refusals.mistake(ReplyStyle(terminal=False), raised.value)) is None


@pytest.mark.parametrize(
    "separator",
    [
        "________________________________\r\nFrom: dev\r\nSent: Tuesday",
        "From: dev <notifications@example.org>",
        "**From:** dev\n**Sent:** Tuesday",
        "Von: dev\nGesendet: Dienstag",
        "Aihe: Re: [acme/app] A change (PR #1)",
        "-----Original Message-----",
        "-------- Urspr\u00fcngliche Nachricht --------",
        "------------------ \u539f\u59cb\u90ae\u4ef6 ------------------",
        "---------- Forwarded message ---------",
        "Begin forwarded message:",
        "-------- Original message --------From: dev Date: 1/5/27 10:00",
        "On Jan 5, 2027, at 10:00, dev ***@***.***> wrote:Shall we do this?",
        "---- On Tue, 5 Jan 2027 10:00:00 -0800 dev wrote ----",
        "On Tue, Jan 5, 2027 at 10:00 AM dev ***@***.***>\nwrote:",
        "Am 05.01.2027 um 10:00 schrieb dev:",
        "Le 5 janv. 2027, dev a \u00e9crit\u00a0:",
        "2027-01-05 10:00 GMT+09:00 dev <notifications@example.org>:",
        "dev left a comment (acme/app#1)",
    ],
)
def test_only_what_stands_above_an_emails_separator_is_obeyed(separator):
    assert parse_comment(f"/bot kill\n\n{separator}\n\n{SKIP}") == KillCommand()
    with pytest.raises(CommandError) as raised:
        parse_comment(f"No, this needs tests.\n\n{separator}\n\n{SKIP}")
    assert raised.value.kind == "in_email"


def test_a_command_inside_a_reason_is_part_of_the_reason():
    assert parse_comment('/bot skip --comment "no\n/bot run\nhelps"') == SkipCommand(
        reason="no\n/bot run\nhelps"
    )


def test_a_lone_backtick_hides_nothing():
    assert parse_comment("It prints ` here.\n\n/bot kill\n\nAnd ` there.") == KillCommand()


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
    assert parse_comment(f"/bot skip --comment {typed}") == SkipCommand(reason=reason or typed[1:-1])


def test_exactly_upstreams_seven_flags_and_our_three_make_a_run_partial():
    assert {flag.name for flag in DEFINITIONS["run"].flags if flag.partial} == {
        *(
            "--stage-list",
            "--gpu-type",
            "--test-backend",
            "--only-multi-gpu-test",
            "--disable-multi-gpu-test",
        ),
        *("--skip-test", "--debug", "--test", "--model", "--once"),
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
    with pytest.raises(CommandError) as raised:
        parse_comment(f"/bot {words}")
    assert raised.value.kind == kind


def test_help_wins_over_other_flags():
    assert parse_comment("/bot skip --nonsense -h") == HelpCommand("skip")


def test_the_terminal_reads_the_same_commands_and_has_flags_of_its_own():
    command, options = parse_arguments(["run", "--stage-list", "A-1, B-*", "--json", "--disable-fail-fast"])
    assert (command, options.json) == (parse_comment(CLEAN), True)


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_flags_gives_one_command(seed):
    draw = random.Random(seed)
    values = {"none": [], "list": ["a, b"], "text": ["abc1234"], "texts": ["x[1,2] y"], "number": ["7"]}
    apart = ("--debug", "--repeat", "--once", "--disable-reuse-test", "--add-multi-gpu-test")
    flags = [flag for flag in DEFINITIONS["run"].flags if not flag.terminal_only and flag.name not in apart]
    for _ in range(100):
        chosen = draw.sample(flags, draw.randint(0, 6))
        arguments = [word for flag in chosen for word in (flag.name, *values[flag.kind])]
        draw.shuffle(chosen)
        typed = " ".join(" ".join([flag.name, *(f'"{v}"' for v in values[flag.kind])]) for flag in chosen)
        run = parse_comment(f"/bot run {typed}")
        assert run == parse_arguments(["run", *arguments])[0]
        assert isinstance(run, RunCommand)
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
    pieces += ["\n/bot ", "    ", "<![", "<div>", "&#", "\ue000", "&#xe000;", "wrote:"]
    explained = 0
    for _ in range(4000):
        try:
            parse_comment("/bot " + "".join(draw.choices(pieces, k=draw.randint(0, 10))))
        except CommandError as mistake:
            explained += 1
            reply = refusals.mistake(ReplyStyle(terminal=False), mistake)
            assert len(reply) < 300
            assert parse_comment(reply) is None
    assert explained > 1000


@pytest.mark.parametrize("piece", ["`", "` ``", "`\n", "<!---->", "<code></code>", '"a ', "/bot\n", "\n"])
def test_no_comment_makes_the_parser_blow_up(piece):
    started = time.process_time()
    parse_comment(("x " + piece * 65_000)[:65_000] + "\n/bot kill" * (piece != "/bot\n"))
    # Quadratic behaviour would take minutes; this is no speed target.
    assert time.process_time() - started < 10
