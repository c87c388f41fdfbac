"""Forks, exits, closes and callbacks at awkward moments."""

import shutil
import threading
import zlib

import pytest
import rasterio
from osgeo import gdal

from make_samples import scene, write_cube
from support import CUBE, SCENE, cached, counting, pixels, run, stock


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """One file for each kind of provider, large enough for loads to be under way."""
    folder = tmp_path_factory.mktemp("large")
    write_cube(folder / "a.nc", (8, 500, 500), (2, 100, 100))
    options = {
        "a.tif": "-co COMPRESS=LZW -co TILED=YES",
        "b.tif": "-co COMPRESS=JPEG -co TILED=YES",
        "a.zarr": "-of Zarr -b 1 -co COMPRESS=ZLIB",
    }
    for name, words in options.items():
        gdal.Translate(str(folder / name), scene(1500, 1500, 3, gdal.GDT_Byte), options=words)
    return [folder / name for name in ("a.nc", *options)]


def test_a_progress_callback_cancels():
    band = (dataset := cached(CUBE)).GetRasterBand(1)
    assert band.ReadRaster(callback=lambda *_: 0) is None
    assert dataset.ReadRaster() == stock(CUBE).ReadRaster()


def test_forked_children_and_an_exit_with_open_handles(tmp_path):
    gdal.Translate(str(tmp_path / "a.tif"), str(SCENE), options="-outsize 900 900 -co COMPRESS=JPEG -co TILED=YES")
    run("gdaladdo", "-ro", tmp_path / "a.tif", "2")
    program = """
import os, sys, zlib
from osgeo import gdal
handles = [gdal.Open(name) for name in sys.argv[1:]]
for handle in handles:
    handle.ReadRaster(0, 0, handle.RasterXSize, handle.RasterYSize // 2)
    handle.ReadRaster(buf_xsize=20, buf_ysize=20)
    handle.AdviseRead(0, 0, handle.RasterXSize, handle.RasterYSize)
    handle.this.own(False)
if os.fork() == 0:
    print([zlib.crc32(gdal.Open(name).ReadRaster()) for name in sys.argv[1:]], flush=True)
    os._exit(0)
print(os.wait()[1])
"""
    arguments = ("-c", program, tmp_path / "a.tif", CUBE)
    assert run(*arguments, RCACHE_THREADS="4").stdout == run(*arguments, plugin=False).stdout


def test_forks_while_other_threads_load(large):
    """The threads only read: GDAL's own locks, which opening takes, would hang a child without the plugin too."""
    program = """
import os, signal, sys, threading, zlib, rcache
from osgeo import gdal
gdal.UseExceptions()
handles = [gdal.Open(name) for name in sys.argv[1:]]
expected = [zlib.crc32(handle.ReadRaster()) for handle in handles]
def churn(handle):
    while not done:
        rcache.invalidate(handle.GetDescription())
        handle.ReadRaster()
done, threads = False, [threading.Thread(target=churn, args=(handle,)) for handle in handles]
for thread in threads:
    thread.start()
failures = 0
for round in range(24):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(zlib.crc32(gdal.Open(sys.argv[1 + round % 4]).ReadRaster()) != expected[round % 4])
    failures += os.wait()[1] != 0
done = True
print(failures)
"""
    assert run("-c", program, *large, RCACHE_THREADS="4").stdout == "0\n"


def test_a_child_keeps_the_chunks_and_can_close_a_handle_that_was_reading_ahead(large):
    program = """
import os, sys, rcache
from osgeo import gdal
gdal.Open(sys.argv[1]).ReadRaster()
ahead = gdal.Open(sys.argv[2])
ahead.AdviseRead(0, 0, 1500, 1500)
if os.fork() == 0:
    del ahead
    before = rcache.statistics().chunk_loads
    gdal.Open(sys.argv[1]).ReadRaster()
    print(rcache.statistics().chunk_loads - before)
    sys.exit()
print(os.wait()[1])
"""
    assert run("-c", program, *large, RCACHE_THREADS="4").stdout == "0\n0\n"


def test_a_fork_finds_no_idle_thread_to_warn_of(large):
    """Python counts the threads just after the fork."""
    program = """
import os, sys, time, zlib, rcache
from osgeo import gdal
threads = len(os.listdir("/proc/self/task"))
for _ in range(2):
    rcache.clear()
    print(zlib.crc32(gdal.Open(sys.argv[1]).ReadRaster()), len(os.listdir("/proc/self/task")) > threads, flush=True)
    time.sleep(0.2)
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    print(len(os.listdir("/proc/self/task")) > threads)
"""
    result = run("-c", program, large[1], RCACHE_THREADS="4", RCACHE_MEMORY_LIMIT="1G", OPENBLAS_NUM_THREADS="1")
    assert result.stdout.split() == [str(zlib.crc32(pixels(stock(large[1])))), "True", "False"] * 2


@pytest.mark.parametrize("name", ["{}", 'HDF5:"{}"://temperature'], ids=["netcdf", "hdf5"])
def test_threads_that_share_a_handle_can_read_a_band_each(large, name):
    """Programs get away with that under stock GDAL's netCDF driver, which has a lock."""
    program = """
import sys, zlib, rcache
from concurrent.futures import ThreadPoolExecutor
from osgeo import gdal
def read(number):
    band = dataset.GetRasterBand(number)
    return band.GetNoDataValue(), [zlib.crc32(band.ReadRaster(0, top, 500, 50)) for top in range(0, 500, 50)]
for round in range(12):
    if round % 3 == 0 and gdal.GetDriverByName("RCACHE"):
        rcache.clear()
    dataset = gdal.Open(sys.argv[1])
    with ThreadPoolExecutor(int(sys.argv[2])) as pool:
        print(list(pool.map(read, range(1, 9))))
"""
    arguments = ("-c", program, name.format(large[0]))
    assert run(*arguments, 8).stdout == run(*arguments, 1, plugin=False).stdout


@pytest.mark.parametrize("ending", ["", "del handles", "import ctypes; ctypes.CDLL(None).exit(0)"])
def test_ending_while_reading_ahead_with_a_python_handler_for_debug_messages(large, ending):
    program = f"""
import sys
from osgeo import gdal
gdal.SetErrorHandler(lambda *_: None) if {not ending.endswith("exit(0)")} else None
handles = [gdal.Open(name) for name in sys.argv[1:]]
for handle in handles:
    handle.AdviseRead(0, 0, handle.RasterXSize, handle.RasterYSize)
del handle
print("advised", flush=True)
{ending}
"""
    assert run("-c", program, *large, RCACHE_THREADS="4", CPL_DEBUG="ON").stdout == "advised\n"


def test_the_driver_manager_can_be_destroyed_and_made_again(large, tmp_path):
    codec = "BLOSC" if "blosc" in gdal.GetDriverByName("Zarr").GetMetadataItem("COMPRESSORS") else "ZLIB"
    gdal.Translate(str(zarr := tmp_path / "a.zarr"), str(SCENE), options=f"-of Zarr -b 1 -co COMPRESS={codec}")
    program = """
import sys, zlib, rcache
from osgeo import gdal
for round in range(3):
    before = rcache.statistics().chunk_loads
    sums = [zlib.crc32(gdal.Open(name).ReadRaster()) for name in sys.argv[1:]]
    print(*sums, rcache.statistics().chunk_loads > before)
    gdal.GDALDestroyDriverManager()
    gdal.AllRegister()
"""
    first, *others = run("-c", program, *large, zarr).stdout.splitlines()
    assert first.endswith("True")
    assert others == [first, first]


def test_shared_opens_give_one_dataset():
    first, second = gdal.OpenShared(str(SCENE)), gdal.OpenShared(str(SCENE))
    assert int(first.this) == int(second.this)
    del first
    with counting() as counts:
        assert pixels(second) == pixels(stock(SCENE))
    assert counts.loads == 6


@pytest.mark.parametrize("number", range(4))
def test_cancelling_among_workers_leaves_the_handle_usable(large, configure, number):
    configure(RCACHE_THREADS="4")
    dataset = cached(large[number])
    assert dataset.ReadRaster(callback=lambda done, *_: done < 0.1) is None
    assert pixels(dataset) == pixels(stock(large[number]))


def test_a_warning_met_by_a_worker_reaches_the_handler_of_the_reading_thread(tmp_path, large, configure):
    configure(RCACHE_THREADS="4")
    path = shutil.copy(large[2], tmp_path)
    source = stock(path)
    with open(path, "r+b") as file:
        for row in range(6):
            file.seek(int(source.GetRasterBand(1).GetMetadataItem(f"BLOCK_OFFSET_3_{row}", "TIFF")) + 400)
            file.write(b"\xff\xd9")
    outcomes = []
    for dataset in (stock(path), cached(path)):
        messages = []
        gdal.PushErrorHandler(lambda _level, _number, text, to=messages: to.append((text, threading.get_ident())))
        try:
            outcome = pixels(dataset)
        except RuntimeError as error:
            outcome = str(error)
        gdal.PopErrorHandler()
        outcomes.append((outcome, set(messages)))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][1] or isinstance(outcomes[0][0], str)


def test_python_file_objects_and_openers_read_as_before(large):
    expected = pixels(stock(large[1]))
    with open(large[1], "rb") as file, rasterio.open(file) as source:
        assert source.read().tobytes() == expected
    if tuple(map(int, rasterio.__version__.split(".")[:2])) >= (1, 4):
        with rasterio.open(str(large[1]), opener=open) as source, counting() as counts:
            assert source.read().tobytes() == pixels(cached(f"RCACHE:{source.files[0]}")) == expected
        assert counts.loads == 36
