"""A setting counts when stock GDAL reads it: most at the open, some for each block."""

import itertools

import netCDF4
import numpy as np
import pytest
from osgeo import gdal

import rcache
from make_samples import scene
from servers import FaultyServer
from support import (
    CUBE,
    GDAL_VERSION,
    OF_INTERNAL,
    aged,
    cached,
    configured,
    counting,
    digest,
    listening,
    noise,
    settle,
    stock,
    write_tiff,
)

TEMPERATURE = ["PDS_PDTN=0", "INPUT_UNIT=K", "PDS_TEMPLATE_ASSEMBLED_VALUES=0 0 2 0 96 0 0 1 0 1 0 0 255 0 0"]
WINDOWS = [
    (0, 0, 300, 200, 77, 53),
    (10.6, 20.6, 100, 80, 100, 80),
    (10.4, 20.7, 150.3, 90.6, 50, 31),
    (3.5, 7.5, 40.5, 30.5, 81, 61),
]


def write_temperatures(folder, bands):
    grid = scene(20, 30, bands, gdal.GDT_Float32)
    for number in range(1, bands + 1):
        grid.GetRasterBand(number).Fill(300.15)
    gdal.Translate(path := str(folder / "a.grb2"), grid, format="GRIB", creationOptions=TEMPERATURE)
    settle()
    return path


@pytest.mark.parametrize("direct", ["YES", "NO"])
def test_bottom_up_counts_at_the_open(configure, opener, direct):
    configure(RCACHE_DIRECT_DECODE=direct)
    turned = stock(CUBE).ReadAsArray()
    with configured(GDAL_NETCDF_BOTTOMUP="NO"):
        opened_with = opener(CUBE)
    opened_without = opener(CUBE)
    assert np.array_equal(opened_with.ReadAsArray(), turned[:, ::-1])
    with configured(GDAL_NETCDF_BOTTOMUP="NO"):
        assert np.array_equal(opened_without.ReadAsArray(), turned)
    assert np.array_equal(opener(CUBE).ReadAsArray(), turned)


@pytest.mark.parametrize("warmed", [None, "YES", "NO"])
def test_grib_units_count_when_a_message_is_first_decoded(tmp_path, opener, warmed):
    path = write_temperatures(tmp_path, bands=3)
    if warmed:
        with configured(GRIB_NORMALIZE_UNITS=warmed):
            opener(path).ReadRaster()
    dataset = opener(path)

    def degrees(*bands):
        return [round(float(dataset.GetRasterBand(band).ReadAsArray().mean())) for band in bands]

    assert degrees(1) == [27]
    with configured(GRIB_NORMALIZE_UNITS="NO"):
        assert degrees(2, 1) == [300, 27]
    assert degrees(2, 3, 1) == [300, 27, 27]
    dataset = opener(path)
    assert degrees(1, 2, 3) == [27, 27, 27]


@pytest.mark.parametrize("when", ["open", "read"])
@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
@pytest.mark.parametrize(
    ("setting", "value", "layout"),
    [
        ("GDAL_NUM_THREADS", "2", "COMPRESS=DEFLATE TILED=YES BLOCKXSIZE=64 BLOCKYSIZE=64"),
        ("GTIFF_DIRECT_IO", "YES", "TILED=YES BLOCKXSIZE=64 BLOCKYSIZE=64"),
        ("GTIFF_DIRECT_IO", "YES", "INTERLEAVE=BAND"),
    ],
    ids=["threads", "direct tiles", "direct strips"],
)
def test_tiff_settings_that_choose_how_windows_are_sampled(tmp_path, setting, value, layout, remote, when):
    path = aged(write_tiff(tmp_path / "a.tif", noise((2, 200, 300)), *layout.split()))

    def sampled(opener, name):
        with configured(**{setting: value if when == "open" else None}):
            dataset = opener(name)
        with configured(**{setting: value if when == "read" else None}):
            readers = dataset, dataset.GetRasterBand(2)
            reads = itertools.product(readers, WINDOWS, (gdal.GRIORA_NearestNeighbour, gdal.GRIORA_Bilinear))
            return [digest(reader.ReadRaster(*window, resample_alg=method)) for reader, window, method in reads]

    gdal.VSICurlClearCache()
    with FaultyServer(tmp_path) as server:
        name = f"{server.url}/a.tif" if remote else path
        assert sampled(cached, name) == sampled(stock, name)


@pytest.mark.parametrize("name", ["a.zarr", "a.jp2"])
def test_a_driver_that_opens_files_as_it_reads_loses_the_headers_of_the_open(tmp_path, configure, name):
    configure(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
    options = {
        "a.zarr": "-of Zarr -co BLOCKSIZE=256,256",
        "a.jp2": "-co BLOCKXSIZE=256 -co BLOCKYSIZE=256 -co QUALITY=100",
    }
    gdal.Translate(str(tmp_path / name), scene(512, 512, 1, gdal.GDT_Byte), options=options[name])
    for path in tmp_path.rglob("*"):
        aged(path)

    def read(opener, url):
        gdal.VSICurlClearCache()
        with configured(GDAL_HTTP_HEADERS="Authorization: Bearer secret"):
            dataset = opener(f'ZARR:"{url}"' if name == "a.zarr" else url)
        with listening() as messages, counting() as counts:
            return digest(dataset.ReadRaster(256, 256, 99, 99)), messages, counts

    with FaultyServer(tmp_path) as server:
        server.token = "secret"
        assert read(cached, f"{server.url}/{name}") == read(stock, f"{server.url}/{name}")


def test_zarr_chunks_that_were_refused_for_lost_headers_stay_absent_to_the_next_handle(tmp_path, configure):
    configure(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", RCACHE_THREADS="4")
    gdal.Translate(
        str(tmp_path / "a.zarr"), scene(512, 512, 1, gdal.GDT_Byte), options="-of Zarr -co BLOCKSIZE=128,128"
    )

    def read(opener, name):
        gdal.VSICurlClearCache()
        with configured(GDAL_HTTP_HEADERS="Authorization: Bearer secret"):
            dataset = opener(name)
        dataset.ReadRaster(0, 256, 512, 256)
        with configured(GDAL_HTTP_HEADERS="Authorization: Bearer secret"):
            return digest(opener(name).ReadRaster())

    with FaultyServer(tmp_path) as server:
        server.token = "secret"
        assert read(cached, f'ZARR:"{server.url}/a.zarr"') == read(stock, f'ZARR:"{server.url}/a.zarr"')


@pytest.mark.skipif(GDAL_VERSION < (3, 12), reason="older GDAL waits for ever for a page that it could not fetch")
def test_a_netcdf_driver_that_has_lost_its_headers_can_still_tell_which_way_is_up(tmp_path, configure, capfd):
    """Without coordinates, the plugin compares a row from the middle with the driver's."""
    configure(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("y", 600)
        file.createDimension("x", 600)
        file.createVariable("v", "u1", ("y", "x"), zlib=True, chunksizes=(100, 600))[:] = noise((600, 600))
    aged(tmp_path / "a.nc")

    with FaultyServer(tmp_path) as server, listening() as messages:
        server.token = "secret"
        with gdal.config_option("GDAL_HTTP_HEADERS", "Authorization: Bearer secret", thread_local=True):
            dataset = gdal.Open(f"{server.url}/a.nc")
        if dataset is None:
            pytest.skip("the netCDF driver needs userfaultfd for remote files")
        assert digest(dataset.ReadRaster()) == digest(stock(tmp_path / "a.nc").ReadRaster())
    assert (messages, capfd.readouterr().err) == ([], "")


@pytest.mark.parametrize("later", [None, "Authorization: Bearer another"], ids=["unset", "changed"])
@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
@pytest.mark.parametrize("codec", ["DEFLATE", "LERC"])
def test_http_headers_that_are_set_around_the_open(tmp_path, configure, codec, validator, later):
    """GDAL 3.12 keeps them for the handle. GDAL 3.6 looks for them at each request, and so fails."""
    configure(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", RCACHE_THREADS="4")
    values = noise((768, 768))
    aged(write_tiff(tmp_path / "a.tif", values, f"COMPRESS={codec}", "TILED=YES"))

    def columns(opener, name):
        gdal.VSICurlClearCache()
        seen = []
        for left in (0, 512):
            with configured(GDAL_HTTP_HEADERS="Authorization: Bearer secret"):
                dataset = opener(name)
            with configured(GDAL_HTTP_HEADERS=later), listening() as messages:
                seen.append((digest(dataset.ReadRaster(left, 0, 200, 768)), messages))
        return seen

    with FaultyServer(tmp_path) as server:
        server.token, server.validators = "secret", {validator}
        theirs, ours = (columns(opener, f"{server.url}/a.tif") for opener in (stock, cached))
    if GDAL_VERSION >= (3, 12):
        assert theirs == [(digest(values[:, left : left + 200].tobytes()), []) for left in (0, 512)]
    assert ours == theirs


def test_grib_band_keeps_its_unit_after_it_has_left_the_cache(tmp_path, opener):
    path = write_temperatures(tmp_path, bands=3)
    dataset = opener(path)
    first = dataset.ReadRaster()
    with configured(GRIB_NORMALIZE_UNITS="NO", GDAL_PAM_ENABLED="NO"):
        dataset.GetRasterBand(3).GetHistogram(approx_ok=False)
        rcache.clear()
        assert digest(dataset.ReadRaster()) == digest(first)


def test_grib_bands_keep_the_units_under_which_overviews_were_built(tmp_path, opener):
    path = write_temperatures(tmp_path, bands=3)
    dataset = opener(path)
    dataset.BuildOverviews("AVERAGE", [2])
    with configured(GRIB_NORMALIZE_UNITS="NO"):
        assert dataset.ReadAsArray().mean(axis=(1, 2)).round().tolist() == [27] * 3


def test_a_histogram_under_other_grib_units_saves_what_stock_gdal_saves(tmp_path):
    with configured(GDAL_PAM_ENABLED="NO"):
        gdal.Translate(str(path := tmp_path / "a.grb2"), scene(20, 30, 3, gdal.GDT_Float32))
    settle()

    def saved(opener):
        dataset = opener(path)
        dataset.GetRasterBand(2).ReadRaster()
        with configured(GRIB_NORMALIZE_UNITS="NO"):
            dataset.GetRasterBand(3).GetHistogram(approx_ok=True)
        dataset = None
        return sorted(path.with_suffix(".grb2.aux.xml").rename(tmp_path / "saved").read_text().splitlines())

    assert saved(cached) == saved(stock)


def test_mask_has_the_values_of_the_time_when_the_handle_found_it(tmp_path, opener):
    with configured(GDAL_TIFF_INTERNAL_MASK="YES"):
        dataset = gdal.Open(str(write_tiff(tmp_path / "a.tif", noise((64, 64)), "COMPRESS=LZW")), gdal.GA_Update)
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    dataset.GetRasterBand(1).GetMaskBand().Fill(255)
    del dataset
    settle()
    for widened, value in (("YES", 255), ("NO", 1), ("YES", 255)):
        dataset = opener(tmp_path / "a.tif")
        with configured(GDAL_TIFF_INTERNAL_MASK_TO_8BIT=widened):
            mask = dataset.GetRasterBand(1).GetMaskBand()
        assert set(mask.ReadRaster()) == {value}


def test_forced_caching_counts_when_the_overview_file_is_opened(tmp_path):
    path = write_tiff(tmp_path / "a.tif", noise((545, 518)), "COMPRESS=DEFLATE")
    gdal.Open(str(path)).BuildOverviews("AVERAGE", [2])
    settle()

    def halved(opener):
        with configured(GDAL_NUM_THREADS="2"):
            dataset = opener(path)
            dataset.GetRasterBand(1).GetOverviewCount()
            with configured(GDAL_FORCE_CACHING="YES"):
                return dataset.GetRasterBand(1).ReadRaster(0, 336, 518, 2, 259, 1, resample_alg=gdal.GRIORA_Average)

    assert halved(cached) == halved(stock)


def test_forced_caching_does_not_lead_past_the_cache(configure):
    configure(GDAL_FORCE_CACHING="YES")
    with counting() as first:
        assert cached(CUBE).ReadRaster() == stock(CUBE).ReadRaster()
    with counting() as second:
        assert cached(CUBE).ReadRaster(buf_xsize=30, buf_ysize=20) == stock(CUBE).ReadRaster(buf_xsize=30, buf_ysize=20)
    assert (first.loads, second.loads) == (18, 0)


def test_the_ycbcr_option_counts_when_the_driver_returns_to_a_directory(tmp_path):
    """Looking for overviews leaves the first directory. The driver then fails on unconverted samples."""
    options = "-co COMPRESS=JPEG -co PHOTOMETRIC=YCBCR -co TILED=YES -co BLOCKXSIZE=64 -co BLOCKYSIZE=128"
    gdal.Translate(str(path := tmp_path / "a.tif"), scene(352, 374, 3, gdal.GDT_Byte), options=options)
    gdal.Open(str(path), gdal.GA_Update).BuildOverviews("NEAREST", [2])
    settle()

    def outcome(opener):
        dataset = opener(path)
        dataset.ReadRaster()
        dataset.FlushCache()
        with configured(CONVERT_YCBCR_TO_RGB="NO"), listening() as messages:
            dataset.GetRasterBand(1).GetOverviewCount()
            return dataset.GetRasterBand(3).ReadRaster(276, 230, 9, 110) is None, messages

    assert outcome(cached) == outcome(stock)
    assert "JPEGDecodeRaw" in str(outcome(stock))


def test_forced_caching_counts_when_the_source_makes_its_mask(tmp_path):
    """With it, GDAL resamples a nodata mask. Without it, GDAL masks the resampled band."""
    write_tiff(tmp_path / "a.tif", (noise((300, 300)) % 3).astype("int16"))
    gdal.Translate(str(path := tmp_path / "b.tif"), str(tmp_path / "a.tif"), options="-a_nodata 0 -co COMPRESS=DEFLATE")
    settle()
    smooth = {"resample_alg": gdal.GRIORA_Bilinear}

    def mask(opener):
        dataset = opener(path, NUM_THREADS=1)
        dataset.GetRasterBand(1).ReadRaster(0.5, 0.5, 99, 99, 99, 99, **smooth)  # the driver serves this
        with configured(GDAL_FORCE_CACHING="YES"):
            return digest(dataset.GetRasterBand(1).GetMaskBand().ReadRaster(buf_xsize=300, buf_ysize=180, **smooth))

    assert mask(cached) == mask(stock)


def test_the_last_message_of_a_grib_array_keeps_its_units(tmp_path):
    path = write_temperatures(tmp_path, bands=1)

    def degrees(flags):
        root = gdal.OpenEx(path, gdal.OF_MULTIDIM_RASTER | flags).GetRootGroup()
        array = root.OpenMDArray(next(name for name in root.GetMDArrayNames() if name.startswith("TMP")))
        array.ReadAsArray()
        with configured(GRIB_NORMALIZE_UNITS="NO"):
            return round(array.ReadAsArray().max())

    assert [degrees(OF_INTERNAL), degrees(0), degrees(0)] == [27] * 3
