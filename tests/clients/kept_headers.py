"""Files in each format that has a kept header, and handles that are opened from one."""

from osgeo import gdal

from make_samples import scene
from support import (
    OF_INTERNAL,
    cached,
    configured,
    how,
    settle,
)

FORMATS = {
    "a.tif": "-of COG -co BLOCKSIZE=128 -a_nodata 7",
    "a.png": "",
    "a.jpg": "",
    "a.jp2": "-of JP2OpenJPEG",
    "a.grb2": "-of GRIB",
    "a.gpkg": "-co TILE_FORMAT=PNG",
    "a.nc": "-b 1 -co FORMAT=NC4 -co COMPRESS=DEFLATE",
    "classic.nc": "-b 1 -ot Int16",
}


def write(folder, name, rows=200):
    with configured(GDAL_PAM_ENABLED="NO"):
        gdal.Translate(str(folder / name), scene(rows, 300, 3, gdal.GDT_Byte), options=FORMATS[name])
    settle()
    return folder / name


def told(dataset):
    band = dataset.GetRasterBand(1)
    calls = "GetDescription GetGeoTransform GetProjection GetMetadata GetFileList GetGCPCount"
    of_band = "GetNoDataValue GetScale GetUnitType GetColorInterpretation GetMetadata GetMaskFlags GetOverviewCount"
    facts = [getattr(dataset, call)() for call in calls.split()] + [getattr(band, call)() for call in of_band.split()]
    return dataset.GetDriver().ShortName, dataset.RasterCount, band.GetBlockSize(), facts


def unasked_stock(path):
    """Any question makes the TIFF driver look for sidecars, and stock() asks one."""
    return gdal.OpenEx(str(path), gdal.OF_RASTER | OF_INTERNAL)


def is_lazy(dataset):
    return how(dataset).source_is_open == "NO"


def recalled(name, use=told):
    """A handle whose source is not open, after others have had this use."""
    for _ in range(2):
        dataset = cached(name)
        use(dataset)
        how(dataset)
        del dataset
    dataset = cached(name)
    assert is_lazy(dataset)
    return dataset
