"""Files as GDAL's drivers write them. A writer gives the file's name, and the names that open it."""

import numpy as np
from osgeo import gdal, gdal_array

PLAIN = ["{path}"]
COMMON_TYPES = ("u1", "u1", "i2", "u2", "i4", "u4", "f4", "f4", "f8")


def image(plan, dtype, bands, large=0.25, nodata=0.4):
    shape = plan.note("shape", (bands, *plan.size(large)))
    marker = plan.note("nodata", plan.marker(dtype)) if plan.chance(nodata) else None
    values = plan.pixels(shape, plan.note("type", dtype), marker)
    if plan.chance(0.3):
        # Blocks of nothing, which sparse files leave out.
        values[:, shape[1] // plan.pick(2, 3, 8) :, : shape[2] * 7 // 8] = 0 if marker is None else marker
    dataset = gdal.GetDriverByName("MEM").CreateCopy("", gdal_array.OpenArray(values))
    dataset.SetGeoTransform([10, 0.01, 0, 40, 0, plan.pick(-0.01, -0.01, -0.01, 0.01)])
    dataset.SetProjection("EPSG:4326")
    for number in range(1, bands + 1) if marker is not None else ():
        dataset.GetRasterBand(number).SetNoDataValue(marker)
    return dataset


def save(plan, driver, path, dataset, options):
    options = plan.note("options", [f"{key}={value}" for key, value in options.items()])
    gdal.GetDriverByName(driver).CreateCopy(str(path), dataset, options=options)


def add_mask(plan, dataset):
    if plan.note("mask", plan.chance(0.15)):
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        valid = plan.pixels((dataset.RasterYSize, dataset.RasterXSize), "u1") > 30
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(valid * np.uint8(255))


def add_overviews(plan, path):
    if plan.note("overviews", plan.chance(0.4)):
        dataset = gdal.Open(str(path), gdal.GA_Update)
        dataset.BuildOverviews(plan.pick("NEAREST", "AVERAGE"), plan.pick([2], [2, 4, 8]))


def tiff_content(plan):
    codec = plan.pick(*["DEFLATE"] * 5, "ZSTD", "ZSTD", "LZW", "LZW", "NONE", "PACKBITS", "JPEG", "WEBP", "LERC")
    options = {"COMPRESS": codec}
    if codec in ("JPEG", "WEBP"):
        dtype, bands = "u1", plan.pick(3, 1 if codec == "JPEG" else 4)
    else:
        dtype = plan.pick(*COMMON_TYPES, *(() if codec == "LERC" else ("i8", "u8", "c8")))
        bands = plan.pick(1, 1, 2, 3, 4)
    if codec in ("DEFLATE", "ZSTD", "LZW") and dtype != "c8" and plan.chance(0.5):
        options["PREDICTOR"] = plan.pick(2, 3) if dtype[0] == "f" else 2
    dataset = image(plan, dtype, bands, large=0.55)
    add_mask(plan, dataset)
    return dataset, dtype, options | plan.some(0.35, {"SPARSE_OK": ["YES"], "BIGTIFF": ["YES", "NO"]})


def gtiff(plan, folder):
    dataset, dtype, options = tiff_content(plan)
    if plan.chance(0.55):
        options |= {"TILED": "YES", "BLOCKXSIZE": plan.pick(16, 64, 128, 256), "BLOCKYSIZE": plan.pick(32, 128, 256)}
    else:
        options |= plan.some(0.8, {"BLOCKYSIZE": [16, 48, 128, 1024]})
    options |= plan.some(0.25, {"ENDIANNESS": ["BIG"]})
    if options["COMPRESS"] != "WEBP" and plan.chance(0.35):
        options["INTERLEAVE"] = "BAND"
    elif options["COMPRESS"] == "JPEG" and dataset.RasterCount == 3:
        options |= plan.some(0.6, {"PHOTOMETRIC": ["YCBCR"]})
    if options["COMPRESS"] not in ("JPEG", "WEBP", "LERC") and "PREDICTOR" not in options:
        widths = {"u1": [1, 4, 7], "u2": [12], "u4": [24], "f4": [16]}
        options |= plan.some(0.25, {"NBITS": widths[dtype]} if dtype in widths else {})
    gdal.SetConfigOption("GDAL_TIFF_INTERNAL_MASK", plan.pick("YES", "YES", "NO"))
    save(plan, "GTiff", folder / "a.tif", dataset, options)
    add_overviews(plan, folder / "a.tif")
    return "a.tif", [*PLAIN * 6, "GTIFF_DIR:1:{path}"]


def cog(plan, folder):
    dataset, _, options = tiff_content(plan)
    if "PREDICTOR" in options:
        options["PREDICTOR"] = {2: "STANDARD", 3: "FLOATING_POINT"}[options["PREDICTOR"]]
    save(plan, "COG", folder / "a.tif", dataset, options | {"BLOCKSIZE": plan.pick(128, 256)})
    return "a.tif", PLAIN


def png(plan, folder):
    dataset = image(plan, plan.pick("u1", "u1", "u2"), plan.pick(1, 2, 3, 4), large=0.6, nodata=0.2)
    save(plan, "PNG", folder / "a.png", dataset, {"ZLEVEL": 1})
    return "a.png", PLAIN


def jpeg(plan, folder):
    dataset = image(plan, "u1", plan.pick(1, 3), large=0.5, nodata=0.1)
    add_mask(plan, dataset)
    save(plan, "JPEG", folder / "a.jpg", dataset, plan.some(0.3, {"PROGRESSIVE": ["ON"], "QUALITY": [30, 95]}))
    return "a.jpg", PLAIN


def webp(plan, folder):
    dataset = image(plan, "u1", plan.pick(3, 4), nodata=0)
    save(plan, "WEBP", folder / "a.webp", dataset, {"METHOD": 0} | plan.some(0.3, {"LOSSLESS": ["YES"]}))
    return "a.webp", PLAIN


def jpeg2000(plan, folder):
    dataset = image(plan, plan.pick("u1", "u2", "i2"), plan.pick(1, 1, 3), nodata=0.1)
    options = plan.some(0.6, {"BLOCKXSIZE": [64, 256], "BLOCKYSIZE": [64, 256], "REVERSIBLE": ["YES"]})
    save(plan, "JP2OpenJPEG", folder / "a.jp2", dataset, options)
    return "a.jp2", PLAIN


def jpeg_xl(plan, folder):
    dataset = image(plan, plan.pick("u1", "u1", "u2"), plan.pick(1, 3, 4), large=0.1, nodata=0.1)
    save(plan, "JPEGXL", folder / "a.jxl", dataset, {"EFFORT": 1} | plan.some(0.4, {"LOSSLESS": ["NO"]}))
    return "a.jxl", PLAIN


def nitf(plan, folder):
    codec = plan.pick("C3", "M3", "C8", "C8", "NC")
    dataset = image(plan, "u1" if "3" in codec else plan.pick("u1", "u2"), plan.pick(1, 3), large=0.5, nodata=0)
    save(plan, "NITF", folder / "a.ntf", dataset, {"IC": codec} | plan.some(0.6, {"BLOCKSIZE": [64, 256]}))
    return "a.ntf", [*PLAIN * 3, "NITF_IM:0:{path}"]


def grib(plan, folder):
    shape = plan.note("shape", (plan.pick(1, 2, 4), *plan.size(0.15)))
    values = np.nan_to_num(plan.pixels(shape, "f4", 99)).clip(-200, 200)
    dataset = gdal.GetDriverByName("MEM").CreateCopy("", gdal_array.OpenArray(values))
    west, width = plan.note("longitudes", plan.pick((10, 20), (-180, 360), (0, 360), (170, 30)))
    dataset.SetGeoTransform([west, width / shape[2], 0, 40, 0, -0.1])
    dataset.SetProjection("EPSG:4326")
    packing = plan.pick("SIMPLE_PACKING", "COMPLEX_PACKING", "IEEE_FLOATING_POINT", "PNG")
    for number in range(1, shape[0] + 1) if packing == "COMPLEX_PACKING" else ():
        dataset.GetRasterBand(number).SetNoDataValue(99)
    # Parameter 0.0 is a temperature, whose unit GDAL may convert.
    product = f"0 {plan.pick(0, 0, 8)} 2 0 96 0 0 1 0 103 0 2 255 0 0"
    options = {"DATA_ENCODING": packing, "DISCIPLINE": 0, "PDS_PDTN": 0, "PDS_TEMPLATE_ASSEMBLED_VALUES": product}
    save(plan, "GRIB", folder / "a.grb2", dataset, options)
    return "a.grb2", PLAIN


def tile_database(plan, folder):
    """The tiles of MBTiles lie on a grid of their own, so that its blocks straddle them."""
    name = plan.pick("a.gpkg", "a.gpkg", "a.mbtiles")
    dtype = plan.pick("u1", "u1", "u1", "i2", "u2", "f4") if name == "a.gpkg" else "u1"
    dataset = image(plan, dtype, plan.pick(1, 2, 3, 4) if dtype == "u1" else 1, large=0.5, nodata=0.3)
    dataset.SetGeoTransform([10, 0.01, 0, 40, 0, -0.01])
    options = plan.some(0.7, {"TILE_FORMAT": ["PNG", "PNG8", "JPEG", "WEBP"]}) if dtype == "u1" else {}
    options |= plan.some(0.5, {"BLOCKSIZE": [64, 128]})
    save(plan, "GPKG" if name == "a.gpkg" else "MBTiles", folder / name, dataset, options)
    add_overviews(plan, folder / name)
    return name, [*PLAIN * 3, *["GPKG:{path}:a"] * (name == "a.gpkg")]


def hfa(plan, folder):
    dataset = image(plan, plan.choice(COMMON_TYPES), plan.pick(1, 3))
    save(plan, "HFA", folder / "a.img", dataset, plan.some(0.7, {"COMPRESSED": ["YES"], "BLOCKSIZE": [32, 128]}))
    add_overviews(plan, folder / "a.img")
    return "a.img", PLAIN


def hdf4(plan, folder):
    save(plan, "HDF4Image", folder / "a.hdf", image(plan, plan.choice(COMMON_TYPES), plan.pick(1, 3)), {})
    return "a.hdf", [*PLAIN, 'HDF4_SDS:UNKNOWN:"{path}":0']


def gdal_netcdf(plan, folder):
    bands = plan.pick(1, 1, 2)
    options = plan.pick({"FORMAT": "NC2"}, *({"FORMAT": name, "COMPRESS": "DEFLATE"} for name in ("NC4", "NC4C")))
    options |= plan.some(0.4, {"WRITE_BOTTOMUP": ["NO"], "WRITE_GDAL_TAGS": ["NO"], "CHUNKING": ["NO"]})
    save(plan, "netCDF", folder / "a.nc", image(plan, plan.pick("u1", "i2", "i4", "f4", "f8"), bands), options)
    return "a.nc", ['NETCDF:"{path}":Band1', "{path}" if bands == 1 else 'NETCDF:"{path}":Band2']


def gdal_zarr(plan, folder):
    dataset = image(plan, plan.choice(COMMON_TYPES), 1)
    options = {"BLOCKSIZE": ",".join(map(str, plan.chunks((dataset.RasterYSize, dataset.RasterXSize))))}
    options |= plan.some(0.8, {"COMPRESS": ["ZLIB", "GZIP", "ZSTD", "BLOSC", "LZ4"]})
    options |= plan.some(0.2, {"CHUNK_MEMORY_LAYOUT": ["F"], "DIM_SEPARATOR": ["/"]})
    save(plan, "Zarr", folder / "a.zarr", dataset, options)
    return "a.zarr", [*PLAIN, 'ZARR:"{path}":/a']
