"""The ways in which a test depends on a file without plainly opening it. Each broken change must be red."""

import contextlib
import shutil
import sqlite3
from typing import NamedTuple

import pytest

IMPORTS = "import ctypes, functools, importlib, inspect, os, pathlib, subprocess, sys\nimport pytest\n"
DATA, BROKEN_DATA = {"data.txt": "ok"}, {"data.txt": "no"}
MODULE, BROKEN_MODULE = {"m.py": "VALUE = 'ok'\n"}, {"m.py": "VALUE = 'no'\n"}
NATIVE_READ = (
    "(lambda libc, text: libc.read(libc.open({}, 0), text, 2) and text.value)"
    "(ctypes.CDLL(None), ctypes.create_string_buffer(3))"
)
BUILD = "- {name: CPU-Build, kind: build, platform: cpu, artifacts: [built/], run: '%s'}\n"
FIXTURE = "import pytest\n@pytest.fixture\ndef value(): return %s\n"
RULE = "inputs: [{paths: [m.py, '*.txt', 'tests/'], affects: []}]\n"


def checking(condition, before="", arguments=""):
    return f"{IMPORTS}{before}\ndef test_it({arguments}):\n    assert {condition}\n"


def output_of(*command, options=""):
    return f"subprocess.check_output([{', '.join(command)}], text=True{options}).strip() == 'ok'"


def stored_in(folder, data):
    return [path for path in folder.rglob("*") if path.is_file() and data in path.read_bytes()]


class Trap(NamedTuple):
    # The text of test_b.py, which the change breaks.
    test: str
    files: dict
    change: dict
    table: dict = {}  # noqa: RUF012
    entries: tuple = (".",)
    fails: str = "test_b.py::test_it"


PRINT_MODULE = ("sys.executable", "'-c'", "'import m; print(m.VALUE)'")
UNOBSERVED = output_of(
    "sys.executable",
    "'-S'",
    "'-c'",
    "'import sys; sys.dont_write_bytecode = False; import m; print(m.VALUE)'",
)
TRAPS = {
    "a file that it opens": Trap(checking("open('data.txt').read() == 'ok'"), DATA, BROKEN_DATA),
    "a file that native code opens": Trap(
        checking(NATIVE_READ.format("b'data.txt'") + " == b'ok'"), DATA, BROKEN_DATA
    ),
    "a child with no variables": Trap(
        checking(output_of("'/bin/cat'", "'data.txt'", options=", env={}")), DATA, BROKEN_DATA
    ),
    "a module that a Python child imports": Trap(checking(output_of(*PRINT_MODULE)), MODULE, BROKEN_MODULE),
    "a warm __pycache__": Trap(
        checking(UNOBSERVED),
        MODULE | {"tests/test_a.py": checking(UNOBSERVED.replace("== 'ok'", ""))},
        BROKEN_MODULE,
        entries=("test_a.py ISOLATION", "test_b.py ISOLATION"),
    ),
    "a module that an earlier test loaded": Trap(
        checking("importlib.import_module('m').VALUE == 'ok'"),
        MODULE | {"tests/test_a.py": checking("importlib.import_module('m')")},
        BROKEN_MODULE,
    ),
    "a cache that an earlier test filled": Trap(
        checking("m.load() == 'ok'", "import m"),
        DATA
        | {"m.py": "import functools\nload = functools.cache(lambda: open('data.txt').read())\n"}
        | {"tests/test_a.py": checking("m.load()", "import m")},
        BROKEN_DATA,
    ),
    "a session fixture": Trap(
        checking("text == 'ok'", arguments="text"),
        DATA
        | {
            "tests/conftest.py": "import pytest\n@pytest.fixture(scope='session')\n"
            "def text(): return open('data.txt').read()\n"
        }
        | {"tests/test_a.py": checking("text", arguments="text")},
        BROKEN_DATA,
    ),
    "a session fixture's teardown": Trap(
        checking("1", arguments="server"),
        DATA
        | {
            "tests/conftest.py": "import os, pytest\n@pytest.fixture(scope='session')\n"
            "def server():\n    yield\n    assert open('data.txt').read() == 'ok'\n",
            "tests/test_c.py": checking("open('data.txt').read()"),
        },
        BROKEN_DATA,
        fails="test_c.py::test_it",
    ),
    "a script that is named like a test file, and that a session fixture runs": Trap(
        checking("text == 'ok'", arguments="text"),
        {
            "tests/conftest.py": f"{IMPORTS}@pytest.fixture(scope='session')\n"
            "def text(): return subprocess.getoutput(sys.executable + ' test_server.py')\n",
            "tests/test_a.py": checking("text", arguments="text"),
            "test_server.py": "class TestServer: print('ok')\n",
        },
        {"test_server.py": "class TestServer: print('no')\n"},
    ),
    "a file that an earlier process left": Trap(
        checking("not os.path.exists('copy') or open('copy').read() == 'ok'"),
        DATA | {"tests/test_a.py": checking("pathlib.Path('copy').write_text(open('data.txt').read())")},
        BROKEN_DATA,
        entries=("test_a.py ISOLATION", "test_b.py ISOLATION"),
    ),
    **{
        f"a test file that was collected first, through {way}": Trap(
            checking(f"{value} == 'ok'", before),
            {
                "tests/test_a.py": checking("VALUE", "VALUE = 'ok'"),
                "tests/helper.py": "from test_a import VALUE\n",
            },
            {"tests/test_a.py": checking("VALUE", "VALUE = 'no'")},
            {"rules": RULE},
        )
        for way, before, value in [
            ("an import", "import test_a", "test_a.VALUE"),
            ("a computed name", "", "importlib.import_module('test_' + 'a').VALUE"),
            ("a helper", "import helper", "helper.VALUE"),
            ("__import__", "", "__import__('test_' + 'a').VALUE"),
            ("sys.modules", "", "(sys.modules.get('test_a') or __import__('test_a')).VALUE"),
        ]
    },
    **{
        f"a test file that is a member of its package, {how}": Trap(
            checking(condition, before, "monkeypatch"),
            {"tests/__init__.py": "", "tests/test_a.py": checking("1", "VALUE = 'ok'")},
            {"tests/test_a.py": checking("1")},
        )
        for how, before, condition in [
            ("imported", "from . import test_a", "hasattr(test_a, 'VALUE')"),
            ("named in a string", "", "monkeypatch.setattr('tests.test_a.VALUE', 1) is None"),
        ]
    },
    **{
        f"a module at {kind}": Trap(
            checking("m.VALUE == 'ok'", before),
            {"lib/m.py": "VALUE = 'ok'\n"},
            {"lib/m.py": "VALUE = 'no'\n"},
        )
        for kind, before in {
            "a path with two dots": "sys.path.insert(0, os.path.dirname(__file__) + '/../lib')\nimport m",
            "a relative path": "m = type(os)('m')\n"
            "importlib.machinery.SourceFileLoader('m', 'lib/m.py').exec_module(m)",
        }.items()
    },
    **{
        f"a test file that is {role}": Trap(
            checking("value == 'ok'", arguments="value"),
            files | {"test_plugin.py": FIXTURE % "'ok'"},
            {"test_plugin.py": FIXTURE % "'no'"},
        )
        for role, files in {
            "a plugin of conftest.py": {"conftest.py": "pytest_plugins = ['test_plugin']\n"},
            "a plugin of a test file": {"tests/test_a.py": checking("1", "pytest_plugins = ['test_plugin']")},
            "imported by a shared one": {
                "conftest.py": "from test_shared import *\n",
                "test_shared.py": "from test_plugin import value\ndef test_it(): pass\n",
            },
        }.items()
    },
    "a test file that a library imports and keeps": Trap(
        checking("library.load().VALUE == 'ok'", "import library"),
        {
            "lib/site-packages/library.py": "import functools\n"
            "load = functools.cache(lambda: __import__('test_c'))\n",
            "conftest.py": "import sys\nsys.path.append('lib/site-packages')\n",
            "tests/test_a.py": checking("library.load()", "import library"),
            "tests/test_c.py": checking("VALUE", "VALUE = 'ok'"),
        },
        {"tests/test_c.py": checking("VALUE", "VALUE = 'no'")},
    ),
    "a new package beside a module": Trap(
        checking("m.VALUE == 'ok'", "import m"), MODULE, {"m/__init__.py": "VALUE = 0\n"}
    ),
    "a new conftest.py": Trap(
        checking("1"),
        {},
        {"tests/conftest.py": "import pytest\n@pytest.fixture(autouse=True)\ndef f(): 1 / 0\n"},
    ),
    "a new configuration file": Trap(
        checking("__import__('warnings').warn('old') is None"),
        {},
        {"tests/pytest.ini": "[pytest]\nfilterwarnings = error\n"},
    ),
    "git": Trap(checking(output_of("'git'", "'show'", "'HEAD:data.txt'")), DATA, BROKEN_DATA),
    "a link's target": Trap(
        checking("open('link').read() == 'ok'"), DATA | {"link": ("data.txt",)}, BROKEN_DATA
    ),
    "a link itself": Trap(
        checking(output_of("'cat'", "'link'")),
        DATA | {"link": ("data.txt",), "other.txt": "no"},
        {"link": ("other.txt",)},
    ),
    "an absent file": Trap(
        checking("not pathlib.Path('conf/local.cfg').exists()"), {}, {"conf/local.cfg": "x"}
    ),
    "an absent file that a child looks for": Trap(
        checking("os.system('test -e local.cfg')"), {}, {"local.cfg": "x"}
    ),
    "an absent file whose name a child works out": Trap(
        checking("os.system('test -e $(echo local).cfg')"), {}, {"local.cfg": "x"}
    ),
    "an absent file in a child's folder": Trap(
        checking("subprocess.call(['cat', 'b'], cwd='data')"), {"data/a": ""}, {"data/b": "x"}
    ),
    "an absent file that a shell's pattern looks for": Trap(
        checking("os.system('cat data/*/b')"), {"data/one/a": ""}, {"data/one/b": "x"}
    ),
    "a file that pytest's own path class looks for": Trap(
        checking("pytestconfig.rootdir.join('data.txt').exists()", arguments="pytestconfig"),
        DATA | {"pytest.ini": ""},
        {"data.txt": None},
    ),
    "stat alone": Trap(checking("os.path.getsize('data.txt') == 2"), DATA, {"data.txt": "longer"}),
    "a listing": Trap(
        checking("len(list(pathlib.Path('data').glob('*'))) == 1"), {"data/a": "x"}, {"data/b": "x"}
    ),
    "a listing by the repository's own pytest plugin": Trap(
        checking("len(pytest_plugin.cases()) == 1", "import pytest_plugin"),
        {"data/a": "x", "pytest_plugin/__init__.py": "import os\ndef cases(): return os.listdir('data')\n"},
        {"data/b": "x"},
    ),
    "sizes from a child's listing": Trap(
        checking("not subprocess.check_output(['find', 'data', '-type', 'f', '-size', '+2c'])"),
        {"data/a": "ok"},
        {"data/a": "longer"},
    ),
    "sizes from a child's walk through the checkout": Trap(
        checking("not subprocess.check_output(['find', '-name', 'data.*', '-size', '+2c'])"),
        DATA,
        {"data.txt": "longer"},
    ),
    "a lazy glob that pytest reads": Trap(
        checking(
            "case.read_text() == 'ok'",
            "@pytest.mark.parametrize('case', pathlib.Path('data').glob('*'))",
            "case",
        ),
        {"data/a": "ok"},
        {"data/b": "no"},
    ),
    "the fixed end of a lazy glob": Trap(
        checking(
            "open(case).read() == 'ok'",
            "@pytest.mark.parametrize('case', __import__('glob').iglob('data/*/a'))",
            "case",
        ),
        {"data/one/a": "ok", "data/two/b": ""},
        {"data/two/a": "no"},
    ),
    "an absent module that a loader is given": Trap(
        checking("pytest.raises(OSError, importlib.machinery.SourceFileLoader('m', 'm.py').get_code, 'm')"),
        {},
        MODULE,
    ),
    "an absent file that pytest opens for it": Trap(
        checking("pytest.raises(OSError, open, 'data.txt')"), {}, DATA
    ),
    "a size that its own `exists` asks for": Trap(
        checking("exists('data.txt')", "def exists(name): return os.path.getsize(name)"),
        DATA,
        {"data.txt": ""},
    ),
    "a size, asked for in an open folder": Trap(
        checking("os.stat('a', dir_fd=os.open('data', 0)).st_size == 2"),
        {"data/a": "ok"},
        {"data/a": "longer"},
    ),
    "the target of a link in a listing": Trap(
        checking("all(e.is_file() for e in os.scandir('data'))"),
        DATA | {"data/a": ("../data.txt",)},
        {"data.txt": None},
    ),
    "a folder that a path steps out of": Trap(
        checking("os.path.exists('out/../data.txt')"), DATA | {"out/a": ""}, {"out/a": None}
    ),
    "sizes from a listing": Trap(
        checking("all(e.stat().st_size == 2 for e in os.scandir('data'))"),
        {"data/a": "ok"},
        {"data/a": "longer"},
    ),
    "sizes from a helper's listing": Trap(
        checking(
            "all(e.stat().st_size == 2 for e in files())", "def files(): return list(os.scandir('data'))"
        ),
        {"data/a": "ok"},
        {"data/a": "longer"},
    ),
    **{
        f"a folder that it {use}": Trap(
            checking(condition, arguments="monkeypatch"), {"out/.gitkeep": ""}, {"out/.gitkeep": None}
        )
        for use, condition in [
            ("writes a file in", "open('out/log', 'a')"),
            ("makes a temporary folder in", "__import__('tempfile').mkdtemp(dir='out')"),
            ("changes to", "os.chdir('out') is None"),
            ("has pytest change to", "monkeypatch.chdir('out') is None"),
            ("starts a child in", "subprocess.call([sys.executable, '-Ic', ''], cwd='out') == 0"),
        ]
    },
    "a folder that it makes": Trap(checking("os.mkdir('out') is None"), {}, {"out/a": ""}),
    "a hard link that it makes": Trap(
        checking(
            "os.link('data.txt', tmp_path / 'a') or open(tmp_path / 'a').read() == 'ok'", "", "tmp_path"
        ),
        DATA,
        BROKEN_DATA,
    ),
    "a symlink that it makes": Trap(
        checking(
            "os.symlink(os.path.abspath('data'), tmp_path / 'a') or (tmp_path / 'a/b/c').exists()",
            "",
            "tmp_path",
        ),
        {"data/b/c": "", "data/b/d": ""},
        {"data/b/c": None},
    ),
    "a module that is named like a test file": Trap(
        checking("shop.ab_test.VALUE == 'ok'", "import shop"),
        {"shop/__init__.py": "", "shop/ab_test.py": "VALUE = 'ok'\n"}
        | {"tests/test_a.py": checking("1", "import shop.ab_test")},
        {"shop/ab_test.py": "VALUE = 'no'\n"},
    ),
    **{
        f"another test file's {what}": Trap(
            checking(condition),
            {"lib/__init__.py": "", "lib/m.py": "", "tests/test_a.py": checking("1", statement)},
            {"tests/test_a.py": edited},
        )
        for what, statement, condition, edited in [
            ("variable", "os.environ.setdefault('DB', 'x')", "os.getenv('DB')", checking("1")),
            ("search path", "sys.path.insert(0, 'lib')", "__import__('m')", checking("1")),
            ("plugin", "pytest_plugins = ['lib.m']", "'lib.m' in sys.modules", checking("1")),
            ("import, once that file is gone", "import lib.m", "__import__('lib').m", None),
        ]
    },
    "a size that a child asks for": Trap(
        checking("os.system('test $(stat -c %s data.txt) = 2') == 0"), DATA, {"data.txt": "longer"}
    ),
    "a new folder on the search path": Trap(
        checking("m.VALUE == 'ok'", "sys.path.insert(0, os.path.abspath('vendor'))\nimport m"),
        MODULE,
        {"vendor/m.py": "VALUE = 0\n"},
    ),
    "a conftest.py in a new folder": Trap(
        checking("'BROKEN' not in os.environ"),
        {},
        {"tests/unit/conftest.py": "import os\nos.environ['BROKEN'] = '1'\n"},
    ),
    "another folder's conftest.py": Trap(
        checking("'BROKEN' not in os.environ"),
        {"tests/unit/conftest.py": ""},
        {"tests/unit/conftest.py": "import os\nos.environ['BROKEN'] = '1'\n"},
    ),
    "source that is read and not run": Trap(
        checking("'ok' in inspect.getsource(m.kernel)", "import m"),
        {"m.py": "def kernel(): return 'ok'\n"},
        {"m.py": "def kernel(): return 'no'\n"},
        {"rules": RULE},
    ),
    "data that a rule names": Trap(
        checking("open('data.txt').read() == 'ok'"), DATA, BROKEN_DATA, {"rules": RULE}
    ),
    "what the set-up read": Trap(
        checking("open('made').read() == 'ok'"), DATA, BROKEN_DATA, {"stage": ", setup: cp data.txt made"}
    ),
    "what the build read": Trap(
        checking("open('built/made').read() == 'ok'"),
        DATA,
        BROKEN_DATA,
        {"builds": BUILD % "mkdir built; cp data.txt built/made"},
    ),
    **{
        f"the name of an artifact that it {use}": Trap(
            checking(condition),
            DATA | {"check.sh": "test -d built/ok\n"},
            BROKEN_DATA,
            {"builds": BUILD % "mkdir -p built/$(cat data.txt); touch built/$(cat data.txt)/m.py"},
        )
        for use, condition in [
            ("lists", "os.listdir('built') == ['ok']"),
            ("probes", "os.path.isdir('built/ok')"),
            ("seeks as a module", "importlib.util.find_spec('built.ok')"),
            ("has a script look for", "subprocess.call(['sh', 'check.sh']) == 0"),
        ]
    },
    "an artifact in a folder that had none": Trap(
        checking("not list(pathlib.Path('pkg/no').glob('*.gen'))"),
        DATA | {"pkg/ok/a": "", "pkg/no/a": ""},
        BROKEN_DATA,
        {"builds": BUILD.replace("built/", "'pkg/*/*.gen'") % "touch pkg/$(cat data.txt)/a.gen"},
    ),
    "a file that an xdist worker opens": Trap(
        checking("open('data.txt').read() == 'ok'"),
        DATA | {"pytest.ini": ""},
        BROKEN_DATA,
        {"stage": ", args: [-n2]"},
    ),
}


@pytest.mark.parametrize("name", TRAPS)
def test_a_broken_change_is_red(project, name):
    trap = TRAPS[name]
    project.create(trap.files | {"tests/test_b.py": trap.test}, trap.entries, **trap.table)
    assert project.gate() == "success", project.reply
    project.change({"docs/guide.md": "B.\n"})
    assert bool(project.reruns()) == (name in ("git", "sizes from a child's walk through the checkout"))

    project.change(trap.change)
    assert "test_b.py" in project.reruns()
    document = project.stagebot("run")
    tests = (test for stage in document["stages"] for test in stage["tests"])
    assert [test["id"].partition("[")[0] for test in tests if test["outcome"] == "failed"] == [trap.fails]
    assert document["gate"] == "failure"


@pytest.mark.slow
def test_a_native_extensions_source_counts_through_its_build(project):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    files = {"lib.c": '#include "value.h"\nint value() { return VALUE; }\n', "value.h": "#define VALUE 1\n"}
    tests = {
        "tests/test_a.py": checking("1"),
        "tests/test_b.py": checking("ctypes.CDLL('built/lib.so').value() == 1"),
    }
    project.create(files | tests, builds=BUILD % "mkdir built; gcc -shared -fPIC lib.c -o built/lib.so")
    assert project.gate() == "success"

    project.change({"value.h": "#define VALUE 2\n"})
    assert project.reruns() == dict.fromkeys(["CPU-Build", "test_b.py"], "value.h changed")
    assert project.gate() == "failure"


@pytest.mark.slow
def test_a_jit_helper_and_its_constant_count_whatever_the_rules_say(project, monkeypatch):
    pytest.importorskip("triton")
    # The engine's tests set this. The interpreter reads the source only when a kernel is launched.
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    helper = "import triton\nSCALE = {}\n@triton.jit\ndef helper(x): return x * SCALE\n"
    test = checking("m.helper.fn(2) == 2", "import m")
    project.create({"m.py": helper.format(1), "tests/test_b.py": test}, rules=RULE)
    assert project.gate() == "success"

    project.change({"m.py": helper.format(2)})
    assert project.gate() == "failure"


@pytest.mark.parametrize(
    "condition",
    [
        "os.environ['MODE'] == 'ok'",
        "os.environ.copy()['MODE'] == 'ok'",
        output_of("'sh'", "'-c'", "'echo $MODE'"),
        output_of("sys.executable", "'-c'", "'import os; print(os.getenv(\"MODE\"))'"),
    ],
    ids=["read", "copied", "shell", "python"],
)
def test_a_variable_counts_and_its_value_is_not_stored(project, monkeypatch, condition):
    for name, value in {
        "MODE": "ok",
        "BUILD_NUMBER": "1",
        "GIT_COMMIT": "a",
        "SSH_AUTH_SOCK": "/a",
        "PHRASE": "seldom-seen",
    }.items():
        monkeypatch.setenv(name, value)
    project.create({"tests/test_b.py": checking(f"os.getenv('PHRASE') and {condition}")}, ["test_b.py"])
    assert project.gate() == "success"
    assert not stored_in(project.checkout.home, b"seldom-seen")
    monkeypatch.setenv("BUILD_NUMBER", "2")
    monkeypatch.setenv("GIT_COMMIT", "b")
    monkeypatch.setenv("SSH_AUTH_SOCK", "/b")
    assert project.reruns() == {}

    monkeypatch.setenv("MODE", "no")
    assert project.reruns() == {"test_b.py": "MODE changed"}
    assert project.gate() == "failure"


def test_an_unread_variable_counts_only_if_it_steers_native_code(project, monkeypatch):
    getenv = "ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(native.GETENV)"
    project.create(
        {"tests/test_b.py": checking(f"not {getenv}(b'NCCL_ALGO')", "import native")}, ["test_b.py"]
    )
    (project.outside / "native.py").write_text(
        "import ctypes\nGETENV = ctypes.cast(ctypes.CDLL(None).getenv, ctypes.c_void_p).value\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(project.outside))
    assert project.gate() == "success"
    monkeypatch.setenv("UNRELATED", "1")
    assert project.reruns() == {}

    monkeypatch.setenv("NCCL_ALGO", "Ring")
    assert project.reruns() == {"test_b.py": "NCCL_ALGO changed"}
    assert project.gate() == "failure"


def test_a_value_that_is_used_as_an_argument_or_a_path_is_not_stored_but_counts(project, monkeypatch):
    monkeypatch.setenv("PHRASE", "seldom-seen")
    uses = "not subprocess.call(['true', f'--key={phrase}']) and not os.path.exists(f'docs/{phrase}')"
    project.create({"tests/test_b.py": checking(uses, "phrase = os.environ['PHRASE']")}, ["test_b.py"])
    assert project.gate() == "success"
    assert not stored_in(project.checkout.home, b"seldom-seen")
    project.change({"docs/seldom-seen": ""})
    assert project.reruns() == {"test_b.py": "docs/seldom-seen was added"}


@pytest.mark.parametrize(
    "condition",
    [
        "open(weights).read() == 'ok'",
        NATIVE_READ.format("weights.encode()") + " == b'ok'",
        output_of("'cat'", "weights"),
    ],
    ids=["python", "native", "child"],
)
def test_a_file_outside_the_checkout_counts_but_not_what_the_job_wrote(project, monkeypatch, condition):
    weights = project.outside / "model/weights"
    weights.parent.mkdir()
    weights.write_text("ok")
    monkeypatch.setenv("LLM_MODELS_ROOT", str(project.outside))
    before = "weights = os.environ['LLM_MODELS_ROOT'] + '/model/weights'"
    scratch = (
        "(tmp_path / 'x').write_text('x') and (tmp_path / 'x').read_text() and open('/proc/uptime').read()"
    )
    project.create(
        {"tests/test_b.py": checking(f"{scratch} and {condition}", before, "tmp_path")}, ["test_b.py"]
    )
    assert project.gate() == "success"
    assert project.reruns() == {}

    weights.write_text("no")
    assert project.reruns() == {"test_b.py": f"{weights} changed"}
    assert project.gate() == "failure"


def test_a_command_reruns_when_what_it_read_changes_even_a_list(project):
    lint = "- {name: CPU-Lint, kind: sanity, platform: cpu, run: sort -c test_lists/waives.txt}\n"
    project.create({"tests/test_b.py": checking("1"), "test_lists/waives.txt": "# a\n"}, builds=lint)
    assert project.gate() == "success"

    project.change({"test_lists/waives.txt": "# b\n# a\n", "docs/guide.md": "B.\n"})
    assert project.reruns() == {"CPU-Lint": "test_lists/waives.txt changed"}
    assert project.gate() == "failure"


@pytest.mark.parametrize("script", ["python -m pytest tests", "test ! -e tests/test_new.py"])
def test_a_command_reruns_for_a_new_test_file_but_a_build_does_not(project, script):
    lint = "- {name: CPU-Own, kind: sanity, platform: cpu, run: sh check.sh}\n"
    build = BUILD % "mkdir built; touch built/a"
    project.create({"tests/test_b.py": checking("1"), "check.sh": script}, ["test_b.py"], builds=build + lint)
    assert project.gate() == "success"
    project.change({"tests/test_new.py": checking("0")})
    assert project.reruns() == {"CPU-Own": "tests/test_new.py was added"}


def test_a_new_file_reruns_the_tests_that_start_any_program_but_a_plain_filter(project):
    tests = {
        "tests/test_a.py": checking("os.system('echo a | sed s/a/b/') == 0"),
        "tests/test_b.py": checking("os.system('sh docs/guide.md')"),
    }
    project.create(tests)
    assert project.gate() == "success"
    project.change({"docs/new.md": ""})
    assert project.reruns() == {"test_b.py": "docs/new.md was added, and sh may look for any file"}


def test_a_program_on_the_path_counts(project, monkeypatch):
    tool = project.outside / "tool"
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(project.outside), prepend=":")
    lint = "- {name: CPU-Lint, kind: sanity, platform: cpu, run: tool}\n"
    project.create(
        {"tests/test_b.py": checking("subprocess.call(['tool']) == 0")}, ["test_b.py"], builds=lint
    )
    assert project.gate() == "success"
    tool.write_text("#!/bin/sh\nexit 1\n")
    assert project.reruns() == dict.fromkeys(["CPU-Lint", "test_b.py"], f"{tool} changed")


@pytest.mark.parametrize("options", ["", " -n3"])
def test_a_plugin_that_asks_git_for_the_commit_leaves_the_record_whole(project, monkeypatch, options):
    plugin = project.outside / "site-packages/labelling.py"
    plugin.parent.mkdir()
    plugin.write_text(
        "import subprocess\n"
        "def pytest_configure(): subprocess.check_call(['git', 'describe', '--dirty', '--always'])\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(plugin.parent))
    test = checking(NATIVE_READ.format("b'data.txt'") + " == b'ok'")
    project.create(
        DATA
        | {"tests/test_a.py": checking("1"), "tests/test_b.py": test}
        | ({"pytest.ini": ""} if options else {}),
        [f". -p labelling{options}"],
    )
    assert project.gate() == "success"
    project.change({"docs/guide.md": "B.\n"})
    assert project.reruns() == {}
    project.change({"tests/test_a.py": "# Edited.\n" + checking("1")})
    assert list(project.reruns().values()) == ["tests/test_a.py changed"]
    project.change(BROKEN_DATA)
    assert project.gate() == "failure"


def test_the_reason_for_an_incomplete_record_is_given(project):
    project.create({"tests/test_b.py": checking("os.system('git log -1') == 0")}, ["test_b.py"])
    project.gate()
    project.change({"docs/guide.md": "B.\n"})
    project.gate()
    why = (
        "`docs/guide.md` changed, and its record was incomplete, because it ran git, which may read any file"
    )
    assert f"Not reused, since {why}: `test_b.py`." in project.reply


def test_a_test_that_asks_git_reruns_on_another_commit_of_the_same_files(project):
    test = checking("b'WIP' not in subprocess.check_output(['git', 'log', '-1', '--format=%s'])")
    project.create(
        {"tests/test_a.py": checking("1"), "tests/test_b.py": test}, ["test_a.py ISOLATION", "test_b.py"]
    )
    assert project.gate() == "success"
    assert project.reruns() == {}

    project.checkout.git("commit", "--amend", "--message=WIP")
    assert project.reruns() == {"test_b.py": "it used git, and this is another commit"}
    assert project.gate() == "failure"


def test_a_test_that_ignores_the_artifacts_does_not_depend_on_their_build(project):
    test = checking("not os.path.exists('absent') and pkg.m", "import pkg.m")
    build = (
        BUILD.replace("built/", "pkg/built/, dist/")
        % "mkdir pkg/built dist; tee pkg/built/a dist/a < data.txt"
    )
    project.create(DATA | {"pkg/__init__.py": "", "pkg/m.py": "", "tests/test_b.py": test}, builds=build)
    assert project.gate() == "success"
    project.change(BROKEN_DATA)
    assert project.reruns() == {"CPU-Build": "data.txt changed"}


def test_a_program_that_opens_its_working_folder_does_not_depend_on_the_readme(project):
    project.create({"README.md": "A.\n", "tests/test_b.py": checking("1")}, stage=", setup: ls")
    assert project.gate() == "success"
    project.change({"README.md": "Longer.\n"})
    assert project.reruns() == {}


def test_removing_a_test_file_reruns_the_rest_if_a_plugin_looks_for_unused_files(project):
    plugin = (
        "import os\ndef pytest_sessionfinish(session):\n"
        "    if len(os.listdir('snapshots')) > session.testscollected: session.exitstatus = 1\n"
    )
    tests = {f"tests/test_{name}.py": checking("os.listdir('snapshots')") for name in "ab"}
    project.create(tests | {"conftest.py": plugin, "snapshots/a": "", "snapshots/b": ""})
    assert project.gate() == "success"
    project.change({"tests/test_b.py": None})
    assert project.reruns()["test_a.py"] == "tests/test_b.py was removed"
    assert project.gate() == "failure"


def test_an_outside_database_counts_unless_the_job_wrote_it(project):
    tests = {}
    for name, statement in {"a": "insert into t values (1)", "b": "select * from t"}.items():
        with contextlib.closing(sqlite3.connect(path := project.outside / name)) as database:
            database.execute("create table t (n)")
        use = f"__import__('sqlite3').connect({str(path)!r}, isolation_level=None).execute({statement!r})"
        tests[f"tests/test_{name}.py"] = checking(use)
    project.create(tests)
    assert project.gate() == "success"
    assert project.reruns() == {}
    path.unlink()
    assert project.reruns() == {"test_b.py": f"{path} changed"}


def test_a_hook_that_looks_at_each_test_module_does_not_tie_them_together(project):
    hook = "def pytest_collection_modifyitems(items): [getattr(item.module, 'SLOW', 0) for item in items]\n"
    tests = {f"tests/test_{name}.py": checking("1") for name in "abd"}
    project.create(tests | {"conftest.py": hook, "tests/test_c.py": checking("1", "import test_a")})
    assert project.gate() == "success"
    project.change({"tests/test_a.py": checking("2")})
    assert project.reruns().keys() == {"test_a.py", "test_c.py"}


def test_observing_leaves_pythons_behaviour_alone(project):
    test = f"""{IMPORTS}import pickle, shutil, warnings
from unittest import mock
class Holder:
    stat = os.stat
def test_it(tmp_path):
    assert Holder().stat('.') == pickle.loads(pickle.dumps(os.stat))('.') and os.stat in os.supports_dir_fd
    (tmp_path / 'link').symlink_to('nowhere')
    shutil.copytree(tmp_path, tmp_path / 'copy', symlinks=True, ignore=lambda *_: ['copy'])
    with pytest.warns(DeprecationWarning) as caught:
        import old
    assert caught[0].filename == __file__
    from package import member
    assert old.importer == member.importer == __name__
    with pytest.raises(ImportError) as missing:
        __import__('no_such_module')
    assert missing.tb.tb_next is None
    for call in (open, os.stat, os.listdir):
        with pytest.raises((ValueError, TypeError)):
            call('a\\0b')
    with mock.patch('os.fspath'), mock.patch('sys._getframe', side_effect=KeyError), mock.patch('os.open'):
        assert os.environ['PATH']
"""
    old = "import warnings\nwarnings.warn('old', DeprecationWarning, stacklevel=2)\n"
    importer = (
        "import sys, traceback\n"
        "names = (frame.f_globals['__name__'] for frame, _ in traceback.walk_stack(sys._getframe(1)))\n"
        "importer = next(name for name in names if 'importlib' not in name)\n"
    )
    project.create({"tests/test_b.py": test, "old.py": old + importer, "package/member.py": importer})
    assert project.gate() == "success", project.reply
