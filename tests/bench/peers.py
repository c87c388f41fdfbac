"""Times every workload through stock GDAL, its peers and the plugin, prints a Markdown table of seconds, and draws
docs/speedups.png.

usage: peers.py BUILD_FOLDER [WORD...]

With words, it times only the workloads whose names have one, and draws nothing.
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from harness import input_folder, measure, with_plugin
from workloads import WORKLOADS

TUNINGS = [
    {"GDAL_CACHEMAX": "4096", option: value}
    for option, value in (("GDAL_NUM_THREADS", "ALL_CPUS"), ("GDAL_FORCE_CACHING", "YES"))
]


def draw(rows: dict[str, list[str]]) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for column, label, shift in ((0, "over stock GDAL", -0.2), (1, "over tuned GDAL", 0.2)):
        gains = [float(cells[column]) / float(cells[-2]) for cells in rows.values()]
        axes.bar_label(axes.barh([row + shift for row in range(len(rows))], gains, 0.4, label=label), fmt=" %.1fx")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xscale="log", xlim=(1, 200), xlabel="Speed-up of the same rasterio program, on two cores")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(Path(__file__).parents[2] / "docs" / "speedups.png", dpi=90)


def main(build: Path, words: list[str]) -> None:
    folder = input_folder(build)
    columns: dict[str, tuple[str, list[dict[str, str]]]] = {
        "Stock GDAL": ("rasterio", [{}]),
        "Tuned GDAL": ("rasterio", TUNINGS),
        "Stock arrays": ("multidim", [{}]),
        "h5py": ("h5py", [{}]),
        "xarray": ("xarray", [{}]),
        "tensorstore": ("tensorstore", [{}]),
        "RCACHE arrays": ("multidim", [with_plugin(build)]),
        "RCACHE": ("rasterio", [with_plugin(build)]),
        "Floor": ("floor", [{}]),
    }
    print("| Workload |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    rows: dict[str, list[str]] = {}
    for workload in (name for name in WORKLOADS if not words or any(word in name for word in words)):
        cells = rows[workload] = []
        for reader, choices in columns.values():
            seconds = [result[0] for settings in choices if (result := measure(workload, reader, folder, settings))]
            cells.append(f"{min(seconds):.3f}" if seconds else "")
        print(f"| {workload} |", " | ".join(cells), "|", flush=True)
    if not words:
        draw(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
