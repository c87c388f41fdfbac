"""Compares the report's estimate of the time saved with what is measured, and prints a Markdown table.

usage: estimates.py BUILD_FOLDER
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from harness import ROUNDS, SLOW_SECONDS, input_folder, run_python, with_plugin

START = """
import multiprocessing, random
from concurrent.futures import ThreadPoolExecutor
folder = sys.argv[1]
def window(name, seed, side, bands=None):
    dataset, dice = gdal.Open(f"{folder}/{name}"), random.Random(seed)
    left, top = dice.randrange(dataset.RasterXSize - side), dice.randrange(dataset.RasterYSize - side)
    return len(dataset.ReadRaster(left, top, side, side, band_list=bands))
def patch(seed):
    return window("cog.tif", seed, 128)
start = time.perf_counter()
"""
JOBS = {
    "netCDF cube, 12 maps": "cube = gdal.Open(folder + '/cube.nc')\n"
    "for band in range(1, 13): cube.GetRasterBand(band).ReadRaster()",
    "netCDF grid, whole": "gdal.Open(folder + '/grid.nc').ReadRaster()",
    "COG, reopened windows on 4 threads": "list(ThreadPoolExecutor(4).map(patch, range(1000)))",
    "COG, patches in 2 forked workers": "multiprocessing.get_context('fork').Pool(2).map(patch, range(1000))",
    "GeoPackage, reopened views": "for seed in range(100): window('tiles.gpkg', seed, 900)",
    "Zarr cube, chips of single bands": "cube = gdal.Open(f'ZARR:\"{folder}/stack.zarr\":/temperature')\n"
    "for n in range(1500): cube.GetRasterBand(n % 30 + 1).ReadRaster(n * 37 % 800, n * 91 % 700, 48, 48)",
    "LZW strips, row by row": "image = gdal.Open(folder + '/strips.tif')\n"
    "for row in range(8000): image.ReadRaster(0, row % 4000, 4500, 1)",
    "Uncompressed TIFF, reopened windows": "for seed in range(1000): window('raw.tif', seed, 256)",
}


def seconds_of(job: str, folder: Path, settings: dict[str, str]) -> float:
    times: list[float] = []
    while len(times) < ROUNDS and not (times and times[0] > SLOW_SECONDS):
        times += run_python(f"{START}{job}\nprint(time.perf_counter() - start)", settings, folder)
    return min(times)


def main(build: Path) -> None:
    folder = input_folder(build)
    print("| Job | Stock, s | Saved, s | Estimate, s |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        for name, job in JOBS.items():
            stock = seconds_of(job, folder, {})
            saved = stock - seconds_of(job, folder, with_plugin(build) | {"RCACHE_REPORT": os.fspath(report)})
            estimate = json.loads(report.read_text())["summary"]["estimated_saved_seconds"]
            print(f"| {name} | {stock:.2f} | {saved:.2f} | {estimate:.2f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
