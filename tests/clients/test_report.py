"""RCACHE_REPORT: what it says, and whose reads it covers."""

import json
import os
import sys

import pytest
from osgeo import gdal

from support import SCENE, noise, run, settle, write_tiff

START = """
import multiprocessing, os, sys
def read(passes=1):
    from osgeo import gdal
    gdal.UseExceptions()
    for _ in range(passes):
        gdal.Open(sys.argv[1]).ReadRaster()
"""


@pytest.fixture
def image(tmp_path):
    """32 chunks of 64 KiB."""
    path = write_tiff(tmp_path / "a.tif", noise((1024, 2048)), "COMPRESS=LZW", "TILED=YES")
    settle()
    return path


def report_of(folder, program, *arguments, **settings):
    (folder / "job.py").write_text(START + program)
    run(sys.executable, folder / "job.py", *arguments, RCACHE_REPORT=str(folder / "report.json"), **settings)
    return json.loads((folder / "report.json").read_text())


def test_it_opens_with_what_gdal_alone_would_have_decoded(tmp_path, image):
    report = report_of(tmp_path, "read(5)", image, RCACHE_MEMORY_LIMIT="64MB")
    assert next(iter(report)) == "summary"
    summary = report["summary"]
    assert (report["files"][0]["loads"], summary["estimated_stock_loads"]) == (32, 5 * 32)
    assert 2 * 2**20 <= summary["peak_bytes"] < summary["budget_bytes"] == 64 * 2**20
    assert summary["suggested_setting"] == ""
    assert "estimated" in summary["text"][1]


def test_hits_that_gdals_block_cache_would_have_had_save_nothing(tmp_path, image):
    program = """
from osgeo import gdal
dataset = gdal.Open(sys.argv[1])
for row in range(1024):
    dataset.ReadRaster(0, row, 2048, 1)
"""
    report = report_of(tmp_path, program, image)
    assert report["files"][0]["hits"] > 8000
    assert report["summary"]["estimated_stock_loads"] == report["files"][0]["loads"] == 32


def test_the_budget_that_it_suggests_ends_the_repeats(tmp_path, image):
    small = {"RCACHE_MEMORY_LIMIT": "500KB", "RCACHE_DISPOSE_THRESHOLD": "0"}
    name, value = report_of(tmp_path, "read(5)", image, **small)["summary"]["suggested_setting"].split("=")
    assert report_of(tmp_path, "read(5)", image, **small | {name: value})["files"][0]["repeat_loads"] == 0


WORKERS = """
def work():
    read()
    os.kill(os.getpid(), 9)
if __name__ == "__main__":
    if sys.argv[3] == "reads":
        read()
        import rcache
        rcache.clear()
    workers = [multiprocessing.get_context(sys.argv[2]).Process(target=work) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize(("parent", "readers"), [("reads", 4), ("waits", 3)])
def test_it_covers_workers_that_are_killed(tmp_path, image, method, parent, readers):
    report = report_of(tmp_path, WORKERS, image, method, parent)
    assert report["files"][0]["loads"] == readers * 32
    if parent == "waits":
        assert report["summary"]["suggested_setting"].startswith("RCACHE_STORE=")
    printed = run(sys.executable, tmp_path / "job.py", image, method, parent, RCACHE_REPORT="stderr").stderr
    assert printed.count(" loads, ") == printed.count(f": {readers * 32} loads, ") == 1


def test_it_never_shows_an_earlier_job(tmp_path, image):
    script = 'export RCACHE_REPORT="$0"; for name; do gdalinfo -checksum "$name"; done'
    run("sh", "-c", script, tmp_path / "report.json", image, image, SCENE)
    assert [each["loads"] for each in json.loads((tmp_path / "report.json").read_text())["files"]] == [6, 2, 1]
    report = report_of(tmp_path, "from osgeo import gdal; gdal.AllRegister(); os._exit(0)")
    assert report["files"] == []
    assert report["summary"]["text"] == ["Nothing was read through the cache, so it saved no time."]


def test_it_lists_what_was_passed_over(tmp_path, unasked):
    names = {"raw.tif": "", "once.tif": "-co COMPRESS=LZW", "thrice.tif": "-co COMPRESS=LZW", "a.png": "", "a.bmp": ""}
    for name, options in names.items():
        gdal.Translate(str(tmp_path / name), str(SCENE), options=options)
    gdal.BuildVRT(str(tmp_path / "a.vrt"), [str(tmp_path / "once.tif")])
    settle()
    program = """
from osgeo import gdal
os.chdir(sys.argv[1])
gdal.FileFromMemBuffer("/vsimem/a.tif", open("raw.tif", "rb").read())
for name in ["a.vrt", "a.png", "a.bmp", "/vsimem/a.tif"] + 3 * ["raw.tif", "thrice.tif"]:
    gdal.Open(name).ReadRaster()
"""
    report = report_of(tmp_path, program, tmp_path, RCACHE_DRIVERS="GTiff")
    reasons = {(os.path.basename(each["file"]), each["reason"][:18]) for each in report["passed_over"]}
    assert reasons == {
        ("raw.tif", "uncompressed, so a"),
        ("once.tif", "too little of it w"),
        ("a.png", "RCACHE_DRIVERS lea"),
        ("a.bmp", "the plugin does no"),
        ("a.tif", "a file in memory o"),
    }


def test_a_report_that_cannot_be_written_is_told_and_fails_nothing(tmp_path):
    result = run("gdalinfo", "-checksum", SCENE, RCACHE_REPORT=str(tmp_path / "none" / "report.json"))
    assert result.stderr.count("cannot write the report") == 1


def test_a_job_leaves_no_temporary_file(tmp_path):
    run("gdalinfo", "-checksum", SCENE, RCACHE_REPORT="stderr", TMPDIR=str(tmp_path))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
