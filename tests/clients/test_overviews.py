"""Calls and options that change which overviews a handle has."""

import pytest
from osgeo import gdal

from support import GDAL_VERSION, OF_INTERNAL, cached, counting, digest, noise, run, settle, stock, write_tiff


@pytest.mark.skipif(GDAL_VERSION < (3, 12), reason="this GDAL has no AddOverviews")
@pytest.mark.parametrize("plugin", [False, True], ids=["stock", "plugin"])
def test_an_existing_file_is_added_as_an_overview(tmp_path, plugin):
    path = write_tiff(tmp_path / "a.tif", noise((64, 64)), "COMPRESS=DEFLATE")
    half = noise((32, 32), seed=1)
    source = write_tiff(tmp_path / "half.tif", half, "COMPRESS=DEFLATE")
    result = run("gdal", "raster", "overview", "add", "--external", "--overview-src", source, path, plugin=plugin)
    assert not result.stderr
    assert stock(tmp_path / "a.tif.ovr").ReadRaster() == half.tobytes()


@pytest.mark.parametrize(("level", "below"), [("0", 2), ("1", 1), ("0only", 0), ("NONE", 0)])
@pytest.mark.parametrize("codec", ["NONE", "DEFLATE"])
def test_a_handle_on_one_level_keeps_the_levels_below_it(tmp_path, codec, level, below):
    path = write_tiff(tmp_path / "a.tif", noise((400, 400)), f"COMPRESS={codec}")
    stock(path).BuildOverviews("AVERAGE", [2, 4, 8])

    def look(flags):
        dataset = gdal.OpenEx(str(path), flags, open_options=[f"OVERVIEW_LEVEL={level}"])
        band, seen = dataset.GetRasterBand(1), []
        for reader in (dataset, band, dataset):
            seen += [digest(reader.ReadRaster()), digest(reader.ReadRaster(buf_xsize=50, buf_ysize=50))]
            assert band.GetOverviewCount() == below
        return seen

    assert look(gdal.OF_RASTER | OF_INTERNAL) == look(gdal.OF_RASTER)


@pytest.mark.parametrize(("rows", "threshold"), [(90, None), (90, "2.0"), (1, None)])
def test_a_window_off_the_pixel_grid_takes_the_overview_that_stock_gdal_takes(tmp_path, configure, rows, threshold):
    path = write_tiff(tmp_path / "a.tif", noise((3, rows, 120)), "COMPRESS=DEFLATE")
    stock(path).BuildOverviews("AVERAGE", [2])
    configure(GDAL_OVERVIEW_OVERSAMPLING_THRESHOLD=threshold)
    window = (10.5, 0, 40, rows, 40, rows)
    assert cached(path).ReadRaster(*window) == stock(path).ReadRaster(*window)


def test_the_mask_of_a_handle_without_overviews(tmp_path):
    """GDAL 3.6 turns them off for good. Later ones do so for each read of a band, but not for one of a nodata mask."""
    source = write_tiff(tmp_path / "a.tif", noise((300, 300)) % 3)
    dataset = gdal.Translate(path := str(tmp_path / "b.tif"), str(source), noData=0)
    dataset.BuildOverviews("AVERAGE", [2])
    del dataset

    def mask(flags):
        dataset = gdal.OpenEx(path, gdal.OF_RASTER | flags, open_options=["OVERVIEW_LEVEL=NONE"])
        dataset.GetRasterBand(1).ReadRaster()
        return digest(dataset.GetRasterBand(1).GetMaskBand().ReadRaster(buf_xsize=150, buf_ysize=150))

    assert mask(0) == mask(OF_INTERNAL)


def test_reading_an_hfa_overview_leaves_the_search_for_a_mask_file_for_later(tmp_path):
    source = write_tiff(tmp_path / "a.tif", noise((300, 300)))
    dataset = gdal.Translate(path := str(tmp_path / "a.img"), str(source), options="-co COMPRESSED=YES")
    dataset.BuildOverviews("NEAREST", [2])
    del dataset
    settle()
    handles = [cached(path), stock(path)]
    assert len({digest(dataset.GetRasterBand(1).GetOverview(0).ReadRaster()) for dataset in handles}) == 1
    stock(path).CreateMaskBand(gdal.GMF_PER_DATASET)
    assert [dataset.GetRasterBand(1).GetMaskFlags() for dataset in handles] == [gdal.GMF_PER_DATASET] * 2


def test_handles_share_the_thumbnail_of_a_jpeg(tmp_path):
    source = write_tiff(tmp_path / "a.tif", noise((3, 2000, 3000)))
    gdal.Translate(path := str(tmp_path / "a.jpg"), str(source), creationOptions=["EXIF_THUMBNAIL=YES"])
    settle()

    def thumbnail(dataset):
        band = dataset.GetRasterBand(1)
        return band.GetOverview(band.GetOverviewCount() - 1).ReadRaster()

    expected = thumbnail(stock(path))
    assert len(expected) == 128 * 85
    for loads in (1, 0):
        with counting() as counts:
            assert thumbnail(cached(path)) == expected
        assert counts.loads == loads
