"""The growth of peak memory where the budget is hardest to keep. Prints a Markdown table.

usage: memory.py BUILD_FOLDER

Stock GDAL needs 3 GiB for the map from tiny chunks.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import h5py
from osgeo import gdal

from harness import run_python, with_plugin
from make_samples import scene

PROGRAM = """
from pathlib import Path
memory = lambda field: int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) / 1024
def rows(*datasets, step=16):
    for top in range(0, datasets[0].RasterYSize, step):
        for dataset in datasets:
            dataset.ReadRaster(0, top, dataset.RasterXSize, step)
def tiles(dataset):
    for top in range(0, dataset.RasterYSize, 256):
        for left in range(0, dataset.RasterXSize, 256):
            dataset.ReadRaster(left, top, 256, 256)
before = memory("VmRSS")
files = [gdal.Open(name) for name in sys.argv[1:]]
{reads}
print(memory("VmHWM") - before)
"""


@dataclass(frozen=True)
class Case:
    label: str
    limit_mib: int
    files: str
    reads: str
    threads: int | None = None


CASES = [
    Case("Thumbnail of a sparse TIFF", 100, "sparse.tif", "files[0].ReadRaster(buf_xsize=128, buf_ysize=128)"),
    Case("Grey JPEG TIFF, by tiles", 100, "grey.tif", "tiles(files[0])"),
    Case("RGB JPEG TIFF, by tiles", 100, "rgb.tif", "tiles(files[0])"),
    Case("A map from chunks of 24x1x1", 32, "series.h5", "files[0].GetRasterBand(1).ReadRaster()"),
    Case("A compressed and an uncompressed TIFF in turns", 200, "deflate.tif raw.tif", "rows(*files)"),
    Case(
        "A compressed TIFF, then a file that is not wrapped",
        200,
        "deflate.tif raw.pix",
        "rows(files[0]); rows(files[1])",
    ),
    Case("A pixel's series from GRIB, 8 threads", 32, "messages.grb2", "files[0].ReadRaster(9, 9, 1, 1)", 8),
    Case("JPEG 2000 by rows, 8 threads", 32, "image.jp2", "rows(files[0], step=256)", 8),
]


def write_inputs(folder: Path) -> None:
    gdal.UseExceptions()
    folder.mkdir(exist_ok=True)
    for name, side, bands, options in (
        ("sparse.tif", 100_000, 1, "COMPRESS=DEFLATE SPARSE_OK=YES"),
        ("grey.tif", 20_480, 1, "COMPRESS=JPEG"),
        ("rgb.tif", 12_288, 3, "COMPRESS=JPEG PHOTOMETRIC=YCBCR"),
        ("deflate.tif", 16_384, 1, "COMPRESS=DEFLATE"),
        ("raw.tif", 16_384, 1, ""),
    ):
        gdal.GetDriverByName("GTiff").Create(
            str(folder / name), side, side, bands, options=["TILED=YES", *options.split()]
        )
    gdal.GetDriverByName("PCIDSK").Create(str(folder / "raw.pix"), 16_384, 16_384, options=["INTERLEAVING=TILED"])
    with h5py.File(folder / "series.h5", "w") as file:
        file.create_dataset("v", (24, 500, 1000), "f4", chunks=(24, 1, 1), compression="gzip")[:, 0, :] = 1
    gdal.Translate(str(folder / "messages.grb2"), scene(721, 1440, 1), options="-of GRIB" + " -b 1" * 24)
    gdal.Translate(str(folder / "image.jp2"), scene(2048, 2048, 1), options="-of JP2OpenJPEG -outsize 8192 4096")
    (folder / "complete").touch()


def growth(case: Case, folder: Path, settings: dict[str, str]) -> float:
    settings = settings | {"GDAL_CACHEMAX": str(case.limit_mib)}
    if case.threads:
        settings["RCACHE_THREADS"] = str(case.threads)
    return run_python(PROGRAM.format(reads=case.reads), settings, *(folder / name for name in case.files.split()))[0]


def main(build: Path) -> None:
    if not ((folder := build.resolve() / "memory-data") / "complete").exists():
        write_inputs(folder)
    print("| Growth of peak memory, MiB | `GDAL_CACHEMAX` | Stock | RCACHE | Bound |\n|---|--:|--:|--:|--:|")
    for case in CASES:
        stock, plugin = (growth(case, folder, side) for side in ({}, with_plugin(build)))
        bound = 1.1 * case.limit_mib + 32
        print(f"| {case.label} | {case.limit_mib} | {stock:.0f} | {plugin:.0f} | {bound:.0f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
