"""What the netCDF driver makes of stored values: which way up they are, and which of them are nodata."""

import netCDF4
import numpy as np
import pytest
from osgeo import gdal, osr

from support import cached, listening, nodata_element, stock, write_sidecar, write_tiff

ROWS = np.arange(6, dtype="i2").repeat(8).reshape(6, 8)
NORTH_UP, SOUTH_UP = "0 1 0 6 0 -1", "0 1 0 0 0 1"
DEGREES = {"units": "degrees_north"}, {"units": "degrees_east"}
METRES = {"standard_name": "projection_y_coordinate"}, {"standard_name": "projection_x_coordinate"}
UNNAMED = {}, {}
CENTRES = np.arange(6) + 0.5  # of the rows of both geotransforms, so that one cannot tell which the driver has used
AXES = {  # the values of y, and the attributes of y and x
    "none": (None, UNNAMED),
    "degrees": (CENTRES, DEGREES),
    "metres": (CENTRES, METRES),
    "unnamed": (CENTRES, UNNAMED),
    "y unnamed": (CENTRES, ({}, METRES[1])),
    "x unnamed": (CENTRES, (METRES[0], {})),
    "irregular": (np.array([0.5, 0.6, 0.7, 0.8, 3, 5.5]), METRES),
    "unordered": (CENTRES[[0, 4, 3, 2, 1, 5]], METRES),
    "packed": (np.arange(6, dtype="i2"), (METRES[0] | {"scale_factor": 1.0, "add_offset": 0.5}, METRES[1])),
    "packed backwards": (CENTRES, (METRES[0] | {"scale_factor": -1.0, "add_offset": 6.0}, METRES[1])),
    "actual_range": (CENTRES, (METRES[0] | {"actual_range": [5.5, 0.5]}, METRES[1])),
}
GRID_MAPPINGS = [
    None,
    {"GeoTransform": NORTH_UP},
    {"GeoTransform": SOUTH_UP},
    {"geotransform": NORTH_UP},
    {"GEOTRANSFORM": SOUTH_UP},
]


def write_grid(path, values=ROWS, y=CENTRES, axes=DEGREES, mapping=None, fill=None, attributes=None):
    with netCDF4.Dataset(path, "w") as file:
        for name, size, points, about in zip("yx", values.shape, (y, np.arange(8) + 0.5), axes, strict=True):
            file.createDimension(name, size)
            if y is not None:
                file.createVariable(name, points.dtype, name)[:] = points
                file[name].setncatts(about)
        variable = file.createVariable("v", values.dtype, ("y", "x"), zlib=True, chunksizes=(4, 4), fill_value=fill)
        variable[:] = values
        for name, value in (attributes or {}).items():
            (variable.setncattr_string if isinstance(value, list) else variable.setncattr)(name, value)
        if mapping:
            variable.grid_mapping = "crs"
            file.createVariable("crs", "i4").setncatts(mapping | {"spatial_ref": osr.GetUserInputAsWKT("EPSG:32633")})
    return path


def look(opener, name):
    with listening() as messages:
        dataset = opener(name)
        band = dataset.GetRasterBand(1)
        seen = dataset.ReadRaster(), band.ReadRaster(1, 1, 3, 2), band.GetMaskBand().ReadRaster()
        return seen, dataset.GetGeoTransform(), str(band.GetNoDataValue()), messages


@pytest.mark.parametrize("kind", AXES)
def test_rows_are_turned_when_the_driver_turns_them(tmp_path, kind):
    y, axes = AXES[kind]
    for number, mapping in enumerate(GRID_MAPPINGS):
        for step in (1, -1):
            path = tmp_path / f"{number}{step}.nc"
            write_grid(path, y=None if y is None else y[::step], axes=axes, mapping=mapping)
            assert look(cached, path) == look(stock, path), (mapping, step)


@pytest.mark.parametrize("kind", ["none", "degrees", "unnamed", "irregular"])
@pytest.mark.parametrize("transform", [NORTH_UP, SOUTH_UP])
def test_a_geotransform_from_a_sidecar_turns_nothing(tmp_path, kind, transform):
    y, axes = AXES[kind]
    for step, variable in ((1, None), (-1, None), (1, "v"), (-1, "v")):
        path = write_grid(tmp_path / f"{step}{variable}.nc", y=None if y is None else y[::step], axes=axes)
        name = f'NETCDF:"{path}":v' if variable else path
        before = stock(name).ReadRaster()
        write_sidecar(path, f"<GeoTransform>{transform.replace(' ', ',')}</GeoTransform>", variable)
        assert look(cached, name) == look(stock, name)
        assert cached(name).ReadRaster() == before


def test_a_grid_that_rioxarray_sorted_by_y_keeps_its_stored_order(tmp_path, opener):
    rioxarray = pytest.importorskip("rioxarray")
    source = str(write_tiff(tmp_path / "a.tif", ROWS))
    gdal.Translate(str(tmp_path / "b.tif"), source, options="-a_srs EPSG:32633 -a_ullr 300000 5000060 300080 5000000")
    with rioxarray.open_rasterio(tmp_path / "b.tif") as image:
        grid = image.isel(band=0, drop=True).sortby("y").rename("v")
        grid.encoding["zlib"] = True
        grid.to_netcdf(tmp_path / "a.nc")
    assert opener(tmp_path / "a.nc").ReadAsArray()[:, 0].tolist() == [5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("order", ["y x band", "x y band", "y band x", "band x y", "band y x"])
@pytest.mark.parametrize("sizes", [(5, 5, 5), (3, 4, 5)], ids=["cube", "box"])
def test_the_bands_are_the_axis_that_the_driver_takes(tmp_path, order, sizes):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        for name, size in zip(order.split(), sizes, strict=True):
            file.createDimension(name, size)
        for name, about in zip("yx", METRES, strict=True):
            file.createVariable(name, "f8", name)[:] = np.arange(file.dimensions[name].size)
            file[name].setncatts(about)
        file.createVariable("v", "i2", order.split(), zlib=True)[:] = np.arange(np.prod(sizes)).reshape(sizes)
    assert look(cached, path) == look(stock, path)


@pytest.mark.parametrize(
    ("valid_range", "row"),
    [(np.array([0, np.inf], "f4"), [-3, 0, 8, 70]), (["0", "50"], [-99, 0, 8, -99])],
    ids=["infinite", "strings"],
)
def test_a_range_counts_as_two_strings_and_not_with_an_infinite_end(tmp_path, opener, valid_range, row):
    values = np.tile(np.array([-3, 0, 8, 70], "f4"), (6, 2))
    path = write_grid(tmp_path / "a.nc", values, fill=-99, attributes={"valid_range": valid_range})
    assert opener(path).ReadAsArray().tolist() == [row * 2] * 6


RANGES = {
    "infinite below": {"valid_range": np.array([-np.inf, 5])},
    "not a number": {"valid_range": np.array([np.nan, 5])},
    "infinite maximum": {"valid_min": 0.0, "valid_max": np.inf},
    "fractions": {"valid_range": np.array([0.5, 9.5])},
    "beyond the type": {"valid_range": np.array([-70_000, 70_000], "i4")},
    "three numbers": {"valid_range": np.array([0, 5, 9], "i2")},
    "one text": {"valid_range": "0, 9"},
    "text in braces": {"valid_range": "{0,9}"},
    "two strings": {"valid_range": ["0", "9"]},
    "ends as text": {"valid_min": "0", "valid_max": "9"},
    "a bad range and good ends": {"valid_range": np.array([7], "i2"), "valid_min": 0, "valid_max": 9},
    "scaled": {"valid_range": np.array([0.0, 0.9]), "scale_factor": 0.1},
}


@pytest.mark.parametrize("form", RANGES)
def test_valid_ranges_in_odd_forms(tmp_path, form):
    for dtype in ("i1", "u1", "i2", "f4", "f8"):
        values = np.arange(-20, 28).reshape(6, 8).astype(dtype)
        path = write_grid(tmp_path / f"{dtype}.nc", values, fill=99, attributes=RANGES[form])
        assert look(cached, path) == look(stock, path), dtype


@pytest.mark.parametrize("fill", [False, None, -99], ids=["no fill", "default fill", "own fill"])
@pytest.mark.parametrize("variable", [None, "v"], ids=["by path", "by name"])
def test_nodata_from_a_sidecar_that_comes_and_goes(tmp_path, fill, variable):
    values = np.arange(48, dtype="f4").reshape(6, 8)
    values[2, 2] = np.nan
    path = write_grid(tmp_path / "a.nc", values, fill=fill, attributes={"valid_range": np.array([3, 40], "f4")})
    name = f'NETCDF:"{path}":v' if variable else path
    sidecar = write_sidecar(path, nodata_element(7), variable)
    assert look(cached, name) == look(stock, name)
    sidecar.unlink()
    assert look(cached, name) == look(stock, name)


@pytest.mark.parametrize("fill", [False, -99], ids=["no fill", "own fill"])
def test_nodata_that_is_set_on_the_handle(tmp_path, configure, fill):
    configure(GDAL_PAM_ENABLED="NO")
    path = write_grid(tmp_path / "a.nc", fill=fill, attributes={"valid_range": np.array([1, 4], "i2")})
    seen = []
    for dataset in (stock(path), cached(path)):
        with listening() as messages:
            dataset.GetRasterBand(1).SetNoDataValue(77)
            seen.append((dataset.ReadRaster(), messages))
    assert seen[0] == seen[1]
