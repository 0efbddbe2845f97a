"""Measure every workload beside its peers. Linux only; doc/speed.rst has the method."""

import argparse
import os
import signal
import tempfile
from pathlib import Path

from material import Material
from measure import measure
from report import publish, rates_table, ratios_table, scale_table
from scale import measure_scale
from workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(WORKLOADS)}, scale")
    parser.add_argument("--video", type=Path, help="the source of all material; default: a generated video")
    parser.add_argument("--rounds", type=int, default=5, help="timed passes of each loader; default: 5")
    parser.add_argument("--scale", type=float, default=1.0, help="shrink the workloads by this factor")
    parser.add_argument("--cores", type=int, metavar="N", help="use only this many cores; default: all")
    parser.add_argument("--only", default="", help="only the loaders whose name has one of these: 'ours|bare'")
    parser.add_argument("--keep", type=Path, help="keep the material, about 10 GB, in this folder for later runs")
    parser.add_argument("--publish", type=Path, metavar="FOLDER", help="update the figures there: doc/figures")
    arguments = parser.parse_args()
    chosen = arguments.workloads or [*WORKLOADS, "scale"]
    if unknown := set(chosen) - {*WORKLOADS, "scale"}:
        parser.error(f"there is no workload {', '.join(unknown)}")
    available = sorted(os.sched_getaffinity(0))
    if arguments.cores is not None and not 1 <= arguments.cores <= len(available):
        parser.error(f"--cores must be from 1 to {len(available)}, which is how many this process may use")
    os.sched_setaffinity(0, available[: arguments.cores])
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # End as on Ctrl-C, which wakes and ends the contenders that are stopped between their turns.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve() / (arguments.video or Path("generated")).stem
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["BOB_GENERATOR_INDEX"] = str(folder / "index")  # The user's own index stays as it is.
        run(chosen, Material(folder, arguments.video, arguments.scale), arguments)


def run(chosen: list[str], material: Material, arguments: argparse.Namespace) -> None:
    results = {}
    for name in chosen:
        if name == "scale":
            results[name] = measure_scale(material)
            print(scale_table(results[name]), flush=True)
        else:
            results[name] = measure(name, material, arguments.rounds, arguments.only)
            print(rates_table(name, results[name]), flush=True)
        if arguments.publish:
            publish(arguments.publish, {name: results[name]})
    if workloads := {name: found for name, found in results.items() if name in WORKLOADS}:
        print(ratios_table(workloads))


if __name__ == "__main__":
    main()
