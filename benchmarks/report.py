"""Results as tables, which the terminal and the manual share, and as a chart."""

import json
from pathlib import Path

from scale import CASES
from targets import MOST_SERIAL_SHARE, OURS, Ratio, ratios
from workloads import WORKLOADS

_VERDICTS = {"met": "", "level": ", level", "missed": ", **missed**"}
_COLORS = {"met": "#2a7f62", "level": "#8a8f98", "missed": "#c8553d"}


def table(rows: list[list[str]]) -> str:
    """As reStructuredText, which reads well as it is."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["=" * width for width in widths]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (rule, rows[0], rule, *rows[1:], rule))
    return "\n".join(lines) + "\n"


def rates_table(workload: str, results: dict) -> str:
    mixes = WORKLOADS[workload].files_to_mix is not None
    rows = [["Loader", "Records/s", "Range", "Peak MiB", "Serial share", *["Videos in 64", "First batch, s"] * mixes]]
    for name, one in results.items():
        rows.append(
            [name, f"{one['rate']:,.0f}", f"{one['slowest']:,.0f} to {one['fastest']:,.0f}", f"{one['memory'] >> 20:,}"]
        )
        rows[-1].append(_serial_share(one))
        if mixes:
            rows[-1] += [f"{one['files']:.1f}", f"{one['first_batch']:.1f}"]
    return f"**{workload}**: {WORKLOADS[workload].title}.\n\n{table(rows)}"


def ratios_table(workloads: dict) -> str:
    rows = [["Workload", "Loader", "Against", "Ratio", "Target"]]
    for workload, results in workloads.items():
        for ratio in ratios(results, WORKLOADS[workload].comparisons):
            contender, target = ratio.comparison.contender, ratio.comparison.target
            verdict = "none" if target is None else f"{target:g}{_VERDICTS[ratio.verdict]}"
            rows.append([workload, contender, ratio.rival, f"{ratio.value:.2f}", verdict])
        ours = results.get(OURS, {})
        if "variety" in ours:
            rows.append([workload, "ours, videos in 64 records", "a uniform shuffle", f"{ours['variety']:.2f}", "none"])
        if WORKLOADS[workload].limits_serial_share and "serial_share" in ours:
            missed = _VERDICTS["missed"] if ours["serial_share"] > MOST_SERIAL_SHARE else ""
            verdict = f"at most {MOST_SERIAL_SHARE:.0%}{missed}"
            rows.append([workload, "ours, serial share", "all our CPU time", _serial_share(ours), verdict])
    return table(rows)


def _serial_share(figures: dict) -> str:
    return f"{figures['serial_share']:.1%}" if "serial_share" in figures else "n/a"


def scale_table(scale: dict) -> str:
    rows = [["Case", "Sizes", "Seconds", "Growth", "Peak MiB", "Bytes a file", "Files opened"]]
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
                f"{each:.0f}" if "first batch" in case else "n/a",
                f"{small['opened']:,} and {large['opened']:,}" if "opened" in large else "n/a",
            ]
        )
    return table(rows)


def _bar_label(workload: str, ratio: Ratio) -> str:
    contender = ratio.comparison.contender
    return f"{workload}: {ratio.rival}" if contender == OURS else f"{workload}: {contender} / {ratio.rival}"


def draw_chart(workloads: dict, path: Path) -> None:
    from matplotlib.figure import Figure

    bars = {
        _bar_label(workload, ratio): ratio
        for workload, results in workloads.items()
        for ratio in ratios(results, WORKLOADS[workload].comparisons)
        if ratio.comparison.target
    }
    figure = Figure((10, 0.27 * len(bars) + 1), layout="constrained")
    axes = figure.subplots()
    colors = [_COLORS[ratio.verdict] for ratio in bars.values()]
    targets = [ratio.comparison.target for ratio in bars.values()]
    axes.barh(list(bars), [ratio.value - 1 for ratio in bars.values()], left=1, color=colors)
    axes.plot(targets, list(bars), "k|", markersize=13, label="target (red misses it; gray is level)")
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set(xscale="log", xlabel="Our rate, as a multiple of the other's", ylim=(len(bars) - 0.4, -0.6))
    axes.set_xticks(ticks := [0.1, 0.2, 0.5, 1, 2, 5, 10], map(str, ticks))
    axes.minorticks_off()
    figure.legend(loc="outside upper right")
    figure.savefig(path, dpi=100)


def publish(folder: Path, measured: dict) -> None:
    """Replace these workloads' figures, and keep those of the other workloads that still exist."""
    stored = folder / "results.json"
    results = {**(json.loads(stored.read_text()) if stored.exists() else {}), **measured}
    results = {name: results[name] for name in (*WORKLOADS, "scale") if name in results}
    stored.write_text(json.dumps(results, indent=1) + "\n")
    if "scale" in results:
        (folder / "scale.txt").write_text(scale_table(results["scale"]))
    if workloads := {name: results[name] for name in WORKLOADS if name in results}:
        (folder / "rates.txt").write_text("\n".join(rates_table(*workload) for workload in workloads.items()))
        (folder / "ratios.txt").write_text(ratios_table(workloads))
        draw_chart(workloads, folder / "speed.png")
