"""Draws the headline rows of a `run.py --json` file as a chart of ratios."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot, ticker

from runner.headline import HEADLINE
from runner.report import TIMES, digits
from runner.targets import Times

MET, MISSED = "#2a7ab0", "#d0782a"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    goals = {row.key: row.goal.speed for row in HEADLINE if isinstance(row.goal, Times)}
    rows = [results[key] for key in goals]
    titles, ratios = [row["title"] for row in rows], [row["ratio"] for row in rows]

    pyplot.rcParams.update({"font.size": 9, "svg.fonttype": "none"})
    figure, axes = pyplot.subplots(figsize=(10, len(rows) / 4.5 + 1), layout="constrained")
    colours = [MET if row["goal_met"] else MISSED for row in rows]
    axes.barh(titles, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.scatter(list(goals.values()), titles, marker="|", color="black", label="goal", zorder=3)
    figures = axes.secondary_yaxis("right")
    figures.set_ticks(range(len(rows)), [digits(ratio) + TIMES for ratio in ratios])
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.3, 300), ylim=(len(rows) - 0.3, -0.7))
    axes.set_title("Times as fast as the best peer (orange misses its goal)")
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}" + TIMES))
    axes.legend(loc="lower right")
    figure.savefig(arguments.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
