"""Draws the README's chart from headline.txt, which `bin/benchmark headline` writes."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).resolve().parent

# For each group of bars: its title, what the benchmark calls the race and our entry, and the peers.
GROUPS = [
    (
        "A shuffled epoch of a snapshot",
        "warm epoch",
        "snapshot",
        ["Mosaic Streaming", "LitData", "LanceDB", "Hugging Face Datasets"],
    ),
    ("A DataFrame's first shuffled epoch", "first shuffled epoch", "Python", ["Ray Data"]),
    ("A Python batch UDF", "map", "Python", ["Ray Data", "Daft"]),
    ("Decoding and augmenting JPEGs", "augment", "Python", ["DataLoader", "LitData", "SPDL"]),
    ("Files to predictions", "pipeline", "spark-tensor", ["Ray Data", "Daft"]),
    ("Serving with a pandas step", "python", "spark-tensor", ["Ray Serve"]),
]


def speeds(output: str) -> dict[tuple[str, str], float]:
    """Returns the speed of each race's entries. A peer that ran in several ways has its best."""
    found: dict[tuple[str, str], float] = {}
    for line in output.splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if len(cells) > 2 and cells[2][:1].isdigit():
            # The server's table has the race and the entry in cells of their own.
            race, entry = cells[1].split(": ") if ": " in cells[1] else cells[:2]
            key = (race, entry.split(", ")[0] if re.search("worker|LanceDB", entry) else entry)
            found[key] = max(found.get(key, 0), float(cells[2].replace(",", "")))
    return found


def main() -> None:
    speed = speeds((HERE / "headline.txt").read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9})
    figure, panels = plt.subplots(2, 3, figsize=(9.4, 3.3), sharex=True, layout="constrained")
    for panel, (title, race, ours, peers) in zip(panels.flat, GROUPS, strict=True):
        ratios = [speed[race, ours] / speed[race, peer] for peer in peers]
        panel.barh(peers, [ratio - 1 for ratio in ratios], 0.6, left=1, color="#2b72b8")
        for row, ratio in enumerate(ratios):
            panel.text(max(ratio, 1) * 1.1, row, f"{ratio:.1f}\N{MULTIPLICATION SIGN}", va="center")
        panel.axvline(1, color="#444", linewidth=0.8)
        panel.set(xscale="log", xlim=(0.5, 100), ylim=(3.5, -0.5))
        panel.set_title(title, loc="left", fontsize=9, fontweight="bold")
        panel.set_xticks([1, 3, 10, 30], ["1", "3", "10", "30"])
        panel.minorticks_off()
        panel.tick_params(left=False)
        panel.spines[["top", "right", "left"]].set_visible(False)
    figure.supxlabel(
        "spark-tensor's speed as a multiple of each library's, on two cores", fontsize=9
    )
    figure.savefig(HERE.parent / "docs/figures/speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
