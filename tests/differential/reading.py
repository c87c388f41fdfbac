"""The calls that a program makes on an open dataset or band, and their results in a form that can be compared."""

from dataclasses import dataclass

import numpy as np
from osgeo import gdal

BUFFER_TYPES = [gdal.GetDataTypeName(number) for number in range(1, gdal.GDT_TypeCount)]
MOST_PIXELS = 4_000_000  # a damaged header may claim any size


@dataclass
class Pixels:
    data: bytes
    type: str

    def values(self):
        """A complex pixel gives two."""
        kind = "u1" if self.type == "Byte" else self.type.lower().removeprefix("c")
        return np.frombuffer(self.data, kind)


def pixels(data, data_type):
    return None if data is None else Pixels(bytes(data), gdal.GetDataTypeName(data_type))


def all_pixels(dataset):
    return dataset and pixels(dataset.ReadRaster(), dataset.GetRasterBand(1).DataType)


def find_band(dataset, band, overview=None, mask=False):
    found = dataset.GetRasterBand(1 + band % dataset.RasterCount)
    if overview is not None and (count := found.GetOverviewCount()):
        found = found.GetOverview(overview % count) or found
    return found.GetMaskBand() if mask else found


def find_window(band, window=None, whole_pixels=False):
    width, height = band.XSize, band.YSize
    if window is None:
        return 0, 0, width, height
    shape, left, top, across, down = window
    x, y = left % width, top % height
    columns, rows = 1 + across % (width - x), 1 + down % (height - y)
    if shape == "pixel":
        return x, y, 1, 1
    if shape == "rows":
        return 0, y, width, min(rows, 1 + across % 20)
    if shape == "block":
        block_width, block_height = band.GetBlockSize()
        x, y = x - x % block_width, y - y % block_height
        return x, y, min(block_width, width - x), min(block_height, height - y)
    if shape == "fractional" and not whole_pixels and columns > 1 and rows > 1:
        return x + left % 8 / 8, y + top % 8 / 8, columns - 1 + across % 2 / 8, rows - 1 + down % 2 / 8
    return x, y, columns, rows


def request(band, bands, window=None, scale=(1, 1), resampling="NearestNeighbour", buffer_type=None, layout=None):
    """Gives the arguments of ReadRaster. `bands` is their number, or None for a band's own ReadRaster."""
    x, y, columns, rows = find_window(band, window)
    data_type = gdal.GetDataTypeByName(buffer_type) if buffer_type else band.DataType
    width, height = max(1, round(columns * scale[0])), max(1, round(rows * scale[1]))
    arguments = {"xoff": x, "yoff": y, "xsize": columns, "ysize": rows, "buf_xsize": width, "buf_ysize": height}
    arguments |= {"buf_type": data_type, "resample_alg": getattr(gdal, f"GRIORA_{resampling}")}
    if layout:
        size = gdal.GetDataTypeSize(data_type) // 8
        pixel = size * ((bands or 1) + (layout == "gaps"))
        arguments |= {"buf_pixel_space": pixel, "buf_line_space": pixel * width + size * 3 * (layout == "gaps")}
        arguments |= {"buf_band_space": size} if bands else {}
    return arguments


def read_block(band, column, row):
    """Leaves out what lies beyond the raster's edge, which drivers need not write."""
    width, height = band.GetBlockSize()
    column, row = column % -(-band.XSize // width), row % -(-band.YSize // height)
    data = band.ReadBlock(column, row) if width * height <= MOST_PIXELS else None
    if data is None:
        return None
    size = gdal.GetDataTypeSize(band.DataType) // 8
    block = np.frombuffer(data, "u1").reshape(height, width, size)
    return pixels(block[: band.YSize - row * height, : band.XSize - column * width].tobytes(), band.DataType)


DATASET_GETTERS = [
    "GetDescription",
    "GetGeoTransform",
    "GetProjection",
    "GetGCPCount",
    "GetFileList",
    "GetLayerCount",
    "GetMetadata",
]
BAND_GETTERS = [
    "GetBlockSize",
    "GetNoDataValue",
    "GetScale",
    "GetOffset",
    "GetUnitType",
    "GetColorInterpretation",
    "GetDescription",
    "GetMaskFlags",
    "GetCategoryNames",
    "GetMinimum",
    "GetMaximum",
    "HasArbitraryOverviews",
    "GetOverviewCount",
    "GetMetadata",
]
DOMAINS = ["", "IMAGE_STRUCTURE", "SUBDATASETS", "RPC", "GEOLOCATION"]
ITEMS = [("AREA_OR_POINT", ""), ("NBITS", "IMAGE_STRUCTURE"), ("GRIB_UNIT", ""), ("PIXELTYPE", "IMAGE_STRUCTURE")]


def metadata(item):
    domains = item.GetMetadataDomainList() or []
    return {"domains": domains} | {f"metadata {domain!r}": item.GetMetadata(domain) for domain in domains}


def describe_band(band):
    facts = {call: getattr(band, call)() for call in BAND_GETTERS}
    overviews = [band.GetOverview(number) for number in range(band.GetOverviewCount())]
    facts["overviews"] = [
        item and (item.XSize, item.YSize, item.GetBlockSize(), item.GetMaskFlags()) for item in overviews
    ]
    return facts | {"type": band.DataType} | metadata(band)


def describe(dataset):
    facts = {call: getattr(dataset, call)() for call in DATASET_GETTERS} | metadata(dataset)
    for number in sorted({1, dataset.RasterCount}) if dataset.RasterCount else ():
        facts |= {f"band {number} {key}": value for key, value in describe_band(dataset.GetRasterBand(number)).items()}
    return {key: repr(value) for key, value in facts.items()}
