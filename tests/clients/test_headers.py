"""A file that comes back is opened from its kept header, and its source only when that is needed."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import h5py
import netCDF4
import pytest
from osgeo import gdal

import rcache
from kept_headers import FORMATS, is_lazy, recalled, told, unasked_stock, write
from make_samples import scene
from support import (
    cached,
    configured,
    counting,
    listening,
    noise,
    pixels,
    settle,
    stock,
)


@pytest.fixture(params=FORMATS)
def path(request, tmp_path):
    return write(tmp_path, request.param)


def test_a_later_handle_tells_the_same_without_its_source(path):
    dataset, theirs = recalled(path), stock(path)
    assert told(dataset) == told(theirs)
    assert is_lazy(dataset)
    assert dataset.GetMetadataDomainList() == theirs.GetMetadataDomainList()
    assert not is_lazy(dataset)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "classic.nc"])
def test_cached_pixels_overviews_and_masks_need_no_source(tmp_path, name):
    def views(dataset):
        band = dataset.GetRasterBand(1)
        band.GetNoDataValue()
        return band.GetMaskBand().ReadRaster(), dataset.ReadRaster(buf_xsize=100, buf_ysize=70), pixels(dataset)

    path = write(tmp_path, name)
    dataset = recalled(path, lambda handle: (views(handle), views(handle)))
    expected = views(stock(path))
    with counting() as counts:
        assert views(dataset) == expected
    assert counts.loads == 0
    assert is_lazy(dataset)


def test_a_vrt_reads_cached_pixels_without_opening_its_source(tmp_path):
    path = write(tmp_path, "a.tif")
    gdal.BuildVRT(str(tmp_path / "a.vrt"), [str(path)]).FlushCache()
    text = re.sub("<SourceProperties[^>]*>", "", (tmp_path / "a.vrt").read_text())
    (tmp_path / "a.vrt").write_text(text)
    settle()
    for _ in range(3):
        mosaic = gdal.Open(str(tmp_path / "a.vrt"))
        assert pixels(mosaic) == pixels(stock(path))
        descriptors = [link for link in Path("/proc/self/fd").iterdir() if link.exists() and link.samefile(path)]
        # The plugin's own is closed on exec, and the driver's is not.
        is_open = any(os.get_inheritable(int(link.name)) for link in descriptors)
        del mosaic
    assert not is_open


def test_a_commit_that_lies_in_the_log_alone(tmp_path):
    recalled(path := write(tmp_path, "a.gpkg"))
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        settle()
        told(cached(path))
        database.execute("UPDATE gpkg_contents SET description = 'new'")
        database.commit()
        assert cached(path).GetMetadataItem("DESCRIPTION") == "new"


@pytest.mark.parametrize("where", ["process", "thread", "environment"])
def test_the_source_opens_under_the_options_of_the_handles_own_open(tmp_path, where, monkeypatch):
    path = write(tmp_path, "classic.nc")
    expected = pixels(stock(path))
    dataset = recalled(path)
    set_option = {
        "process": gdal.SetConfigOption,
        "thread": gdal.SetThreadLocalConfigOption,
        "environment": lambda name, value: monkeypatch.setenv(name, value) if value else None,
    }[where]
    set_option("GDAL_NETCDF_BOTTOMUP", "NO")
    try:
        assert pixels(dataset) == expected
        assert gdal.GetConfigOption("GDAL_NETCDF_BOTTOMUP") == "NO"
        assert expected != pixels(cached(path)) == pixels(stock(path))
    finally:
        set_option("GDAL_NETCDF_BOTTOMUP", None)


def test_the_option_that_rasterio_sets_by_default_leaves_the_header_as_it_is(tmp_path):
    recalled(path := write(tmp_path, "a.grb2"))
    with configured(GTIFF_IMPLICIT_JPEG_OVR="OFF"):
        assert is_lazy(cached(path))


def test_an_option_that_the_driver_reads_when_it_is_asked(tmp_path):
    path = tmp_path / "a.tif"
    gdal.Translate(str(path), scene(20, 30), options="-mo AREA_OR_POINT=Point")
    settle()
    usual = stock(path).GetGeoTransform()
    for _ in range(2):
        handles = recalled(path), unasked_stock(path)
        with configured(GTIFF_POINT_GEO_IGNORE="YES"):
            assert usual != handles[0].GetGeoTransform() == handles[1].GetGeoTransform()
        assert told(handles[0]) == told(handles[1])
    assert cached(path).GetGeoTransform() == usual


def test_an_open_that_warns_does_so_each_time(tmp_path):
    path = write(tmp_path, "a.gpkg")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA application_id = 1")
    settle()
    for _ in range(3):
        with listening() as messages:
            cached(path)
        assert "application_id" in messages[0][2]


def test_edits_are_the_handles_own_and_are_saved(tmp_path):
    dataset = recalled(path := write(tmp_path, "a.png"))
    dataset.SetMetadataItem("WHO", "me")
    assert (dataset.GetMetadataItem("WHO"), cached(path).GetMetadataItem("WHO")) == ("me", None)
    del dataset
    assert cached(path).GetMetadataItem("WHO") == "me"


def test_other_bands_are_asked_once_a_program_keeps_coming_back_for_another(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        axes = [file.createDimension(name, size).name for name, size in (("time", 8), ("y", 4), ("x", 5))]
        file.createVariable("time", "f8", ["time"])[:] = range(8)
        file.createVariable("v", "i2", axes, zlib=True)[:] = noise((8, 4, 5))
    settle()
    theirs = stock(path)
    expected = [theirs.GetRasterBand(number).GetMetadata() for number in range(1, 9)]
    del theirs
    for number in range(1, 9):
        dataset = cached(path)
        assert dataset.GetRasterBand(number).GetMetadata() == expected[number - 1]
        was_lazy = is_lazy(dataset)
        del dataset
    assert was_lazy


def test_a_band_that_the_program_has_not_asked_gets_a_mask_with_its_nodata_value(tmp_path):
    with configured(GDAL_PAM_ENABLED="NO"):
        gdal.Translate(str(path := tmp_path / "a.tif"), scene(200, 300), options="-co COMPRESS=LZW")
    settle()
    dataset = recalled(path, lambda handle: None)
    dataset.GetRasterBand(2).GetScale()
    dataset = cached(path)
    assert dataset.GetRasterBand(2).GetMaskFlags() == gdal.GMF_ALL_VALID
    dataset.GetRasterBand(1).SetNoDataValue(0)
    assert dataset.GetRasterBand(1).GetMaskFlags() == gdal.GMF_NODATA


def test_clearing_the_cache_forgets_headers(tmp_path):
    recalled(path := write(tmp_path, "a.nc"))
    rcache.clear()
    assert not is_lazy(cached(path))


def test_a_handle_goes_on_when_messages_are_appended_to_its_file(tmp_path):
    dataset, theirs = recalled(path := write(tmp_path, "a.grb2")), stock(path)
    messages = path.read_bytes()
    with path.open("ab") as file:
        file.write(messages)
    assert pixels(dataset) == pixels(theirs)
    assert (dataset.RasterCount, cached(path).RasterCount) == (3, 6)


@pytest.mark.parametrize("reference", ["link", "virtual dataset"])
def test_a_netcdf_file_that_takes_its_coordinates_from_another_has_no_kept_header(tmp_path, reference):
    def write_latitudes(first):
        with h5py.File(tmp_path / "other.h5", "w") as file:
            file["lat"] = [first, first - 1, first - 2]
            file["v"] = noise((3, 4))
            file["v"].attrs["scale_factor"] = first

    write_latitudes(50.0)
    with h5py.File(path := tmp_path / "a.nc", "w") as file:
        if reference == "link":
            file["v"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "v")
        else:
            layout = h5py.VirtualLayout((3,), "f8")
            layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "lat", (3,))
            axes = file.create_virtual_dataset("lat", layout), file.create_dataset("lon", data=[1.0, 2.0, 3.0, 4.0])
            variable = file.create_dataset("v", data=noise((3, 4)))
            for number, (axis, unit) in enumerate(zip(axes, ("degrees_north", "degrees_east"), strict=True)):
                axis.attrs["units"] = unit
                axis.make_scale()
                variable.dims[number].attach_scale(axis)
    settle()
    name = f'NETCDF:"{path}":v'
    before = [told(cached(name)) for _ in range(3)]
    write_latitudes(20.0)
    assert told(cached(name)) == told(stock(name)) != before[-1]
