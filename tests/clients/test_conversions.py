"""Values that the buffer's type cannot hold. GDAL converts them in one way singly, and in another in runs."""

import h5py
import numpy as np
import pytest
from osgeo import gdal

from support import cached, digest, noise, stock, write_tiff

ODD_VALUES = {
    "NaN to Int16": (np.nan, "float32", gdal.GDT_Int16),
    "NaN to Byte": (np.nan, "float32", gdal.GDT_Byte),
    "NaN to Int32": (np.nan, "float64", gdal.GDT_Int32),
    "infinity to UInt16": (np.inf, "float32", gdal.GDT_UInt16),
    "just too large for Float32": (3.4028235e38, "float64", gdal.GDT_Float32),
}
READS = [
    {},
    {"buf_xsize": 35, "buf_ysize": 25},
    {"buf_xsize": 70, "buf_ysize": 25},
    {"buf_xsize": 70, "buf_ysize": 61},
    {"buf_xsize": 35, "buf_ysize": 50},
    {"buf_xsize": 99, "buf_ysize": 61},
    {"buf_xsize": 35, "buf_ysize": 25, "resample_alg": gdal.GRIORA_Average},
    {"xoff": 13, "yoff": 5, "xsize": 43, "ysize": 30},
    {"xoff": 30, "yoff": 30, "xsize": 3, "ysize": 3},
]


def hdf5(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values, chunks=(20, 20), compression="gzip")


WRITERS = {
    "strips.tif": lambda path, values: write_tiff(path, values, "COMPRESS=DEFLATE"),
    "tiles.tif": lambda path, values: write_tiff(path, [values] * 2, "COMPRESS=LZW", "TILED=YES", "BLOCKXSIZE=32"),
    "a.h5": hdf5,
    "a.zarr": lambda path, values: gdal.Translate(
        str(path), str(write_tiff(f"{path}.tif", values)), options="-of Zarr -co COMPRESS=ZLIB -co BLOCKSIZE=20,20"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("case", ODD_VALUES)
def test_odd_values_convert_as_in_stock(tmp_path, name, case):
    value, dtype, buffer_type = ODD_VALUES[case]
    WRITERS[name](path := tmp_path / name, np.full((50, 70), value, dtype))

    def converted(dataset):
        readers = {"dataset": dataset, "band": dataset.GetRasterBand(1)}
        seen = {
            f"{kind} {read}": digest(reader.ReadRaster(buf_type=buffer_type, **read))
            for kind, reader in readers.items()
            for read in READS
        }
        copy = gdal.Translate("", dataset, format="MEM", outputType=buffer_type, width=35, height=25)
        return seen | {"gdal_translate": digest(copy.ReadRaster())}

    assert converted(cached(path)) == converted(stock(path))


@pytest.mark.parametrize("spacing", [(3, 210, 1), (1, 70, 3500), (6, 300, 2)], ids=["bands", "pixels", "rows"])
def test_elements_that_overlap_in_the_buffer_are_written_in_the_order_of_stock(tmp_path, spacing):
    options = "COMPRESS=LZW", "TILED=YES", "BLOCKXSIZE=32", "BLOCKYSIZE=16", "INTERLEAVE=BAND"
    path = write_tiff(tmp_path / "a.tif", noise((3, 50, 70), "uint16") * 601, *options)
    layout = dict(zip(("buf_pixel_space", "buf_line_space", "buf_band_space"), spacing, strict=True))
    layout["band_list"] = [3, 2, 1]
    assert digest(cached(path).ReadRaster(**layout)) == digest(stock(path).ReadRaster(**layout))
