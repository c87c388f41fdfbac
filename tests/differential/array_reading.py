"""The calls that a program makes on a multidimensional array, and their results in a form that can be compared."""

import math
import random
from dataclasses import dataclass

import numpy as np
from osgeo import gdal, gdal_array

from reading import MOST_PIXELS, Pixels, pixels

VIEWS = {
    "transposed": lambda array: array.Transpose(list(range(array.GetDimensionCount()))[::-1]),
    "reversed": lambda array: array.GetView("[...,::-1]"),
    "first": lambda array: array.GetView("[0]") if array.GetDimensionCount() > 1 else array,
    "mask": lambda array: array.GetMask(),
    "unscaled": lambda array: array.GetUnscaled(),
    "coordinates": lambda array: array.GetDimensions()[-1].GetIndexingVariable(),
}


@dataclass
class ArrayHandle:
    """Stands among a session's datasets, as one without bands."""

    array: gdal.MDArray
    dataset: gdal.Dataset | None  # none if the array has outlived it
    fails_backwards: bool = False  # the netCDF driver, when a negative step leaves what it has been advised of
    ignores_strides: bool = False  # the HDF5 driver of GDAL 3.6, which then writes past the end of the buffer
    RasterCount = RasterXSize = RasterYSize = 0


def shape_of(array):
    return [dimension.GetSize() for dimension in array.GetDimensions()]


def can_be_read(array):
    return array and array.GetDimensionCount() and 0 < math.prod(shape_of(array)) <= MOST_PIXELS


def largest_array(root):
    arrays = filter(None, map(root.OpenMDArray, root.GetMDArrayNames() or []))
    return max(arrays, key=lambda array: array.GetTotalElementsCount(), default=None)


def advice_mixes_chunks_up(array):
    """The Zarr driver numbers advised chunks by the length of the axis before, so that two can get one number."""
    shape, block = shape_of(array), array.GetBlockSize()
    return any(shape[axis] > shape[axis - 1] * block[axis] for axis in range(1, len(shape)))


def find_block(array, seed, steps=(1,)):
    """Gives the start, count and step on each axis. No seed gives the whole."""
    dice, axes = random.Random(seed), []
    for size in shape_of(array):
        step = 1 if seed is None else dice.choice(steps)
        start = dice.randrange(size)
        most = 3 if step == 0 else 1 + (size - 1 - start if step > 0 else start) // abs(step)
        choices = [(start, dice.randint(1, most), step)] * 2 + [(start, 1, step), (0, size, 1)]
        axes.append(choices[-1] if seed is None else dice.choice(choices))
    return [list(numbers) for numbers in zip(*axes, strict=True)]


def read(array, block, buffer_type=None, layout=None):
    start, count, step = block
    data_type = gdal.GetDataTypeByName(buffer_type) if buffer_type else array.GetDataType().GetNumericDataType()
    if array.GetDataType().GetClass() != gdal.GEDTC_NUMERIC:
        return repr(array.Read(start, count, step))
    if not layout or "Int" in gdal.GetDataTypeName(data_type)[1:4] or "16" in gdal.GetDataTypeName(data_type)[6:]:
        return pixels(array.Read(start, count, step, None, gdal.ExtendedDataType.Create(data_type)), data_type)
    whole = np.zeros([side * (2 if layout == "gaps" else 1) for side in count], gdal_array.flip_code(data_type))
    view = {
        "gaps": lambda: whole[(slice(None, None, 2),) * whole.ndim],
        "reversed": lambda: np.flip(whole),
        "transposed": lambda: whole.reshape(count[::-1]).T,
    }[layout]()
    # ReadAsArray would hide a failure.
    failed = gdal_array.MDArrayIONumPy(False, array, view, start, step, gdal.ExtendedDataType.Create(data_type))
    return None if failed else Pixels(whole.tobytes(), gdal.GetDataTypeName(data_type))


def describe(array):
    calls = "GetName GetFullName GetBlockSize GetUnit GetNoDataValueAsRaw GetScale GetOffset GetStructuralInfo"
    facts = {call: getattr(array, call)() for call in calls.split()}
    facts["crs"] = array.GetSpatialRef() and array.GetSpatialRef().ExportToWkt()
    facts["attributes"] = [(item.GetFullName(), item.Read()) for item in array.GetAttributes()]
    facts["coordinates"] = [item.GetFullName() for item in array.GetCoordinateVariables()]
    facts["dimensions"] = [
        (item.GetFullName(), item.GetSize(), item.GetType(), item.GetDirection(), bool(item.GetIndexingVariable()))
        for item in array.GetDimensions()
    ]
    return {key: repr(value) for key, value in facts.items()}
