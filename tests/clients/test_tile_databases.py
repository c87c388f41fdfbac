"""GeoPackage and MBTiles."""

import sqlite3
from contextlib import closing

import pytest
from osgeo import gdal, ogr

from support import GDAL_VERSION, cached, counting, how, listening, noise, pixels, settle, stock

TILES = 3 * 2


def write_database(path, tile_format="PNG", seed=0):
    source = gdal.GetDriverByName("MEM").Create("", 600, 300, 3)
    source.WriteArray(noise((3, 300, 600), seed=seed))
    source.SetGeoTransform([1e6, 10, 0, 5e6, 0, -10])
    source.SetProjection("EPSG:3857")
    gdal.Translate(str(path), source, creationOptions=[f"TILE_FORMAT={tile_format}"]).BuildOverviews("AVERAGE", [2])
    settle()
    return path


def swap_tiles(database):
    """Gives every tile of the full size the pixels of the first."""
    level = "zoom_level = (SELECT max(zoom_level) FROM a)"
    first = f"SELECT tile_data FROM a WHERE {level} AND tile_row = 0 AND tile_column = 0"
    database.execute(f"UPDATE a SET tile_data = ({first}) WHERE {level}")


@pytest.mark.parametrize("tile_format", ["PNG", "JPEG", "WEBP"])
@pytest.mark.parametrize("name", ["a.gpkg", "a.mbtiles"])
def test_tiles_and_overviews_are_decoded_once_for_all_handles(tmp_path, name, tile_format):
    if (name, tile_format) == ("a.mbtiles", "WEBP") and "WEBP" not in gdal.GetDriverByName("MBTiles").GetMetadataItem(
        "DMD_CREATIONOPTIONLIST"
    ):
        pytest.skip("this GDAL writes no such file")
    path = write_database(tmp_path / name, tile_format)

    def views(dataset):
        return pixels(dataset), dataset.ReadRaster(buf_xsize=200, buf_ysize=100)

    with counting() as first:
        assert views(cached(path)) == views(stock(path))
    with counting() as second:
        assert views(cached(path)) == views(stock(path))
    assert first.loads > TILES
    assert second.loads == 0


@pytest.mark.parametrize("journal", ["WAL", "DELETE", "PERSIST"])
def test_open_and_new_handles_see_what_another_connection_commits(tmp_path, journal):
    path = write_database(tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA journal_mode = {journal}")
        settle()
        before = pixels(cached(path))
        early = cached(path)
        early.ReadRaster(0, 0, 1, 1)
        assert how(early).cached == "YES"
        swap_tiles(database)
        assert pixels(cached(path)) == before
        database.commit()
        after = pixels(stock(path))
        assert after != before
        assert pixels(early) == pixels(cached(path)) == after
    assert pixels(cached(path)) == after


def test_a_log_beside_the_target_of_a_link_counts(tmp_path):
    path = write_database(tmp_path / "a.gpkg")
    (link := tmp_path / "link.gpkg").symlink_to(path)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        settle()
        before = pixels(cached(link))
        swap_tiles(database)
        database.commit()
        assert before != pixels(cached(link)) == pixels(stock(link))


def test_absent_tiles_show_each_handles_nodata_value(tmp_path):
    path = write_database(tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM a WHERE tile_column = 1")
    settle()
    before = pixels(cached(path))
    handles = cached(path), stock(path)
    for handle in handles:
        handle.ReadRaster(0, 0, 1, 1)
        handle.GetRasterBand(1).SetNoDataValue(7)
    assert pixels(handles[0]) == pixels(handles[1])
    assert pixels(cached(path)) == before


def test_sql_reaches_the_database(tmp_path):
    dataset = cached(write_database(tmp_path / "a.gpkg"))
    result = dataset.ExecuteSQL("SELECT count(*) FROM a WHERE zoom_level = (SELECT max(zoom_level) FROM a)")
    assert result.GetNextFeature().GetField(0) == TILES
    dataset.ReleaseResultSet(result)


def test_vector_layers_stay_usable(tmp_path):
    path = write_database(tmp_path / "a.gpkg")
    dataset = gdal.OpenEx(str(path), gdal.OF_UPDATE)
    layer = dataset.CreateLayer("places", geom_type=ogr.wkbPoint)
    feature = ogr.Feature(layer.GetLayerDefn())
    feature.SetGeometry(ogr.CreateGeometryFromWkt("POINT (1 2)"))
    layer.CreateFeature(feature)
    del layer, dataset
    settle()
    both = gdal.OpenEx(str(path))
    assert both.GetLayerByName("places").GetNextFeature().GetGeometryRef().ExportToWkt() == "POINT (1 2)"
    with counting() as counts:
        assert pixels(both) == pixels(cached(path))
    assert counts.loads == TILES


def test_a_nodata_value_that_cannot_be_saved_is_used_all_the_same(tmp_path, opener):
    source = gdal.GetDriverByName("MEM").Create("", 40, 30, 1, gdal.GDT_Int16)
    source.GetRasterBand(1).Fill(32767)
    source.SetGeoTransform([1e6, 10, 0, 5e6, 0, -10])
    gdal.Translate(str(path := tmp_path / "a.gpkg"), source)
    settle()
    band = (dataset := opener(path)).GetRasterBand(1)
    assert (band.ReadAsArray() == 32767).all()
    with listening():
        band.SetNoDataValue(7)
    dataset.FlushCache()
    assert (band.ReadAsArray() == 7).all()


def test_a_driver_that_takes_over_at_a_damaged_tile_holds_the_tiles_read_before(tmp_path):
    """Each tile that the driver decodes clears the last error, by which the bindings raise."""
    with closing(sqlite3.connect(path := write_database(tmp_path / "a.gpkg"))) as database, database:
        corner = "tile_row = 0 AND tile_column = 0 AND zoom_level = (SELECT max(zoom_level) FROM a)"
        (tile,) = database.execute(f"SELECT tile_data FROM a WHERE {corner}").fetchone()
        database.execute(f"UPDATE a SET tile_data = ? WHERE {corner}", [tile[:999] + bytes(99) + tile[1098:]])
    settle()

    def last_error(opener):
        dataset = opener(path)
        dataset.ReadRaster(300, 0, 300, 200)
        with listening():
            dataset.ReadRaster(0, 0, 600, 200)
            return gdal.GetLastErrorMsg()

    assert last_error(cached) == last_error(stock) != ""


def test_closing_a_handle_leaves_what_another_has_saved_since(tmp_path):
    """The driver saves an overview's metadata anew, for its own bands, unless that has been asked for before."""

    def saved(opener):
        (folder := tmp_path / opener.__name__).mkdir()
        gdal.Open(str(path := write_database(folder / "a.gpkg")), gdal.GA_Update).SetMetadataItem("WHO", "me")
        settle()
        reader = opener(path, BAND_COUNT=3)
        reader.GetRasterBand(1).GetOverview(0).GetDataset().GetMetadata()
        pixels(reader)
        writer = stock(path, BAND_COUNT=4)
        writer.GetRasterBand(4).GetOverview(0).ComputeStatistics(False)
        del writer, reader
        return [file.read_text().count("STATISTICS_MEAN") for file in folder.glob("*zoom_level*")]

    assert saved(cached) == saved(stock)


@pytest.mark.skipif(GDAL_VERSION < (3, 12), reason="GDAL 3.6 saves none")
def test_statistics_are_saved_after_a_read_off_the_pixel_grid(tmp_path, opener):
    dataset = opener(f"GPKG:{write_database(tmp_path / 'a.gpkg')}:a")
    dataset.GetRasterBand(2).ComputeStatistics(False)
    dataset.ReadRaster(10.5, 1.25, 30, 30, 30, 30, band_list=[3, 2])
    dataset = None
    assert "STATISTICS_MEAN" in (tmp_path / "a.gpkg.aux.xml").read_text()
