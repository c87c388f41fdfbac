"""A handle from a kept header goes on when its file is removed, renamed or replaced."""

import os
import shutil
from pathlib import Path

import h5py
import netCDF4
import pytest
from osgeo import gdal

from kept_headers import FORMATS, recalled, told, unasked_stock, write
from make_samples import scene
from support import (
    cached,
    configured,
    listening,
    noise,
    pixels,
    settle,
    stock,
    write_sidecar,
    write_tiff,
)


@pytest.fixture(params=FORMATS)
def path(request, tmp_path):
    return write(tmp_path, request.param)


@pytest.mark.parametrize("fate", ["unlinked", "renamed", "renamed to another ending", "replaced", "left behind"])
def test_a_handle_goes_on_with_the_file_that_it_has_opened(path, fate, monkeypatch):
    def views(dataset):
        return pixels(dataset), dataset.ReadRaster(buf_xsize=30, buf_ysize=20)

    expected = views(stock(path))
    (other := path.parent / "other").mkdir()
    successor = write(other, path.name, rows=90)
    monkeypatch.chdir(path.parent)
    before = len(os.listdir("/proc/self/fd"))
    dataset = recalled(path.name)
    told(dataset)
    {
        "unlinked": path.unlink,
        "renamed": lambda: path.rename(path.with_stem("b")),
        "renamed to another ending": lambda: path.rename(path.with_suffix(".old")),
        "replaced": lambda: successor.replace(path),
        "left behind": lambda: os.chdir(other),
    }[fate]()
    assert views(dataset) == expected
    dataset.GetMetadataDomainList()
    assert (path.name in (dataset.GetFileList() or [])) == Path(path.name).exists()
    assert dataset.GetDescription() == path.name
    del dataset
    assert len(os.listdir("/proc/self/fd")) == before
    assert not gdal.ReadDir("/vsimem/rcache")


def test_a_tiff_that_has_gone_keeps_to_its_listing_of_the_folder(tmp_path):
    path = write(tmp_path, "a.tif")
    mask = write_tiff(tmp_path / "mask", noise((200, 300)))
    gdal.Open(str(mask), gdal.GA_Update).SetMetadataItem("INTERNAL_MASK_FLAGS_1", "2")
    handles = unasked_stock(path), recalled(path, lambda dataset: None)
    path.unlink()
    for dataset in handles:
        dataset.GetMetadataItem("AREA_OR_POINT")
    mask.rename(f"{path}.msk")
    assert [dataset.GetRasterBand(1).GetMaskFlags() for dataset in handles] == [gdal.GMF_NODATA] * 2


def test_the_hdf5_driver_lists_a_file_that_has_gone(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["v"] = noise((20, 30))
    settle()
    handles = recalled(path), stock(path)
    path.unlink()
    assert [dataset.GetFileList() for dataset in handles] == [[str(path)]] * 2


@pytest.mark.parametrize("attributes", [1, 300, 3000])
def test_a_classic_netcdf_file_that_is_mostly_header_outlives_its_name(tmp_path, attributes):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.setncatts({f"note_{number}": "text" * 99 for number in range(attributes)})
        file.createDimension("y", 2)
        file.createDimension("x", 2)
        file.createVariable("v", "i2", ("y", "x"))[:] = [[1, 2], [3, 4]]
    settle()
    expected = pixels(stock(path))
    dataset = recalled(path)
    path.unlink()
    assert pixels(dataset) == expected


def test_a_file_that_is_overwritten_with_another_size_gives_an_error(tmp_path):
    dataset = recalled(path := write(tmp_path, "a.png"))
    (tmp_path / "other").mkdir()
    path.write_bytes(write(tmp_path / "other", "a.png", rows=90).read_bytes())
    with listening() as messages:
        assert dataset.ReadRaster() is None
    assert f"{path} can no longer be read as it was when it was opened" in messages[0][2]
    assert cached(path).RasterYSize == 90


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.nc", "a.grb2"])
@pytest.mark.parametrize("leave", [Path.unlink, lambda path: path.rename(path.parent / "elsewhere" / path.name)])
def test_a_handle_that_has_been_asked_nothing_keeps_its_sidecar_when_its_file_goes(tmp_path, name, leave):
    (tmp_path / "elsewhere").mkdir()
    write_sidecar(path := write(tmp_path, name), '<Metadata><MDI key="NOTE">kept</MDI></Metadata>')
    settle()
    for _ in range(2):
        gdal.Open(str(path))
    dataset = gdal.Open(str(path))
    leave(path)
    pixels(dataset)
    assert dataset.GetMetadataItem("NOTE") == "kept"


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.jp2", "a.nc", "a.grb2"])
def test_overviews_are_built_beside_the_name_of_a_file_that_has_gone(tmp_path, name):
    def files_left(folder, opener):
        folder.mkdir()
        with configured(GDAL_PAM_ENABLED="NO"):
            options = "" if name == "a.tif" else FORMATS[name]
            gdal.Translate(str(path := folder / name), scene(200, 300, 3, gdal.GDT_Byte), options=options)
        settle()
        dataset = opener(path)
        path.unlink()
        with listening():
            dataset.BuildOverviews("NEAREST", [2])
            del dataset
        return sorted(os.listdir(folder))

    assert files_left(tmp_path / "ours", recalled) == files_left(tmp_path / "theirs", stock)


def test_a_handle_whose_file_is_replaced_keeps_its_sidecars_beside_that_name(tmp_path):
    with configured(GDAL_PAM_ENABLED="NO"):
        gdal.Translate(str(path := tmp_path / "a.tif"), scene(200, 300), options="-co COMPRESS=LZW")
    settle()
    dataset = recalled(path)
    stock(path).BuildOverviews("AVERAGE", [2])
    Path(shutil.copy(path, tmp_path / "copy")).replace(path)
    assert dataset.GetRasterBand(1).GetOverviewCount() == 1
    dataset.SetMetadataItem("WHO", "me")
    del dataset
    assert stock(path).GetMetadataItem("WHO") == "me"


def test_subdatasets_keep_the_name_of_a_file_that_has_been_removed(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        axes = [file.createDimension(name, 4).name for name in "yx"]
        for name in "uv":
            file.createVariable(name, "i2", axes)[:] = 1
    settle()
    expected = stock(path).GetSubDatasets()
    for _ in range(2):
        cached(path)
    dataset = cached(path)
    path.unlink()
    assert dataset.GetSubDatasets() == expected != []


def test_errors_name_a_file_that_has_been_removed_as_stock_gdal_names_it(tmp_path):
    def said(opener):
        gdal.Translate(str(path := tmp_path / "a.tif"), scene(200, 300))
        size = path.stat().st_size
        gdal.Open(str(path), gdal.GA_Update).BuildOverviews("NEAREST", [2])
        os.truncate(path, size)
        settle()
        with listening() as messages:
            dataset = opener(path)
            path.unlink()
            dataset.GetRasterBand(1).GetOverviewCount()
        return messages

    assert said(lambda path: recalled(path, gdal.Dataset.GetGeoTransform)) == said(stock) != []
