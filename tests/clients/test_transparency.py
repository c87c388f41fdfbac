"""Programs that know nothing of the plugin give the same output with it."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import rasterio
from osgeo import gdal
from rasterio.windows import Window

from support import CUBE, GDAL_VERSION, SCENE, cached, counting, how, pixels, run, stock

COMMANDS = [
    "gdalinfo -checksum -stats -hist -listmdd -mdd all IN",
    "gdalinfo -approx_stats -mm -json IN",
    "gdalinfo -oo NO_SUCH=1 IN",
    "gdalinfo -checksum -oo @NO_SUCH=1 IN",
    "gdal_translate IN out.tif",
    "gdal_translate -of COG -outsize 61% 47% -r cubic IN out.tif",
    "gdal_translate -of ENVI -b 3 -b 1 -b mask -srcwin 3.3 2.6 30 20 IN out",
    "gdal_translate -of VRT IN out.vrt",
    "gdal_translate -oo OVERVIEW_LEVEL=0 IN out.tif",
    "gdal_translate -oo OVERVIEW_LEVEL=NONE -outsize 20 20 IN out.tif",
    "gdalwarp -s_srs EPSG:3857 -t_srs EPSG:3395 -ts 40 0 -r bilinear IN out.tif",
    "gdalbuildvrt out.vrt IN",
    "gdaladdo -ro -r average IN 2 4",
    "gdallocationinfo IN 7 9",
    "gdalmanage identify IN",
]


@pytest.mark.parametrize("sample", [CUBE, SCENE], ids=lambda path: path.name)
@pytest.mark.parametrize("command", COMMANDS)
def test_command_line_tools(tmp_path, monkeypatch, command, sample):
    outcomes = []
    for plugin in (False, True):
        folder = tmp_path / "work"
        folder.mkdir()
        monkeypatch.chdir(folder)
        shutil.copy(sample, folder)
        result = run(*command.replace("IN", sample.name).split(), plugin=plugin, check=False)
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        outcomes.append((result.returncode, result.stdout, result.stderr, files))
        shutil.rmtree(folder)
    assert outcomes[0] == outcomes[1]


def test_gdalinfo_shows_the_domain_when_asked():
    printed = run("gdalinfo", "-checksum", "-mdd", "RCACHE", CUBE).stdout
    for line in ("CHUNK_SHAPE=6x20x32", "READ_METHOD=DIRECT", "CHUNK_LOADS=18", "REPEAT_LOADS=0"):
        assert line in printed


def test_a_rasterio_profile_round_trips(tmp_path):
    with rasterio.open(SCENE) as source, rasterio.open(tmp_path / "copy.tif", "w", **source.profile) as copy:
        assert source.driver == "GTiff"
        copy.write(source.read())
    assert stock(tmp_path / "copy.tif").ReadRaster() == stock(SCENE).ReadRaster()


def test_rasterio_threads_with_their_own_handles_decode_once():
    def read(step):
        with rasterio.open(CUBE) as source:
            return source.read(step % 12 + 1, window=Window(step, 0, 50, 45), masked=True)

    expected = stock(CUBE).ReadAsArray()
    with counting() as counts, ThreadPoolExecutor(6) as pool:
        for step, values in enumerate(pool.map(read, range(30))):
            assert np.array_equal(values, expected[step % 12, :, step : step + 50])
    assert counts.loads == 18


def test_vector_layers_update_mode_and_multidimensional_opens_are_the_sources(tmp_path):
    both = gdal.OpenEx(str(CUBE), gdal.OF_RASTER | gdal.OF_VECTOR)
    source = gdal.OpenEx(str(CUBE), gdal.OF_RASTER | gdal.OF_VECTOR, allowed_drivers=["netCDF"])
    assert (how(both).cached, pixels(both)) == ("YES", pixels(source))
    assert both.GetLayerCount() == source.GetLayerCount()
    if GDAL_VERSION >= (3, 12):  # which shows the time axis as a layer
        assert both.GetLayer(0).GetFeatureCount() == source.GetLayer(0).GetFeatureCount()

    assert "temperature" in gdal.OpenEx(str(CUBE), gdal.OF_MULTIDIM_RASTER).GetRootGroup().GetMDArrayNames()
    writable = gdal.Open(shutil.copy(CUBE, tmp_path), gdal.GA_Update)
    assert writable.GetMetadataItem("CHUNK_LOADS", "RCACHE") is None


def test_a_new_mask_on_a_read_only_handle_is_writable(tmp_path, configure):
    configure(GDAL_TIFF_INTERNAL_MASK="NO")
    path = shutil.copy(SCENE, tmp_path)
    dataset = cached(path)
    dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    dataset.GetRasterBand(1).GetMaskBand().Fill(77)
    dataset = None
    dataset = cached(path)
    assert dataset.GetRasterBand(2).GetMaskBand().ReadRaster() == bytes([77]) * 60000


@pytest.mark.skipif(GDAL_VERSION < (3, 10), reason="this GDAL has no thread-safe datasets")
def test_a_thread_safe_dataset_reads_through_the_cache():
    dataset = gdal.OpenEx(str(SCENE), gdal.OF_RASTER | gdal.OF_THREAD_SAFE)
    with counting() as counts, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(pixels, [dataset] * 8)) == {pixels(stock(SCENE))}
    assert counts.loads == 6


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


def test_a_lack_of_memory_is_an_error_and_the_handle_lives_on(tmp_path):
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
    dataset.ReadRaster(0, 0, 1, 1)
except RuntimeError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
print(dataset.ReadRaster(0, 0, 1, 1)[0])
"""
    assert run("-c", program, tmp_path / "a.h5").stdout.splitlines() == [
        "RCACHE: out of memory. Try a lower RCACHE_MEMORY_LIMIT.",
        "7",
    ]
