"""A handle from a kept header sees the sidecars that stock GDAL sees, while they come, change and go."""

import os
import shutil
from pathlib import Path

import pytest
from osgeo import gdal

from kept_headers import is_lazy, recalled, told, unasked_stock, write
from make_samples import scene
from support import (
    GDAL_VERSION,
    cached,
    how,
    nodata_element,
    settle,
    stock,
    write_sidecar,
)


@pytest.mark.parametrize("neighbours", [0, 1100])
def test_a_sidecar_that_comes_and_goes(tmp_path, neighbours):
    for number in range(neighbours):
        (tmp_path / str(number)).touch()
    recalled(path := write(tmp_path, "a.tif"))
    (tmp_path / "unrelated").touch()
    assert is_lazy(cached(path))
    sidecar = write_sidecar(path, nodata_element(9))
    assert cached(path).GetRasterBand(1).GetNoDataValue() == 9
    sidecar.unlink()
    assert cached(path).GetRasterBand(1).GetNoDataValue() == 7


@pytest.mark.parametrize("asked_before", [False, True])
def test_a_sidecar_that_comes_under_an_open_handle(tmp_path, asked_before):
    path = write(tmp_path, "a.tif")
    handles = recalled(path), unasked_stock(path)
    for handle in handles if asked_before else ():
        handle.GetGeoTransform()
    write_sidecar(path, nodata_element(9))
    ours, theirs = ((handle.GetRasterBand(1).GetNoDataValue(), handle.GetMetadataDomainList()) for handle in handles)
    assert ours == theirs


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.nc", "a.grb2"])
def test_a_header_stands_for_an_xml_sidecar_until_that_is_edited(tmp_path, name):
    def note(dataset):
        return dataset.GetMetadataItem("NOTE")

    path = write(tmp_path, name)
    for text in ("old", "new"):
        write_sidecar(path, f'<Metadata><MDI key="NOTE">{text}</MDI></Metadata>')
        assert note(cached(path)) == text
        settle()
        dataset = recalled(path, lambda handle: (note(handle), told(handle)))
        assert (note(dataset), told(dataset)) == (text, told(stock(path)))
        assert is_lazy(dataset)


@pytest.mark.parametrize("before", [None, "old"])
@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.nc", "a.grb2"])
def test_a_source_that_opens_late_shows_the_sidecar_of_its_handles_open(tmp_path, name, before):
    def write_note(text):
        write_sidecar(path, f'<Metadata><MDI key="NOTE">{text}</MDI></Metadata>')
        settle()

    path = write(tmp_path, name)
    if before:
        write_note(before)
    dataset = recalled(path)
    told(dataset)
    write_note("new")
    dataset.GetMetadataDomainList()
    assert not is_lazy(dataset)
    assert dataset.GetMetadataItem("NOTE") == before
    dataset.SetMetadataItem("WHO", "me")
    del dataset
    if name != "a.nc" or GDAL_VERSION >= (3, 12):  # older netCDF drivers save no metadata there
        assert (stock(path).GetMetadataItem("NOTE"), stock(path).GetMetadataItem("WHO")) == (before, "me")


@pytest.mark.parametrize("name", ["a.png", "a.jp2", "a.nc"])
def test_overviews_that_come_after_a_handle_has_counted_them_do_not_show(tmp_path, name):
    dataset = recalled(path := write(tmp_path, name))
    count = dataset.GetRasterBand(1).GetOverviewCount()
    gdal.Translate(f"{path}.ovr", stock(path), options="-of GTiff -outsize 10% 10%")
    dataset.GetMetadataDomainList()
    assert dataset.GetRasterBand(1).GetOverviewCount() == count
    assert f"{path}.ovr" not in dataset.GetFileList()


@pytest.mark.parametrize("listing", ["NO", "YES"])
@pytest.mark.parametrize("name", ["a.png", "a.nc"])
def test_overviews_that_come_after_a_handle_has_looked_for_masks(tmp_path, configure, name, listing):
    configure(GDAL_DISABLE_READDIR_ON_OPEN=listing)
    handles = recalled(path := write(tmp_path, name)), unasked_stock(path)
    for handle in handles:
        handle.GetRasterBand(1).GetMaskFlags()
    gdal.Translate(f"{path}.ovr", stock(path), options="-of GTiff -outsize 10% 10%")
    write_sidecar(path, "")
    ours, theirs = ((handle.GetRasterBand(1).GetOverviewCount(), handle.GetFileList()) for handle in handles)
    assert ours == theirs


def test_a_world_file_that_comes_after_a_handle_has_looked_for_sidecars(tmp_path):
    gdal.Translate(str(path := tmp_path / "a.tif"), scene(200, 300), options="-co PROFILE=BASELINE")
    path.with_suffix(".tif.aux.xml").unlink()
    settle()
    handles = recalled(path, gdal.Dataset.GetMetadata), stock(path)
    for dataset in handles:
        dataset.GetMetadata()
    path.with_suffix(".tfw").write_text("2 0 0 -2 100 100".replace(" ", "\n"))
    assert told(handles[0]) == told(handles[1])


def test_a_world_file(tmp_path):
    recalled(path := write(tmp_path, "a.png"))
    (tmp_path / "A.PGW").write_text("2\n0\n0\n-2\n11\n99\n")
    assert cached(path).GetGeoTransform() == stock(path).GetGeoTransform() == (10, 2, 0, 100, 0, -2)


def write_rpc(image, line_offset):
    """In place, so that the folder stays as it is."""
    items = [f"{axis}_{what}: 1" for axis in ("SAMP", "LAT", "LONG", "HEIGHT") for what in ("OFF", "SCALE")]
    terms = [
        f"{axis}_{part}_COEFF_{n}: 1" for axis in ("LINE", "SAMP") for part in ("NUM", "DEN") for n in range(1, 21)
    ]
    lines = [f"LINE_OFF: {line_offset}", "LINE_SCALE: 1", *items, *terms]
    image.with_name(f"{image.stem}_rpc.txt").write_text("\n".join(lines))
    settle()


def told_with_rpc(dataset):
    return dataset.GetMetadata(), dataset.GetMetadata("RPC"), dataset.GetMetadata(), dataset.GetFileList()


@pytest.mark.parametrize("name", ["a.tif", "a.jp2"])
def test_an_rpc_file_that_is_edited_in_place(tmp_path, name):
    path = write(tmp_path, name)
    for line_offset in (5, 6):
        write_rpc(path, line_offset)
        for _ in range(3):
            assert told_with_rpc(cached(path)) == told_with_rpc(stock(path))
        assert cached(path).GetMetadataItem("LINE_OFF", "RPC") == str(line_offset)


@pytest.mark.parametrize("event", [Path.unlink, lambda path: write_sidecar(path, "")], ids=["unlinked", "new sidecar"])
def test_a_source_that_opens_late_finds_its_rpc_file(tmp_path, event):
    write_rpc(path := write(tmp_path, "a.tif"), 5)
    dataset = recalled(path, gdal.Dataset.GetGeoTransform)
    dataset.GetGeoTransform()
    event(path)
    assert dataset.GetMetadataItem("LINE_OFF", "RPC") == "5"


def test_a_jpeg_2000_handle_has_read_its_rpc_file_at_the_open(tmp_path):
    recalled(path := write(tmp_path, "a.jp2"))
    write_rpc(path, 5)
    handles = [cached(path) for _ in range(3)]
    assert handles[0].GetMetadata() == stock(path).GetMetadata()
    (tmp_path / "a_rpc.txt").unlink()
    assert [dataset.GetMetadataItem("LINE_OFF", "RPC") for dataset in handles] == ["5"] * 3


@pytest.mark.parametrize(("name", "prefix"), [("a.tif", "GTIFF_DIR:1:"), ("a.gpkg", "")])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_the_file_list_after_a_sidecar_has_come(tmp_path, name, prefix, is_replaced):
    """The first of these never names an .aux.xml file, and the second keeps no listing of its folder."""
    if name == "a.gpkg" and GDAL_VERSION < (3, 12):
        pytest.skip("older GDAL, such as 3.6, never names a GeoPackage's .aux.xml file, and the plugin can")
    path = write(tmp_path, name)
    for _ in range(3):
        how(dataset := cached(f"{prefix}{path}"))
    handles = [dataset, unasked_stock(f"{prefix}{path}")]
    write_sidecar(path, nodata_element(9))
    if is_replaced:
        os.replace(shutil.copy(path, tmp_path / "new"), path)
    ours, theirs = (dataset.GetFileList() for dataset in handles)
    assert ours == theirs
