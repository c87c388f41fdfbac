"""Each recipe in the manual runs, prints what it prints without the plugin, and decodes as little as it says."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import CUBE, GDAL_VERSION, ROOT, SANITIZED, SCENE, run, settle

RECIPES = dict(
    re.findall(r"^## ([^\n]+)\n.*?```\w+\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text(), re.S | re.M)
)


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for sample in (CUBE, SCENE):
        shutil.copy(sample, ".")
    settle()


def counts_of(interpreter, text):
    Path("recipe").write_text(text)
    printed = run(*interpreter, "recipe", RCACHE_REPORT="report.json").stdout
    assert printed == run(*interpreter, "recipe", plugin=False).stdout != ""
    return json.loads(Path("report.json").read_text())["files"][0]


def test_every_recipe_has_a_test():
    assert list(RECIPES) == ["A climate cube", "A tile server", "A training loader", "Dask", "QGIS", "R"]


def test_a_netcdf_cube():
    counts = counts_of(["sh", "-e"], RECIPES["A climate cube"])
    assert (counts["loads"], counts["repeat_loads"]) == (18, 0)
    assert Path("days.tif").exists()


def test_a_tile_server():
    assert counts_of([sys.executable], RECIPES["A tile server"])["loads"] == 4


def test_a_training_loader():
    counts = counts_of([sys.executable], RECIPES["A training loader"])
    assert counts["loads"] == 6 <= counts["store_hits"]


def test_dask_on_netcdf():
    pytest.importorskip("rioxarray")
    pytest.importorskip("dask")
    assert counts_of([sys.executable], RECIPES["Dask"])["loads"] == 18


def test_qgis():
    pytest.importorskip("qgis")
    program = f"""
import sys, types
sys.path.append({str(Path(__file__).parent)!r})
from qgis_session import QgsRasterLayer, run_in_qgis
iface = types.SimpleNamespace(activeLayer=lambda: QgsRasterLayer("scene.tif"))
run_in_qgis(lambda: exec(sys.argv[1], {{"iface": iface}}))
"""
    assert run("-c", program, RECIPES["QGIS"]).stdout.startswith("YES ")


@pytest.mark.skipif(SANITIZED or not shutil.which("Rscript"), reason="R is not installed, or cannot be sanitized")
def test_r():
    version = run("Rscript", "-e", "cat(terra::gdal())", plugin=False, check=False).stdout
    if not version.startswith("{}.{}.".format(*GDAL_VERSION)):
        pytest.skip("terra is missing, or has another GDAL")
    counts = counts_of(["Rscript"], RECIPES["R"])
    assert counts["loads"] == 6 < counts["hits"]
