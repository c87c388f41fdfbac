"""The multidimensional API."""

import gc
import os
import shutil
import struct
import threading
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from osgeo import gdal

from support import CUBE, cached, configured, counting, listening, noise, run, settle

SHAPE, CHUNK, CHUNKS = (6, 40, 50), (3, 16, 32), 12
VALUES = noise(SHAPE, "float32")


def write_netcdf(path, values=VALUES, chunk=CHUNK):
    with netCDF4.Dataset(path, "w") as file:
        axes = [file.createDimension(f"axis{number}", size).name for number, size in enumerate(values.shape)]
        variable = file.createVariable("v", values.dtype, axes, zlib=True, chunksizes=chunk)
        variable[...] = values
        variable.scale_factor, variable.valid_max = 2.0, values.dtype.type(90)


def write_hdf5(path, values=VALUES, chunk=CHUNK, **encoding):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values, chunks=chunk, compression=1, **encoding)


def write_zarr(path, values=VALUES, chunk=CHUNK):
    root = gdal.GetDriverByName("Zarr").CreateMultiDimensional(str(path)).GetRootGroup()
    axes = [root.CreateDimension(f"axis{number}", None, None, size) for number, size in enumerate(values.shape)]
    options = ["COMPRESS=ZLIB", "BLOCKSIZE=" + ",".join(map(str, chunk))]
    root.CreateMDArray("v", axes, gdal.ExtendedDataType.Create(gdal.GDT_Float32), options).WriteArray(values)


def write_grib(path, steps=3):
    source = gdal.GetDriverByName("MEM").Create("", 50, 40, steps, gdal.GDT_Float32)
    source.WriteArray(VALUES[:steps])
    source.SetGeoTransform([10, 0.1, 0, 40, 0, -0.1])
    source.SetProjection("EPSG:4326")
    product = "BAND_{}_PDS_TEMPLATE_ASSEMBLED_VALUES=0 0 2 0 96 0 0 1 {} 103 0 2 255 0 0"
    options = ["DISCIPLINE=0", "PDS_PDTN=0", *(product.format(step + 1, step) for step in range(steps))]
    gdal.GetDriverByName("GRIB").CreateCopy(str(path), source, options=options)


WRITERS = {"a.nc": write_netcdf, "a.h5": write_hdf5, "a.zarr": write_zarr}


def array_in(path, drivers=()):
    """The largest. It outlives its dataset."""
    root = gdal.OpenEx(str(path), gdal.OF_MULTIDIM_RASTER, allowed_drivers=list(drivers)).GetRootGroup()
    return max(map(root.OpenMDArray, root.GetMDArrayNames()), key=lambda array: array.GetTotalElementsCount())


def stock_array_in(path):
    with configured(RCACHE_DRIVERS="HFA"):
        return array_in(path)


@pytest.fixture(params=WRITERS)
def write(request, tmp_path):
    def write_file(*content):
        WRITERS[request.param](tmp_path / request.param, *content)
        settle()
        return tmp_path / request.param

    return write_file


def test_each_chunk_is_decoded_once_for_all_maps_and_handles(write):
    path = write()
    with counting() as counts:
        for step in range(SHAPE[0]):
            np.testing.assert_array_equal(array_in(path).ReadAsArray([step, 0, 0], [1, 40, 50])[0], VALUES[step])
    assert counts.loads == CHUNKS


@pytest.mark.parametrize(
    ("shape", "chunk"), [((300,), (64,)), ((30, 20), (7, 9)), ((3, 5, 4, 6, 9), (2, 2, 3, 4, 5))], ids=["1", "2", "5"]
)
def test_any_rank_step_and_buffer(write, shape, chunk):
    values = noise(shape, "float32")
    array, dice = array_in(write(values, chunk)), np.random.default_rng(0)
    with counting() as counts:
        for _ in range(60):
            start = [int(dice.integers(size)) for size in shape]
            step = [int(dice.choice([1, 1, 2, -1, -3])) for _ in shape]
            expected = values[tuple(slice(at, None, by) for at, by in zip(start, step, strict=True))]
            order = dice.permutation(len(shape))
            buffer = np.zeros(np.take(expected.shape, order), dice.choice(["f4", "f8"])).transpose(np.argsort(order))
            buffer = np.flip(buffer, int(dice.integers(len(shape))))
            array.ReadAsArray(start, list(expected.shape), step, buf_obj=buffer)
            np.testing.assert_array_equal(buffer, expected)
        assert array.Read() == values.tobytes()
    assert counts.loads == np.prod(-(-np.array(shape) // chunk))


def test_long_lists_of_layers_and_columns(tmp_path):
    for shape, chunk, step in [((300, 500, 1, 2), (100, 500, 1, 2), 1), ((1, 300_000), (1, 100_000), 2)]:
        values = noise(shape, "int16")
        write_hdf5(path := tmp_path / f"{step}.h5", values, chunk)
        with counting() as counts:
            count = [*shape[:-1], shape[-1] // step]
            got = array_in(path).ReadAsArray([0] * len(shape), count, [1] * (len(shape) - 1) + [step])
        np.testing.assert_array_equal(got, values[..., ::step])
        assert counts.loads == 3


def test_a_step_of_zero_repeats(tmp_path):
    write_netcdf(tmp_path / "a.nc")
    with counting() as counts:
        got = array_in(tmp_path / "a.nc").ReadAsArray([1, 2, 3], [2, 3, 4], [0, 1, 0])
    np.testing.assert_array_equal(got, np.broadcast_to(VALUES[1:2, 2:5, 3:4], (2, 3, 4)))
    assert counts.loads == 1


@pytest.mark.parametrize("buffer_type", range(1, gdal.GDT_TypeCount))
def test_conversions_are_the_drivers(write, buffer_type):
    values = VALUES * 700 - 20_000.5
    values[0, 0, :40:3] = np.nan
    path, kind = write(values), gdal.ExtendedDataType.Create(buffer_type)
    with listening():
        for start in ([0, 0, 0], [1, 0, 0]):
            arrays = array_in(path), stock_array_in(path)
            ours, stocks = (array.Read(start, [2, 40, 50], buffer_datatype=kind) for array in arrays)
            assert ours == stocks


DERIVED = {
    "view": lambda array: array.GetView("[::-1,5:,...]").Read(),
    "transpose": lambda array: array.Transpose([2, 0, 1]).Read(),
    "mask": lambda array: array.GetMask().Read(),
    "unscaled": lambda array: array.GetUnscaled().Read(),
    "statistics": lambda array: array.ComputeStatistics().mean,
    "classic dataset": lambda array: array.AsClassicDataset(2, 1).ReadRaster(),
}


@pytest.mark.parametrize("derived", DERIVED)
def test_what_gdal_derives_from_an_array_reads_through_the_cache(tmp_path, derived):
    write_netcdf(path := tmp_path / "a.nc")
    expected = DERIVED[derived](stock_array_in(path))
    with counting() as counts:
        assert DERIVED[derived](array_in(path)) == expected
    assert counts.loads == CHUNKS


def test_statistics_are_saved_as_stock_saves_them(tmp_path):
    saved = []
    for opener in (array_in, stock_array_in):
        write_netcdf(path := tmp_path / f"{opener.__name__}.nc")
        array = opener(path)
        assert array.ComputeStatistics().max == array.GetStatistics(False, False).max == 90
        array.GetView("[1]").ComputeStatistics()
        del array
        saved.append(Path(f"{path}.aux.xml").read_text())
    assert saved[0] == saved[1]


def test_a_multidimensional_vrt_reads_through_the_cache(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # GDAL 3.6 looks for the source there
    gdal.MultiDimTranslate(str(tmp_path / "a.vrt"), str(write()), format="VRT", arraySpecs=["name=v"])
    with counting() as counts:
        assert array_in(tmp_path / "a.vrt").Read() == VALUES.tobytes()
    assert counts.loads == CHUNKS


def test_coordinates_read_through_the_cache(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 100)
        file.createDimension("y", 3)
        file.createVariable("x", "f8", ["x"], zlib=True, chunksizes=[50])[:] = np.arange(100)
        file.createVariable("lat", "f4", ["x"], zlib=True, chunksizes=[25])[:] = np.arange(100)
        file.createVariable("v", "f4", ["y", "x"]).coordinates = "lat"
    array = array_in(tmp_path / "a.nc")
    with counting() as counts:
        assert list(array.GetDimensions()[1].GetIndexingVariable().ReadAsArray()) == list(range(100))
        assert list(array.GetCoordinateVariables()[0].ReadAsArray()) == list(range(100))
    assert counts.loads == 2 + 4


def test_strings_and_compounds_are_the_drivers(tmp_path):
    pairs = np.array([(1, 2.5), (3, 4.5)], [("a", "i4"), ("b", "f4")])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("group/text", data=np.array([b"one", b"two"]), compression=1)
        file.create_dataset("group/pairs", data=pairs, compression=1)
        file["group/scalar"] = 7
    group = gdal.OpenEx(str(tmp_path / "a.h5"), gdal.OF_MULTIDIM_RASTER).GetRootGroup().OpenGroup("group")
    with counting() as counts:
        assert group.OpenMDArray("text").Read() == ["one", "two"]
        assert group.OpenMDArray("pairs").Read() == pairs.tobytes()
        assert group.OpenMDArray("scalar").ReadAsArray() == 7
    assert counts.loads == 0


def test_a_variable_has_one_set_of_chunks_for_bands_and_arrays_and_both_drivers(tmp_path):
    path = shutil.copy(CUBE, tmp_path / "cube.h5")
    settle()
    expected = stock_array_in(CUBE).Read()
    with counting() as as_bands:
        cached(f'NETCDF:"{path}":temperature').ReadRaster()
    with counting() as afterwards:
        cached(f'HDF5:"{path}"://temperature').ReadRaster()
        assert array_in(f'NETCDF:"{path}"').Read() == expected
        assert array_in(path, drivers=["RCACHE", "HDF5"]).Read() == expected
        assert array_in(f"RCACHE:{path}").Read() == expected
    assert (as_bands.loads, afterwards.loads) == (18, 0)


def test_a_zarr_array_has_one_set_of_chunks_too(tmp_path):
    write_zarr(path := tmp_path / "a.zarr")
    with counting() as counts:
        for step in range(SHAPE[0]):
            cached(f'ZARR:"{path}":/v:{step}').ReadRaster()
        assert array_in(path).Read() == VALUES.tobytes()
    assert counts.loads == CHUNKS


def test_a_filter_that_only_the_library_has(tmp_path):
    values = noise(SHAPE, "int16")
    write_hdf5(path := tmp_path / "a.h5", values, scaleoffset=0)
    settle()
    with counting() as counts:
        assert array_in(path).Read() == array_in(path).Read() == values.tobytes()
    assert counts.loads == CHUNKS


def test_advice_loads_each_chunk_once(write):
    array = array_in(write())
    with counting() as counts:
        assert array.AdviseRead() == gdal.CE_None
        assert array.Read() == VALUES.tobytes()
    assert counts.loads == CHUNKS


def test_advice_that_the_zarr_driver_refuses(tmp_path):
    write_zarr(tmp_path / "a.zarr")
    with pytest.raises(RuntimeError, match="CACHE_SIZE=10 is not big enough"):
        array_in(tmp_path / "a.zarr").AdviseRead(options=["CACHE_SIZE=10"])


def test_a_rewritten_file_is_read_anew(write):
    path = write()
    assert array_in(path).Read() == VALUES.tobytes()
    for file in [path, *path.rglob("*")][::-1]:
        (file.rmdir if file.is_dir() else file.unlink)()
    assert array_in(write(VALUES + 1)).Read() == (VALUES + 1).tobytes()


def test_nothing_stays_open_after_the_last_array(write):
    path = write()
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    assert array_in(path).GetView("[1]").Read() == VALUES[1].tobytes()
    assert len(os.listdir("/proc/self/fd")) == before


def test_threads_share_an_array(tmp_path):
    write_netcdf(tmp_path / "a.nc")
    array, results = array_in(tmp_path / "a.nc"), {}
    threads = [
        threading.Thread(target=lambda step=step: results.update({step: array.Read([step, 0, 0], [1, 40, 50])}))
        for step in range(SHAPE[0])
    ]
    with counting() as counts:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert results == {step: VALUES[step].tobytes() for step in range(SHAPE[0])}
    assert counts.loads == CHUNKS


def test_grib_messages_are_decoded_once_for_each_unit(tmp_path):
    write_grib(path := tmp_path / "a.grb2")
    settle()
    for setting in ("YES", "NO"):
        with configured(GRIB_NORMALIZE_UNITS=setting), counting() as counts:
            for point in ([0, 1, 2], [0, 30, 40]):
                assert array_in(path).Read(point, [3, 1, 1]) == stock_array_in(path).Read(point, [3, 1, 1])
        assert counts.loads == 3
    arrays = array_in(path), stock_array_in(path)
    with configured(GRIB_NORMALIZE_UNITS="NO"):
        assert arrays[0].Read() == arrays[1].Read()


def test_grib_messages_with_several_fields_are_the_drivers(tmp_path):
    write_grib(path := tmp_path / "a.grb2", steps=2)
    data = path.read_bytes()
    first, second = data[: (size := int.from_bytes(data[8:16], "big"))], data[size:]
    start = 16
    while second[start + 4] != 4:
        start += int.from_bytes(second[start : start + 4], "big")
    body = first[16:-4] + second[start:]
    path.write_bytes(first[:8] + struct.pack(">Q", 16 + len(body)) + body)
    settle()
    with counting() as counts:
        assert array_in(path).Read() == stock_array_in(path).Read()
    assert counts.loads == 0


@pytest.mark.usefixtures("unasked")
def test_an_array_that_is_opened_for_each_read_is_cached_once_the_reads_add_up(tmp_path):
    values = noise((8, 100, 100), "float32")
    write_netcdf(tmp_path / "a.nc", values + np.random.default_rng(0).random(values.shape, "float32"), (8, 50, 50))
    settle()
    dataset = gdal.OpenEx(str(tmp_path / "a.nc"), gdal.OF_MULTIDIM_RASTER)
    loads = []
    for _ in range(20):
        with counting() as counts:
            dataset.GetRootGroup().OpenMDArray("v").Read([0, 0, 0], [1, 1, 1])
        loads.append(counts.loads)
    assert (loads[0], sum(loads)) == (0, 1)


def test_the_commands_give_stocks_output(write, tmp_path):
    path = write()
    outputs = []
    for plugin in (True, False):
        run("gdalmdimtranslate", "-of", "Zarr", path, copy := tmp_path / f"{plugin}.zarr", plugin=plugin)
        files = {file.relative_to(copy): file.read_bytes() for file in copy.rglob("*") if file.is_file()}
        outputs.append((run("gdalmdiminfo", "-detailed", path, plugin=plugin).stdout, files))
    assert outputs[0] == outputs[1]
