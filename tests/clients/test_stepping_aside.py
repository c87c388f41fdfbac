"""A chunk is paid for only when it is likely to be wanted again."""

import os
import random
import shutil

import h5py
import numpy as np
import pytest
from osgeo import gdal

import rcache
from make_samples import scene
from servers import FaultyServer
from support import SCENE, aged, cached, configured, counting, digest, how, noise, run, settle, stock, write_tiff

pytestmark = pytest.mark.usefixtures("unasked")
LARGE = noise((2560, 2560))  # 100 tiles, and over 4 MiB in any codec


@pytest.fixture(autouse=True)
def two_threads(configure):
    configure(RCACHE_THREADS="2")


def is_wrapped(dataset):
    return dataset.GetMetadataItem("CHUNK_LOADS", "RCACHE") is not None


def large_tiff(path, *options):
    write_tiff(path, LARGE, "COMPRESS=DEFLATE", "ZLEVEL=1", *options)
    settle()
    return path


def scattered(dataset, count):
    rng = random.Random(0)
    places = [(rng.randrange(dataset.RasterXSize), rng.randrange(dataset.RasterYSize)) for _ in range(count)]
    return [bytes(dataset.ReadRaster(x, y, 1, 1)) for x, y in places]


def test_a_small_file_is_taken_when_it_comes_back_unchanged(tmp_path):
    path = shutil.copy(SCENE, tmp_path)
    assert [is_wrapped(gdal.Open(path)) for _ in range(3)] == [False, True, True]
    settle()
    os.utime(path)
    assert not is_wrapped(gdal.Open(path))


def test_a_small_file_does_not_load_the_engine():
    program = """
import sys
from osgeo import gdal
gdal.UseExceptions()
for _ in range(2):
    gdal.Open(sys.argv[1]).ReadRaster()
    print("rcache_engine" in open("/proc/self/maps").read())
"""
    assert run("-c", program, SCENE).stdout.split() == ["False", "True"]


@pytest.mark.parametrize("way", ["accessor", "open option", "store", "prefix"])
def test_it_never_steps_aside_when_the_cache_is_asked_for(tmp_path, way):
    settings = {"accessor": {"RCACHE_ACCESSOR": "mine"}, "store": {"RCACHE_STORE": str(tmp_path)}}.get(way, {})
    options = {"RCACHE_ACCESSOR": "mine"} if way == "open option" else {}
    with configured(**settings):
        cached(f"RCACHE:{SCENE}" if way == "prefix" else SCENE, **options).ReadRaster()
    assert rcache.statistics().bytes_cached == 3 * 200 * 300


def test_a_bad_setting_fails_even_an_open_that_would_be_passed_over(configure):
    configure(RCACHE_MEMORY_LIMIT="much")
    with pytest.raises(RuntimeError, match="RCACHE_MEMORY_LIMIT"):
        gdal.Open(str(SCENE))


def test_new_files_are_passed_over_once_several_have_gained_nothing(tmp_path):
    first = large_tiff(tmp_path / "a.tif", "TILED=YES")
    taken = []
    for number in range(6):
        dataset = gdal.Open(str(shutil.copy(first, tmp_path / f"{number}.tif")))
        assert dataset.ReadRaster(7, 9, 1, 1) == LARGE[9, 7].tobytes()
        taken.append(is_wrapped(dataset))
    assert taken == [True] * 4 + [False] * 2
    assert rcache.statistics().bytes_cached == 0


@pytest.mark.parametrize("read", [False, True])
def test_new_cubes_are_passed_over_only_after_many_were_read_in_vain(tmp_path, read):
    gdal.Translate(str(tmp_path / "a.zarr"), stock(SCENE), options="-of Zarr -b 1 -co COMPRESS=ZLIB")
    taken = []
    for number in range(20):
        dataset = gdal.Open(str(shutil.copytree(tmp_path / "a.zarr", tmp_path / f"{number}.zarr")))
        assert not read or dataset.ReadRaster() == stock(SCENE).ReadRaster(band_list=[1])
        taken.append(is_wrapped(dataset))
        del dataset
    assert taken == [True] * 17 + [not read] * 3


@pytest.mark.parametrize("same_handle", [True, False])
def test_whole_cheap_chunks_are_kept_from_their_second_read(tmp_path, same_handle):
    dataset = cached(path := large_tiff(tmp_path / "a.tif", "TILED=YES"))
    seen = []
    for _ in range(3):
        with counting() as counts:
            assert digest(dataset.ReadRaster()) == digest(LARGE.tobytes())
        seen.append((counts.loads, rcache.statistics().bytes_cached))
        dataset = dataset if same_handle else cached(path)
    assert seen == [(100, 0), (100, LARGE.size), (0, LARGE.size)]


def test_chunks_that_a_read_uses_in_part_are_kept_at_once(tmp_path):
    dataset = cached(large_tiff(tmp_path / "a.tif", "TILED=YES"))
    assert digest(dataset.ReadRaster(0, 0, 2560, 600)) == digest(LARGE[:600].tobytes())
    assert rcache.statistics().bytes_cached == 10 * 256 * 256


def test_deep_chunks_are_kept_at_once(tmp_path):
    values = noise((8, 200, 200), "i4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=values, chunks=(4, 100, 100), compression=1)
    settle()
    assert digest(cached(tmp_path / "a.h5").ReadRaster()) == digest(values.tobytes())
    assert rcache.statistics().bytes_cached == values.nbytes


@pytest.mark.parametrize("layout", ["", "TILED=YES BLOCKXSIZE=16 BLOCKYSIZE=16"], ids=["strips", "tiny tiles"])
def test_a_point_costs_a_block_and_not_a_group_of_them(tmp_path, layout):
    path = large_tiff(tmp_path / "a.tif", *layout.split())
    with counting() as counts:
        for _ in range(2):
            assert scattered(cached(path), 150) == scattered(stock(path), 150)
    assert counts.loads == 0


@pytest.mark.parametrize("options", ["COMPRESS=DEFLATE PREDICTOR=2", "COMPRESS=LZW SPARSE_OK=YES", "COMPRESS=LERC"])
def test_tiny_tiles_are_booked_in_groups(tmp_path, options):
    values = noise((2, 300, 450), "uint16")
    values[:, 32:64, 16:200] = 0
    path = write_tiff(tmp_path / "a.tif", values, "TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16", *options.split())
    with counting() as counts:
        dataset = cached(f"RCACHE:{path}")
        assert np.array_equal(dataset.ReadAsArray(21, 35, 400, 250), values[:, 35:285, 21:421])
        assert np.array_equal(dataset.ReadAsArray(), values)
    assert (how(dataset).chunk_shape, counts.loads) == ("2x128x128", 12)


def test_a_stream_is_cached_once_its_reader_goes_back(tmp_path):
    gdal.Translate(path := str(tmp_path / "a.png"), stock(write_tiff(tmp_path / "a.tif", LARGE[:900, :900])))
    settle()
    dataset = cached(path)
    for top, is_cached in ((300, False), (600, False), (300, False), (100, True)):
        assert dataset.ReadRaster(0, top, 900, 5) == LARGE[top : top + 5, :900].tobytes()
        assert (rcache.statistics().bytes_cached > 0) == is_cached


def test_a_chunk_larger_than_the_budget_stays_while_it_is_in_use(tmp_path):
    values = noise((1500, 1500), "uint16")
    path = write_tiff(tmp_path / "a.tif", values, "COMPRESS=ZSTD", "BLOCKYSIZE=1500")
    rcache.set_memory_limit(2**20)
    with counting() as counts:
        assert scattered(cached(f"RCACHE:{path}"), 20) == scattered(stock(path), 20)
    assert (counts.loads, rcache.statistics().bytes_cached) == (1, 0)


def test_a_loop_just_over_the_budget_decodes_only_what_does_not_fit(tmp_path):
    values = noise((110, 128, 128), "f4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=values, chunks=(1, 128, 128), compression=1)
    settle()
    rcache.set_memory_limit(100 * 2**16)
    dataset, rng = cached(tmp_path / "a.h5"), random.Random(0)
    with counting() as counts:
        for x, y in ((rng.randrange(1, 120), rng.randrange(1, 120)) for _ in range(20)):
            assert dataset.ReadRaster(x, y, 8, 8) == values[:, y : y + 8, x : x + 8].tobytes()
    assert counts.loads <= 4 * 110


def test_a_grib_handle_that_falls_back_keeps_its_messages_as_stock_does(tmp_path):
    gdal.Translate(path := str(tmp_path / "a.grb2"), scene(40, 50, 3, gdal.GDT_Float32), format="GRIB")
    expected = stock(path).ReadRaster(0, 9, 50, 1)
    with configured(GDAL_PAM_ENABLED="YES"):
        dataset = cached(f"RCACHE:{path}")
        dataset.GetRasterBand(1).SetNoDataValue(-1)
    dataset.ReadRaster(0, 0, 50, 1)
    os.truncate(path, 0)  # so that no message can be decoded again
    assert dataset.ReadRaster(0, 9, 50, 1) == expected


@pytest.mark.parametrize("zipped", [False, True])
def test_scattered_points_of_a_remote_file_bring_the_rest_along(tmp_path, configure, zipped):
    configure(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
    path = aged(large_tiff(tmp_path / "a.tif", *([] if zipped else ["TILED=YES"])))
    aged(shutil.make_archive(str(tmp_path / "a"), "zip", tmp_path, "a.tif"))
    with FaultyServer(tmp_path) as server:
        dataset = cached(f"/vsizip/{server.url}/a.zip/a.tif" if zipped else f"{server.url}/a.tif")
        assert scattered(dataset, 60) == scattered(stock(path), 60)
        server.requests.clear()
        assert digest(dataset.ReadRaster()) == digest(LARGE.tobytes())
        assert not server.requests


def test_windows_of_an_uncompressed_file_are_left_to_gdal_once_that_is_known(tmp_path):
    values = noise((2048, 1024))
    path = write_tiff(tmp_path / "a.tif", values, "TILED=YES")
    settle()
    taken = []
    for _ in range(4):
        dataset = gdal.Open(str(path))
        assert dataset.ReadRaster(5, 7, 9, 1) == values[7, 5:14].tobytes()
        taken.append(dataset.GetMetadataItem("CHUNK_LOADS", "RCACHE") is not None)
        del dataset
    assert taken == [False, True, False, False]


@pytest.mark.parametrize("codec", ["DEFLATE", "NONE"])
def test_reading_pixel_by_pixel_ends_up_in_gdals_block_cache(tmp_path, codec):
    values = noise((256, 512), "int16")
    path = write_tiff(tmp_path / "a.tif", values, f"COMPRESS={codec}", "TILED=YES")
    settle()
    band = (dataset := cached(f"RCACHE:{path}")).GetRasterBand(1)
    corners = np.random.default_rng(0).integers((253, 509), size=(3000, 2)).tolist()
    for y, x in corners:
        assert np.array_equal(band.ReadAsArray(x, y, 3, 2, buf_type=gdal.GDT_Float64), values[y : y + 2, x : x + 3])
    before = rcache.statistics().chunk_hits
    assert [band.ReadAsArray(x, y, 1, 1).item() for y, x in corners] == [values[y, x] for y, x in corners]
    assert rcache.statistics().chunk_hits == before
    used = gdal.GetCacheUsed()
    dataset.FlushCache()
    assert used - gdal.GetCacheUsed() >= values.nbytes
