"""The demo, run as `make demo` runs it: exactly the damaged files fail, from C and from Python."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
OUT = ROOT / "build/demo"
C_NAMES = {
    "BadFileError": "FAILED",
    "RunTimeoutError": "RUN_TIMEOUT",
    "WorkerCrashError": "WORKER_CRASH",
}
COLOURS = {
    "red": (200, 40, 40),
    "green": (40, 160, 60),
    "blue-progressive": (40, 80, 200),
    "grey": (128, 128, 128),
    "orange-cmyk": (192, 128, 32),
}


def run(*command):
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def demo(folder=""):
    settings = [f"PREFIX={ROOT}/build/prefix", f"PYTHON={sys.executable}", f"JPEGS={folder}"]
    result = run("make", "--silent", "--no-print-directory", "-C", ROOT / "demo", *settings)
    assert result.returncode == 0, result.stderr
    return result


def parse(output):
    """One program's outcomes by file: a size and a colour, or the C name of an error."""
    _heading, *lines, summary = output.splitlines()
    outcomes = {}
    for line in lines:
        name, outcome = line[6:].split(": ")[:2]
        assert name not in outcomes
        outcomes[name] = C_NAMES.get(outcome, outcome)
    failed = sum(line.startswith("FAIL") for line in lines)
    counts = f"{len(lines) - failed} decoded and {failed} failed"
    assert re.fullmatch(rf"{counts} in [\d.]+ s: \d+ files/s", summary)
    return outcomes


def agreed_outcomes(result):
    from_c, from_python = map(parse, result.stdout.split("\n\n"))
    assert list(from_c.items()) == list(from_python.items())
    return from_c


def failures(outcomes):
    return {name: outcome for name, outcome in outcomes.items() if "colour" not in outcome}


@pytest.fixture(scope="module")
def generated():
    """The demo's run on its own samples, which also builds it."""
    return demo()


def test_exactly_the_damaged_samples_fail(generated):
    outcomes = agreed_outcomes(generated)
    assert len(outcomes) == 200
    assert failures(outcomes) == {
        "025-damaged-empty.jpg": "WORKER_CRASH",
        "050-damaged-zero-width.jpg": "WORKER_CRASH",
        "075-damaged-scrambled.jpg": "FAILED",
        "100-damaged-html.jpg": "WORKER_CRASH",
        "125-damaged-header-cut.jpg": "WORKER_CRASH",
        "150-damaged-truncated.jpg": "FAILED",
        "175-damaged-endless.jpg": "RUN_TIMEOUT",
        "200-damaged-bad-table.jpg": "WORKER_CRASH",
    }


def test_sound_samples_have_their_size_and_colour(generated):
    for name, outcome in agreed_outcomes(generated).items():
        if "damaged" not in name:
            number, style = int(name[:3]), name[4:-4]
            size, colour = outcome.split(", mean colour #")
            assert size == f"{320 + 2 * number}x{240 + number}"
            assert tuple(bytes.fromhex(colour)) == pytest.approx(COLOURS[style], abs=3)


def test_libjpeg_names_each_file_that_it_exits_on(generated):
    named = re.findall(r"libjpeg exits on (\S+):", generated.stderr)
    outcomes = agreed_outcomes(generated)
    crashed = [name for name, outcome in outcomes.items() if outcome == "WORKER_CRASH"]
    assert sorted(named) == sorted(crashed * 2)
    assert len(named) == len(generated.stderr.splitlines())


def test_an_awkward_folder(generated, tmp_path):
    folder = tmp_path / """Ann's "best" $photos"""
    (folder / "album.jpg").mkdir(parents=True)
    sample = OUT / "samples/001-green.jpg"
    sound = {
        "a b.JPG": "a b.JPG",
        "-café %s.jpeg": "-café %s.jpeg",
        "album.jpg/inner.Jpeg": "album.jpg/inner.Jpeg",
        "line\nbreak\x9b.jpg": "line?break?.jpg",
        os.fsdecode(b"latin\xe9.jpg"): "latin?.jpg",
    }
    for name in sound:
        shutil.copy(sample, folder / name)
    (folder / "link.jpg").symlink_to(sample)
    (folder / "loop").symlink_to(folder)
    (folder / "notes.txt").write_text("not a picture")
    (folder / "empty\x1b[2J.jpg").touch()
    (folder / "cut.jpg").write_bytes(sample.read_bytes()[:-100])
    (folder / "dangling.jpg").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.jpg")

    result = demo(folder)

    outcomes = agreed_outcomes(result)
    damaged = {
        "cut.jpg": "FAILED",
        "dangling.jpg": "FAILED",
        "empty?[2J.jpg": "WORKER_CRASH",
        "pipe.jpg": "FAILED",
    }
    assert failures(outcomes) == damaged
    assert set(outcomes) == {*sound.values(), "link.jpg", *damaged}
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "program", [[OUT / "decode"], [sys.executable, ROOT / "demo/decode.py"]], ids=["c", "python"]
)
@pytest.mark.parametrize(
    ("folder", "complaint"),
    [(".", "no .jpg or .jpeg files"), ("missing", "No such file"), ("notes.txt", "Not a dir")],
)
def test_a_folder_with_nothing_to_decode_is_an_error(
    generated, tmp_path, program, folder, complaint
):
    (tmp_path / "notes.txt").touch()
    result = run(*program, tmp_path / folder)
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr
    assert len(result.stderr.splitlines()) == 1
