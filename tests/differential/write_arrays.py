"""Files as Python's array libraries write them. Each is imported where it is used, since some may be missing."""

import numpy as np
from osgeo import gdal

from conventions import grid

NETCDF_NAMES = ["{path}", *['NETCDF:"{path}":v'] * 3]
ZARR_NAMES = ["{path}", 'ZARR:"{path}":/v']


def written_part(plan, shape):
    """Everything, or a corner, which leaves chunks absent."""
    whole = plan.note("whole", plan.chance(0.75))
    return tuple(slice(side if whole else plan.randint(1, side)) for side in shape)


def netcdf_encoding(plan, shape):
    encoding = {"zlib": True, "complevel": 1, "shuffle": plan.chance(0.5)} if plan.chance(0.85) else {}
    return encoding | plan.some(0.85, {"chunksizes": [plan.chunks(shape)]}) | plan.some(0.1, {"fletcher32": [True]})


def hdf5_names(values):
    """GDAL's HDF5 driver takes the block size of four dimensions from memory beyond an array of three."""
    return ['HDF5:"{path}"://v'] if values.ndim < 4 else []


def zarr_names(shape):
    """GDAL 3.6 opens an array of more than two dimensions only slice by slice."""
    return [*ZARR_NAMES, *[ZARR_NAMES[1] + ":0" * (len(shape) - 2)] * 2]


def netcdf4(plan, folder):
    import netCDF4

    form = plan.note(
        "format", plan.pick(*["NETCDF4"] * 5, "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET")
    )
    content = grid(plan) if form == "NETCDF4" else grid(plan, ("i1", "i2", "i4", "f4", "f8"))
    data, dtype = content.data, content.data.values.dtype
    encoding = {} if form.startswith("NETCDF3") else netcdf_encoding(plan, data.values.shape)
    if form == "NETCDF4" and plan.chance(0.15):
        encoding["endian"], dtype = "big", dtype.newbyteorder(">")
    encoding["fill_value"] = False if plan.chance(0.15) else content.fill
    unlimited = plan.note("unlimited", data.dimensions[0] == "time" and plan.chance(0.3))
    with netCDF4.Dataset(folder / "a.nc", "w", format=form) as file:
        file.setncatts(content.attributes)
        for name, size in zip(data.dimensions, data.values.shape, strict=True):
            file.createDimension(name, None if unlimited and name == "time" else size)
        for name, variable in (content.others | {"v": data}).items():
            if name == "v":
                stored = file.createVariable(name, dtype, data.dimensions, **plan.note("encoding", encoding))
                part = written_part(plan, data.values.shape)
            else:
                stored, part = file.createVariable(name, variable.values.dtype, variable.dimensions), ...
            stored.set_auto_maskandscale(False)
            stored[part] = variable.values[part]
            for key, value in variable.attributes.items():
                if isinstance(value, list) and form == "NETCDF4":
                    stored.setncattr_string(key, value)
                else:
                    stored.setncattr(key, ",".join(value) if isinstance(value, list) else value)
    return "a.nc", NETCDF_NAMES + ([] if form.startswith("NETCDF3") else hdf5_names(data.values))


def h5py(plan, folder):
    import h5py

    content = grid(plan, ("i1", "u1", "i2", ">i2", "u2", ">u4", "i4", "i8", "f2", "f4", "f4", ">f4", "f8", ">f8", "c8"))
    values = content.data.values
    encoding = {"fillvalue": content.fill} if content.fill is not None and values.dtype.kind != "c" else {}
    if plan.chance(0.9):
        encoding |= {"chunks": plan.chunks(values.shape)} | plan.some(0.85, {"compression": [1]})
        encoding |= plan.some(0.4, {"shuffle": [True]}) | plan.some(0.1, {"fletcher32": [True]})
        encoding |= plan.some(0.15, {"maxshape": [(None, *values.shape[1:]), (None,) * values.ndim]})
        if values.dtype.kind in "iu" and "fletcher32" not in encoding:
            encoding |= plan.some(0.1, {"scaleoffset": [0]})
    layout = plan.note("file", plan.some(0.2, {"libver": ["latest"], "userblock_size": [512]}))
    with h5py.File(folder / "a.h5", "w", **layout) as file:
        stored = file.create_dataset("v", values.shape, values.dtype, **plan.note("encoding", encoding))
        part = written_part(plan, values.shape)
        stored[part] = values[part]
        stored.attrs.update(content.data.attributes)
        if content.fill is not None and plan.note("_FillValue", plan.chance(0.5)):
            stored.attrs["_FillValue"] = np.array(content.fill, values.dtype)
        for name, variable in content.others.items() if plan.note("scales", plan.chance(0.4)) else ():
            file.create_dataset(name, data=variable.values).attrs.update(variable.attributes)
            if variable.dimensions:
                file[name].make_scale(name)
                stored.dims[content.data.dimensions.index(name)].attach_scale(file[name])
    return "a.h5", (["{path}", *hdf5_names(values) * 3] if values.ndim < 4 else []) + ['NETCDF:"{path}":v']


def labelled(plan):
    """Gives an xarray dataset, and the encoding of its variable, which may pack it."""
    import xarray

    content = grid(plan)
    data, encoding = content.data, {"_FillValue": content.fill}
    for key in ("missing_value", "_Unsigned", "scale_factor", "add_offset"):
        data.attributes.pop(key, None)
    if data.values.dtype.kind == "f" and plan.chance(0.3):
        encoding = {"dtype": "i2", "scale_factor": plan.pick(0.125, -0.5), "add_offset": 10.0, "_FillValue": -32768}
    variables = {name: (v.dimensions, v.values, v.attributes) for name, v in (content.others | {"v": data}).items()}
    return xarray.Dataset(variables, attrs=content.attributes), encoding


def xarray_netcdf(plan, folder):
    dataset, encoding = labelled(plan)
    encoding |= netcdf_encoding(plan, dataset["v"].shape)
    dataset.to_netcdf(folder / "a.nc", engine="netcdf4", encoding={"v": plan.note("encoding", encoding)})
    return "a.nc", NETCDF_NAMES + hdf5_names(dataset["v"])


def xarray_zarr(plan, folder):
    dataset, encoding = labelled(plan)
    encoding["chunks"] = plan.chunks(dataset["v"].shape)
    layout = plan.note("store", {"zarr_format": plan.pick(2, 2, 3), "consolidated": plan.chance(0.7)})
    dataset.to_zarr(folder / "a.zarr", encoding={"v": plan.note("encoding", encoding)}, **layout)
    return "a.zarr", zarr_names(dataset["v"].shape)


def rioxarray(plan, folder):
    import rioxarray  # noqa: F401 (gives xarray its `rio`)
    import xarray

    shape = plan.note("shape", (plan.pick(1, 1, 3), *plan.size()))
    dtype = plan.note("type", plan.pick("u1", "i2", "u2", "f4", "f8"))
    nodata = plan.note("nodata", plan.marker(dtype) if plan.chance(0.6) else None)
    axes = {"band": np.arange(shape[0]) + 1, "y": 50 - np.arange(shape[1]) / 16, "x": 5 + np.arange(shape[2]) / 16}
    array = xarray.DataArray(plan.pixels(shape, dtype, nodata), axes, tuple(axes), name="v")
    array = array.rio.write_crs(plan.note("crs", plan.pick(4326, 32633))).rio.write_transform().rio.write_nodata(nodata)
    edits = {
        "describe axes": lambda array: array.rio.write_coordinate_system(),
        "sort y": lambda array: array.sortby("y"),
        "drop band": lambda array: array.isel(band=0, drop=True),
        "crop": lambda array: array.isel(x=slice(1, None)),
    }
    for name in plan.note("edits", [name for name in edits if plan.chance(0.45)]):
        array = edits[name](array)
    if plan.chance(0.2):
        array.rio.to_raster(folder / "a.tif", compress="deflate", tiled=plan.note("tiled", plan.chance(0.5)))
        return "a.tif", ["{path}"]
    if plan.note("transposed", plan.chance(0.15)):
        array = array.transpose("y", "x", ...)
    array.encoding |= plan.note("encoding", netcdf_encoding(plan, array.shape))
    array.to_netcdf(folder / "a.nc", engine="netcdf4")
    return "a.nc", NETCDF_NAMES


def zarr(plan, folder):
    import numcodecs
    import zarr

    version = plan.note("format", plan.pick(2, 2, 3))
    content = grid(plan, ("i1", "u1", "i2", ">i2", "u2", "i4", "u8", "f2", "f4", "f4", ">f4", "f8", "c8"))
    values = content.data.values
    encoding = {"chunks": plan.chunks(values.shape), "fill_value": content.fill}
    if version == 2:
        codecs = numcodecs.Zlib(), numcodecs.GZip(), numcodecs.Zstd(), numcodecs.Blosc(), numcodecs.LZ4(), None
        encoding |= {"compressors": plan.choice(codecs)}
        filters = [[numcodecs.Delta(values.dtype)], [numcodecs.Shuffle(values.itemsize)]]
        separator = {"name": "v2", "separator": "/"}
        encoding |= plan.some(0.2, {"order": ["F"], "filters": filters, "chunk_key_encoding": [separator]})
    else:
        codecs = zarr.codecs.GzipCodec(), zarr.codecs.ZstdCodec(), zarr.codecs.BloscCodec(), None
        encoding |= {"compressors": plan.choice(codecs)}
        reverse = zarr.codecs.TransposeCodec(order=range(values.ndim)[::-1])
        encoding |= plan.some(0.2, {"filters": [[reverse]], "serializer": [zarr.codecs.BytesCodec(endian="big")]})
        if plan.chance(0.3 * (int(gdal.VersionInfo()) >= 3130000)):
            encoding["shards"] = tuple(side * plan.pick(1, 2, 3) for side in encoding["chunks"])
    group = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=version)
    stored = group.create_array("v", shape=values.shape, dtype=values.dtype, **plan.note("encoding", encoding))
    part = written_part(plan, values.shape)
    stored[part] = values[part]
    if plan.note("consolidated", plan.chance(0.5)):
        zarr.consolidate_metadata(folder / "a.zarr")
    return "a.zarr", zarr_names(values.shape)
