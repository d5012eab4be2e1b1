"""Draws docs/reference/performance.svg from that page's table of ratios, so that no figure is written twice."""

from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

PAGE = Path(__file__).parents[1] / "docs/reference/performance.md"
MACHINES = ("Ice Lake", "Zen 4")


class Row(NamedTuple):
    work: str
    ratios: list[float]  # for each machine; NaN where it was not measured


def read_rows() -> list[Row]:
    table = PAGE.read_text().partition("| Work | Peer |")[2].partition("\n\n")[0]
    rows = []
    for line in table.splitlines()[2:]:
        work, _, _, *cells = (cell.strip() for cell in line.strip("|").split("|"))
        rows.append(Row(work.replace("`", ""), [float(cell or "nan") for cell in cells]))
    return rows


def main() -> None:
    rows = read_rows()
    places = np.arange(len(rows))
    # Text stays text, and an unchanged table gives an unchanged file.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kernelc", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8.5, 0.33 * len(rows) + 1), layout="constrained")
    for index, machine in enumerate(MACHINES):
        ratios = np.array([row.ratios[index] for row in rows])
        bars = axes.barh(places + 0.4 * index - 0.2, ratios - 1, 0.38, left=1, label=machine)
        axes.bar_label(bars, ["" if np.isnan(ratio) else f"{ratio:g}" for ratio in ratios], padding=2, fontsize=7)
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set_xscale("log")
    ticks = [0.0625, 0.125, 0.25, 0.5, 1, 2, 4]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(places, [row.work for row in rows])
    axes.set(xlim=(0.05, 6), ylim=(len(rows) - 0.4, -0.6), xlabel="The peer's time over kernelc's, on two cores")
    axes.minorticks_off()
    axes.legend(loc="upper right")
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
