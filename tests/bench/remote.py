"""Times remote reads at 15 ms a request, and gdal_translate with the store. Prints Markdown tables.

usage: remote.py BUILD_FOLDER
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from osgeo import gdal

from harness import ROUNDS, SLOW_SECONDS, input_folder, output_of, run_python, with_plugin
from make_samples import scene, write_cube
from servers import FaultyServer

DELAY_SECONDS = 0.015
READS = {
    "HDF5 cube in 1x150x150 chunks, 120 bands of a window": ('HDF5:"@/thin.nc"://temperature', "(130, 140, 64, 64)", 1),
    "HDF5 cube in 8x100x100 chunks, 96 bands of a window": ('HDF5:"@/deep.nc"://temperature', "(20, 20, 256, 256)", 1),
    "HDF5 cube in 30x100x100 chunks, 30 bands of a window": (
        'HDF5:"@/stack.nc"://temperature',
        "(20, 20, 256, 256)",
        1,
    ),
    "Zarr cube, 30 bands of a window": ('ZARR:"@/stack.zarr":/temperature', "(20, 20, 256, 256)", 1),
    "COG, whole": ("@/cog.tif", "()", 1),
    "COG, 300 reopened windows": ("@/cog.tif", "(step * 977 % 4200, step * 613 % 3700, 256, 256)", 300),
}
PROGRAM = """
gdal.Open("data/cube.nc"), gdal.Open('HDF5:"data/cube.nc"://temperature')  # loads the drivers
start = time.perf_counter()
for step in range({times}):
    gdal.Open(sys.argv[1]).ReadRaster(*{window})
print(time.perf_counter() - start)
"""
POINTS = {
    "COG, 300 points": ("@/cog.tif", 300),
    "TIFF in a zip file, 200 points": ("/vsizip/@/rows.zip/rows.tif", 200),
}
POINTS_PROGRAM = """
import random
random.seed(0)
start = time.perf_counter()
dataset = gdal.Open(sys.argv[1])
for step in range({times}):
    dataset.ReadRaster(random.randrange(dataset.RasterXSize), random.randrange(dataset.RasterYSize), 1, 1)
print(time.perf_counter() - start)
"""


def time_remote_reads(folder: Path, plugin: dict[str, str]) -> None:
    print("| Cold read, with its open | Stock, s | Requests | RCACHE, s | Requests |\n|---|--:|--:|--:|--:|")
    jobs = {label: (name, PROGRAM.format(window=window, times=times)) for label, (name, window, times) in READS.items()}
    jobs |= {label: (name, POINTS_PROGRAM.format(times=times)) for label, (name, times) in POINTS.items()}
    with FaultyServer(folder) as server:
        server.validators = {"Last-Modified"}
        server.before_answer = lambda _: time.sleep(DELAY_SECONDS)
        for label, (name, program) in jobs.items():
            cells = []
            for side in ({}, plugin):
                settings = side | {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "no_proxy": "127.0.0.1"}
                seconds: list[float] = []
                while len(seconds) < 3 and sum(seconds) < SLOW_SECONDS:
                    server.requests.clear()
                    seconds += run_python(program, settings, name.replace("@", server.url))
                cells += [f"{min(seconds):.2f}", str(len(server.requests))]
            print(f"| {label} |", " | ".join(cells), "|", flush=True)


def time_store(folder: Path, plugin: dict[str, str]) -> None:
    print("\n| gdal_translate of a lossless JPEG 2000 scene | Seconds |\n|---|--:|")
    store = folder / "store"
    stored = plugin | {"RCACHE_STORE": str(store)}
    sides = {"Stock": {}, "RCACHE": plugin, "RCACHE, filling the store": stored, "RCACHE, from the store": stored}
    seconds: dict[str, list[float]] = {label: [] for label in sides}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        for _ in range(ROUNDS):
            for label, settings in sides.items():
                start = time.perf_counter()
                output_of(["gdal_translate", folder / "scene.jp2", f"{scratch}/out.tif"], settings)
                seconds[label].append(time.perf_counter() - start)
            shutil.rmtree(store)
    for label, times in seconds.items():
        print(f"| {label} | {min(times):.3f} |")


def main(build: Path) -> None:
    gdal.UseExceptions()
    folder = input_folder(build)
    if not (folder / "scene.jp2").exists():
        write_cube(folder / "thin.nc", (120, 600, 900), (1, 150, 150))
        write_cube(folder / "deep.nc", (96, 600, 900), (8, 100, 100))
        options = "-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100"
        gdal.Translate(str(folder / "scene.jp2"), scene(2200, 2500), options=options)
    if not (folder / "rows.zip").exists():
        gdal.Translate(str(folder / "rows.tif"), scene(2200, 2500))
        shutil.make_archive(str(folder / "rows"), "zip", folder, "rows.tif")
    time_remote_reads(folder, with_plugin(build))
    time_store(folder, with_plugin(build))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
