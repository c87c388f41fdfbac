"""Records what real programs read, then replays it against the eviction policy and its rivals.

usage: traces.py BUILD_FOLDER
"""

import os
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from osgeo import gdal

from harness import input_folder, output_of, with_plugin

SELF = f"{shlex.quote(sys.executable)} {shlex.quote(str(Path(__file__).resolve()))}"
PROGRAMS = {
    "translate_cube": "gdal_translate -q -of ENVI cube.nc OUT",
    "translate_cube_to_tiles": "gdal_translate -q -of GTiff -co TILED=YES cube.nc OUT",
    "translate_strips_to_tiles": "gdal_translate -q -of GTiff -co TILED=YES -co INTERLEAVE=BAND strips.tif OUT",
    "info_stats": "gdalinfo -stats --config GDAL_PAM_ENABLED NO cog.tif",
    "warp": "gdalwarp -q -of GTiff -wm 16 -t_srs EPSG:3035 -r cubic cog.tif OUT",
    "rasterio_blocks_loop": f"{SELF} blocks_loop",
    "rasterio_rows_loop": f"{SELF} rows_loop",
    "rasterio_files_loop": f"{SELF} files_loop",
    "rasterio_series": f"{SELF} series",
    "tile_server": f"{SELF} tile_server",
    "tile_server_and_scans": f"{SELF} tile_server_and_scans",
    "one_file_after_another": f"{SELF} one_file_after_another",
}


def serve_tiles(rng: np.random.Generator, requests: int) -> None:
    """Requests whose popularity falls off as on the web, each with its own open."""
    places = np.random.default_rng(0).integers(3700, size=(300, 2))
    weights = 1 / np.arange(1, len(places) + 1)
    for top, left in rng.choice(places, requests, p=weights / weights.sum()):
        with rasterio.open("cog.tif") as source:
            source.read(window=((top, top + 256), (left, left + 256)))


def sweep(name: str, rows: int) -> None:
    with rasterio.open(name) as source:
        for top in range(0, source.height, rows):
            source.read(window=((top, top + rows), (0, source.width)), masked=True)


def run_program(name: str) -> None:
    rng = np.random.default_rng(1)
    for step in range(6):
        if name.startswith("tile_server"):
            serve_tiles(rng, 400)
        if name == "rows_loop" or (name == "tile_server_and_scans" and step % 2 == 0):
            sweep("strips.tif" if name == "rows_loop" else ("strips.tif", "grid.nc", "stack.nc")[step // 2], 50)
        if name == "one_file_after_another":
            sweep(("cog.tif", "strips.tif", "grid.nc")[step // 2], 50)
        if name == "files_loop":
            for part in sorted(Path("parts").iterdir()):
                sweep(str(part), 500)
        if name == "blocks_loop":
            with rasterio.open("cog.tif") as source:
                for _, window in source.block_windows():
                    source.read(window=window)
        if name == "series":
            with rasterio.open("cube.nc") as source:
                list(source.sample(zip(rng.uniform(-149, 159, 100), rng.uniform(-59, 74, 100), strict=True)))


def main(build: Path) -> None:
    gdal.UseExceptions()
    build = build.resolve()
    settings = with_plugin(build) | {"PYTHONPATH": str(Path(__file__).parents[2] / "data")}
    os.chdir(input_folder(build))
    Path("parts").mkdir(exist_ok=True)
    for part in range(64):
        window = [part % 8 * 500, part // 8 * 500, 500, 500]
        gdal.Translate(f"parts/{part:02}.tif", "raw.tif", srcWin=window, creationOptions=["COMPRESS=ZSTD", "TILED=YES"])
    with tempfile.TemporaryDirectory() as scratch:
        traces = [Path(scratch, f"{name}.trace") for name in PROGRAMS]
        for trace, command in zip(traces, PROGRAMS.values(), strict=True):
            words = [trace.with_suffix(".out") if word == "OUT" else word for word in shlex.split(command)]
            output_of(words, settings | {"RCACHE_TRACE": str(trace)})
        print(output_of([build / "tests" / "replay_traces", *traces], {}), end="")


if __name__ == "__main__":
    if Path(sys.argv[1]).is_dir():
        main(Path(sys.argv[1]))
    else:
        run_program(sys.argv[1])
