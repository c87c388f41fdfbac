"""Absurd files, and a lack of memory or descriptors."""

import ctypes
import json
import os
import shutil
import struct

import h5py
import numpy as np
import pytest
from osgeo import gdal

from support import CUBE, SANITIZED, SCENE, cached, counting, digest, noise, run, settle, stock, write_tiff

needs_address_limit = pytest.mark.skipif(SANITIZED, reason="the sanitizer reserves terabytes")
MOST = 2**31 - 1


def absurd_tiff(path, size, tile, bands=1):
    tags = {256: size, 257: size, 258: 8, 259: 8, 262: 1, 277: bands, 322: tile, 323: tile, 324: 8, 325: 20}
    fields = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    path.write_bytes(b"II*\0" + struct.pack("<IH", 8, len(tags)) + fields + bytes(4))


def absurd_hdf5(path, shape, chunks):
    with h5py.File(path, "w") as file:
        variable = file.create_dataset(
            "v", shape, "u1", chunks=chunks, maxshape=[None] * len(shape), compression="gzip"
        )
        variable.id.write_direct_chunk([0] * len(shape), b"short")


def absurd_zarr(path, shape, chunks):
    path.mkdir()
    about = {"dtype": "|u1", "fill_value": 3, "filters": None, "order": "C", "compressor": {"id": "zlib"}}
    (path / ".zarray").write_text(json.dumps(about | {"zarr_format": 2, "shape": shape, "chunks": chunks}))


ABSURD = [
    (absurd_tiff, MOST, 16),
    (absurd_tiff, MOST, 2**20),
    (absurd_tiff, 40_000, 40_000),
    (absurd_tiff, 100, 2**30),
    (absurd_tiff, 5000, 5008, 60_000),
    (absurd_hdf5, (MOST, MOST), (1, 1)),
    (absurd_hdf5, (MOST, MOST), (65_000, 65_000)),
    (absurd_hdf5, (100, 100), (65_000, 65_000)),
    (absurd_hdf5, (30_000, 9, 9), (30_000, 300, 300)),
    (absurd_zarr, (MOST, MOST), (1, 1)),
    (absurd_zarr, (MOST, MOST), (45_000, 45_000)),
    (absurd_zarr, (100, 100), (MOST, MOST)),
    (absurd_zarr, (2**40, 9, 9), (3 * 2**29, 1, 1)),
]


@needs_address_limit
@pytest.mark.parametrize("case", ABSURD, ids=lambda case: f"{case[0].__name__}{case[1:]}")
def test_an_absurd_header_gives_what_stock_gives_or_an_error(tmp_path, case):
    program = """
import resource, sys
from osgeo import gdal
gdal.UseExceptions()
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, -1))
for place in (0, -1):
    try:
        dataset = gdal.Open(sys.argv[1])
        print(dataset.GetRasterBand(1).ReadRaster(place % dataset.RasterXSize, place % dataset.RasterYSize, 1, 1))
    except (RuntimeError, AttributeError) as error:
        print("refused:", str(error).splitlines()[0])
"""
    write, *arguments = case
    write(path := tmp_path / "a", *arguments)
    name = f'ZARR:"{path}":/a:7' if write is absurd_zarr and len(arguments[0]) == 3 else path
    theirs, ours = (run("-c", program, name, plugin=plugin).stdout.splitlines() for plugin in (False, True))
    assert len(ours) == 2
    for expected, line in zip(theirs, ours, strict=True):
        assert line == expected or expected.startswith("refused")


def test_a_zarr_chunk_that_could_not_be_opened_is_not_kept_as_absent(tmp_path):
    gdal.Translate(str(tmp_path / "a.zarr"), str(SCENE), options="-of Zarr -b 1 -co COMPRESS=ZLIB -co BLOCKSIZE=50,50")
    program = """
import os, resource, sys, zlib
from osgeo import gdal
dataset = gdal.Open(sys.argv[1])
dataset.ReadRaster(0, 0, 1, 1)
limits = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
dataset.ReadRaster()
resource.setrlimit(resource.RLIMIT_NOFILE, limits)
print(zlib.crc32(gdal.Open(sys.argv[1]).ReadRaster()))
"""
    arguments = ("-c", program, tmp_path / "a.zarr")
    assert run(*arguments, RCACHE_THREADS="1").stdout == run(*arguments, plugin=False).stdout


def test_many_open_files_fit_a_small_allowance_of_descriptors(tmp_path):
    gdal.Translate(str(tmp_path / "0.tif"), str(SCENE), options="-outsize 600 600 -co COMPRESS=JPEG -co TILED=YES")
    names = [tmp_path / "0.tif", *(shutil.copy(tmp_path / "0.tif", tmp_path / f"{n}.tif") for n in range(1, 200))]
    program = """
import resource, sys
from osgeo import gdal
gdal.UseExceptions()
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
handles = []
for name in sys.argv[1:]:
    handles.append(gdal.Open(name))
    print(hash(tuple(handles[-1].ReadRaster()[::1000])))
"""
    assert run("-c", program, *names, RCACHE_THREADS="8").stdout == run("-c", program, *names, plugin=False).stdout


@needs_address_limit
def test_a_lack_of_memory_gives_what_stock_gives_and_the_handle_lives_on(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", (8000, 8000), "u1", chunks=(8000, 8000), compression="gzip")[0, 0] = 7
    program = """
import resource, sys
from osgeo import gdal
gdal.UseExceptions()
dataset = gdal.Open(sys.argv[1])
dataset.GetMetadata("RCACHE")
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**25, -1))
try:
    print(dataset.ReadRaster(0, 0, 1, 1)[0])
except RuntimeError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
print(dataset.ReadRaster(0, 0, 1, 1)[0])
"""
    theirs, ours = (run("-c", program, tmp_path / "a.h5", plugin=plugin).stdout for plugin in (False, True))
    assert ours == theirs
    assert ours.endswith("\n7\n")


@needs_address_limit
@pytest.mark.parametrize("spare_mib", [28, 40, 60, 100, 150, 500])
def test_eight_threads_read_within_a_limit_on_address_space(tmp_path, spare_mib):
    """Each thread's stack and allocator arena take address space, though hardly any memory."""
    values = np.tile(noise((512, 64)), (8, 128))
    path = write_tiff(
        tmp_path / "a.tif", values, "COMPRESS=ZSTD", "ZSTD_LEVEL=1", "TILED=YES", "BLOCKXSIZE=512", "BLOCKYSIZE=512"
    )
    program = """
import hashlib, resource, sys
from osgeo import gdal
gdal.UseExceptions()
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + int(sys.argv[2]) * 2**20, -1))
dataset, seen = gdal.Open(sys.argv[1]), hashlib.sha1()
for top in range(0, dataset.RasterYSize, 64):
    seen.update(dataset.ReadRaster(0, top, dataset.RasterXSize, 64))
print(seen.hexdigest())
"""
    for plugin in (False, True):
        result = run("-c", program, path, spare_mib, plugin=plugin, GDAL_CACHEMAX="16", RCACHE_THREADS="8")
        assert (result.stdout.strip(), result.stderr) == (digest(values), "")


@pytest.mark.parametrize("path", [CUBE, SCENE], ids=["netcdf", "tiff"])
def test_further_chunks_cost_no_further_open(tmp_path, path):
    copy = shutil.copy(path, tmp_path)
    settle()
    dataset = cached(copy)
    dataset.ReadRaster(0, 0, 1, 1, band_list=[1])
    libc, opens = ctypes.CDLL(None), 0x20
    with os.fdopen(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events, counting() as counts:
        assert libc.inotify_add_watch(events.fileno(), os.fsencode(copy), opens) >= 0
        assert dataset.ReadRaster() == stock(path).ReadRaster()
        assert events.read(4096) is None
    assert counts.loads >= 5
