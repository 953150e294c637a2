"""Checks that the ABI of an installed Tymeac has only grown since its baseline was recorded.

The library's own debug information is Rust's, so abidiff looks at a probe instead: a C library with
the same soname, a pointer of the declared type for each exported function, and the plugin table.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

BASELINE = Path(__file__).with_name("baseline.abi")


def output_of(*command: str | Path, source: str | None = None) -> str:
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def exports(library: Path) -> list[str]:
    return output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()


def describe(prefix: Path) -> str:
    """The ABI in abidw's format, with no paths in it."""
    library = prefix / "lib/libtymeac.so"
    (soname,) = re.findall(r"SONAME\s+(\S+)", output_of("objdump", "--private-headers", library))
    source = [
        "#include <tymeac.h>",
        *(f"__typeof__({name}) *exported_{name};" for name in exports(library)),
        "#include <tymeac_plugin.h>",
        "tymeac_plugin_table plugin_table;",
    ]
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.so")
        # Freestanding, so that no typedef of the C library's gets in.
        flags = ["-g", "-shared", "-ffreestanding", "-nostdlib", f"-Wl,-soname,{soname}"]
        flags += [f"-I{prefix}/include", "-xc", "-"]
        output_of("gcc", *flags, "-o", probe, source="\n".join(source))
        omitted = ["architecture", "comp-dir-path", "corpus-path", "show-locs"]
        options = [f"--no-{what}" for what in omitted]
        return output_of("abidw", *options, "--type-id-style", "hash", probe)


def without_growth(abi: str, baseline: str) -> str:
    """Cuts off what may be added: higher enumerators, and the tail of a struct that has a `size`.

    abidiff's own suppressions would excuse other changes to the same type too.
    """
    new, old = ElementTree.fromstring(abi), ElementTree.fromstring(baseline)
    for enum in new.iter("enum-decl"):
        known = old.findall(f".//enum-decl[@name='{enum.get('name')}']/enumerator")
        highest = max((int(it.attrib["value"]) for it in known), default=0)
        for enumerator in enum.findall("enumerator"):
            if int(enumerator.attrib["value"]) > highest:
                enum.remove(enumerator)
    for struct in new.iter("class-decl"):
        before = old.find(f".//class-decl[@name='{struct.get('name')}']")
        if before is None or before.find("data-member[1]/var-decl[@name='size']") is None:
            continue
        end = int(before.attrib["size-in-bits"])
        for member in struct.findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= end:
                struct.remove(member)
                struct.set("size-in-bits", str(end))
    # abidiff goes by a symbol's size too.
    for symbol in new.iter("elf-symbol"):
        for same in old.findall(f".//elf-symbol[@name='{symbol.get('name')}']"):
            symbol.set("size", same.attrib["size"])
    return ElementTree.tostring(new, encoding="unicode")


def breaks(abi: str, baseline: str) -> str:
    """abidiff's report, or nothing if the ABI has only grown."""
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old.abi"), Path(folder, "new.abi")
        old.write_text(baseline)
        new.write_text(without_growth(abi, baseline))
        # What it calls harmless includes a field that takes over the place of another.
        command = ["abidiff", "--harmless", "--no-added-syms", "--no-default-suppression"]
        result = subprocess.run([*command, old, new], stdout=subprocess.PIPE, text=True)
    return f"{result.stdout}abidiff exited with {result.returncode}" if result.returncode else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--record", action="store_true", help="make this ABI the baseline")
    arguments = parser.parse_args()
    abi = describe(arguments.prefix)
    if arguments.record:
        BASELINE.write_text(abi)
    elif report := breaks(abi, BASELINE.read_text()):
        sys.exit(f"{report}\nThe ABI may only grow.")
    elif abi.count("\n") > BASELINE.read_text().count("\n"):
        print("The ABI has grown. `make abi ARGS=--record` protects what is new.")


if __name__ == "__main__":
    main()
