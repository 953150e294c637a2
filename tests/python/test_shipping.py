"""How handlers, values and exceptions reach process workers and come back.

What travels depends on how a program was started, so each test is a whole program.
"""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest

PRELUDE = """\
import tymeac

scheduler = tymeac.Scheduler()

def queue(handler, name="work", **options):
    return scheduler.add_queue(name, handler, isolation="process", max_workers=1, **options)

def apply(function, *args):
    return function(*args)

def failure(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error
    raise AssertionError("nothing was raised")
"""


class Project:
    """A directory of user's programs."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def write(self, name: str, source: str) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(source))

    def python(self, *arguments: str) -> str:
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=self.root, capture_output=True, text=True, timeout=60, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def run(self, definitions: str, work: str, style: str = "unguarded") -> str:
        source = program(definitions, work, guarded=style == "guarded")
        if style == "notebook":  # like a notebook's, this main module has no file
            return self.python("-c", source)
        self.write("script.py", source)
        return self.python("script.py")


def program(definitions: str, work: str, *, guarded: bool) -> str:
    work = dedent(work)
    if guarded:
        work = 'if __name__ == "__main__":\n' + indent(work, "    ")
    return PRELUDE + dedent(definitions) + "\n" + work


@pytest.fixture
def project(tmp_path: Path) -> Project:
    return Project(tmp_path)


every_style = pytest.mark.parametrize("style", ["guarded", "unguarded", "notebook"])


# Handlers


@every_style
def test_any_callable_is_a_handler(project: Project, style: str) -> None:
    project.run(
        """
        import functools, operator

        class Scale:
            def __init__(self, factor): self.factor = factor
            def __call__(self, x): return self.factor * x
            def negated(self, x): return -self(x)
            @classmethod
            def triple(cls, x): return cls(3)(x)

        def adder(n):
            return lambda x: x + n

        def doubled(function):
            @functools.wraps(function)
            def wrapper(x): return 2 * function(x)
            return wrapper

        @doubled
        def successor(x, *, step=1): return x + step

        @functools.lru_cache(maxsize=None)
        def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        @functools.singledispatch
        def kind(x): return "other"
        kind.register(int, lambda x: "int")

        def even(n): return n == 0 or odd(n - 1)
        def odd(n): return n != 0 and even(n - 1)
        """,
        """
        handlers = [
            lambda x: x * x, adder(5), functools.partial(operator.sub, 1), Scale(2),
            Scale(2).negated, Scale.triple, hex, successor, fibonacci, kind, even,
        ]
        queues = [queue(handler, f"q{i}") for i, handler in enumerate(handlers)]
        with scheduler:
            assert [each(10) for each in queues] == [handler(10) for handler in handlers]
        """,
        style,
    )


@every_style
def test_a_decorated_handler_can_name_itself(project: Project, style: str) -> None:
    project.run(
        """
        @scheduler.queue(isolation="process", max_workers=1)
        def describe():
            return type(describe).__name__
        """,
        """
        with scheduler:
            assert describe() == "Function"
        """,
        style,
    )


def test_a_decorated_handler_of_a_module_goes_by_name(project: Project) -> None:
    project.write(
        "app.py",
        """
        import os, tymeac
        scheduler = tymeac.Scheduler()
        IMPORTED_BY = os.getpid()

        @scheduler.queue(isolation="process", max_workers=1)
        def importer():
            return IMPORTED_BY
        """,
    )
    project.run("import app, os", "with app.scheduler: assert app.importer() != os.getpid()")


@every_style
def test_nested_code_finds_its_globals_and_submodules(project: Project, style: str) -> None:
    project.run(
        """
        import xml.etree.ElementTree
        SUFFIX, PREFIX = "!", "?"

        def tags(texts):
            class Marks:
                prefix = PREFIX
            parse = lambda text: xml.etree.ElementTree.fromstring(text).tag
            return [Marks.prefix + parse(text) + SUFFIX for text in texts]
        """,
        """
        work = queue(tags)
        with scheduler:
            assert work(["<a/>"]) == ["?a!"]
        """,
        style,
    )


def test_a_worker_has_the_hosts_path_arguments_and_directory(project: Project) -> None:
    project.write("extra/tool.py", "def answer(): return 42")
    project.run(
        """
        import os, sys
        def look():
            import tool
            return tool.answer(), sys.argv, os.getcwd()
        """,
        """
        sys.path.append(os.path.abspath("extra"))
        sys.argv.append("--fast")
        os.chdir("extra")
        work = queue(look)
        with scheduler:
            assert work() == (42, sys.argv, os.getcwd())
        """,
    )


def test_a_module_run_with_dash_m_keeps_its_relative_imports(project: Project) -> None:
    project.write("package/__init__.py", "")
    project.write("package/sibling.py", "NAME = 'sibling'")
    definitions = """
        import threading
        from . import sibling
        LOCK = threading.Lock()
        def name():
            with LOCK:
                return sibling.NAME
        """
    work = "work = queue(name)\nwith scheduler: print(work())"
    project.write("package/tool.py", program(definitions, work, guarded=True))
    assert project.python("-m", "package.tool") == "sibling\n"


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_module_loaded_by_path_goes_by_value(project: Project, is_listed: bool) -> None:
    project.write("plugin.py", "raise AssertionError('another file of the same name')")
    project.write(
        "elsewhere/plugin.py",
        """
        print("loaded")
        class Box:
            def __init__(self, value): self.value = value
        def wrap(value): return Box(value)
        """,
    )
    output = project.run(
        f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("plugin", "elsewhere/plugin.py")
        plugin = importlib.util.module_from_spec(spec)
        if {is_listed}:
            sys.modules["plugin"] = plugin
        spec.loader.exec_module(plugin)
        """,
        """
        direct, indirect = queue(plugin.wrap), queue(lambda x: plugin.wrap(x), "indirect")
        with scheduler:
            assert type(direct(1)) is plugin.Box
            assert type(indirect(1)) is plugin.Box
        """,
    )
    assert output == "loaded\n"


def test_handlers_work_under_pytests_importlib_mode(project: Project) -> None:
    definitions = """
        class Refusal(Exception): pass
        def refuse(): raise Refusal
        def test_it():
            work = queue(refuse)
            with scheduler:
                assert type(failure(work)) is Refusal
        """
    project.write("checks/test_user.py", program(definitions, "", guarded=False))
    project.write("run_tests/run.py", "import pytest; raise SystemExit(pytest.main())")
    assert "1 passed" in project.python("run_tests/run.py", "--import-mode=importlib", "checks")


# The main script


def test_a_script_without_a_guard_is_not_run_again(project: Project) -> None:
    output = project.run(
        "print('started', flush=True)  # if __name__ == '__main__' in a comment is no guard",
        "work = queue(apply)\nwith scheduler: print(work(abs, -1))",
    )
    assert output == "started\n1\n"


def test_a_guarded_script_is_not_imported_unless_needed(project: Project) -> None:
    output = project.run(
        "print('started', flush=True)",
        "work = queue(abs)\nwith scheduler: print(work(-1))",
        "guarded",
    )
    assert output == "started\n1\n"


USES_A_LIBRARY = """
    import ctypes
    LIBC = ctypes.CDLL(None)
    def length(text): return LIBC.strlen(text)
    """


def test_a_guarded_scripts_library_is_the_workers_own(project: Project) -> None:
    project.run(
        USES_A_LIBRARY,
        """
        as_handler, as_argument = queue(length), queue(sorted, "sort")
        with scheduler:
            assert as_handler(b"abc") == 3
            assert as_argument([b"abc", b"z"], key=length) == [b"z", b"abc"]
        """,
        "guarded",
    )


@pytest.mark.parametrize("style", ["unguarded", "notebook"])
@pytest.mark.parametrize("use", ["queue(length)(b'')", "queue(apply)(length, b'')"])
def test_an_unpicklable_global_is_named_with_remedies(
    project: Project, style: str, use: str
) -> None:
    message = project.run(USES_A_LIBRARY, f"print(failure(lambda: {use}))", style)
    assert "'LIBC'" in message
    assert 'if __name__ == "__main__"' in message
    assert "`open`" in message


def test_ctypes_structures_work_without_a_guard(project: Project) -> None:
    project.run(
        """
        import ctypes
        class Pair(ctypes.Structure):
            _fields_ = [("quotient", ctypes.c_int), ("remainder", ctypes.c_int)]
        class Table(ctypes.Structure):
            _fields_ = [("rows", Pair * 2), ("next", ctypes.POINTER(Pair))]

        def divide(a, b):
            div = ctypes.CDLL(None).div
            div.restype = Pair
            return div(a, b), ctypes.sizeof(Table)
        """,
        """
        work = queue(divide)
        with scheduler:
            pair, size = work(7, 2)
        assert (type(pair), pair.quotient, pair.remainder) == (Pair, 3, 1)
        assert size == ctypes.sizeof(Table)
        """,
    )


def test_a_definition_under_the_guard_wins_over_the_imported_one(project: Project) -> None:
    project.run(
        """
        def word(): return "imported"
        class Speaker:
            def say(self): return "imported"
        def speak(): return word(), Speaker().say()
        """,
        """
        def word(): return "guarded"
        class Speaker:
            def say(self): return "guarded"
        work = queue(speak)
        with scheduler:
            assert work() == ("guarded", "guarded")
        """,
        "guarded",
    )


# Globals


@every_style
def test_jobs_see_a_global_set_by_open(project: Project, style: str) -> None:
    project.run(
        """
        CONNECTION, SETTINGS = None, {"mode": None}
        def connect():
            global CONNECTION
            CONNECTION = "connected"
            SETTINGS["mode"] = "fast"
        """,
        """
        work = queue(apply, open=connect)
        with scheduler:
            for _ in range(2):
                assert work(lambda: (CONNECTION, SETTINGS["mode"])) == ("connected", "fast")
        assert (CONNECTION, SETTINGS) == (None, {"mode": None})
        """,
        style,
    )


def test_a_modules_closure_sees_what_open_set_in_that_module(project: Project) -> None:
    project.write(
        "app.py",
        """
        CONNECTION, MODELS, LIMIT = None, {}, 1
        def connect():
            global CONNECTION
            CONNECTION = "connected"
            MODELS["small"] = 1
        def reader():
            return lambda: (CONNECTION, MODELS, LIMIT)
        """,
    )
    project.run(
        "import app",
        """
        app.LIMIT = 2
        work = queue(apply, open=app.connect)
        with scheduler:
            assert work(app.reader()) == ("connected", {"small": 1}, 2)
        """,
    )


@every_style
def test_a_global_is_sent_again_only_when_rebound(project: Project, style: str) -> None:
    project.run(
        """
        COUNT = 0
        def count():
            global COUNT
            COUNT += 1
            return COUNT
        """,
        """
        COUNT = 10
        work = queue(apply)
        with scheduler:
            assert [work(count), work(count)] == [11, 12]
            COUNT = 20
            assert [work(count), work(count)] == [21, 22]
        """,
        style,
    )


@every_style
def test_a_rebound_class_attribute_follows(project: Project, style: str) -> None:
    project.run(
        """
        class Settings:
            rate = 1
        def rate(): return Settings.rate
        """,
        """
        Settings.rate = 2
        work = queue(apply)
        with scheduler:
            assert work(rate) == 2
            Settings.rate = 3
            assert work(rate) == 3
        """,
        style,
    )


@every_style
def test_a_handler_is_captured_when_its_queue_starts(project: Project, style: str) -> None:
    project.run(
        """
        ITEMS = []
        def items(): return ITEMS
        """,
        """
        work = queue(items)
        ITEMS.append(1)
        with scheduler:
            assert work() == [1]
            ITEMS.append(2)
            assert work() == [1]
        with scheduler:
            assert work() == [1, 2]
        """,
        style,
    )


@every_style
def test_a_closure_arrives_as_it_is_at_that_moment(project: Project, style: str) -> None:
    project.run(
        """
        def main():
            work, seen = queue(apply), []
            def total(): return sum(seen)
            with scheduler:
                for n in (1, 2, 3):
                    seen.append(n)
                    assert work(total) == sum(seen)
        """,
        "main()",
        style,
    )


def test_open_and_handler_share_their_closure(project: Project) -> None:
    project.run(
        """
        def main():
            connection = None
            def connect():
                nonlocal connection
                connection = "connected"
                return "state"
            work = queue(lambda: (connection, tymeac.job().state), open=connect)
            with scheduler:
                assert work() == ("connected", "state")
        """,
        "main()",
    )


@every_style
def test_sentinels_keep_their_identity(project: Project, style: str) -> None:
    project.run(
        """
        class Unset: pass
        MISSING, UNSET = object(), Unset()
        TABLE = {"key": MISSING}
        def check(a=MISSING, *, b=UNSET):
            return a is MISSING, b is UNSET, TABLE["key"] is MISSING
        """,
        """
        work = queue(apply)
        with scheduler:
            for _ in range(2):
                assert work(check) == (True, True, True)
                assert work(lambda a=MISSING: a is MISSING)
        """,
        style,
    )


@every_style
def test_workers_have_their_own_random_seeds(project: Project, style: str) -> None:
    project.run(
        """
        import random, numpy
        from random import randint
        from numpy.random import rand
        random.seed(0)
        numpy.random.seed(0)
        def draw(_): return random.random(), numpy.random.rand(), randint(0, 2**60), rand()
        """,
        """
        handlers = [queue(draw, name) for name in "ab"]
        others = [queue(max, name) for name in "cd"]  # these meet the script only in a job
        class Draw:
            def __reduce__(self): return draw, (0,)
        with scheduler:
            draws = [each(0) for each in handlers] + [each([Draw()]) for each in others]
        assert all(len(set(column)) == 4 for column in zip(*draws)), draws
        """,
        style,
    )


# Values


@every_style
def test_instances_come_back_as_the_very_same_classes(project: Project, style: str) -> None:
    project.run(
        """
        import abc, collections, dataclasses, enum, functools, typing
        T = typing.TypeVar("T")
        Id = typing.NewType("Id", int)

        @dataclasses.dataclass(frozen=True, slots=True)
        class Point:
            x: Id
            tags: list = dataclasses.field(default_factory=list)

        class Planet(enum.Enum):
            EARTH = (6.0, 2.0)
            HOME = (6.0, 2.0)
            def __init__(self, mass, radius): self.density = mass / radius

        class Access(enum.IntFlag):
            READ = 1
            WRITE = 2

        Pair = collections.namedtuple("Pair", "a b")

        class Row(typing.NamedTuple):
            key: int
            note: str = "none"

        class Options(typing.TypedDict):
            size: int

        class Shape(abc.ABC, typing.Generic[T]):
            @abc.abstractmethod
            def area(self): return 0

        class Square(Shape[int]):
            def area(self): return super().area() + 4
            @functools.cached_property
            def side(self): return 2
            def __eq__(self, other): return type(other) is Square

        def make():
            assert Planet.HOME.density == 3 and Square().area() == Square().side ** 2
            assert type(failure(Shape)) is TypeError
            point = dataclasses.replace(Point(0), x=1)
            return [point, Planet.EARTH, Access(3), Pair(1, 2), Row(1), Options(size=1), Square()]

        def matches(values):
            return values == make() and list(map(type, values)) == list(map(type, make()))
        """,
        """
        work = queue(apply)
        with scheduler:
            assert work(matches, make())
            assert matches(work(make))
            assert work(lambda: make) is make
            assert work(lambda x: x, Options) is Options
        """,
        style,
    )


@every_style
def test_what_comes_back_changes_nothing_in_the_host(project: Project, style: str) -> None:
    project.run(
        """
        WHERE = "host"
        class Thing:
            owner = "host"
            def where(self): return WHERE
        def meddle():
            global WHERE
            WHERE = Thing.owner = "worker"
            return Thing(), lambda: WHERE
        """,
        """
        work, method = queue(meddle), Thing.where
        with scheduler:
            thing, function = work()
        assert Thing.where is method
        assert (WHERE, Thing.owner, thing.where(), function()) == ("host",) * 4
        """,
        style,
    )


@every_style
def test_a_global_instance_is_loaded_after_what_it_needs(project: Project, style: str) -> None:
    project.run(
        """
        class Node:
            kinds = {}
            def __init_subclass__(cls, *, label): Node.kinds[label] = cls
            def __init__(self): self.size = 1
            def __setstate__(self, state): self.size = restored(state["size"])
            def is_root(self): return self is ROOT
        class Leaf(Node, label="leaf"): pass
        ROOT = Leaf()
        def restored(size): return size
        def look(): return Leaf.is_root(ROOT), ROOT.size, Node.kinds
        """,
        """
        work = queue(look)
        with scheduler:
            assert work() == (True, 1, {"leaf": Leaf})
        """,
        style,
    )


def test_classes_made_for_each_request_are_not_kept(project: Project) -> None:
    project.run(
        """
        import collections, gc
        def make():
            class Passing(collections.namedtuple("Passing", "x")):
                def __repr__(self): return super().__repr__()
            return Passing(1)
        def alive():
            for _ in range(4):
                gc.collect()
            return sum(cls.__name__ == "Passing" for cls in tuple.__subclasses__())
        """,
        """
        work = queue(apply)
        with scheduler:
            for _ in range(100):
                assert work(make).x == work(lambda value: value.x, make()) == 1
            assert alive() < 10 and work(alive) < 10
        """,
    )


def test_arrays_beside_a_lambda_arrive_writable(project: Project) -> None:
    project.run(
        "import numpy",
        """
        array = numpy.zeros(100_000)
        array.flags.writeable = False
        work = queue(apply)
        with scheduler:
            assert work(lambda a: a.flags.writeable, array)
        """,
    )


def test_many_threads_may_send_at_once(project: Project) -> None:
    project.run(
        """
        import concurrent.futures, dataclasses, sys
        sys.setswitchinterval(1e-5)
        @dataclasses.dataclass
        class Item:
            n: int
            def next(self): return Item(self.n + 1)
        """,
        """
        work = queue(lambda item: item.next())
        with scheduler, concurrent.futures.ThreadPoolExecutor(8) as threads:
            results = list(threads.map(work, map(Item, range(400))))
        assert results == [Item(n + 1) for n in range(400)]
        """,
    )


# Exceptions


@every_style
def test_an_exception_keeps_its_type_attributes_and_chain(project: Project, style: str) -> None:
    project.run(
        """
        class Refusal(Exception):
            def __init__(self, code, *, reason):
                super().__init__(f"refused with {code}")
                self.code, self.reason = code, reason

        def refuse():
            try:
                try:
                    {}["key"]
                except KeyError:
                    open("absent")
            except OSError as cause:
                error = Refusal(7, reason="closed")
                error.__notes__ = ["a note"]
                raise error from cause
        """,
        """
        work = queue(refuse)
        with scheduler:
            error = failure(work)
        assert type(error) is Refusal and str(error) == "refused with 7"
        assert (error.code, error.reason, error.__notes__[0]) == (7, "closed", "a note")
        cause = error.__cause__
        assert (type(cause), cause.errno, cause.filename) == (FileNotFoundError, 2, "absent")
        assert type(cause.__context__) is KeyError and cause.__context__.__traceback__
        """,
        style,
    )


def test_a_printed_traceback_shows_the_workers_frames(project: Project) -> None:
    output = project.run(
        """
        import traceback
        def inner(): return 1 / 0
        def outer(): return inner()
        """,
        """
        work = queue(outer)
        with scheduler:
            print("".join(traceback.format_exception(failure(work))))
        """,
    )
    assert output.index("in outer") < output.index("in inner") < output.index("return 1 / 0")


def test_runaway_recursion_arrives_with_its_traceback(project: Project) -> None:
    project.run(
        "import traceback\ndef dive(): dive()",
        """
        work = queue(dive)
        with scheduler:
            error = failure(work)
        assert type(error) is RecursionError
        assert len(traceback.extract_tb(error.__traceback__)) > 900
        """,
    )


@pytest.mark.parametrize(
    ("cargo", "stage"), [("threading.Lock()", "be pickled"), ("Unreadable()", "be unpickled")]
)
def test_an_exception_that_cannot_travel_gets_a_stand_in(
    project: Project, cargo: str, stage: str
) -> None:
    output = project.run(
        f"""
        import threading, traceback
        class Awkward(Exception): pass
        class Unreadable:
            def __reduce__(self): return int, ("not a number",)
        def fail():
            error = Awkward("out of luck")
            error.cargo = {cargo}
            raise error from KeyError("the cause")
        """,
        """
        work = queue(fail)
        with scheduler:
            print("".join(traceback.format_exception(failure(work))))
        """,
    )
    for part in ("Awkward: out of luck", f"could not {stage}", "in fail", "KeyError: 'the cause'"):
        assert part in output


@pytest.mark.skipif(sys.version_info < (3, 11), reason="exception groups are new in 3.11")
def test_one_awkward_member_does_not_spoil_a_group(project: Project) -> None:
    project.run(
        """
        import threading
        def fail():
            raise ExceptionGroup("several", [failure(int, "x"), ValueError(threading.Lock())])
        """,
        """
        work = queue(fail)
        with scheduler:
            group = failure(work)
        sound, awkward = group.exceptions
        assert group.message == "several" and type(sound) is ValueError and sound.__traceback__
        assert "could not be pickled" in str(awkward)
        """,
    )
