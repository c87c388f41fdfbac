"""Times everyday jobs on every wrapped format without and with the plugin, and prints Markdown tables of speed-ups.

usage: wide.py BUILD_FOLDER [WORD...]   (only the cells whose size, format and job hold every word)
"""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rioxarray
from osgeo import gdal

from harness import with_plugin
from make_samples import scene, write_cube

Timer = Callable[[str, str], float]  # of a job and a name

SIZES = {"small": (310, 420), "large": (2300, 2900)}
GOAL = 0.95
# The fewest seconds and rounds: for each cell, and for the rerun of one that is under the goal.
FIRST_RUN, RERUN = (0.3, 2), (2.5, 8)
IMAGES = {
    "COG, zstd": ("a.tif", "-of COG -co COMPRESS=ZSTD"),
    "TIFF, LZW strips": ("b.tif", "-co COMPRESS=LZW"),
    "TIFF, JPEG": ("c.tif", "-co COMPRESS=JPEG -co TILED=YES"),
    "TIFF, uncompressed": ("d.tif", ""),
    "HDF4": ("a.hdf", "-of HDF4Image -b 1"),
    "Zarr": ("a.zarr", "-of Zarr -b 1 -co COMPRESS=ZLIB"),
    "GRIB": ("a.grb2", "-of GRIB -outsize 60% 60% -co DATA_ENCODING=COMPLEX_PACKING"),
    "JPEG 2000": ("a.jp2", "-of JP2OpenJPEG"),
    "PNG": ("a.png", ""),
    "JPEG": ("a.jpg", ""),
    "WebP": ("a.webp", "-of WEBP"),
    "HFA": ("a.img", "-of HFA -co COMPRESSED=YES"),
}
NAMES = {"netCDF": "@/a.nc", "HDF5": 'HDF5:"@/a.nc"://temperature'}
NAMES |= {label: f"@/{name}" for label, (name, _) in IMAGES.items()} | {"VRT of 500 TIFFs": "@/mosaic.vrt"}
COMMANDS = {
    "info -stats": "gdalinfo -stats IN",
    "translate": "gdal_translate IN OUT",
    "-outsize": "gdal_translate -outsize 30% 30% -r average IN OUT",
    "to COG": "gdal_translate -of COG -co COMPRESS=NONE IN OUT",
    "warp": "gdalwarp -overwrite -to SRC_METHOD=NO_GEOTRANSFORM -to DST_METHOD=NO_GEOTRANSFORM -tr 1.3 1.3 IN OUT",
    "location": "gdallocationinfo IN 200 150",
}


def sample(source: Any) -> object:
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(source.height, size=200), rng.integers(source.width, size=200)
    return list(source.sample(zip(*rasterio.transform.xy(source.transform, rows, columns), strict=True)))


CALLS: dict[str, Callable[[Any], object]] = {
    "read": lambda source: source.read(),
    "out_shape": lambda source: source.read(out_shape=(source.count, source.height // 5, source.width // 5)),
    "masked": lambda source: source.read(masked=True),
    "sample": sample,
    "blocks": lambda source: sum(source.read(window=window).size for _, window in source.block_windows(1)),
    "rioxarray": lambda source: rioxarray.open_rasterio(source.name, chunks=(1, 1024, 1024), lock=False).compute(),  # type: ignore[union-attr]
}


def write_inputs(folder: Path, rows: int, columns: int) -> None:
    folder.mkdir(parents=True)
    image = scene(rows, columns, 3, gdal.GDT_Byte)
    for name, options in IMAGES.values():
        gdal.Translate(str(folder / name), image, options=options)
    write_cube(folder / "a.nc", (6, rows // 2 + 10, columns // 2), (3, 160, 190))
    height, width = rows // 20, columns // 25
    pieces = [str(folder / f"piece{number}.tif") for number in range(500)]
    for number, piece in enumerate(pieces):
        window = [number % 25 * width, number // 25 * height, width, height]
        gdal.Translate(piece, image, srcWin=window, creationOptions=["COMPRESS=DEFLATE"])
    gdal.BuildVRT(str(folder / "mosaic.vrt"), pieces)


def serve() -> None:
    """Times the rasterio calls that arrive on standard input, each as the first on its file."""
    import rcache

    with rasterio.Env():
        for line in sys.stdin:
            job, name = json.loads(line)
            if gdal.GetDriverByName("RCACHE"):
                rcache.clear()
            ctypes.CDLL(None).malloc_trim(0)  # as clear() does, so that both sides start with fresh memory
            start = time.perf_counter()
            with rasterio.open(name) as source:
                CALLS[job](source)
            print(time.perf_counter() - start, flush=True)


def timers(settings: dict[str, str], output: Path) -> Timer:
    environment = os.environ | settings
    environment["PYTHONPATH"] += os.pathsep + "driver/python"
    command = [sys.executable, "-Wignore", __file__, "--serve"]
    server = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def seconds(job: str, name: str) -> float:
        if job in CALLS:
            assert server.stdin and server.stdout
            print(json.dumps([job, name]), file=server.stdin, flush=True)
            return float(server.stdout.readline())
        words = [{"IN": name, "OUT": str(output)}.get(word, word) for word in COMMANDS[job].split()]
        start = time.perf_counter()
        # Without that, statistics would be saved and found again.
        subprocess.run(words, env=environment | {"GDAL_PAM_ENABLED": "NO"}, check=True, capture_output=True)
        return time.perf_counter() - start

    return seconds


def speed_up(sides: list[Timer], job: str, name: str, effort: tuple[float, int]) -> tuple[float, float]:
    """Also gives stock's seconds. The sides take turns to go first, since a run can leave fresh memory for the next."""
    times: list[list[float]] = [[], []]
    end = time.perf_counter() + effort[0]
    while time.perf_counter() < end or len(times[0]) < effort[1]:
        for side in (1, 0) if len(times[0]) % 2 else (0, 1):
            times[side].append(sides[side](job, name))
    stock, plugin = map(min, times)
    return stock / plugin, stock


def main(build: Path, words: list[str]) -> None:
    gdal.UseExceptions()
    jobs = [*COMMANDS, *CALLS]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        sides = [timers(settings, Path(scratch, "out.tif")) for settings in ({}, with_plugin(build))]
        for size, shape in SIZES.items():
            if not (folder := build.resolve() / "wide-data" / size).exists():
                write_inputs(folder, *shape)
            print(f"\n| {size.capitalize()} |", " | ".join(jobs), "|\n|---|" + "--:|" * len(jobs))
            for label, name in NAMES.items():
                cells = dict.fromkeys(jobs, "")
                for job in (job for job in jobs if all(word in f"{size} {label} {job}" for word in words)):
                    path = name.replace("@", str(folder))
                    ratio, stock = speed_up(sides, job, path, RERUN if words else FIRST_RUN)
                    if ratio < GOAL and not words:
                        ratio, stock = speed_up(sides, job, path, RERUN)
                    cells[job] = f"{ratio:.2f}" + (f" ({stock * 1e3:.1f} ms)" if words else "")
                if any(cells.values()):
                    print(f"| {label} |", " | ".join(cells.values()), "|", flush=True)


if __name__ == "__main__":
    serve() if sys.argv[1] == "--serve" else main(Path(sys.argv[1]), sys.argv[2:])
