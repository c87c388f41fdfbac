"""What a store saves a new process, and how much memory several workers hold. Prints Markdown tables.

usage: processes.py BUILD_FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

from osgeo import gdal

from harness import input_folder, run_python, with_plugin
from make_samples import scene, write_cube
from remote import DELAY_SECONDS
from servers import FaultyServer

MESSAGES = 200
OPENS = {
    "netCDF of 4,000 bands": "{folder}/days.nc",
    f"Remote GRIB of {MESSAGES} messages": "{url}/run.grb2",
    "The same with an `.idx` file": "{url}/indexed.grb2",
}
OPEN_PROGRAM = """
import rasterio, warnings
warnings.simplefilter("ignore")
rasterio.open("data/cube.nc").crs  # loads the drivers and PROJ's database
start = time.perf_counter()
with rasterio.open(sys.argv[1]) as source:
    source.read(7, window=((10, 12), (10, 12)))
print(time.perf_counter() - start)
"""
# The proportional set size counts a page that N processes share as one Nth for each.
WORKERS_PROGRAM = """
import multiprocessing
from pathlib import Path
def work(barrier, results):
    share = lambda: int(Path("/proc/self/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024
    dataset = gdal.Open(sys.argv[1])
    barrier.wait()
    before = share()
    for band in range(1, dataset.RasterCount + 1):
        size = len(dataset.GetRasterBand(band).ReadRaster())
    barrier.wait()
    results.put((share() - before) / size / dataset.RasterCount)
    barrier.wait()
count, context = int(sys.argv[2]), multiprocessing.get_context("fork")
barrier, results = context.Barrier(count), context.Queue()
for _ in range(count):
    context.Process(target=work, args=(barrier, results)).start()
print(sum(results.get() for _ in range(count)))
"""


def write_inputs(folder: Path) -> None:
    write_cube(folder / "days.nc", (4000, 40, 80), (1, 40, 80))
    gdal.Translate(str(folder / "message"), scene(361, 720, 1), options="-of GRIB -co DATA_ENCODING=COMPLEX_PACKING")
    message = (folder / "message").read_bytes()
    for name in ("run.grb2", "indexed.grb2"):
        (folder / name).write_bytes(message * MESSAGES)
    lines = (f"{n + 1}:{n * len(message)}:d=2020010100:TMP:surface:{n} hour fcst:\n" for n in range(MESSAGES))
    (folder / "indexed.grb2.idx").write_text("".join(lines))
    time.sleep(3)  # until Last-Modified tells their version


def time_opens(folder: Path, plugin: dict[str, str]) -> None:
    print("| Open and one window, s | Stock | RCACHE, first process | RCACHE, later process |\n|---|--:|--:|--:|")
    with FaultyServer(folder) as server:
        server.validators = {"Last-Modified"}
        server.before_answer = lambda _: time.sleep(DELAY_SECONDS)
        for label, pattern in OPENS.items():
            rounds = []
            for _ in range(3):
                with tempfile.TemporaryDirectory() as store:
                    stored = plugin | {"RCACHE_STORE": store}
                    sides: list[dict[str, str]] = [{}, stored, stored]
                    name = pattern.format(folder=folder, url=server.url)
                    rounds.append(
                        [run_python(OPEN_PROGRAM, side | {"no_proxy": "127.0.0.1"}, name)[0] for side in sides]
                    )
            print(f"| {label} |", " | ".join(f"{min(times):.3f}" for times in zip(*rounds, strict=True)), "|")


def count_copies(folder: Path, plugin: dict[str, str]) -> None:
    print("\n| Workers that read the whole cube | Copies without a store | With one |\n|--:|--:|--:|")
    for workers in ("1", "4", "8"):
        with tempfile.TemporaryDirectory() as store:
            sides = plugin, plugin | {"RCACHE_STORE": store}
            copies = [run_python(WORKERS_PROGRAM, side, folder / "cube.nc", workers)[0] for side in sides]
        print(f"| {workers} |", " | ".join(f"{count:.2f}" for count in copies), "|")


def main(build: Path) -> None:
    gdal.UseExceptions()
    folder = input_folder(build)
    if not (folder / "indexed.grb2.idx").exists():
        write_inputs(folder)
    time_opens(folder, with_plugin(build))
    count_copies(folder, with_plugin(build))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
