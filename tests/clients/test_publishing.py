"""Whatever one handle has seen, later handles and processes get only chunks of the file as it is now."""

from contextlib import contextmanager

import h5py
import netCDF4
import numpy as np
import pytest
from osgeo import gdal

import rcache
from support import (
    GDAL_VERSION,
    cached,
    configured,
    digest,
    digests_in_a_new_process,
    listening,
    nodata_element,
    noise,
    settle,
    stock,
    write_sidecar,
    write_tiff,
)

SHAPE = 256, 256


def write_hdf4(path, value):
    source = write_tiff(f"{path}.tif", np.full(SHAPE, value, "uint8"))
    gdal.Translate(str(path), source, format="HDF4Image")


def write_netcdf(path, value):
    with netCDF4.Dataset(path, "w") as file:
        for axis, size in zip("yx", SHAPE, strict=True):
            file.createDimension(axis, size)
        file.createVariable("v", "u1", ("y", "x"), zlib=True, chunksizes=(256, 128))[:] = value


@contextmanager
def held_by_gdal(path):
    dataset = stock(path)
    dataset.ReadRaster()
    yield


@contextmanager
def held_by_h5py(path):
    with h5py.File(path) as file:
        variable = file["v"]
        variable[:]
        yield


@contextmanager
def held_by_netcdf4(path):
    with netCDF4.Dataset(path) as file:
        file["v"][:]
        yield


def renamed(link, new):
    new.rename(link.resolve())


def retargeted(link, new):
    link.unlink()
    link.symlink_to(new)


def overwritten(link, new):
    link.write_bytes(new.read_bytes())


@pytest.mark.parametrize(
    ("write", "holder", "name", "direct"),
    [
        (write_hdf4, held_by_gdal, "@", "YES"),
        *(
            (write_netcdf, holder, name, direct)
            for holder in (held_by_gdal, held_by_h5py, held_by_netcdf4)
            for name, direct in (("@", "YES"), ("@", "NO"), ('HDF5:"@"://v', "NO"))
        ),
    ],
)
def test_a_library_that_shows_an_older_file_leaves_no_trace(tmp_path, configure, write, holder, name, direct):
    """libhdf4 knows an open file by its name and libhdf5 by its inode, and both give it to whoever opens that again."""
    settings = {"RCACHE_STORE": str(tmp_path / "store"), "RCACHE_DIRECT_DECODE": direct}
    configure(**settings)
    suffix, names = ".hdf" if write is write_hdf4 else ".nc", {}
    for change in (renamed, retargeted, overwritten):
        old, new, link = (tmp_path / f"{change.__name__}-{role}{suffix}" for role in ("old", "new", "link"))
        write(old, 1), write(new, 2), link.symlink_to(old)
        names[change.__name__] = opened = name.replace("@", str(link))
        with holder(link):
            change(link, new)
            settle()
            with listening():
                meanwhile = gdal.Open(opened)
                meanwhile and meanwhile.ReadRaster(0, 0, 128, 256)
        with listening():
            meanwhile and meanwhile.ReadRaster()
        meanwhile = None
    expected = {change: {2} for change in names}
    for opener in (stock, cached):
        assert {change: set(opener(name).ReadRaster()) for change, name in names.items()} == expected
    assert digests_in_a_new_process(*names.values(), **settings) == [digest(np.full(SHAPE, 2, "uint8"))] * 3


@pytest.mark.parametrize("codec", ["DEFLATE", "JPEG"])
def test_absent_tiles_take_the_nodata_value_of_their_handle(tmp_path, configure, opener, codec):
    configure(RCACHE_THREADS="4")
    path = write_tiff(
        tmp_path / "a.tif", np.zeros((2048, 2048), "uint8"), f"COMPRESS={codec}", "TILED=YES", "SPARSE_OK=YES"
    )
    settle()
    before = opener(path)
    assert before.GetRasterBand(1).GetNoDataValue() is None
    sidecar = write_sidecar(path, nodata_element(7))
    during = opener(path)
    assert during.GetRasterBand(1).GetNoDataValue() == 7
    assert not before.ReadAsArray().any()
    sidecar.unlink()
    assert (during.ReadAsArray() == 7).all()
    assert not opener(path).ReadAsArray().any()


@pytest.mark.parametrize("at_first", ["absent", "present"])
def test_a_zarr_chunk_that_comes_and_goes(tmp_path, opener, at_first):
    source = write_tiff(tmp_path / "a.tif", np.full((512, 512), 7, "uint8"))
    gdal.Translate(
        str(path := tmp_path / "a.zarr"), str(source), options="-of Zarr -co COMPRESS=ZLIB -co BLOCKSIZE=256,256"
    )
    chunk = path / "a" / "0.0"
    content = chunk.read_bytes()

    def toggle():
        chunk.unlink() if chunk.exists() else chunk.write_bytes(content)
        settle()

    toggle() if at_first == "absent" else settle()
    old = opener(path)
    for _ in range(2):
        rcache.clear()
        old.ReadRaster(0, 0, 1, 1), old.ReadRaster(300, 300, 1, 1)
        toggle()
    assert opener(path).ReadRaster(0, 0, 1, 1)[0] == (0 if at_first == "absent" else 7)


@pytest.mark.parametrize("direct", ["YES", "NO"])
def test_hdf5_under_a_name_for_which_the_library_shows_an_older_file(tmp_path, monkeypatch, configure, direct):
    def write(path, seed):
        with h5py.File(path, "w") as file:
            file.create_dataset("v", data=noise((40, 40), seed=seed), chunks=(20, 20), fletcher32=True)
        return path

    configure(RCACHE_DIRECT_DECODE=direct)
    monkeypatch.chdir(tmp_path)
    path, name = write(tmp_path / "of_2021.h5", 1), 'HDF5:"of_2021.h5"://v'
    settle()
    holder = stock(name)
    holder.ReadRaster()
    path.write_bytes(write(tmp_path / "new.h5", 2).read_bytes())
    settle()
    cached(name).ReadRaster()
    del holder
    assert cached(name).ReadRaster() == noise((40, 40), seed=2).tobytes()


@pytest.mark.skipif(GDAL_VERSION < (3, 12), reason="older GDAL may give such an overview no mask")
def test_the_mask_of_an_overview_whose_mask_file_has_been_removed(tmp_path, opener):
    path = write_tiff(tmp_path / "a.tif", noise(SHAPE), "COMPRESS=DEFLATE", "TILED=YES")
    with configured(GDAL_TIFF_INTERNAL_MASK="NO"):
        dataset = gdal.Open(str(path), gdal.GA_Update)
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.full((128, 256), 255))
        dataset.BuildOverviews("NEAREST", [2])
        del dataset
    settle()
    band = (dataset := opener(path)).GetRasterBand(1)
    band.GetMaskBand()
    (tmp_path / "a.tif.msk").unlink()
    assert band.GetOverview(0).GetMaskBand().ReadRaster() == b"\xff" * 64 * 128 + bytes(64 * 128)
    del dataset


def test_a_handle_of_the_hdf5_driver_does_not_vouch_for_the_netcdf_driver(tmp_path, configure):
    """With a zero in the name, the former has libhdf5 open the new file. The latter goes on showing the old one."""
    configure(RCACHE_DIRECT_DECODE="NO")

    def write(name, value):
        source = gdal.GetDriverByName("MEM").Create("", 64, 64)
        source.GetRasterBand(1).Fill(value)
        options = ["FORMAT=NC4", "COMPRESS=DEFLATE"]
        gdal.GetDriverByName("netCDF").CreateCopy(str(tmp_path / name), source, options=options)
        return tmp_path / name

    old = stock(path := write("a0.h5.nc", 1))
    write("new.nc", 2).rename(path)
    settle()
    other = cached(f'HDF5:"{path}"://Band1')
    cached(path).ReadRaster()
    del old, other
    assert set(cached(path).ReadRaster()) == {2}
