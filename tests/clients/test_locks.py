"""Other processes find a file locked just where stock GDAL would have locked it."""

import fcntl
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from osgeo import gdal

from kept_headers import FORMATS, recalled, write
from support import OF_INTERNAL, cached, how, listening, pixels, settle, stock


def locks_on(path):
    """Such as {("POSIX", "READ")}."""
    lines = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    return {(fields[1], fields[3]) for fields in lines if fields[-3].endswith(f":{path.stat().st_ino}")}


@pytest.mark.parametrize("name", FORMATS)
def test_a_handle_from_a_kept_header_holds_the_locks_of_its_driver(tmp_path, name):
    path = write(tmp_path, name)
    dataset = stock(path)
    expected = locks_on(path)
    del dataset
    dataset = recalled(path)
    assert locks_on(path) == expected
    del dataset
    assert not locks_on(path)


def test_a_netcdf_file_that_a_writer_has_locked_opens_as_in_stock_gdal(tmp_path):
    recalled(path := write(tmp_path, "a.nc"))

    def outcome(flags):
        with listening() as messages:
            dataset = gdal.OpenEx(str(path), gdal.OF_RASTER | flags)
        return dataset and dataset.GetDriver().ShortName, messages

    with path.open() as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        assert outcome(0) == outcome(OF_INTERNAL)


@pytest.mark.parametrize("opens_its_source", [False, True])
def test_a_handle_leaves_the_locks_of_a_transaction(tmp_path, monkeypatch, opens_its_source):
    monkeypatch.chdir(tmp_path)
    dataset = recalled((path := write(tmp_path, "a.gpkg")).name)
    writer = gdal.OpenEx(path.name, gdal.OF_UPDATE)
    writer.ExecuteSQL("BEGIN IMMEDIATE")
    writer.ExecuteSQL("UPDATE gpkg_contents SET description = 'new'")
    if opens_its_source:
        dataset.GetMetadataDomainList()
    del dataset
    assert ("POSIX", "WRITE") in locks_on(path)
    writer.ExecuteSQL("ROLLBACK")


@pytest.mark.parametrize("flags", [gdal.OF_RASTER, gdal.OF_RASTER | gdal.OF_VECTOR])
def test_a_reader_keeps_its_lock_on_a_database_with_a_write_ahead_log(tmp_path, flags):
    """Without that lock, another process that closes the database removes the log."""
    path = write(tmp_path, "a.gpkg")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
    settle()
    dataset = gdal.OpenEx(str(path), flags)
    assert locks_on(path) == {("POSIX", "READ")}
    assert pixels(dataset) == pixels(cached(path))
    assert how(dataset).cached == "YES"
    assert locks_on(path) == {("POSIX", "READ")}
