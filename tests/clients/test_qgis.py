"""PyQGIS shows the same with the plugin, and draws from the cache."""

import importlib.util
import json
import shutil
import sys
from pathlib import Path

import pytest
from osgeo import gdal

from support import CUBE, SCENE, run

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("qgis"), reason="this Python has no QGIS")


@pytest.mark.parametrize("name", ["cube.nc", "scene.tif", "variables.nc", "scene.jp2"])
def test_images_identify_pyramids_and_sublayers(tmp_path, name):
    made = {"variables.nc": "-co FORMAT=NC4 -co COMPRESS=DEFLATE", "scene.jp2": "-of JP2OpenJPEG"}
    outcomes = []
    for plugin in (False, True):
        (folder := tmp_path / "work").mkdir()
        if name in made:
            gdal.Translate(str(folder / name), str(SCENE), options=made[name])
        else:
            shutil.copy(CUBE.with_name(name), folder)
        printed = run(sys.executable, Path(__file__).with_name("qgis_session.py"), folder / name, plugin=plugin).stdout
        outcomes.append(json.loads(printed))
        shutil.rmtree(folder)
    (expected, _), (seen, counts) = outcomes
    assert seen == expected
    assert len(set(seen["images"])) > 10
    assert seen["identified"]["1"] > 0
    assert len(seen["sublayers"]) == (3 if name == "variables.nc" else 1)
    assert (counts["again"], counts["repeats"]) == (0, 0)
    assert counts["hits"] >= counts["draws"]
