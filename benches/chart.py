"""Draws the chart of docs/performance.md from its tables, which put the fastest peer first."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
SECTIONS = ("Commands", "Calls in Python")
TICKS = (0.5, 1, 2, 5, 10, 20, 50)


def ratios(page: str, section: str) -> dict[str, float]:
    lines = page.partition(f"## {section}\n")[2].partition("\n## ")[0].splitlines()
    rows = [line.replace("`", "").split("|")[1:] for line in lines if line.startswith("|")][2:]
    cells = ([cell.strip(" *") for cell in row] for row in rows)
    return {f"{job} · {peer}": float(ratio) for job, _, _, peer, _, ratio, *_ in cells if job}


def draw() -> None:
    page = (DOCS / "performance.md").read_text()
    groups = [ratios(page, section) for section in SECTIONS]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panels = plt.subplots(
        len(groups),
        sharex=True,
        height_ratios=list(map(len, groups)),
        figsize=(8.5, 7),
        layout="constrained",
    )
    for axes, section, group in zip(panels, SECTIONS, groups, strict=True):
        bars = axes.barh(list(group), [ratio - 1 for ratio in group.values()], left=1)
        axes.bar_label(bars, [f"{ratio:g}" for ratio in group.values()], padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=section, xscale="log", xlim=(TICKS[0], 90), ylim=(len(group) - 0.4, -0.6))
        axes.set_xticks(TICKS, map(str, TICKS))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Times faster than the fastest peer")
    figure.savefig(DOCS / "ratios.svg", metadata={"Date": None})


if __name__ == "__main__":
    draw()
