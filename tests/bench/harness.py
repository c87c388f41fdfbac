"""What the benchmarks share: their input files, and running a program without or with the plugin."""

import json
import os
import subprocess
import sys
from pathlib import Path

from osgeo import gdal

from make_samples import scene, write_cube

ROUNDS = 5
SLOW_SECONDS = 3.0  # a run this long is not repeated


def input_folder(build: Path) -> Path:
    """Writes the inputs once, about 400 MB."""
    folder = build.resolve() / "bench-data"
    if (folder / "complete").exists():
        return folder
    folder.mkdir(exist_ok=True)
    gdal.UseExceptions()
    write_cube(folder / "grid.nc", (1, 5000, 7000), (1, 600, 700), packed=True)
    write_cube(folder / "cube.nc", (64, 600, 1200), (32, 100, 150))
    write_cube(folder / "stack.nc", (30, 800, 900), (30, 100, 100))
    zarr_options = ["ARRAY:IF(DIM=3):COMPRESS=ZSTD", "ARRAY:IF(DIM=3):BLOCKSIZE=10,100,150"]
    gdal.MultiDimTranslate(
        str(folder / "stack.zarr"), str(folder / "stack.nc"), format="Zarr", creationOptions=zarr_options
    )
    # tensorstore refuses the "checksum" entry that GDAL writes.
    metadata = folder / "stack.zarr" / "temperature" / ".zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": "zstd", "level": 13}}))
    image = scene(4000, 4500)
    gdal.Translate(str(folder / "cog.tif"), image, options="-of COG -co COMPRESS=DEFLATE -co PREDICTOR=2")
    gdal.Translate(str(folder / "strips.tif"), image, options="-co COMPRESS=LZW")
    gdal.Translate(str(folder / "raw.tif"), image, options="-co TILED=YES")
    gdal.Translate(str(folder / "tiles.gpkg"), scene(2000, 3500, 3, gdal.GDT_Byte))
    (folder / "complete").touch()
    return folder


def with_plugin(build: Path) -> dict[str, str]:
    folders = (str(build.resolve() / "plugins"), os.environ.get("GDAL_DRIVER_PATH"))
    return {"GDAL_DRIVER_PATH": os.pathsep.join(filter(None, folders))}


def output_of(command: list[str | Path], settings: dict[str, str]) -> str:
    return subprocess.run(command, env=os.environ | settings, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_python(program: str, settings: dict[str, str], *arguments: str | Path) -> list[float]:
    """The numbers that a new process prints. The program finds GDAL's bindings, `time` and `sys` imported."""
    start = "import sys, time\nfrom osgeo import gdal\ngdal.UseExceptions()\n"
    return [float(word) for word in output_of([sys.executable, "-c", start + program, *arguments], settings).split()]


def measure(workload: str, reader: str, folder: Path, settings: dict[str, str]) -> tuple[float, float] | None:
    """The seconds and the growth of memory in MiB of the fastest of a few new processes, if the reader applies."""
    runs: list[tuple[float, float]] = []
    while len(runs) < ROUNDS and not (runs and runs[0][0] > SLOW_SECONDS):
        script = Path(__file__).with_name("workloads.py")
        printed = output_of([sys.executable, "-Wignore", script, workload, reader, folder], settings).split()
        if not printed:
            return None
        runs.append((float(printed[0]), float(printed[1])))
    return min(runs)
