"""netCDF-4 and HDF5 variables that the plugin decodes itself, beside stock GDAL."""

import random

import h5py
import netCDF4
import numpy as np
import pytest
from osgeo import gdal

from support import CUBE, IN_A_WHEEL, assert_same_pixels, cached, counting, how, noise, run, stock, write_tiff

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
SEEDS = range(160)


def random_layout(rng):
    shape = [rng.randint(1, 5) for _ in range(rng.randint(0, 2))] + [rng.randint(2, 40), rng.randint(2, 40)]
    return shape, [rng.randint(1, size) for size in shape]


def random_values(rng, shape, dtype):
    values = np.random.default_rng(rng.randrange(1000)).integers(-120, 120, shape).astype(dtype)
    if values.dtype.kind == "f":
        values /= 10
        values[values > 11] = np.nan
        values[values < -11.5] = -np.inf
    return values


def write_netcdf(path, rng):
    """Returns the variable's name for GDAL."""
    shape, chunks = random_layout(rng)
    dtype, endian = rng.choice(TYPES), rng.choice(["little", "big"])
    with netCDF4.Dataset(path, "w") as file:
        group = file.createGroup("deep/down") if rng.random() < 0.3 else file
        axes = ["time", "level", "lat", "lon"][-len(shape) :]
        for axis, size in zip(axes, shape, strict=True):
            group.createDimension(axis, size)
        if rows := rng.choice([None, "ascending", "descending", "irregular"]):
            y = np.arange(shape[-2]) ** (1.5 if rows == "irregular" else 1) / 4
            group.createVariable("lat", "f8", "lat")[:] = y if rows == "ascending" else y[::-1]
            group.createVariable("lon", "f8", "lon")[:] = np.arange(shape[-1])
            group["lat"].units, group["lon"].units = "degrees_north", "degrees_east"
        variable = group.createVariable(
            "v",
            np.dtype(dtype).newbyteorder(endian[0]),
            axes,
            zlib=True,
            shuffle=rng.random() < 0.5,
            fletcher32=rng.random() < 0.3,
            chunksizes=chunks,
            endian=endian,
            fill_value=rng.choice([None, 0, 7, 100, *([np.nan] if dtype[0] == "f" else [])]),
        )
        variable.set_auto_maskandscale(False)
        low, high = np.array(rng.choice([(3, 60), (0, 7), (7, 99), (60, 3)]), dtype) + (0.1 if dtype[0] == "f" else 0)
        variable.setncatts(
            rng.choice(
                [
                    {},
                    {},
                    {"valid_range": np.array([low, high], dtype)},
                    {"valid_min": low, "valid_max": high},
                    {"valid_min": low},
                    {"missing_value": np.array(11, dtype)},
                    {"_Unsigned": "true", "valid_range": np.array([3, -9]).astype(dtype)} if dtype == "i2" else {},
                ]
            )
        )
        written = rng.choice([shape[-1], shape[-1], max(1, shape[-1] // 2)])  # leaves chunks absent
        variable[..., :written] = random_values(rng, shape, dtype)[..., :written]
        return f'NETCDF:"{path}":{group.path.rstrip("/")}/v'


def write_hdf5(path, rng):
    shape, chunks = (sizes[-3:] for sizes in random_layout(rng))
    dtype = rng.choice("<>") + rng.choice(TYPES)
    with h5py.File(
        path, "w", libver=rng.choice(["earliest", ("v110", "v110")]), userblock_size=rng.choice([0, 512])
    ) as file:
        variable = file.create_dataset(
            "a group/v",
            shape,
            dtype,
            chunks=tuple(chunks),
            maxshape=rng.choice([None, (None,) * len(shape)]),
            compression="gzip",
            shuffle=rng.random() < 0.5,
            fletcher32=rng.random() < 0.3,
            fillvalue=rng.choice([0, 42]),
        )
        written = rng.choice([shape[-1], max(1, shape[-1] // 2)])
        variable[..., :written] = random_values(rng, shape, dtype)[..., :written]
        if rng.random() < 0.5:  # a chunk that skipped every filter
            variable.id.write_direct_chunk((0,) * len(shape), random_values(rng, chunks, dtype).tobytes(), 0b111)
    return f'HDF5:"{path}"://a_group/v'


@pytest.mark.parametrize("write", [write_netcdf, write_hdf5])
def test_the_matrix_of_layouts_matches_stock(tmp_path, configure, write):
    reasons = []
    gdal.PushErrorHandler("CPLQuietErrorHandler")
    for seed in SEEDS:
        rng = random.Random(seed)
        name = write(tmp_path / f"{seed}.{'nc' if write is write_netcdf else 'h5'}", rng)
        options = {"HONOUR_VALID_RANGE": "NO"} if write is write_netcdf and rng.random() < 0.1 else {}
        configure(GDAL_NETCDF_BOTTOMUP=rng.choice([None] * 8 + ["YES", "NO"]))
        try:
            source = stock(name, **options)
        except RuntimeError:
            continue
        for direct in ("NO", "YES"):
            configure(RCACHE_DIRECT_DECODE=direct)
            dataset = cached(name, **options)
            assert dataset.ReadRaster() == source.ReadRaster(), (seed, how(dataset))
            assert direct == "YES" or how(dataset).read_method == "SOURCE_DRIVER"
        reasons.append("" if how(dataset).read_method == "DIRECT" else how(dataset).read_reason)
    gdal.PopErrorHandler()
    assert reasons.count("") > 0.8 * len(SEEDS), set(reasons)


def test_the_layers_of_a_4d_chunk_are_decoded_together(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for axis, size in zip("tzyx", (4, 6, 20, 30), strict=True):
            file.createDimension(axis, size)
        file.createVariable("v", "f4", tuple("tzyx"), zlib=True, chunksizes=(2, 4, 20, 30))[:] = noise((4, 6, 20, 30))
    dataset = cached(tmp_path / "a.nc")
    with counting() as counts:
        for band in (1, 4, 7, 10):
            dataset.GetRasterBand(band).Checksum()
    assert (how(dataset).chunk_shape, counts.loads) == ("2x4x20x30", 1)


@pytest.mark.skipif(IN_A_WHEEL, reason="the stand-in cannot reach a private libhdf5")
def test_zstd_is_decoded_where_libhdf5_has_that_filter(tmp_path):
    values = noise((30, 40), "i2")
    gdal.Translate(
        str(tmp_path / "z"), str(write_tiff(tmp_path / "a.tif", values)), options="-of Zarr -co COMPRESS=ZSTD"
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        variable = file.create_dataset(
            "v", (30, 40), "<i2", chunks=(30, 40), compression=32015, allow_unknown_filter=True
        )
        variable.id.write_direct_chunk((0, 0), (tmp_path / "z" / "z" / "0.0").read_bytes())
    # Neither distribution ships the filter. The plugin only asks whether it is there, so a stand-in will do.
    program = """
import ctypes, re, sys
from osgeo import gdal
class Filter(ctypes.Structure):
    _fields_ = [("numbers", ctypes.c_int * 4), ("name", ctypes.c_char_p), ("callbacks", ctypes.c_void_p * 3)]
fail = ctypes.CFUNCTYPE(ctypes.c_size_t)(lambda: 0)
stand_in = Filter((1, 32015, 1, 1), b"zstd", (None, None, ctypes.cast(fail, ctypes.c_void_p)))
gdal.Open(sys.argv[1])
mapped = re.search(r"/\\S*/libhdf5(_serial)?\\.so\\S*", open("/proc/self/maps").read())
ctypes.CDLL(mapped.group()).H5Zregister(ctypes.byref(stand_in))
print(gdal.Open(sys.argv[1]).ReadRaster().hex())
"""
    assert bytes.fromhex(run("-c", program, tmp_path / "a.h5").stdout) == values.tobytes()


def test_another_filter_goes_through_the_source_driver(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=noise((6, 30, 30), "i4"), chunks=(3, 10, 30), scaleoffset=0)
    with counting() as counts:
        assert_same_pixels(tmp_path / "a.h5")
    route = how(cached(tmp_path / "a.h5"))
    assert (route.read_method, route.read_reason, counts.loads) == ("SOURCE_DRIVER", "it uses HDF5 filter 6", 6)


def test_longitudes_are_left_to_the_driver(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("y", 20)
        file.createDimension("x", 20)
        file.createVariable("w", "f4", ("y", "x"))
        variable = file.createVariable("v", "f4", ("y", "x"), zlib=True)
        variable.units, variable[:] = "degrees_east", 200 + noise((20, 20), "f4")
    assert_same_pixels(f'NETCDF:"{tmp_path / "a.nc"}":v')


def test_edge_blocks_are_padded_with_zeros():
    dataset = cached(CUBE)
    block = np.frombuffer(dataset.GetRasterBand(2).ReadBlock(2, 2), "f4").reshape(20, 32)
    assert np.array_equal(block[:5, :16], stock(CUBE).ReadAsArray(64, 40, 16, 5)[1])
    assert not block[5:].any()
    assert not block[:, 16:].any()
