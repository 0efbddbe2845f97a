"""Results as tables, which the terminal and the manual share, and as a chart."""

import json
from collections.abc import Iterator
from pathlib import Path

from scale import CASES
from workloads import WORKLOADS, Comparison


def table(rows: list[list[str]]) -> str:
    """As reStructuredText, which reads well as it is."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["=" * width for width in widths]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (rule, rows[0], rule, *rows[1:], rule))
    return "\n".join(lines) + "\n"


def rates_table(workload: str, results: dict) -> str:
    mixes = WORKLOADS[workload].files_to_mix is not None
    rows = [["Loader", "Records/s", "Range", "Peak MiB", *["Videos in 64", "First batch, s"] * mixes]]
    for name, one in results.items():
        rows.append(
            [name, f"{one['rate']:,.0f}", f"{one['slowest']:,.0f} to {one['fastest']:,.0f}", f"{one['memory'] >> 20:,}"]
        )
        rows[-1] += [f"{one['files']:.1f}", f"{one['first_batch']:.1f}"] * mixes
    return f"**{workload}. {WORKLOADS[workload].title}**\n\n{table(rows)}"


def _ratios(workloads: dict) -> Iterator[tuple[str, Comparison, str, float]]:
    for workload, results in workloads.items():
        for comparison in WORKLOADS[workload].comparisons:
            rivals = [name for name in results if comparison.rival in name]
            if rivals and comparison.contender in results:
                best = max(rivals, key=lambda name: results[name]["rate"])
                yield workload, comparison, best, results[comparison.contender]["rate"] / results[best]["rate"]


def ratios_table(workloads: dict) -> str:
    found = [(w, c.contender, rival, ratio, c.target) for w, c, rival, ratio in _ratios(workloads)]
    for workload, results in workloads.items():
        if variety := results.get("ours", {}).get("variety"):
            target = 0.9 if workload == "D" else None
            found.append((workload, "ours, videos in 64 records", "a uniform shuffle", variety, target))
    rows = [["Workload", "Loader", "Against", "Ratio", "Target"]]
    for workload, name, rival, ratio, target in sorted(found, key=lambda row: row[0]):
        verdict = "none" if target is None else f"{target:g}" if ratio >= target else f"{target:g}, **missed**"
        rows.append([workload, name, rival, f"{ratio:.2f}", verdict])
    return table(rows)


def scale_table(scale: dict) -> str:
    rows = [["Case", "Sizes", "Seconds", "Growth", "Peak MiB", "Bytes a file"]]
    for case, (small, large) in scale.items():
        unit = CASES[case][1]
        each = (large["memory"] - small["memory"]) / (large["size"] - small["size"])
        rows.append(
            [
                case,
                f"{small['size']:,} and {large['size']:,} {unit}",
                f"{small['seconds']:.2f} and {large['seconds']:.2f}",
                f"{large['seconds'] / small['seconds']:.1f}",
                f"{small['memory'] >> 20} and {large['memory'] >> 20}",
                f"{each:.0f}" if "listed" in case else "n/a",
            ]
        )
    return table(rows)


def draw_chart(workloads: dict, path: Path) -> None:
    from matplotlib.figure import Figure

    bars = [bar for bar in _ratios(workloads) if bar[1].contender == "ours" and bar[1].target]
    figure = Figure((8, 0.27 * len(bars) + 1), layout="constrained")
    axes = figure.subplots()
    colors = ["#2a7f62" if ratio >= comparison.target else "#c8553d" for _, comparison, _, ratio in bars]
    labels = [f"{workload}: {rival}" for workload, _, rival, _ in bars]
    axes.barh(labels, [ratio - 1 for *_, ratio in bars], left=1, color=colors)
    axes.plot([bar[1].target for bar in bars], labels, "k|", markersize=13, label="target (a red bar misses it)")
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set(xscale="log", xlabel="Our rate, as a multiple of the other's", ylim=(len(bars) - 0.4, -0.6))
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100], map(str, ticks))
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=100)


def publish(folder: Path, measured: dict) -> None:
    """Replace these workloads' figures, and keep the others."""
    stored = folder / "results.json"
    results = {**(json.loads(stored.read_text()) if stored.exists() else {}), **measured}
    stored.write_text(json.dumps(results, indent=1) + "\n")
    if "scale" in results:
        (folder / "scale.txt").write_text(scale_table(results["scale"]))
    if workloads := {name: results[name] for name in WORKLOADS if name in results}:
        (folder / "rates.txt").write_text("\n".join(rates_table(*workload) for workload in workloads.items()))
        (folder / "ratios.txt").write_text(ratios_table(workloads))
        draw_chart(workloads, folder / "speed.png")
