"""Writes the results as Markdown and as JSON."""

import json
from collections.abc import Sequence

from .contenders import Contender
from .grid import COLUMNS, GRID
from .results import Result
from .targets import AtMost, Unit

DASH, TIMES = "\N{EN DASH}", "\N{MULTIPLICATION SIGN}"
SCALES = {
    Unit.PER_SECOND: ((1e6, " M"), (1e3, " k"), (1, "")),
    Unit.SECONDS: ((1, " s"), (1e-3, " ms"), (1e-6, " µs")),
    Unit.WAKE_UPS: ((1, " wake-ups"),),
    Unit.BYTES: ((1 << 20, " MiB"), (1 << 10, " KiB"), (1, " B")),
}
LEGEND = (
    "Each figure is the median of the rounds, with the lowest and highest in brackets. A ratio "
    "above 1 favours Tymeac.\nCPU is the processor time of the host and all its descendants, per "
    "request (when idle, in all). A ratio in bold misses its goal."
)


def digits(number: float) -> str:
    return f"{number:.3g}" if number < 100 else f"{number:.0f}"


def quantity(value: float, unit: Unit, spread: Sequence[float] = ()) -> str:
    scales = SCALES[unit]
    size, suffix = next((scale for scale in scales if value >= scale[0]), scales[-1])
    text = digits(value / size) + suffix
    if len(set(spread)) > 1:
        text += f" ({DASH.join(digits(end / size) for end in spread)})"
    return text


def figure_cells(result: Result, contender: Contender | None) -> list[str]:
    """The figure, and the processor time."""
    if contender is None or contender not in result.summaries:
        return ["", ""]
    if (summary := result.summaries[contender]) is None:
        return ["**failed**", ""]
    return [
        quantity(summary.median, result.row.task.unit, (summary.lowest, summary.highest)),
        quantity(summary.processor_seconds, Unit.SECONDS),
    ]


def goal_cell(result: Result) -> str:
    target = result.row.goal
    if isinstance(target, AtMost):
        text = f"≤ {quantity(target.limit, result.row.task.unit)}"
    else:
        text = f"{target.speed:g}{TIMES}"
        if target.processor:
            text += f", CPU ≤ {target.processor:g}{TIMES}"
    return text + {True: ": met", False: ": **missed**", None: ""}[result.meets_goal]


def verdict_cells(result: Result) -> list[str]:
    peer, _ = result.best_peer
    return [
        result.row.title,
        *figure_cells(result, result.row.field.tymeac),
        peer.name if peer else "",
        *figure_cells(result, peer),
        f"{digits(result.ratio)}{TIMES}" if result.ratio else "",
        goal_cell(result),
    ]


def table(heading: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    widths = [max(map(len, column)) for column in zip(heading, *body, strict=True)]
    lines = [heading, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def grid_cell(result: Result) -> str:
    if result.ours is None or not result.ratio:
        return figure_cells(result, result.row.field.tymeac)[0]
    unit, ratio = result.row.task.unit, f"{digits(result.ratio)}{TIMES}"
    figure = quantity(result.ours.median, unit) + ("/s" if unit is Unit.PER_SECOND else "")
    return f"{figure}, {ratio if result.meets_goal else f'**{ratio}**'}"


def grid(results: Sequence[Result]) -> str:
    lines: dict[str, dict[str, str]] = {}
    for result in results:
        cells = lines.setdefault(result.row.task.title, dict.fromkeys(COLUMNS, ""))
        cells[next(filter(result.row.key.startswith, COLUMNS))] = grid_cell(result)
    heading = ["work", *(field.title for field in COLUMNS.values())]
    return table(heading, [[title, *cells.values()] for title, cells in lines.items()])


def as_markdown(results: Sequence[Result]) -> str:
    grid_keys = {row.key for row in GRID}
    headline = [verdict_cells(it) for it in results if it.row.key not in grid_keys]
    everyone = [
        [result.row.title, contender.name, *figure_cells(result, contender)]
        for result in results
        for contender in result.summaries
    ]
    sections = [
        table(["work", "contender", "figure", "CPU"], everyone),
        table(["work", "Tymeac", "CPU", "best peer", "figure", "CPU", "ratio", "goal"], headline),
        grid([it for it in results if it.row.key in grid_keys]),
    ]
    return "\n\n".join([*sections, LEGEND])


def as_json(results: Sequence[Result]) -> str:
    rows = {}
    for result in results:
        peer, _ = result.best_peer
        rows[result.row.key] = {
            "title": result.row.title,
            "unit": result.row.task.unit.name.lower(),
            "figures": {
                contender.name: summary._asdict() if summary else None
                for contender, summary in result.summaries.items()
            },
            "best_peer": peer.name if peer else None,
            "ratio": result.ratio,
            "goal_met": result.meets_goal,
        }
    return json.dumps(rows, indent=2) + "\n"
