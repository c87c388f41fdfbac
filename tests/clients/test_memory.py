"""The budget, as the counters show it. tests/bench/memory.py measures the process."""

import h5py
import numpy as np
import pytest
from osgeo import gdal

import rcache
from support import cached, run, settle

MIB = 2**20
READ = """
import sys, rcache
from osgeo import gdal
gdal.UseExceptions()
packed, raw = map(gdal.Open, sys.argv[1:])
def read(*datasets):
    before = rcache.statistics().chunk_loads
    for top in range(0, 6144, 64):
        for dataset in datasets:
            dataset.ReadRaster(0, top, 8192, 64)
    now = rcache.statistics()
    print(now.bytes_cached, gdal.GetCacheUsed(), now.chunk_loads - before)
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """48 MiB in each. The plugin keeps the compressed one, and GDAL's block cache the other."""
    folder = tmp_path_factory.mktemp("memory")
    for codec in ("PACKBITS", "NONE"):
        gdal.GetDriverByName("GTiff").Create(
            str(folder / codec), 8192, 6144, options=[f"COMPRESS={codec}", "TILED=YES"]
        )
    settle()
    return folder / "PACKBITS", folder / "NONE"


def after_each(reads, files, **settings):
    return [tuple(map(int, line.split())) for line in run("-c", READ + reads, *files, **settings).stdout.splitlines()]


@pytest.mark.parametrize("reads", ["read(packed, raw)", "read(packed); read(raw)", "read(raw); read(packed)"])
def test_by_default_both_caches_together_keep_to_gdal_cachemax(files, reads):
    for ours, gdals, _ in after_each(reads, files, GDAL_CACHEMAX="50"):
        assert 25 * MIB < ours + gdals <= (1.1 * 50 + 10) * MIB


def test_a_limit_that_was_set_does_not_give_way(files):
    states = after_each("read(packed); read(raw); read(packed)", files, GDAL_CACHEMAX="50", RCACHE_MEMORY_LIMIT="50MB")
    ours, gdals, loads = states[-1]
    assert (ours, loads) == (48 * MIB, 0)
    assert gdals >= 48 * MIB


def test_a_map_of_very_many_tiny_chunks(tmp_path):
    expected = np.full((200, 300), 5, "f4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        variable = file.create_dataset("v", (24, 200, 300), "f4", chunks=(24, 1, 1), compression="gzip", fillvalue=5)
        for row in range(200):
            variable[:, row, row] = expected[row, row] = row
    rcache.set_memory_limit(MIB)
    dataset = cached(tmp_path / "a.h5")
    assert np.array_equal(dataset.GetRasterBand(3).ReadAsArray(), expected)
    assert rcache.statistics().bytes_cached <= MIB + rcache.statistics().dispose_threshold


def test_a_thumbnail_of_a_large_sparse_tiff(tmp_path, opener):
    options = ["COMPRESS=DEFLATE", "TILED=YES", "SPARSE_OK=YES"]
    dataset = gdal.GetDriverByName("GTiff").Create(path := str(tmp_path / "a.tif"), 32_000, 32_000, options=options)
    dataset.GetRasterBand(1).SetNoDataValue(3)
    dataset.WriteArray(np.full((1000, 1000), 9), 5000, 2000)
    dataset = None
    expected = np.full((32, 32), 3)
    expected[2, 5] = 9
    rcache.set_memory_limit(8 * MIB)
    assert np.array_equal(opener(path).ReadAsArray(buf_xsize=32, buf_ysize=32), expected)
    assert rcache.statistics().bytes_cached <= 8 * MIB + rcache.statistics().dispose_threshold
