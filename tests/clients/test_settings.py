import json
import shutil

import pytest
import rasterio
from osgeo import gdal

import rcache
from support import CUBE, SCENE, assert_same_pixels, cached, how, run

MIB = 2**20


@pytest.mark.parametrize(("text", "size"), [("512MB", 512 * MIB), ("300 mb", 300 * MIB), ("1.5G", 1536 * MIB)])
def test_the_limit_is_read_from_rasterio_env(text, size):
    with rasterio.Env(RCACHE_MEMORY_LIMIT=text), rasterio.open(CUBE) as source:
        assert source.tags(ns="RCACHE")["MEMORY_LIMIT"] == str(size)


def test_the_limit_follows_gdal_cachemax_or_comes_from_any_source_of_options(tmp_path):
    (tmp_path / "gdalrc").write_text("[configoptions]\nRCACHE_MEMORY_LIMIT=7MB\n")
    info = ("gdalinfo", "-mdd", "RCACHE", SCENE)
    assert f"MEMORY_LIMIT={33 * MIB}\n" in run(*info, GDAL_CACHEMAX="33").stdout
    assert f"MEMORY_LIMIT={5 * MIB}\n" in run(*info, "--config", "RCACHE_MEMORY_LIMIT", "5M").stdout
    assert f"MEMORY_LIMIT={7 * MIB}\n" in run(*info, GDAL_CONFIG_FILE=str(tmp_path / "gdalrc")).stdout


@pytest.mark.parametrize(
    ("name", "value", "accepted"),
    [
        ("RCACHE_MEMORY_LIMIT", "lots", "512MB"),
        ("RCACHE_DISPOSE_THRESHOLD", "-1", "10%"),
        ("RCACHE_THREADS", "0", "ALL_CPUS"),
        ("RCACHE_DIRECT_DECODE", "maybe", "YES or NO"),
        ("RCACHE_DRIVERS", "GTiff,TIFF", "JP2OpenJPEG"),
        ("RCACHE_REPORT", "report.txt", "stderr"),
        ("RCACHE_STORE", "YES", "folder"),
        ("RCACHE_STORE_LIMIT", "plenty", "share of the disk"),
    ],
)
def test_a_bad_value_names_the_option_and_the_accepted_forms(configure, name, value, accepted):
    configure(**{name: value})
    with pytest.raises(RuntimeError, match=f"{name}='{value}' is not valid.*{accepted}"):
        gdal.Open(str(SCENE))


def test_the_list_of_drivers_narrows_unless_the_prefix_asks(configure):
    configure(RCACHE_DRIVERS="cog, png")
    assert how(cached(SCENE)).cached == "YES"
    assert gdal.Open(str(CUBE)).GetMetadataItem("CHUNK_LOADS", "RCACHE") is None
    assert how(cached(f"RCACHE:{CUBE}")).cached == "YES"


def test_one_thread_starts_none():
    program = f"""
import os
from osgeo import gdal
dataset = gdal.Open("{CUBE}")
before = len(os.listdir("/proc/self/task"))
dataset.ReadRaster()
print(len(os.listdir("/proc/self/task")) > before)
"""
    assert run("-c", program, GDAL_NUM_THREADS="1").stdout == "False\n"
    assert run("-c", program, GDAL_NUM_THREADS="1", RCACHE_THREADS="2").stdout == "True\n"


def test_the_api_sets_limits_invalidates_and_refuses_nonsense():
    assert_same_pixels(CUBE)
    scene = cached(SCENE)
    pixels = scene.ReadRaster()
    rcache.invalidate(SCENE)
    assert rcache.statistics().bytes_cached == 12 * 45 * 80 * 4
    assert scene.ReadRaster() == pixels
    rcache.set_dispose_threshold(0)
    rcache.set_memory_limit(100_000)
    assert 0 < rcache.statistics().bytes_cached <= 100_000
    assert_same_pixels(CUBE)
    assert rcache.statistics().memory_limit == 100_000
    rcache.set_dispose_threshold(MIB)
    with pytest.raises(ValueError, match="size"):
        rcache.set_memory_limit(-1)
    with pytest.raises(rcache.RcacheError, match="no path"):
        rcache.invalidate("")


def test_the_report_keeps_a_name_as_text(tmp_path):
    path = shutil.copy(SCENE, tmp_path / 'a "quoted" \\ née.tif')
    run("gdalinfo", "-checksum", path, RCACHE_REPORT=str(tmp_path / "report.json"))
    entry = json.loads((tmp_path / "report.json").read_text())["files"][0]
    assert entry | {"file": str(path), "chunk_shape": "3x128x128", "loads": 6, "repeat_loads": 0} == entry
    assert entry["hits"] > 0 < entry["decoding_seconds"]
    assert "18 loads, 0 repeats" in run("gdalinfo", "-checksum", CUBE, RCACHE_REPORT="stderr").stderr


def test_heavy_decoding_gives_one_message_with_a_budget_that_ends_it():
    def messages(limit):
        settings = {"CPL_DEBUG": "RCACHE", "RCACHE_MEMORY_LIMIT": limit, "RCACHE_DISPOSE_THRESHOLD": "0"}
        return [
            line for line in run("gdalinfo", "-checksum", CUBE, **settings).stderr.splitlines() if "repeats" in line
        ]

    (message,) = messages("30KB")
    assert messages(message.split("RCACHE_MEMORY_LIMIT=")[1].split()[0]) == []


def test_all_drivers_may_be_asked_for(configure):
    configure(RCACHE_DRIVERS="All")
    assert how(cached(SCENE)).cached == "YES"


def test_an_unknown_name_gives_one_warning():
    program = "import sys; from osgeo import gdal; gdal.UseExceptions(); [gdal.Open(sys.argv[1]) for _ in range(3)]"
    printed = run("-c", program, SCENE, RCACHE_THREAD="2").stderr
    assert printed.count("RCACHE_THREAD is not a setting") == printed.count("Did you mean RCACHE_THREADS?") == 1
