import json
import random
import shlex
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import escape

import pytest

from pipelines.worker.find_secrets import credentials_in
from pipelines.worker.redaction import MaskedStream, Redactor

SECRET = "key-0123456789abcdefghijklmnopqrstuvwxyz"
PHRASE = "correct horse battery staple"
APP_TOKEN = "ghs_123456_eyJhbGciOiJFUzI1NiJ9." + "eyJt-YWRl_" * 40 + ".c2ln-bmF0_dXJl"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"--token={SECRET} \u00e9", "--token=*** \u00e9"),
        (f"assert '{SECRET[:12]}...{SECRET[-13:]}' == 1", "assert '***...***' == 1"),
        (f"'Bearer {SECRET[:4]}...{SECRET[-5:]} sent'", "'Bearer ***...*** sent'"),
        (f"cut at {SECRET[:8]}\n{SECRET[-8:]} begins", "cut at ***\n*** begins"),
        (f"it begins with {SECRET[:12]}, ends with {SECRET[-12:]}.", "it begins with ***, ends with ***."),
        (f"'x...{SECRET[-14:-1]}!' == '?{SECRET[1:20]}...'", "'x...***!' == '?***...'"),
        ("{'Authorization': 'Basic dXNlcjpwYXNzd29yZA=='}", "{'Authorization': 'Basic ***'}"),
        (f"bad token {APP_TOKEN}!", "bad token ***!"),
        (f"'line\\n{APP_TOKEN}'", "'line\\n***'"),
        ("'ghp_a1B2c3D4...w7X8y9Z0'", "'***'"),
        ("https://token@host/simple", "https://***@host/simple"),
        ("git+https://me:p@ss#word@host/a@v1", "git+https://***@host/a@v1"),
        ("https://host/f?a=1&X-Amz-Signature=0123abcd&b=2", "https://host/f?a=1&X-Amz-Signature=***&b=2"),
    ],
    ids=lambda text: text[:20],
)
def test_a_secret_is_hidden_whole_or_in_pieces(text, shown):
    assert Redactor([SECRET]).text(text) == shown
    assert Redactor([SECRET]).text(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "the key-01234 is true, or 100000 times enabled",
        "docker://ubuntu@sha256:0123456789abcdef",
        "ssh://git@host/project.git and https://host:8000/@me",
        "https://ci.example.org/pipelines/1?key=0123456789abcdef",
        "test_weighs_each_shard_by_its_stored_duration_in_seconds",
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor([SECRET, "true", "100000", "enabled", ""]).text(text) == text


@pytest.mark.parametrize(
    "write",
    [
        str,
        repr,
        ascii,
        json.dumps,
        escape,
        shlex.quote,
        quote,
        quote_plus,
        lambda text: quote(text, safe=""),
        lambda text: repr(text.encode())[1:],
    ],
)
@pytest.mark.parametrize("secret", ["p&s\\w<\u00e9/+1", "it's a/\u00e9 word", "hunter2"])
def test_a_secret_is_hidden_however_it_is_escaped(secret, write):
    assert Redactor([secret]).text(write(secret)).strip("'\"") == "***"


def test_a_secret_that_is_cut_at_one_of_its_own_dots_is_hidden():
    assert Redactor(["a1b2c3d4e.f5g6h7i8.j9k0l1m2n"]).text("'a1b2c3d4e...j9k0l1m2n'") == "'***...***'"


def test_output_is_masked_alike_wherever_its_chunks_end():
    redactor, draw = Redactor([SECRET, PHRASE]), random.Random(1)
    pieces = [
        SECRET,
        PHRASE,
        PHRASE[5:],
        SECRET[:9],
        "...",
        "https://me:word@host",
        APP_TOKEN,
        " ",
        "\n",
        "x" * 900,
    ]
    for _ in range(100):
        data = "".join(draw.choices(pieces, k=15)).encode()
        cuts = sorted(draw.choices(range(len(data)), k=20))
        stream = MaskedStream(redactor)
        chunks = [stream.feed(data[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert b"".join(chunks) + stream.feed(b"", final=True) == redactor.mask(data)


def test_the_name_of_a_test_that_hangs_is_not_held_back():
    assert MaskedStream(Redactor([SECRET])).feed(b"test_a.py::test_slow ") == b"test_a.py::test_slow "


@pytest.mark.parametrize(
    ("variables", "found"),
    [
        ({"HF_TOKEN": "a", "my_api_key": "b", "TOKENIZERS_PARALLELISM": "c"}, {"a", "b"}),
        ({"stagebot_pass_env": "LICENCE, OTHER\r", "LICENCE": "a", "OTHER": "b"}, {"a", "b"}),
        ({"CREDS": '{"user": "a", "key": "b"}'}, {'{"user": "a", "key": "b"}', "b"}),
        ({"KUBECONFIG": __file__, "DB_PASSWORD": "/no/such/file"}, {"/no/such/file"}),
        ({"INDEX": "https://0123456789ab@host https://me:p%40ss@host"}, {"0123456789ab", "p%40ss", "p@ss"}),
        ({"DATABASE": "postgresql://stagebot-user@host/db", "REMOTE": "https://maintainer@host"}, set()),
    ],
)
def test_which_values_are_credentials(variables, found):
    assert set(credentials_in(variables)) == found
