"""Measures Tymeac against its peers, and prints the results as Markdown.

The exit status tells whether every program ran and passed its checks, never how fast it was.
"""

import argparse
import resource
import sys
from contextlib import nullcontext
from pathlib import Path

from runner import brokers, contenders, report
from runner.grid import GRID
from runner.headline import HEADLINE
from runner.results import Result
from runner.rounds import plan_heats, run_rounds
from runner.row import Row

ROWS = (*HEADLINE, *GRID)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {row.key:30}{row.title}" for row in ROWS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--prefix", type=Path, metavar="DIR", help="where `make install` put Tymeac; for C rows")
    add("--rounds", type=int, metavar="N", help="samples of each figure (default: 5)")
    add("--only", action="append", metavar="SUBSTRING", help="of a row's key or title; may repeat")
    add("--side", choices=["tymeac", "peers"], help="run only this side")
    add("--quick", action="store_true", help="one brief round, to show that the programs work")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 5
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def matches(row: Row, substring: str) -> bool:
    return substring.lower() in f"{row.key} {row.title}".lower()


def token_of(row: Row) -> Row:
    """The peers share their loops, so beyond the headline one stands for them all."""
    field = row.field.against(row.field.peers[0]) if row in GRID else row.field
    return row._replace(field=field, task=row.task.token())


def main() -> int:
    arguments = parse_arguments()
    rows = [row for row in ROWS if any(matches(row, part) for part in arguments.only or [""])]
    if not rows:
        sys.exit("no row matches --only; --help lists them")
    if arguments.quick:
        rows = [token_of(row) for row in rows]
    entries = [
        (row, contender)
        for row in rows
        for contender in row.contenders
        if arguments.side in (None, "tymeac" if contender.is_tymeac else "peers")
    ]
    contenders.build((contender for _, contender in entries), arguments.prefix)

    # Otherwise the crash row would time the writing of core files.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    needs_brokers = any(row.key.startswith("nats") for row in rows)
    with brokers.running() if needs_brokers else nullcontext():
        samples = run_rounds(plan_heats(entries), arguments.rounds)

    results = [Result.of(row, samples) for row in rows]
    print(report.as_markdown(results))
    if arguments.json:
        arguments.json.write_text(report.as_json(results))
    return 0 if all(samples.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
