"""Writes the results as Markdown and as JSON."""

import json
from collections.abc import Sequence

from .contenders import Contender
from .results import Result
from .targets import AtMost, Target, Unit

DASH, TIMES = "\N{EN DASH}", "\N{MULTIPLICATION SIGN}"
SCALES = {
    Unit.PER_SECOND: ((1e6, " M"), (1e3, " k"), (1, "")),
    Unit.SECONDS: ((1, " s"), (1e-3, " ms"), (1e-6, " µs")),
    Unit.WAKE_UPS: ((1, " wake-ups"),),
}
LEGEND = (
    "Each figure is the median of the rounds, with the lowest and highest in brackets. A ratio "
    "above 1 favours Tymeac.\nCPU is the processor time of the host and all its descendants, per "
    "request (when idle, in all)."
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


def target_cell(result: Result, target: Target | None) -> str:
    if target is None:
        return ""
    if isinstance(target, AtMost):
        text = f"≤ {quantity(target.limit, result.row.task.unit)}"
    else:
        text = f"{target.speed:g}{TIMES}"
        if target.processor:
            text += f", CPU ≤ {target.processor:g}{TIMES}"
    return text + {True: ": met", False: ": **missed**", None: ""}[result.meets(target)]


def verdict_cells(result: Result) -> list[str]:
    peer, _ = result.best_peer
    return [
        result.row.title,
        *figure_cells(result, result.row.field.tymeac),
        peer.name if peer else "",
        *figure_cells(result, peer),
        f"{digits(result.ratio)}{TIMES}" if result.ratio else "",
        target_cell(result, result.row.first_step),
        target_cell(result, result.row.goal),
    ]


def table(heading: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    widths = [max(map(len, column)) for column in zip(heading, *body, strict=True)]
    lines = [heading, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def as_markdown(results: Sequence[Result]) -> str:
    heading = ["work", "Tymeac", "CPU", "best peer", "figure", "CPU", "ratio", "first step", "goal"]
    sections = [table(heading, [verdict_cells(result) for result in results]), LEGEND]
    peers = [
        [result.row.title, contender.name, *figure_cells(result, contender)]
        for result in results
        for contender in result.summaries
        if not contender.is_tymeac
    ]
    if peers:
        sections.append(table(["work", "peer", "figure", "CPU"], peers))
    return "\n\n".join(sections)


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
            "first_step_met": result.meets(result.row.first_step),
            "goal_met": result.meets(result.row.goal),
        }
    return json.dumps(rows, indent=2) + "\n"
