"""Time and memory at ten times the size, bands and files, and what reopening costs. Prints Markdown tables.

usage: scale.py BUILD_FOLDER
"""

import shutil
import sys
from pathlib import Path

from osgeo import gdal

from harness import run_python, with_plugin
from make_samples import scene, write_cube

READ_ALL = """
from pathlib import Path
memory = lambda field: int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) / 1024
gdal.Open("data/cube.nc")
path = Path(sys.argv[1])
names = list(path.iterdir()) if path.is_dir() else [path]
before, start = memory("VmRSS"), time.perf_counter()
for name in names:
    dataset = gdal.Open(str(name))
    for top in range(0, dataset.RasterYSize, 512):
        dataset.ReadRaster(0, top, dataset.RasterXSize, min(512, dataset.RasterYSize - top))
print(time.perf_counter() - start, memory("VmHWM") - before)
"""
REOPEN = """
opening = reading = 0
for step in range(21):
    start = time.perf_counter()
    dataset = gdal.Open(sys.argv[1])
    opened = time.perf_counter()
    dataset.GetRasterBand(7).ReadRaster(0, 0, 8, 8)
    read = time.perf_counter()
    del dataset
    if step > 0:
        opening, reading = opening + opened - start + time.perf_counter() - read, reading + read - opened
print(opening * 50, reading * 50)
"""
CASES = {
    "TIFF of 50 MB": "rows-3000.tif",
    "TIFF of 500 MB": "rows-30000.tif",
    "netCDF of 4,000 bands": "bands-4000.nc",
    "netCDF of 40,000 bands": "bands-40000.nc",
    "1,000 TIFFs": "files-1000",
    "10,000 TIFFs": "files-10000",
}


def write_inputs(folder: Path) -> None:
    gdal.UseExceptions()
    folder.mkdir()
    image = scene(3000, 2800)
    gdal.Translate(str(folder / "small.tif"), image, options="-srcwin 0 0 200 200 -co COMPRESS=DEFLATE")
    for times in (1, 10):
        options = f"-outsize 100% {times}00% -co COMPRESS=ZSTD -co ZSTD_LEVEL=1 -co PREDICTOR=2 -co TILED=YES"
        gdal.Translate(str(folder / f"rows-{times * 3000}.tif"), image, options=options)
        write_cube(folder / f"bands-{times * 4000}.nc", (times * 4000, 20, 30), (100, 20, 30))
        (many := folder / f"files-{times * 1000}").mkdir()
        for number in range(times * 1000):
            shutil.copy(folder / "small.tif", many / f"{number}.tif")
    gdal.Translate(str(folder / "messages.grb2"), image, options="-of GRIB -outsize 360 180" + " -b 1" * 200)


def main(build: Path) -> None:
    if not (folder := build.resolve() / "scale-data").exists():
        write_inputs(folder)
    sides = [side | {"GDAL_CACHEMAX": "128", "GDAL_MAX_BAND_COUNT": "65536"} for side in ({}, with_plugin(build))]
    print("| Read once, with a 128 MB budget | Stock, s | MiB | RCACHE, s | MiB |\n|---|--:|--:|--:|--:|")
    for label, name in CASES.items():
        results = [min(run_python(READ_ALL, side, folder / name) for _ in range(2)) for side in sides]
        print(f"| {label} |", " | ".join(f"{seconds:.2f} | {memory:.0f}" for seconds, memory in results), "|")
    print("\n| Reopening for one window, ms | Stock: open and close | Read | RCACHE: open and close | Read |")
    print("|---|--:|--:|--:|--:|")
    for label, name in {"netCDF of 4,000 bands": "bands-4000.nc", "GRIB of 200 messages": "messages.grb2"}.items():
        times = [milliseconds for side in sides for milliseconds in run_python(REOPEN, side, folder / name)]
        print(f"| {label} |", " | ".join(f"{milliseconds:.2f}" for milliseconds in times), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
