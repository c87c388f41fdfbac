"""A directly decoded chunk depends on the file's bytes alone, so nothing else makes it load again."""

import shutil

import h5py
import numpy as np
import pytest
from osgeo import gdal

from support import (
    CUBE,
    SCENE,
    assert_same_pixels,
    cached,
    configured,
    counting,
    how,
    nodata_element,
    noise,
    run,
    settle,
    stock,
    write_sidecar,
    write_tiff,
)

UNRELATED = {"HDF5_USE_FILE_LOCKING": "FALSE", "PROJ_DEBUG": "0", "GTIFF_REPORT_COMPD_CS": "YES", "MY_OWN": "1"}


@pytest.fixture
def cube(tmp_path):
    with h5py.File(path := shutil.copy(CUBE, tmp_path), "a") as file:
        file["temperature"].attrs["valid_range"] = np.array([280, 290], "f4")
    settle()
    return path


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("@", UNRELATED, {}),
        ("@", {"GDAL_NETCDF_BOTTOMUP": "NO"}, {}),
        ("@", {}, {"HONOUR_VALID_RANGE": "NO"}),
        ('NETCDF:"@":temperature', {"GDAL_NETCDF_VERIFY_DIMS": "STRICT"}, {}),
        ('HDF5:"@"://temperature', {}, {}),
    ],
    ids=["unrelated", "bottom-up", "open option", "by name", "HDF5 driver"],
)
def test_a_netcdf_variable_is_loaded_once(cube, name, settings, options):
    with counting() as counts:
        assert_same_pixels(cube)
        with configured(**settings):
            assert_same_pixels(name.replace("@", cube), **options)
        assert_same_pixels(cube)
    assert counts.loads == 18


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        (UNRELATED, {}),
        ({"GTIFF_IGNORE_READ_ERRORS": "YES", "GDAL_NUM_THREADS": "2"}, {}),
        ({}, {"GEOREF_SOURCES": "INTERNAL", "NUM_THREADS": "2"}),
    ],
    ids=["unrelated", "the driver's", "open options"],
)
def test_a_tiff_is_loaded_once(settings, options):
    with counting() as counts:
        assert_same_pixels(SCENE)
        with configured(**settings):
            assert_same_pixels(SCENE, **options)
    assert counts.loads == 6


def test_a_sidecar_does_not_make_chunks_load_again(tmp_path, cube):
    with counting() as counts:
        for path in (cube, shutil.copy(SCENE, tmp_path)):
            settle()
            assert_same_pixels(path)
            write_sidecar(path, nodata_element(7))
            assert_same_pixels(path)
    assert counts.loads == 18 + 6


def test_rasterio_finds_what_the_command_stored(tmp_path):
    path = write_tiff(tmp_path / "a.tif", noise((512, 512), "uint16"), "COMPRESS=DEFLATE", "TILED=YES")
    settle()
    program = """
import contextlib, sys, rasterio, rcache
for context in (contextlib.nullcontext(), rasterio.Env(), rasterio.Env(GTIFF_REPORT_COMPD_CS=True)):
    rcache.clear()
    with context:
        source = rasterio.open(sys.argv[1])
        source.read()
        source.close()
    print(rcache.statistics().chunk_loads, rcache.statistics().store_hits)
"""
    store = {"RCACHE_STORE": str(tmp_path / "store")}
    run("rcache", "warm", path, **store)
    for settings in ({}, UNRELATED):
        assert run("-c", program, path, **store, **settings).stdout.splitlines() == ["0 4", "0 8", "0 12"]


def test_a_file_stays_cached_when_the_link_that_first_led_to_it_moves_on(tmp_path):
    first, second = (shutil.copy(CUBE, tmp_path / name) for name in ("monday.nc", "tuesday.nc"))
    (link := tmp_path / "today.nc").symlink_to(first)
    settle()
    with counting() as counts:
        gdal.Open(str(link)).ReadRaster(0, 0, 1, 1)
        link.unlink()
        link.symlink_to(second)
        for _ in range(3):
            assert_same_pixels(first)
    assert (how(cached(first)).cached, counts.loads) == ("YES", 18)


def test_a_remembered_crs_leaves_the_order_of_metadata_domains_as_it_is(tmp_path):
    gdal.Translate(str(path := tmp_path / "a.tif"), str(SCENE), options="-a_srs EPSG:32633 -co COMPRESS=DEFLATE")
    settle()

    def domains(dataset):
        return dataset.GetSpatialRef().ExportToWkt(), dataset.GetMetadataDomainList()

    for _ in range(4):
        assert domains(cached(path)) == domains(stock(path))


@pytest.mark.parametrize(
    "use",
    [
        lambda dataset: dataset.GetRasterBand(2).GetHistogram(0, 200, 14, include_out_of_range=1, approx_ok=0),
        lambda dataset: dataset.ReadRaster(buf_xsize=30, buf_ysize=20, resample_alg=gdal.GRIORA_Cubic),
    ],
    ids=["histogram", "resampling"],
)
def test_grib_keeps_the_nodata_value_from_before_decoding(tmp_path, use):
    """The driver replaces one that lies among the data when it decodes the band."""
    values = gdal.GetDriverByName("MEM").Create("", 60, 50, 2, gdal.GDT_Float32)
    values.WriteArray(np.arange(6000).reshape(2, 50, 60) % 200)
    options = "-of GRIB -a_srs EPSG:4326 -a_ullr 0 50 60 0 -a_nodata 7 -co DATA_ENCODING=COMPLEX_PACKING"
    gdal.Translate(str(path := tmp_path / "a.grb2"), values, options=options)

    def outcome(dataset):
        return use(dataset), dataset.GetRasterBand(2).GetNoDataValue()

    with configured(GDAL_PAM_ENABLED="NO"):
        assert outcome(cached(path)) == outcome(stock(path))
