"""Plots time and peak memory against the budget, beside stock GDAL, into docs/budgets.png.

usage: budgets.py BUILD_FOLDER
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from harness import input_folder, measure, with_plugin

PERCENTS = [5, 12, 25, 50, 75, 100, 125, 200]
WORKING_SET_MIB = {
    "netCDF cube, 32 maps": 32 * 600 * 1200 * 4 / 2**20,
    "LZW strips, 6 passes": 3 * 4000 * 4500 * 2 / 2**20,
}


def main(build: Path) -> None:
    folder = input_folder(build)
    figure = Figure(figsize=(9, 6), layout="constrained")
    for (timing, memory), (workload, size) in zip(
        figure.subplots(2, 2, sharex=True).T, WORKING_SET_MIB.items(), strict=True
    ):
        budgets = [round(size * percent / 100) for percent in PERCENTS]
        for label, settings in (("Stock GDAL", {}), ("RCACHE", with_plugin(build))):
            runs = [measure(workload, "rasterio", folder, settings | {"GDAL_CACHEMAX": str(mib)}) for mib in budgets]
            seconds, growth = zip(*filter(None, runs), strict=True)
            print(
                f"{workload}, {label}:",
                *(f"{b} MiB {s:.2f} s +{g:.0f} MiB;" for b, s, g in zip(budgets, seconds, growth, strict=True)),
            )
            timing.plot(PERCENTS, seconds, "o-", label=label)
            memory.plot(PERCENTS, growth, "o-", label=label)
        memory.plot(PERCENTS, [1.1 * mib + 32 for mib in budgets], ":", color="gray", label="1.1 x budget + 32 MiB")
        timing.set(title=f"{workload} ({size:.0f} MiB)", ylabel="Seconds", yscale="log")
        memory.set(xlabel="Budget, % of the working set", ylabel="Peak growth of memory, MiB", ylim=0)
        memory.legend()
    figure.savefig(Path(__file__).parents[2] / "docs" / "budgets.png", dpi=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
