"""The ABI check itself: it is shown edited copies of the installed headers and exports."""

import re
from pathlib import Path

import pytest
from check_abi import breaks, describe, exports, output_of

PREFIX = Path(__file__).parents[2] / "build/prefix"

# Each edit is a file, a pattern and its replacement.
API, PLUGIN, EXPORTS, SONAME = "tymeac.h", "tymeac_plugin.h", "exports", "soname"
NEW_FUNCTION = [
    (API, r"tymeac_status tymeac_start\(", r"int tymeac_novel(int);\n\g<0>"),
    (EXPORTS, r"^", "tymeac_novel "),
]
NEW_STATUS = (API, r"} tymeac_status;", r"TYMEAC_NOVEL,\g<0>")
NEW_OPTION = (API, r"} tymeac_call_options;", r"int novel;\g<0>")
NEW_ENTRY = (PLUGIN, r"} tymeac_plugin_table;", r"int (*novel_)(int);\g<0>")

GROWTH = {
    "nothing": [],
    "a function": NEW_FUNCTION,
    "a status": [NEW_STATUS],
    "a call option": [NEW_OPTION],
    "a field of a stalled request": [(API, r"} tymeac_stalled_request;", r"int novel;\g<0>")],
    "an entry of the table": [NEW_ENTRY],
    "all at once": [*NEW_FUNCTION, NEW_STATUS, NEW_OPTION, NEW_ENTRY],
    "a parameter's name": [(API, r"int64_t grace_ms", "int64_t patience_ms")],
}

BREAKS = {
    "a function not exported": [(EXPORTS, r"\btymeac_start\b", "")],
    "a parameter's type": [(API, r"int64_t grace_ms", "int32_t grace_ms")],
    "a parameter added": [(API, r"int64_t grace_ms", r"\g<0>, int other")],
    "a return type": [(API, r"void tymeac_free\(", "int tymeac_free(")],
    "a callback's type": [(API, r"\(\*tymeac_close_hook\)\(", r"\g<0>int other, ")],
    "a status renumbered": [(API, r"TYMEAC_FORKED = \d+", "TYMEAC_FORKED = 99")],
    "a status removed": [(API, r"TYMEAC_FORKED = \d+,", "")],
    "a status renamed": [(API, r"TYMEAC_FORKED =", "TYMEAC_OTHER =")],
    "an isolation renumbered": [(API, r"TYMEAC_THREAD = 1", "TYMEAC_THREAD = 0")],
    "a field's type": [(API, r"  int priority;", "float priority;")],
    "a field removed": [(API, r"  void \*tag;", "")],
    "a field renamed": [(API, r"  void \*tag;", "void *other;")],
    "a field inserted": [(API, r"  void \*tag;", r"void *other;\g<0>")],
    "a field in padding": [(API, r"  int priority;", r"\g<0>int other;")],
    "a struct with no size grown": [(API, r"} tymeac_bytes;", r"int other;\g<0>")],
    "an array's length": [(API, r"text\[33\]", "text[34]")],
    "like entries swapped": [(PLUGIN, r"(.*\*pause_;\n)(.*\*resume_;\n)", r"\2\1")],
    "an entry inserted": [(PLUGIN, r".*\*pause_;", r"void *other_;\g<0>")],
    "the last entry removed": [
        (PLUGIN, r"(?s)  __typeof__\(\w+\) \*\w+;\n(} tymeac_plugin_table;).*", r"\1\n#endif")
    ],
    "the soname": [(SONAME, r"\d+", "0")],
}


def edited_abi(prefix, edits):
    files = {name: (PREFIX / "include" / name).read_text() for name in (API, PLUGIN)}
    files |= {EXPORTS: " ".join(exports(PREFIX / "lib/libtymeac.so")), SONAME: "libtymeac.so.1"}
    for name, pattern, replacement in edits:
        files[name], count = re.subn(pattern, replacement, files[name], count=1)
        assert count == 1, pattern
    for folder in ("include", "lib"):
        (prefix / folder).mkdir()
    for name in (API, PLUGIN):
        (prefix / "include" / name).write_text(files[name])
    stubs = "".join(f"char {name};" for name in files[EXPORTS].split())
    flags = ["-shared", "-nostdlib", f"-Wl,-soname,{files[SONAME]}", "-xc", "-"]
    output_of("gcc", *flags, "-o", prefix / "lib/libtymeac.so", source=stubs)
    return describe(prefix)


@pytest.fixture(scope="module")
def baseline():
    return describe(PREFIX)


@pytest.mark.parametrize("change", GROWTH)
def test_growth_passes(change, baseline, tmp_path):
    assert breaks(edited_abi(tmp_path, GROWTH[change]), baseline) == ""


@pytest.mark.parametrize("growth", ["nothing", "all at once"])
@pytest.mark.parametrize("change", BREAKS)
def test_a_break_fails_even_beside_growth(change, growth, baseline, tmp_path):
    report = breaks(edited_abi(tmp_path, BREAKS[change] + GROWTH[growth]), baseline)
    # The lower bits of its status are for its own failures.
    assert report.endswith(("exited with 4", "exited with 12"))
