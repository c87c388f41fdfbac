"""Each wrapped format's real chunks are found, and decoded once."""

import numpy as np
import pytest
from osgeo import gdal

import rcache
from make_samples import scene
from support import (
    CUBE,
    GDAL_VERSION,
    SCENE,
    assert_same_pixels,
    cached,
    counting,
    digest,
    how,
    noise,
    pixels,
    settle,
    stock,
    write_tiff,
)

LAYOUTS = [
    ("tiles.tif", "-co COMPRESS=DEFLATE -co TILED=YES", "3x256x256", 9),
    ("planar.tif", "-co COMPRESS=LZW -co TILED=YES -co INTERLEAVE=BAND", "1x256x256", 27),
    ("rows.tif", "-co COMPRESS=LZW -co BLOCKYSIZE=1", "3x124x700", 5),
    ("one_strip.tif", "-outsize 700 2400 -co COMPRESS=LZW -co BLOCKYSIZE=2400", "3x124x700", 20),
    ("jpeg.tif", "-co COMPRESS=JPEG -co TILED=YES", "3x256x256", 9),
    ("image.png", "", "3x124x700", 5),
    ("image.jpg", "", "3x124x700", 5),
    ("image.webp", "-of WEBP", "3x600x700", 1),
    ("image.jp2", "-of JP2OpenJPEG -co BLOCKXSIZE=512 -co BLOCKYSIZE=512", "3x512x512", 4),
    ("image.ntf", "-of NITF -co IC=C3 -co BLOCKSIZE=256", "3x256x256", 9),
    ("image.grb2", "-of GRIB", "1x600x700", 3),
    ("image.img", "-of HFA -co COMPRESSED=YES", "1x64x256", 90),
    ("image.hdf", "-of HDF4Image -b 1", "1x600x700", 1),
    ("image.zarr", "-of Zarr -b 1 -co COMPRESS=ZLIB -co BLOCKSIZE=300,350", "300x350", 4),
]


@pytest.mark.parametrize(("name", "options", "chunk_shape", "chunks"), LAYOUTS)
def test_each_chunk_is_decoded_once(tmp_path, name, options, chunk_shape, chunks):
    path = str(tmp_path / name)
    gdal.Translate(path, scene(600, 700, 3, gdal.GDT_Byte), options=options)
    expected = stock(path).ReadAsArray().reshape(-1, stock(path).RasterYSize, 700)
    block_cache = gdal.GetCacheUsed()
    with counting() as counts:
        for _ in range(2):
            dataset = cached(path)
            assert how(dataset).chunk_shape == chunk_shape
            for band in reversed(range(dataset.RasterCount)):
                for top in reversed(range(0, dataset.RasterYSize, 100)):
                    window = dataset.GetRasterBand(band + 1).ReadAsArray(0, top, 700, 100)
                    assert np.array_equal(window, expected[band, top : top + 100])
            dataset.GetRasterBand(1).Checksum()
            dataset.GetRasterBand(1).ComputeRasterMinMax(False)
            dataset.ReadRaster(buf_xsize=690, buf_ysize=610)
            assert gdal.GetCacheUsed() == block_cache or name.endswith(".ntf")  # whose driver scans by itself
    assert counts.loads == chunks


@pytest.mark.parametrize(("name", "options"), [layout[:2] for layout in LAYOUTS])
def test_a_file_that_comes_back_is_cached(tmp_path, unasked, name, options):
    path = str(tmp_path / name)
    gdal.Translate(path, scene(600, 700, 3, gdal.GDT_Byte), options=options)
    settle()
    windows = [(5, 300, 1, 1), (40, 50, 300, 200), (0, 0, 700, 600), (0, 0, 700, 600, 90, 70)]
    expected = [digest(stock(path).ReadRaster(*window)) for window in windows]
    for _ in range(3):
        with counting() as counts:
            dataset = gdal.Open(path)
            assert [digest(dataset.ReadRaster(*window)) for window in windows] == expected
            del dataset  # nothing is shared of an HDF4 file while a handle that was passed over keeps it open
    assert counts.loads == 0
    assert rcache.statistics().bytes_cached >= 600 * 700


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64", "float32", "float64"])
@pytest.mark.parametrize("options", ["COMPRESS=DEFLATE PREDICTOR=2", "COMPRESS=ZSTD", "COMPRESS=PACKBITS", ""])
@pytest.mark.parametrize("layout", ["TILED=YES ENDIANNESS=BIG", "INTERLEAVE=BAND BLOCKYSIZE=7", "BIGTIFF=YES"])
def test_tiff_is_decoded_directly(tmp_path, dtype, options, layout):
    values = noise((5, 510, 500), dtype)
    dataset = cached(write_tiff(tmp_path / "a.tif", values, *options.split(), *layout.split()))
    assert how(dataset).read_method == "DIRECT"
    assert dataset.ReadRaster() == values.tobytes()


def test_absent_tiff_blocks_show_the_nodata_value_of_the_moment(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.zeros((300, 300), "uint8"), "COMPRESS=LZW", "TILED=YES", "SPARSE_OK=YES")
    assert cached(path).ReadAsArray().max() == 0
    path.with_name("a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>9</NoDataValue></PAMRasterBand></PAMDataset>'
    )
    assert_same_pixels(path)


@pytest.mark.parametrize("options", ["-of GTiff", "-of netCDF -b 1", "-of HFA", "-of Zarr -b 1"])
def test_uncompressed_data_is_not_kept(tmp_path, options):
    path = str(tmp_path / "raw")
    gdal.Translate(path, scene(600, 700), options=options)
    with counting() as counts:
        assert_same_pixels(path)
    assert (counts.loads, rcache.statistics().bytes_cached, how(cached(path)).cached) == (0, 0, "NO")


def test_overviews_masks_statistics_and_histograms_come_from_the_cache(tmp_path, configure):
    configure(GDAL_PAM_ENABLED="NO")
    path = str(tmp_path / "masked.tif")
    gdal.Translate(path, str(SCENE), options="-of COG -mask 1 -co BLOCKSIZE=128")

    def observe(dataset, number):
        band = dataset.GetRasterBand(number)
        levels = [band, *map(band.GetOverview, range(band.GetOverviewCount()))]
        contents = [(level.ReadRaster(), level.GetMaskBand().ReadRaster()) for level in levels]
        return contents, band.ComputeStatistics(False), band.ComputeStatistics(True), band.GetHistogram(approx_ok=0)

    rcache.clear()
    with counting() as first:
        assert observe(cached(path), 1) == observe(stock(path), 1)
    with counting() as second:
        assert observe(cached(path), 3) == observe(stock(path), 3)
    assert (first.loads, second.loads) == (2 * (6 + 2 + 1), 0)


def test_every_name_of_a_variable_shares_its_chunks(tmp_path, monkeypatch):
    (tmp_path / "link.nc").symlink_to(CUBE)
    gdal.Translate(str(tmp_path / "cube.vrt"), stock(CUBE))
    monkeypatch.chdir(CUBE.parent)
    names = [
        CUBE,
        "cube.nc",
        tmp_path / "link.nc",
        f'NETCDF:"{CUBE}":temperature',
        f"RCACHE:{CUBE}",
        tmp_path / "cube.vrt",
    ]
    with counting() as counts:
        assert {pixels(gdal.Open(str(name))) for name in names} == {pixels(stock(CUBE))}
    assert counts.loads == 18


@pytest.mark.parametrize("version", ["ZARR_V2", "ZARR_V3"])
def test_the_slices_of_a_zarr_cube_share_its_chunks(tmp_path, version):
    if version == "ZARR_V3" and GDAL_VERSION < (3, 8):
        pytest.skip("this GDAL writes a draft of version 3")
    path = tmp_path / "cube.zarr"
    options = ["ARRAY:COMPRESS=GZIP", "ARRAY:IF(DIM=3):BLOCKSIZE=6,20,32", f"FORMAT={version}"]
    gdal.MultiDimTranslate(str(path), str(CUBE), format="Zarr", creationOptions=options)
    with counting() as counts:
        for step in range(12):
            assert_same_pixels(f'ZARR:"{path}":/temperature:{step}')
        if GDAL_VERSION >= (3, 8):
            assert_same_pixels(path)
    assert counts.loads == 18


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_stream_is_not_decoded_again_for_every_handle_that_goes_further(tmp_path, name):
    path = str(tmp_path / name)
    gdal.Translate(path, scene(1500, 700, 3, gdal.GDT_Byte))
    for top in range(0, 1500, 150):
        with counting() as counts:
            assert cached(path).ReadRaster(5, top, 20, 20) == stock(path).ReadRaster(5, top, 20, 20)
        assert top <= 150 or counts.loads == 0


@pytest.mark.parametrize("axes", ["X Y", "x y", "Y X band", "time level Y X"])
def test_zarr_axes_are_the_drivers(tmp_path, axes):
    values = noise((6,) * len(axes.split()))
    root = gdal.GetDriverByName("Zarr").CreateMultiDimensional(str(tmp_path / "a.zarr")).GetRootGroup()
    dimensions = [root.CreateDimension(name, None, None, 6) for name in axes.split()]
    options = ["COMPRESS=ZLIB", "BLOCKSIZE=" + ",".join("4" * values.ndim)]
    root.CreateMDArray("v", dimensions, gdal.ExtendedDataType.Create(gdal.GDT_Byte), options).Write(values.tobytes())
    root = dimensions = None
    one_slice = "" if GDAL_VERSION >= (3, 8) else ":5" * (values.ndim - 2)
    assert_same_pixels(f'ZARR:"{tmp_path / "a.zarr"}":/v{one_slice}')


def test_the_levels_of_overview_and_mask_files_are_not_confused(tmp_path, configure):
    configure(GDAL_TIFF_INTERNAL_MASK="NO", COMPRESS_OVERVIEW="DEFLATE")
    path = write_tiff(tmp_path / "a.tif", noise((512, 512)), "COMPRESS=DEFLATE")
    builder = gdal.Open(str(path), gdal.GA_Update)
    builder.CreateMaskBand(gdal.GMF_PER_DATASET)
    builder.GetRasterBand(1).GetMaskBand().WriteArray((noise((512, 512), seed=1) > 50) * 255)
    builder = None
    stock(path).BuildOverviews("NEAREST", [2])
    stock(tmp_path / "a.tif.ovr").BuildOverviews("NEAREST", [2, 4, 8])
    cached(write_tiff(tmp_path / "later.tif", noise((2, 2)), "COMPRESS=LZW")).ReadRaster()  # lets the clock tick

    def levels(dataset):
        band = dataset.GetRasterBand(1)
        overviews = map(band.GetOverview, range(band.GetOverviewCount()))
        return [(level.ReadRaster(), level.GetMaskBand().ReadRaster()) for level in overviews]

    assert levels(cached(path)) == levels(stock(path))
    assert len(levels(stock(path))) >= 2
