"""The rcache command."""

import json
import os
import sys

import numpy as np
import pytest
from osgeo import gdal

from make_samples import write_cube
from support import CUBE, GDAL_VERSION, IN_A_WHEEL, SCENE, noise, run, write_tiff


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
    assert (
        "6, each of 3x128x128 values, in an array of 3x200x300" in run("rcache", "explain", SCENE, plugin=False).stdout
    )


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
    assert (result["decoded"], result["already_stored"]) == (8 + 6 + 2, 8)
    assert [sorted(raster)[-1:] + sorted(raster)[:1] for raster in result["rasters"]][2:] == [
        ["skipped", "name"],
        ["name", "error"],
    ]
    for path in (tmp_path / "a.nc", SCENE):
        assert " 0 loads" in run("gdal_translate", path, tmp_path / "out.tif", RCACHE_REPORT="stderr", **store).stderr
    assert "100% done" in run("rcache", "warm", SCENE, **store).stdout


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
        ({"RCACHE_MEMORY": "1 GB"}, "Did you mean RCACHE_MEMORY_LIMIT?"),
        ({"RCACHE_STROE_LIMIT": "1G"}, "Did you mean RCACHE_STORE_LIMIT?"),
        ({"rcache_threads": "2"}, "Did you mean RCACHE_THREADS?"),
    ],
)
def test_doctor_gives_a_line_that_fixes_the_problem(settings, cause):
    if IN_A_WHEEL and "GDAL_DRIVER_PATH" in settings:
        pytest.skip("a wheel needs no variable")
    assert rcache("doctor")["loaded"]
    (problem,) = rcache("doctor", status=1, **settings)["problems"]
    assert cause in problem["cause"]
    assert "loads the plugin" in run("sh", "-c", problem["fix"] + "; rcache doctor", **settings).stdout


@pytest.mark.skipif(IN_A_WHEEL, reason="a wheel serves only rasterio")
def test_doctor_notices_another_gdal_on_the_path(tmp_path):
    (tmp_path / "gdalinfo").write_text("#!/bin/sh\necho GDAL 2.4.0, released\n")
    (tmp_path / "gdalinfo").chmod(0o755)
    (problem,) = rcache("doctor", status=1, PATH=f"{tmp_path}:{os.environ['PATH']}")["problems"]
    assert "GDAL 2.4" in problem["cause"]


def test_doctor_shows_each_setting_and_where_it_came_from(tmp_path):
    (tmp_path / "gdalrc").write_text("[configoptions]\nRCACHE_STORE_LIMIT=2G\n")
    given = {"GDAL_CONFIG_FILE": str(tmp_path / "gdalrc"), "RCACHE_MEMORY_LIMIT": "512 mb", "GDAL_NUM_THREADS": "3"}
    shown = {each["name"]: (each["value"], each["origin"]) for each in rcache("doctor", **given)["settings"]}
    assert shown["RCACHE_MEMORY_LIMIT"] == ("512 MiB", "environment")
    assert shown["RCACHE_STORE_LIMIT"] == ("2048 MiB", "GDAL's configuration file")
    assert shown["RCACHE_THREADS"] == ("3", "GDAL_NUM_THREADS, environment")
    assert shown["RCACHE_DRIVERS"] == ("all", "default")


def test_explain_takes_several_files_and_compares_with_the_budget(tmp_path):
    result = rcache("explain", SCENE, tmp_path / "none", CUBE, status=1, RCACHE_MEMORY_LIMIT="100KB")
    assert [each.get("fits_the_budget") for each in result["variables"]] == [False, None, True]
    assert "No such file" in result["variables"][1]["error"]
    text = run("rcache", "explain", SCENE, RCACHE_MEMORY_LIMIT="100KB").stdout
    assert "too small for reading by map or by 256 px tile" in text
    enough = text.split("RCACHE_MEMORY_LIMIT=")[1].split()[0]
    assert "is enough" in run("rcache", "explain", SCENE, RCACHE_MEMORY_LIMIT=enough).stdout


@pytest.fixture
def tiles(tmp_path):
    """Two files of 2 chunks each, side by side."""
    (tmp_path / "tiles").mkdir()
    places = {tmp_path / "tiles" / f"{x}.tif": (x, 1, 0, 256, 0, -1) for x in (0, 512)}
    return [str(tiled(path, "EPSG:32632", place, columns=2, rows=1)) for path, place in places.items()]


def nested_vrt(folder, tiles):
    gdal.BuildVRT(str(folder / "inner.vrt"), tiles)
    gdal.Translate(str(folder / "outer.vrt"), str(folder / "inner.vrt"))
    return folder / "outer.vrt"


def warped_vrt(folder, tiles):
    gdal.Warp(str(folder / "warped.vrt"), str(nested_vrt(folder, tiles)))
    return folder / "warped.vrt"


def tile_index(folder, tiles):
    if GDAL_VERSION < (3, 9) or gdal.GetDriverByName("GTI") is None:
        pytest.skip("this GDAL has no tile indexes")
    run("gdaltindex", "-f", "GPKG", folder / "index.gti.gpkg", *tiles)
    return folder / "index.gti.gpkg"


def tile_index_in_xml(folder, tiles):
    index = f"<IndexDataset>{tile_index(folder, tiles)}</IndexDataset>"
    (folder / "a.gti").write_text(f"<GDALTileIndexDataset>{index}</GDALTileIndexDataset>")
    return folder / "a.gti"


@pytest.mark.parametrize("make", [nested_vrt, warped_vrt, tile_index, tile_index_in_xml])
def test_warm_and_explain_follow_a_mosaic(tmp_path, tiles, make):
    mosaic = make(tmp_path, tiles)
    store = {"RCACHE_STORE": str(tmp_path / "s")}
    assert [each["name"] for each in rcache("explain", mosaic)["variables"]] == tiles
    assert rcache("warm", mosaic, "--bbox", 600, 10, 700, 20, **store)["decoded"] == 1
    assert rcache("warm", mosaic, **store)["decoded"] == 3
    report = run("gdal_translate", mosaic, tmp_path / "out.tif", RCACHE_REPORT="stderr", **store).stderr
    assert report.count(" 0 loads") == 2


def test_warm_takes_only_the_bands_that_a_vrt_shows(tmp_path):
    write_cube(tmp_path / "a.nc", (12, 100, 200), (3, 50, 100))
    source = '<SourceFilename relativeToVRT="1">NETCDF:"a.nc":temperature</SourceFilename>'
    bands = "".join(
        f'<VRTRasterBand band="{band}"><SimpleSource>{source}'
        f"<SourceBand>{day}</SourceBand></SimpleSource></VRTRasterBand>"
        for band, day in [(1, 2), (2, 11)]
    )
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="200" rasterYSize="100">{bands}</VRTDataset>')
    assert rcache("warm", tmp_path / "a.vrt", "--bands", 2, "--store", tmp_path / "s")["decoded"] == 4
    assert rcache("warm", tmp_path / "a.vrt", "--store", tmp_path / "s")["decoded"] == 4


def test_warm_shows_the_file_and_refuses_what_does_not_fit(tmp_path, tiles):
    store = {"RCACHE_STORE": str(tmp_path / "s"), "RCACHE_STORE_LIMIT": "200KB"}
    assert "do not fit" in rcache("warm", *tiles, status=1, **store)["error"]
    assert rcache("store", "info", **store)["entries"] == 0
    assert f" left: {tiles[0]}" in run("rcache", "warm", tiles[0], **store).stdout
    assert rcache("store", "info", **store)["entries"] == 2


def try_command(*command, status=0, **settings):
    result = run("rcache", "try", "--json", "--", *command, check=False, **settings)
    assert result.returncode == status, result.stderr
    assert result.stderr.startswith("The command will run twice")
    return json.loads(result.stdout)


def test_try_compares_a_command_without_and_with_the_plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = 'gdal_translate -q "$0" a.tif && gdal_translate -q "$0" b.tif'
    result = try_command("sh", "-c", script, SCENE, GDAL_SKIP="RCACHE")
    assert (result["same_output"], result["loaded"]) == (True, True)
    assert result["report"]["files"][0]["loads"] == 2 * 6
    assert result["with"]["peak_bytes"] > 0 < result["without"]["seconds"]
    text = run("rcache", "try", "--", "gdalinfo", "-checksum", SCENE).stdout
    assert "The output was the same" in text
    assert "Decoding 9 chunks" in text
    assert "Passed over" not in text


def test_try_tells_what_differs_and_what_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    program = "import os, sys; print('[a,b]' in sys.argv); open('out/a', 'w').write(os.environ.get('GDAL_SKIP', ''))"
    result = try_command(sys.executable, "-c", program, "out", "[a,b]", status=1)
    assert (result["differences"], result["loaded"]) == (["out/a"], False)
    assert try_command("sh", "-c", "echo $$; exit 3", status=1)["differences"] == ["what it printed"]
    assert "cannot run no-such-program" in try_command("no-such-program", status=1)["error"]
    assert run("rcache", "try", "gdalinfo", check=False).returncode == 2
