"""A new handle shows the file as it is now."""

import mmap
import os
import shutil
import zlib
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from osgeo import gdal

import rcache
from make_samples import scene
from support import CUBE, SCENE, assert_same_pixels, cached, digest, how, noise, pixels, settle, stock, write_tiff


def flat_tiff(path, value):
    """All of the same size."""
    return write_tiff(path, np.full((64, 64), value, "uint8"), "COMPRESS=PACKBITS", "BLOCKYSIZE=64")


@pytest.mark.parametrize("in_place", [True, False])
def test_a_change_that_keeps_size_and_modification_time_shows_at_once(tmp_path, in_place):
    path = flat_tiff(tmp_path / "a.tif", 1)
    versions = [flat_tiff(tmp_path / "b.tif", value).read_bytes() for value in range(2, 30)]
    before = path.stat()
    for value, content in enumerate(versions, 2):
        target = path if in_place else tmp_path / "new.tif"
        target.write_bytes(content)
        os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
        target.rename(path)
        assert path.stat().st_size == before.st_size
        assert cached(path).ReadRaster() == bytes([value]) * 4096


@pytest.mark.parametrize("read_before", [True, False])
def test_a_handle_on_a_replaced_file_keeps_its_version_and_plants_nothing(tmp_path, read_before):
    options = ("COMPRESS=DEFLATE", "TILED=YES")
    old, new = noise((600, 600), seed=1), noise((600, 600), seed=2)
    path = write_tiff(tmp_path / "a.tif", old, *options)
    handle = cached(path)
    if read_before:
        handle.ReadRaster(0, 0, 10, 10)
    write_tiff(tmp_path / "new.tif", new, *options).rename(path)
    assert handle.ReadRaster() == old.tobytes()
    assert cached(path).ReadRaster() == new.tobytes()


def test_a_flush_shows_an_edit_as_it_does_in_stock(tmp_path):
    path = flat_tiff(tmp_path / "a.tif", 1)
    handles = cached(path), stock(path)
    for handle in handles:
        handle.ReadRaster()
    path.write_bytes(flat_tiff(tmp_path / "b.tif", 2).read_bytes())
    for handle in handles:
        handle.FlushCache()
    assert handles[0].ReadRaster() == handles[1].ReadRaster()


def test_a_rewritten_or_deleted_zarr_chunk_shows(tmp_path):
    path = tmp_path / "a.zarr"
    gdal.Translate(str(path), scene(100, 100, 1), options="-of Zarr -co COMPRESS=ZLIB -co BLOCKSIZE=50,50")
    seen = {pixels(cached(path))}
    for change in (lambda: shutil.copy(path / "a" / "0.0", path / "a" / "1.1"), (path / "a" / "0.1").unlink):
        change()
        assert_same_pixels(path)
        seen.add(pixels(cached(path)))
    assert len(seen) == 3


def test_a_rebuilt_overview_file_shows(tmp_path, configure):
    configure(COMPRESS_OVERVIEW="DEFLATE")
    path = write_tiff(tmp_path / "a.tif", noise((400, 400)), "COMPRESS=DEFLATE")
    seen = set()
    for method in ("NEAREST", "AVERAGE", "MODE"):
        builder = cached(path)
        builder.ReadRaster(buf_xsize=100, buf_ysize=100)
        builder.BuildOverviews(method, [2, 4])
        built = builder.ReadRaster(buf_xsize=100, buf_ysize=100)
        builder = None
        for opener in (cached, stock, cached):
            assert opener(path).ReadRaster(buf_xsize=100, buf_ysize=100) == built
        seen.add(bytes(built))
    assert len(seen) == 3


def test_settings_that_alter_pixels_are_told_apart(tmp_path, configure):
    grib = str(tmp_path / "a.grb2")
    temperature = ["PDS_PDTN=0", "INPUT_UNIT=K", "PDS_TEMPLATE_ASSEMBLED_VALUES=0 0 2 0 96 0 0 1 0 1 0 0 255 0 0"]
    gdal.Translate(grib, scene(20, 20, 1), format="GRIB", creationOptions=temperature)
    for name, option in ((CUBE, "GDAL_NETCDF_BOTTOMUP"), (grib, "GRIB_NORMALIZE_UNITS")):
        seen = set()
        for value in ("YES", "NO", "YES"):
            configure(**{option: value})
            assert_same_pixels(name)
            seen.add(pixels(cached(name)))
        assert len(seen) == 2


def test_an_open_option_that_alters_pixels_is_told_apart(tmp_path):
    path = shutil.copy(CUBE, tmp_path)
    with h5py.File(path, "a") as file:
        file["temperature"].attrs["valid_range"] = np.array([280, 290], "f4")
    assert cached(path).ReadRaster() != cached(path, HONOUR_VALID_RANGE="NO").ReadRaster()
    assert_same_pixels(path, HONOUR_VALID_RANGE="NO")


def test_data_in_another_file_is_not_shared(tmp_path):
    with h5py.File(tmp_path / "view.h5", "w") as file:
        layout = h5py.VirtualLayout((20, 20), "u1")
        layout[:] = h5py.VirtualSource(tmp_path / "data.h5", "v", (20, 20))
        file.create_virtual_dataset("v", layout)
    assert how(cached(tmp_path / "view.h5")).shared == "NO"


def test_a_source_without_identity_is_cached_for_its_handle_alone():
    for value in (1, 2):
        flat_tiff("/vsimem/a.tif", value)
        dataset = cached("RCACHE:/vsimem/a.tif")
        assert dataset.ReadRaster() == bytes([value]) * 4096
        assert (how(dataset).shared, rcache.statistics().bytes_cached) == ("NO", 4096)
        dataset = None
        assert rcache.statistics().bytes_cached == 0
    gdal.Unlink("/vsimem/a.tif")


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "a.jp2"])
def test_no_descriptor_remains_after_close(tmp_path, name):
    options = {
        "a.tif": "-co COMPRESS=JPEG -co TILED=YES",
        "a.nc": "-co FORMAT=NC4 -co COMPRESS=DEFLATE",
        "a.jp2": "-of JP2OpenJPEG -co BLOCKXSIZE=128 -co BLOCKYSIZE=128",
    }
    gdal.Translate(str(tmp_path / name), scene(900, 900, 1, gdal.GDT_Byte), options=options[name])
    dataset = cached(tmp_path / name)
    dataset.ReadRaster(0, 0, 900, 500)
    dataset.AdviseRead(0, 0, 900, 900)
    dataset = None
    assert tmp_path / name not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    assert rcache.statistics().bytes_cached > 0


@pytest.mark.parametrize(("name", "options"), [("a.tif", "-co COMPRESS=DEFLATE -co BLOCKYSIZE=1"), ("a.png", "")])
def test_a_failed_read_gives_the_sources_error_and_is_tried_afresh(tmp_path, name, options):
    path = tmp_path / name
    gdal.Translate(str(path), scene(600, 700, 1, gdal.GDT_Byte), options=options)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    outcomes = []
    for dataset in (cached(path), stock(path)):
        band = dataset.GetRasterBand(1)
        with pytest.raises(RuntimeError) as failure:
            band.ReadAsArray(0, 0, 700, 500)
        outcomes.append((str(failure.value), band.ReadRaster(0, 0, 700, 200)))
    assert outcomes[0] == outcomes[1]
    path.write_bytes(whole)
    assert_same_pixels(path)


def test_a_remembered_crs_and_mask_give_way_to_sidecars_and_edits(tmp_path):
    path = shutil.copy(SCENE, tmp_path)

    def look(dataset):
        return dataset.GetSpatialRef().GetAuthorityCode(None), dataset.GetRasterBand(1).GetMaskFlags()

    def look_repeatedly():
        cached(write_tiff(tmp_path / "later.tif", noise((2, 2)), "COMPRESS=LZW")).ReadRaster()  # lets the clock tick
        seen = {look(cached(path)) for _ in range(4)}
        assert seen == {look(stock(path))}
        return seen.pop()

    assert look_repeatedly() == ("32632", gdal.GMF_ALL_VALID)
    editor = cached(path)
    look(editor)
    editor.SetProjection("EPSG:3857")
    editor.GetRasterBand(1).SetNoDataValue(3)
    assert look(editor) == ("3857", gdal.GMF_ALL_VALID)  # GDAL keeps the flags that it has told
    editor = None
    assert look_repeatedly() == ("3857", gdal.GMF_NODATA)
    Path(f"{path}.aux.xml").unlink()
    assert look_repeatedly() == ("32632", gdal.GMF_ALL_VALID)
    gdal.OpenEx(path, gdal.OF_UPDATE, open_options=["IGNORE_COG_LAYOUT_BREAK=YES"]).SetProjection("EPSG:32633")
    assert look_repeatedly() == ("32633", gdal.GMF_ALL_VALID)


def test_time_steps_that_a_writer_in_this_process_has_not_flushed(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for axis, size in (("time", None), ("y", 40), ("x", 50)):
            file.createDimension(axis, size)
        file.createVariable("v", "i2", ("time", "y", "x"), zlib=True, chunksizes=(4, 20, 25))[:2] = noise((2, 40, 50))
    assert_same_pixels(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        for step in (0, 2):
            file["v"][step] = noise((40, 50), seed=step + 1)
            assert_same_pixels(tmp_path / "a.nc")
            file.sync()
            assert_same_pixels(tmp_path / "a.nc")
            file["v"][step] = noise((40, 50), seed=step + 2)
            assert_same_pixels(tmp_path / "a.nc")
    assert_same_pixels(tmp_path / "a.nc")
    assert how(cached(tmp_path / "a.nc")).read_method == "DIRECT"


@pytest.mark.parametrize("change", ["rename", "truncate"])
@pytest.mark.parametrize("options", ["COMPRESS=DEFLATE", "COMPRESS=JPEG"])
def test_an_open_handle_on_a_file_that_is_replaced_or_cut_acts_as_stock(tmp_path, change, options):
    path, other = (write_tiff(tmp_path / f"{n}.tif", noise((900, 900), seed=n), options, "TILED=YES") for n in (1, 2))
    handles = [stock(path), cached(path)]
    for handle in handles:
        handle.ReadRaster(0, 0, 300, 300)
    other.rename(path) if change == "rename" else os.truncate(path, 1000)
    outcomes = []
    for handle in handles:
        try:
            outcomes.append(pixels(handle))
        except RuntimeError:
            outcomes.append("error")
    assert outcomes[0] == outcomes[1]
    assert (outcomes[0] == "error") == (change == "truncate")
    assert_same_pixels(write_tiff(path, noise((900, 900), seed=3), options, "TILED=YES"))


@pytest.mark.parametrize("holder", ["classic", "multidimensional"])
@pytest.mark.parametrize("direct", ["YES", "NO"])
def test_a_netcdf_file_replaced_while_another_handle_is_open(tmp_path, configure, holder, direct):
    configure(RCACHE_DIRECT_DECODE=direct)
    for name, value in (("a.nc", 1), ("b.nc", 2)):
        source = write_tiff(tmp_path / "a.tif", noise((90, 90), seed=value))
        gdal.Translate(str(tmp_path / name), str(source), options="-co FORMAT=NC4 -co COMPRESS=DEFLATE")
    path, expected = tmp_path / "a.nc", pixels(stock(tmp_path / "b.nc"))
    old = gdal.OpenEx(str(path), gdal.OF_RASTER if holder == "classic" else gdal.OF_MULTIDIM_RASTER)
    (tmp_path / "b.nc").rename(path)
    assert_same_pixels(path)
    del old
    assert pixels(cached(path)) == expected


def test_open_jpeg2000_keeps_its_pixels_when_another_takes_its_name(tmp_path, configure):
    configure(GDAL_NUM_THREADS="2")
    options = ["BLOCKXSIZE=64", "BLOCKYSIZE=64", "REVERSIBLE=YES", "QUALITY=100"]
    for seed, name in enumerate(("a.jp2", "b.jp2")):
        source = write_tiff(tmp_path / "source.tif", noise((100, 200), seed=seed))
        gdal.Translate(str(tmp_path / name), stock(source), format="JP2OpenJPEG", creationOptions=options)
    settle()
    dataset = cached(tmp_path / "a.jp2")
    dataset.ReadRaster(0, 0, 1, 1)
    (tmp_path / "b.jp2").rename(tmp_path / "a.jp2")
    assert digest(dataset.ReadRaster()) == digest(noise((100, 200)).tobytes())


def test_writes_through_a_memory_mapping_show_although_they_leave_the_file_times(tmp_path):
    path = flat_tiff(tmp_path / "a.tif", 1)
    with path.open("r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        for value in range(2, 6):
            mapping[:] = flat_tiff(tmp_path / "b.tif", value).read_bytes()
            settle()
            assert pixels(cached(path)) == bytes([value]) * 4096
    assert how(cached(path)).shared == "YES"


def test_writes_through_a_memory_mapping_show_in_a_zarr_chunk(tmp_path):
    options = "-of Zarr -co COMPRESS=ZLIB -co ARRAY_NAME=v"
    gdal.Translate(str(path := tmp_path / "a.zarr"), str(flat_tiff(tmp_path / "a.tif", 1)), options=options)
    (chunk := path / "v" / "0.0").write_bytes(zlib.compress(bytes(4096), 0))
    with chunk.open("r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        for value in range(2, 6):
            mapping[:] = zlib.compress(bytes([value]) * 4096, 0)
            settle()
            assert pixels(cached(path)) == bytes([value]) * 4096
