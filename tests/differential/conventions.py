"""A gridded variable with the axes and attributes that are met in the wild, for any library to write."""

from dataclasses import dataclass, field

import numpy as np

# Names of y and x, then the attributes of each.
AXIS_STYLES = {
    "degrees": ("lat", "lon", {"units": "degrees_north"}, {"units": "degrees_east"}),
    "named only": ("latitude", "longitude", {}, {}),
    "projected": ("y", "x", {"standard_name": "projection_y_coordinate"}, {"standard_name": "projection_x_coordinate"}),
    "axis attribute": ("row", "column", {"axis": "Y"}, {"axis": "X"}),
    "unnamed": ("y", "x", {}, {}),
    "no variables": ("y", "x", None, None),
}


@dataclass
class Variable:
    dimensions: tuple
    values: np.ndarray
    attributes: dict = field(default_factory=dict)


@dataclass
class Grid:
    data: Variable
    fill: object
    others: dict
    attributes: dict


def axis(plan, name, size, attributes, start):
    order = plan.pick("ascending", "descending") if start == 0 else plan.pick(*["ascending"] * 5, "descending")
    spacing = plan.pick(*["regular"] * 5, "irregular", "packed", "packed negative", "indices")
    plan.note(name, f"{order} {spacing}")
    steps = np.arange(size)[:: 1 if order == "ascending" else -1]
    if spacing.startswith("packed"):
        scale = -0.125 if "negative" in spacing else 0.125
        return Variable((name,), steps.astype("i2"), attributes | {"scale_factor": scale, "add_offset": float(start)})
    if spacing == "indices":
        return Variable((name,), steps.astype("f8"), attributes)
    values = start + (steps**1.5 / size**0.5 if spacing == "irregular" else steps) / 8
    return Variable((name,), values.astype(plan.pick("f4", "f8")), attributes)


def value_attributes(plan, dtype):
    def typed(*values):
        return np.array(values).astype(dtype.newbyteorder("="))

    ranges = [typed(5, 80), typed(80, 5), typed(5), np.array([5.5, 80.5]), np.array([-5, 300], "i4"), "5 80", "{5,80}"]
    ranges += [["5", "80"], np.array([0, np.inf], "f4"), np.array([-np.inf, 50]), np.array([np.nan, 50], "f4")]
    attributes = plan.some(0.3, {"valid_range": ranges})
    table = {
        "valid_min": [typed(10), -np.inf, "10", 10.5],
        "valid_max": [typed(70), np.inf, "70", 1e10],
        "missing_value": [typed(plan.marker(dtype)), typed(7, 8), -9999.0, "7"],
        "_Unsigned": ["true", "false", "TRUE"],
        "scale_factor": [0.5, np.float32(-2)],
        "add_offset": [273.15],
        "units": ["K", "degrees_east"],
    }
    return attributes | plan.some(0.15, table)


def grid(plan, types=("i1", "u1", "i2", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f4", "f4", "f8", "f8")):
    y, x, y_attributes, x_attributes = AXIS_STYLES[plan.note("axes", plan.choice(list(AXIS_STYLES)))]
    sizes = dict(zip((y, x), plan.size(0.15), strict=True)) | {"time": plan.randint(1, 6), "level": plan.randint(1, 3)}
    layouts = [*[(y, x), ("time", y, x)] * 3, ("time", "level", y, x), (x, y), ("time", x, y), (y, x, "time")]
    dimensions = plan.note("dimensions", plan.choice(layouts))
    if plan.chance(0.5 if dimensions[-1] == "time" else 0.05):
        sizes = dict.fromkeys(sizes, plan.randint(2, 9))
    shape = plan.note("shape", tuple(sizes[name] for name in dimensions))
    dtype = np.dtype(plan.note("type", plan.choice(types)))
    fill = plan.note("fill", plan.marker(dtype) if plan.chance(0.6) else None)
    data = Variable(dimensions, plan.pixels(shape, dtype, fill), value_attributes(plan, dtype))
    result = Grid(data, fill, {}, plan.some(0.5, {"Conventions": ["CF-1.5", "CF-1.8", "COARDS"]}))
    if y_attributes is not None:
        result.others[y] = axis(plan, y, sizes[y], y_attributes, 0)
        result.others[x] = axis(plan, x, sizes[x], x_attributes, plan.pick(0, 1, -100, 200))
    if "time" in dimensions and plan.chance(0.6):
        result.others["time"] = Variable(("time",), np.arange(sizes["time"], dtype="f8"), {"axis": "T"})
    if plan.chance(0.35):
        transform = f"0 0.125 0 50 0 {plan.pick(-0.125, -0.125, 0.125)}"
        mapping = plan.some(
            0.85, {plan.pick("GeoTransform", "GeoTransform", "geotransform", "GEOTRANSFORM"): [transform]}
        )
        mapping |= plan.some(0.6, {"grid_mapping_name": ["latitude_longitude"], "spatial_ref": [WGS84]})
        result.others["crs"] = Variable((), np.array(0, "i4"), plan.note("mapping", mapping))
        data.attributes["grid_mapping"] = "crs"
    # Files of GDAL before 1.9 lie top down whatever their axes say.
    result.attributes |= plan.some(
        0.2, {"GDAL": ["GDAL 1.8.1, released 2011/07/09", "GDAL 3.4.1, released 2021/12/27"]}
    )
    plan.note("attributes", data.attributes | result.attributes)
    return result


WGS84 = (
    'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]'
)
