"""Times QGIS's draws, offscreen, without and with the plugin, and prints a Markdown table.

usage: qgis_draws.py BUILD_FOLDER
"""

import json
import sys
import time
from pathlib import Path

from osgeo import gdal
from qgis.core import QgsRasterLayer

from harness import SLOW_SECONDS, output_of, with_plugin
from make_samples import scene, write_cube
from qgis_session import draw, run_in_qgis, show_band, views

CANVAS = (1000, 700)
IMAGES = {
    "a.tif": "-of COG -co COMPRESS=DEFLATE",
    "b.tif": "-co COMPRESS=LZW",
    "a.jp2": "-of JP2OpenJPEG",
    "a.png": "",
    "a.jpg": "",
    "a.webp": "-of WEBP",
    "a.img": "-of HFA -co COMPRESSED=YES",
    "a.grb2": "-of GRIB -b 1",
    "a.zarr": "-of Zarr -b 1 -co COMPRESS=ZLIB",
}
JOBS = [("Step through 32 time bands", "cube.nc"), *(("Pan and zoom", name) for name in ("cube.nc", *IMAGES))]


def seconds_for(job: str, path: str) -> float:
    layer = QgsRasterLayer(path, "layer", "gdal")
    start = time.perf_counter()
    if job.startswith("Step"):
        for band in range(1, 33):
            show_band(layer, band)
            draw(layer, layer.extent(), CANVAS)
    else:
        for view in views(layer):
            draw(layer, view, CANVAS)
    return time.perf_counter() - start


def main(build: Path) -> None:
    gdal.UseExceptions()
    if not (folder := build.resolve() / "qgis-data").exists():
        folder.mkdir()
        write_cube(folder / "cube.nc", (64, 600, 1200), (32, 100, 150))
        image = scene(2300, 2900, 3, gdal.GDT_Byte)
        for name, options in IMAGES.items():
            gdal.Translate(str(folder / name), image, options=options)
    print("| QGIS | File | Stock, s | RCACHE, s | Speed-up |\n|---|---|--:|--:|--:|")
    for job, name in JOBS:
        best = []
        for settings in ({}, with_plugin(build)):
            times: list[float] = []
            while len(times) < 3 and sum(times) < SLOW_SECONDS:
                command: list[str | Path] = [sys.executable, __file__, job, folder / name]
                times.append(json.loads(output_of(command, settings | {"QT_LOGGING_RULES": "*=false"})))
            best.append(min(times))
        print(f"| {job} | {name} | {best[0]:.2f} | {best[1]:.2f} | {best[0] / best[1]:.2f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        run_in_qgis(lambda: seconds_for(*sys.argv[1:]))
    else:
        main(Path(sys.argv[1]))
