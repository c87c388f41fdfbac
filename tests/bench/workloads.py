"""Runs one pattern of reads through one library, and prints its seconds and its growth of memory in MiB.

usage: workloads.py WORKLOAD READER FOLDER
"""

import ctypes
import importlib
import itertools
import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import rasterio
import tensorstore
from osgeo import gdal

Block = tuple[slice, slice, slice]  # layers, rows, columns
Run = Callable[[], object]
VARIABLE = "temperature"


def block(layers: range, top: int, left: int, rows: int, columns: int) -> Block:
    return slice(layers.start, layers.stop), slice(top, top + rows), slice(left, left + columns)


def scattered(count: int, layers: int, rows: int, columns: int, side: int) -> list[Block]:
    corners = np.random.default_rng(3).integers((rows - side, columns - side), size=(count, 2)).tolist()
    return [block(range(layers), top, left, side, side) for top, left in corners]


POINTS = np.random.default_rng(4).integers((64, 600, 1200), size=(600, 3)).tolist()
WORKLOADS: dict[str, tuple[str, list[Block]]] = {
    "netCDF grid, whole": ("grid.nc", [block(range(1), 0, 0, 5000, 7000)]),
    "netCDF cube, 32 maps": ("cube.nc", [block(range(step, step + 1), 0, 0, 600, 1200) for step in range(32)]),
    "netCDF cube, 800 series": ("cube.nc", scattered(800, 64, 600, 1200, 1)),
    "netCDF cube, 600 points": ("cube.nc", [block(range(step, step + 1), y, x, 1, 1) for step, y, x in POINTS]),
    "Zarr cube, 200 chips": ("stack.zarr", scattered(200, 30, 800, 900, 48)),
    "COG, whole": ("cog.tif", [block(range(3), 0, 0, 4000, 4500)]),
    "COG, 600 reopened windows": ("cog.tif", scattered(600, 3, 4000, 4500, 256)),
    "GeoPackage, 60 reopened views": ("tiles.gpkg", [block(range(3), 9 * n, 20 * n, 1000, 1800) for n in range(60)]),
    "LZW strips, whole": ("strips.tif", [block(range(3), 0, 0, 4000, 4500)]),
    "LZW strips, 6 passes": ("strips.tif", [block(range(3), top, 0, 100, 4500) for top in range(0, 4000, 100)] * 6),
    "Uncompressed TIFF, whole": ("raw.tif", [block(range(3), 0, 0, 4000, 4500)]),
}


def read_all(read: Callable[[Block], object], blocks: list[Block]) -> None:
    for wanted in blocks:
        read(wanted)


def with_rasterio(path: Path, blocks: list[Block], reopen: bool) -> Run:
    name = f'ZARR:"{path}":/{VARIABLE}' if path.suffix == ".zarr" else str(path)

    def read_some(some: list[Block]) -> None:
        with rasterio.open(name) as source:
            read_all(lambda at: source.read(list(range(at[0].start + 1, at[0].stop + 1)), window=at[1:]), some)

    return lambda: read_all(lambda at: read_some([at]), blocks) if reopen else read_some(blocks)


def with_multidim(path: Path, blocks: list[Block]) -> None:
    array = gdal.OpenEx(str(path), gdal.OF_MULTIDIM_RASTER).GetRootGroup().OpenMDArray(VARIABLE)
    read_all(lambda at: array.ReadAsArray([s.start for s in at], [s.stop - s.start for s in at]), blocks)


def with_h5py(path: Path, blocks: list[Block]) -> None:
    with h5py.File(path, rdcc_nbytes=2**30, rdcc_nslots=10007) as file:
        read_all(file[VARIABLE].__getitem__, blocks)


def with_xarray(path: Path, blocks: list[Block]) -> None:
    sys.modules["netCDF4"].set_chunk_cache(2**30, 10007)
    with sys.modules["xarray"].open_dataset(path, engine="netcdf4", decode_cf=False) as file:
        read_all(lambda at: file[VARIABLE].variable[at].values, blocks)


def with_tensorstore(path: Path, blocks: list[Block]) -> None:
    spec = {"driver": "zarr", "kvstore": f"file://{path / VARIABLE}", "recheck_cached_data": "open"}
    array = tensorstore.open(spec | {"context": {"cache_pool": {"total_bytes_limit": 2**30}}}).result()
    read_all(lambda at: array[at].read().result(), blocks)


def touched(blocks: list[Block], chunk: list[int]) -> set[tuple[int, ...]]:
    axes = ([range(s.start // n, (s.stop - 1) // n + 1) for s, n in zip(at, chunk, strict=True)] for at in blocks)
    return {index for ranges in axes for index in itertools.product(*ranges)}


def stored_chunks(path: Path, blocks: list[Block]) -> list[bytes]:
    if path.suffix == ".nc":
        variable = h5py.File(path)[VARIABLE]
        origins = (tuple(np.multiply(index, variable.chunks)) for index in touched(blocks, variable.chunks))
        return [variable.id.read_direct_chunk(origin)[1] for origin in origins]
    if path.suffix == ".zarr":
        chunk = json.loads((path / VARIABLE / ".zarray").read_text())["chunks"]
        return [(path / VARIABLE / ".".join(map(str, index))).read_bytes() for index in touched(blocks, chunk)]
    dataset, content = gdal.Open(str(path)), path.read_bytes()
    item = dataset.GetRasterBand(1).GetMetadataItem
    places = [
        [int(item(f"BLOCK_{what}_{x}_{y}", "TIFF")) for what in ("OFFSET", "SIZE")]
        for _, y, x in touched(blocks, [3, 512, 512])
    ]
    return [content[offset : offset + size] for offset, size in places]


def bare_decompression(path: Path, blocks: list[Block]) -> Run:
    """The chunks that are touched, once each, on all cores, from memory into one reused buffer per thread."""
    chunks, cores = stored_chunks(path, blocks), os.cpu_count() or 1
    library: Any = ctypes.CDLL(f"{sys.prefix}/lib/{'libzstd' if path.suffix == '.zarr' else 'libdeflate'}.so")
    size = ctypes.c_size_t

    def work(first: int) -> None:
        out, length = ctypes.create_string_buffer(2**22), ctypes.byref(size())
        for chunk in chunks[first::cores]:
            if path.suffix == ".zarr":
                assert library.ZSTD_decompress(out, size(len(out)), chunk, size(len(chunk))) > 0
                continue
            library.libdeflate_alloc_decompressor.restype = ctypes.c_void_p
            inflater = ctypes.c_void_p(library.libdeflate_alloc_decompressor())
            assert (
                library.libdeflate_zlib_decompress(inflater, chunk, size(len(chunk)), out, size(len(out)), length) == 0
            )

    return lambda: list(ThreadPoolExecutor(cores).map(work, range(cores)))


def prepare(workload: str, reader: str, folder: Path) -> Run | None:
    name, blocks = WORKLOADS[workload]
    path = folder / name
    if reader == "rasterio":
        return with_rasterio(path, blocks, "reopened" in workload)
    if reader == "xarray" and path.suffix == ".nc":
        for module in ("netCDF4", "xarray"):  # which would make every other reader's process slow to start
            importlib.import_module(module)
    if reader == "floor":
        return bare_decompression(path, blocks) if name not in ("strips.tif", "raw.tif", "tiles.gpkg") else None
    read, suffixes = {
        "multidim": (with_multidim, (".nc", ".zarr")),
        "h5py": (with_h5py, (".nc",)),
        "xarray": (with_xarray, (".nc",)),
        "tensorstore": (with_tensorstore, (".zarr",)),
    }[reader]
    return (lambda: read(path, blocks)) if path.suffix in suffixes else None


def memory(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def main(workload: str, reader: str, folder: str) -> None:
    gdal.UseExceptions()
    with rasterio.Env():
        for sample in ("scene.tif", "cube.nc"):  # loads PROJ's database and the netCDF library
            rasterio.open(Path(__file__).parents[2] / "data" / sample).close()
        if run := prepare(workload, reader, Path(folder)):
            before, start = memory("VmRSS"), time.perf_counter()
            run()
            print(time.perf_counter() - start, memory("VmHWM") - before)


if __name__ == "__main__":
    main(*sys.argv[1:])
