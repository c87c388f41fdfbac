"""A file that comes back is opened from its kept header, and its source only when that is needed."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import h5py
import netCDF4
import pytest
from osgeo import gdal

import rcache
from make_samples import scene
from support import (
    GDAL_VERSION,
    OF_INTERNAL,
    cached,
    configured,
    counting,
    how,
    listening,
    nodata_element,
    noise,
    pixels,
    settle,
    stock,
    write_sidecar,
)

FORMATS = {
    "a.tif": "-of COG -co BLOCKSIZE=128 -a_nodata 7",
    "a.png": "",
    "a.jpg": "",
    "a.jp2": "-of JP2OpenJPEG",
    "a.grb2": "-of GRIB",
    "a.gpkg": "-co TILE_FORMAT=PNG",
    "a.nc": "-b 1 -co FORMAT=NC4 -co COMPRESS=DEFLATE",
    "classic.nc": "-b 1 -ot Int16",
}


def write(folder, name, rows=200):
    with configured(GDAL_PAM_ENABLED="NO"):
        gdal.Translate(str(folder / name), scene(rows, 300, 3, gdal.GDT_Byte), options=FORMATS[name])
    settle()
    return folder / name


def told(dataset):
    band = dataset.GetRasterBand(1)
    calls = "GetDescription GetGeoTransform GetProjection GetMetadata GetFileList GetGCPCount"
    of_band = "GetNoDataValue GetScale GetUnitType GetColorInterpretation GetMetadata GetMaskFlags GetOverviewCount"
    facts = [getattr(dataset, call)() for call in calls.split()] + [getattr(band, call)() for call in of_band.split()]
    return dataset.GetDriver().ShortName, dataset.RasterCount, band.GetBlockSize(), facts


def unasked_stock(path):
    """Any question makes the TIFF driver look for sidecars, and stock() asks one."""
    return gdal.OpenEx(str(path), gdal.OF_RASTER | OF_INTERNAL)


def is_lazy(dataset):
    return how(dataset).source_is_open == "NO"


def recalled(name, use=told):
    """A handle whose source is not open, after others have had this use."""
    for _ in range(2):
        dataset = cached(name)
        use(dataset)
        how(dataset)
        del dataset
    dataset = cached(name)
    assert is_lazy(dataset)
    return dataset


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
