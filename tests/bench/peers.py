"""Times every workload through stock GDAL, its peers and the plugin, and prints a Markdown table of seconds.

usage: peers.py BUILD_FOLDER
"""

import sys
from pathlib import Path

from harness import input_folder, measure, with_plugin
from workloads import WORKLOADS

TUNINGS = [
    {"GDAL_CACHEMAX": "4096", option: value}
    for option, value in (("GDAL_NUM_THREADS", "ALL_CPUS"), ("GDAL_FORCE_CACHING", "YES"))
]


def main(build: Path) -> None:
    folder = input_folder(build)
    columns: dict[str, tuple[str, list[dict[str, str]]]] = {
        "Stock GDAL": ("rasterio", [{}]),
        "Tuned GDAL": ("rasterio", TUNINGS),
        "Multidim API": ("multidim", [{}]),
        "h5py": ("h5py", [{}]),
        "tensorstore": ("tensorstore", [{}]),
        "RCACHE": ("rasterio", [with_plugin(build)]),
        "Floor": ("floor", [{}]),
    }
    print("| Workload |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for workload in WORKLOADS:
        cells = []
        for reader, choices in columns.values():
            seconds = [result[0] for settings in choices if (result := measure(workload, reader, folder, settings))]
            cells.append(f"{min(seconds):.3f}" if seconds else "")
        print(f"| {workload} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
