"""The rcache command."""

import json
import os

import numpy as np
import pytest
from osgeo import gdal

from make_samples import write_cube
from support import CUBE, SCENE, noise, run, write_tiff


def rcache(*words, status=0, **settings):
    result = run("rcache", *words, "--json", check=False, **settings)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def tiled(path, crs, transform, columns=8, rows=4):
    write_tiff(path, noise((256 * rows, 256 * columns)), "COMPRESS=LZW", "TILED=YES")
    dataset = gdal.Open(str(path), gdal.GA_Update)
    dataset.SetProjection(crs)
    dataset.SetGeoTransform(transform)
    return path


def test_explain_tells_chunks_codec_and_memory():
    (variable,) = rcache("explain", CUBE)["variables"]
    assert (variable["shape"], variable["chunk_shape"]) == ([12, 45, 80], [6, 20, 32])
    assert (variable["codec"], variable["read_method"]) == ("shuffle, deflate", "DIRECT")
    assert variable["memory_bytes"] == {
        "map": 6 * 45 * 80 * 4,
        "time_series": 12 * 20 * 32 * 4,
        "tile": 6 * 45 * 80 * 4,
    }
    assert "3x200x300 in 6 of 3x128x128" in run("rcache", "explain", SCENE, plugin=False).stdout


def test_explain_lists_subdatasets_and_says_what_is_not_cached(tmp_path):
    gdal.Translate(str(tmp_path / "a.nc"), str(SCENE), options="-co FORMAT=NC4 -co COMPRESS=DEFLATE")
    assert [each["name"][-5:] for each in rcache("explain", tmp_path / "a.nc")["variables"]] == [
        "Band1",
        "Band2",
        "Band3",
    ]
    path = write_tiff(tmp_path / 'a "b" \\ é.tif', noise((9, 9)))
    (variable,) = rcache("explain", path)["variables"]
    assert (variable["name"], variable["cached"]) == (str(path), False)
    assert "uncompressed" in variable["read_reason"]
    assert "No such file" in rcache("explain", tmp_path / "none.tif", status=1)["error"]


def test_warm_fills_the_store_for_other_programs(tmp_path):
    write_cube(tmp_path / "a.nc", (12, 100, 200), (3, 50, 100))
    store = {"RCACHE_STORE": str(tmp_path / "s")}
    assert rcache("warm", "--bands", "2,3-4", tmp_path / "a.nc", **store)["decoded"] == 8
    result = rcache("warm", tmp_path / "a.nc", SCENE, CUBE, tmp_path / "none", status=1, **store)
    assert (result["decoded"], result["already_stored"]) == (8 + 6 + 2 + 1, 8)
    assert [sorted(raster)[-1:] + sorted(raster)[:1] for raster in result["rasters"]][2:] == [
        ["skipped", "name"],
        ["name", "error"],
    ]
    for path in (tmp_path / "a.nc", SCENE):
        assert " 0 loads" in run("gdal_translate", path, tmp_path / "out.tif", RCACHE_REPORT="stderr", **store).stderr
    assert "100 - done" in run("rcache", "warm", SCENE, **store).stdout


@pytest.mark.parametrize(
    ("crs", "transform", "box", "chunks"),
    [
        ("EPSG:4326", (-180, 360 / 2048, 0, 90, 0, -180 / 1024), "--bbox -10 10 10 20", 2),
        ("EPSG:4326", (-180, 360 / 2048, 0, 90, 0, -180 / 1024), "--bbox 170 10 -170 20", 2),
        ("EPSG:4326", (0, 360 / 2048, 0, 90, 0, -180 / 1024), "--bbox=-100,10,-80,20 --crs EPSG:4326", 2),
        ("EPSG:4326", (-180, 360 / 2048, 0, 90, 0, -180 / 1024), "--bbox 7e5 1e5 9e5 2e5 --crs EPSG:32660", 2),
        ("EPSG:3857", (-2e7, 4e7 / 2048, 0, 1e7, 0, -2e7 / 1024), "--bbox 170 10 -170 20 --crs EPSG:4326", 2),
        # The southern edge bulges into a row of chunks that no corner reaches.
        ("EPSG:3413", (-4096e3, 4e3, 0, 0, 0, -4e3), "--bbox -85 68 -5 69 --crs EPSG:4326", 8),
        ("EPSG:32632", (4e5, 30, 0, 52e5, 0, -30), "--bbox 0 0 9 9", 0),
    ],
)
def test_warm_takes_a_box(tmp_path, crs, transform, box, chunks):
    path = tiled(tmp_path / "a.tif", crs, transform)
    assert rcache("warm", *box.split(), path, "--store", tmp_path / "s")["decoded"] == chunks


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("--bands 4", 1, "1 to 3"),
        ("--bands x", 2, "numbers and ranges"),
        ("--bbox 0 9 9 0", 2, "SOUTH not above NORTH"),
        ("--bbox 9 0 0 9", 1, "antimeridian"),
        ("--bbox 0 0 9 9 --crs nonsense", 1, "not a known CRS"),
        ("--crs EPSG:4326", 2, "--bbox"),
    ],
)
def test_warm_names_what_is_wrong(tmp_path, words, status, cause):
    result = run("rcache", "warm", SCENE, "--store", tmp_path / "s", *words.split(), check=False)
    assert result.returncode == status
    assert cause in result.stdout + result.stderr


def test_store_info_trim_and_clear(tmp_path):
    store = tmp_path / "s"
    assert "RCACHE_STORE" in rcache("store", "info", status=1)["error"]
    assert rcache("store", "info", "--store", store, RCACHE_STORE_LIMIT="1.5G") == {
        "folder": str(store),
        "entries": 0,
        "bytes": 0,
        "limit": 3 * 2**29,
    }
    assert not store.exists()
    rcache(
        "warm",
        write_tiff(tmp_path / "a.tif", np.ones((256, 2560), "u1"), "COMPRESS=LZW", "TILED=YES"),
        "--store",
        store,
    )
    (store / "mine").touch()
    assert rcache("store", "trim", "--store", store)["entries"] == 10
    assert rcache("store", "trim", "--to", "300 kb", "--store", store)["entries"] == 4
    assert rcache("store", "clear", RCACHE_STORE=str(store))["bytes"] == 0
    assert (store / "mine").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"GDAL_DRIVER_PATH": "/no/such 'folder'"}, "GDAL_DRIVER_PATH lacks"),
        ({"GDAL_DRIVER_PATH": "disable"}, "GDAL_DRIVER_PATH lacks"),
        ({"GDAL_SKIP": "PNG RCACHE"}, "GDAL_SKIP"),
        ({"RCACHE_THREADS": "many"}, "ALL_CPUS"),
    ],
)
def test_doctor_gives_a_line_that_fixes_the_problem(settings, cause):
    assert rcache("doctor")["loaded"]
    (problem,) = rcache("doctor", status=1, **settings)["problems"]
    assert cause in problem["cause"]
    assert "loads the plugin" in run("sh", "-c", problem["fix"] + "; rcache doctor", **settings).stdout


def test_doctor_notices_another_gdal_on_the_path(tmp_path):
    (tmp_path / "gdalinfo").write_text("#!/bin/sh\necho GDAL 2.4.0, released\n")
    (tmp_path / "gdalinfo").chmod(0o755)
    (problem,) = rcache("doctor", status=1, PATH=f"{tmp_path}:{os.environ['PATH']}")["problems"]
    assert "GDAL 2.4" in problem["cause"]
