"""Programs that know nothing of the plugin give the same output with it."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from osgeo import gdal

from support import CUBE, GDAL_VERSION, SCENE, cached, counting, how, pixels, run, stock

COMMANDS = [
    "gdalinfo -checksum -stats -hist -listmdd -mdd all IN",
    "gdalinfo -approx_stats -mm -json IN",
    "gdalinfo -oo NO_SUCH=1 IN",
    "gdalinfo -checksum -oo @NO_SUCH=1 IN",
    "gdal_translate IN out.tif",
    "gdal_translate -of COG -outsize 61% 47% -r cubic IN out.tif",
    "gdal_translate -of ENVI -b 3 -b 1 -b mask -srcwin 3.3 2.6 30 20 IN out",
    "gdal_translate -of VRT IN out.vrt",
    "gdal_translate -oo OVERVIEW_LEVEL=0 IN out.tif",
    "gdal_translate -oo OVERVIEW_LEVEL=NONE -outsize 20 20 IN out.tif",
    "gdalwarp -s_srs EPSG:3857 -t_srs EPSG:3395 -ts 40 0 -r bilinear IN out.tif",
    "gdalbuildvrt out.vrt IN",
    "gdaladdo -ro -r average IN 2 4",
    "gdallocationinfo IN 7 9",
    "gdalmanage identify IN",
    "gdalmanage copy IN copy",
    "gdaldem hillshade IN out.tif",
    "gdal_contour -i 40 -f CSV -lco GEOMETRY=AS_WKT IN out.csv",
    "nearblack -o out.tif -of GTiff IN",
]
# These need overviews, which the cube lacks, or a file without the internal ones that the scene has.
PREPARATIONS = {
    ("gdal_translate -oo OVERVIEW_LEVEL=0 IN out.tif", CUBE): "gdaladdo -ro IN 2",
    ("gdaladdo -ro -r average IN 2 4", SCENE): "gdal_translate -co COMPRESS=DEFLATE -co TILED=YES SAMPLE IN",
}
REFUSALS = {
    ("gdal_translate -oo OVERVIEW_LEVEL=0 IN out.tif", CUBE): "Cannot open overview level 0",
    ("gdaladdo -ro -r average IN 2 4", SCENE): "already internal overviews",
    ("gdalmdiminfo IN", SCENE): "not recognized as",
    ("ogrinfo IN", SCENE): "nable to open",
}
CASES = [(command, sample) for command in COMMANDS for sample in (CUBE, SCENE)]
# A GeoTIFF has neither arrays nor layers.
CASES += [(f"{tool} IN", CUBE) for tool in ("gdalmdiminfo", "gdalmdiminfo -detailed", "ogrinfo", "ogrinfo -al")]


def outcome_on_both_sides(folder, monkeypatch, command, sample, preparation=None):
    """Gives the exit status and all that was printed, which like the files left are the same as without the plugin."""

    def words(line):
        return [{"IN": sample.name, "SAMPLE": sample}.get(word, word) for word in line.split()]

    outcomes = []
    for plugin in (False, True):
        folder.mkdir()
        monkeypatch.chdir(folder)
        shutil.copy(sample, folder)
        if preparation:
            run(*words(preparation), plugin=False)
        result = run(*words(command), plugin=plugin, check=False)
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        outcomes.append((result.returncode, result.stdout, result.stderr, files))
        shutil.rmtree(folder)
    assert outcomes[0] == outcomes[1]
    return result.returncode, result.stdout + result.stderr


def label(value):
    return getattr(value, "name", value)


@pytest.mark.parametrize(("command", "sample"), CASES, ids=label)
def test_command_line_tools(tmp_path, monkeypatch, both_ways, command, sample):
    preparation = PREPARATIONS.get((command, sample))
    status, printed = outcome_on_both_sides(tmp_path / "work", monkeypatch, command, sample, preparation)
    assert status == 0, printed
    assert "ERROR" not in printed


@pytest.mark.parametrize(("command", "sample"), REFUSALS, ids=label)
def test_command_line_tools_refuse_what_they_refuse_without_the_plugin(tmp_path, monkeypatch, command, sample):
    status, printed = outcome_on_both_sides(tmp_path / "work", monkeypatch, command, sample)
    assert status != 0
    assert REFUSALS[command, sample] in printed


def test_gdalinfo_shows_the_domain_when_asked(both_ways):
    printed = run("gdalinfo", "-checksum", "-mdd", "RCACHE", CUBE).stdout
    for line in ("CHUNK_SHAPE=6x20x32", "READ_METHOD=DIRECT", "CHUNK_LOADS=18", "REPEAT_LOADS=0"):
        assert line in printed


def test_vector_layers_update_mode_and_multidimensional_opens_are_the_sources(tmp_path):
    both = gdal.OpenEx(str(CUBE), gdal.OF_RASTER | gdal.OF_VECTOR)
    source = gdal.OpenEx(str(CUBE), gdal.OF_RASTER | gdal.OF_VECTOR, allowed_drivers=["netCDF"])
    assert (how(both).cached, pixels(both)) == ("YES", pixels(source))
    assert both.GetLayerCount() == source.GetLayerCount()
    if GDAL_VERSION >= (3, 12):  # which shows the time axis as a layer
        assert both.GetLayer(0).GetFeatureCount() == source.GetLayer(0).GetFeatureCount()

    assert "temperature" in gdal.OpenEx(str(CUBE), gdal.OF_MULTIDIM_RASTER).GetRootGroup().GetMDArrayNames()
    writable = gdal.Open(shutil.copy(CUBE, tmp_path), gdal.GA_Update)
    assert writable.GetMetadataItem("CHUNK_LOADS", "RCACHE") is None


def test_a_new_mask_on_a_read_only_handle_is_writable(tmp_path, configure):
    configure(GDAL_TIFF_INTERNAL_MASK="NO")
    path = shutil.copy(SCENE, tmp_path)
    dataset = cached(path)
    dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    dataset.GetRasterBand(1).GetMaskBand().Fill(77)
    dataset = None
    dataset = cached(path)
    assert dataset.GetRasterBand(2).GetMaskBand().ReadRaster() == bytes([77]) * 60000


@pytest.mark.skipif(GDAL_VERSION < (3, 10), reason="this GDAL has no thread-safe datasets")
def test_a_thread_safe_dataset_reads_through_the_cache():
    dataset = gdal.OpenEx(str(SCENE), gdal.OF_RASTER | gdal.OF_THREAD_SAFE)
    with counting() as counts, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(pixels, [dataset] * 8)) == {pixels(stock(SCENE))}
    assert counts.loads == 6


def test_gdal2tiles(tmp_path):
    program = "import sys; from osgeo_utils import gdal2tiles; gdal2tiles.main(sys.argv)"
    outcomes = []
    for plugin in (False, True):
        result = run("-c", program, "-q", "-w", "none", "-z", "11-13", SCENE, tmp_path / "tiles", plugin=plugin)
        outcomes.append((result.stderr, {path: path.read_bytes() for path in tmp_path.rglob("*.png")}))
        shutil.rmtree(tmp_path / "tiles")
    assert outcomes[0] == outcomes[1]
    assert len(outcomes[0][1]) > 3


@pytest.mark.parametrize("sample", [CUBE, SCENE], ids=lambda path: path.name)
def test_copies_by_every_driver_that_writes_files(tmp_path, sample):
    program = """
import hashlib, json, os, shutil, sys
from pathlib import Path
from osgeo import gdal
outcomes = {}
for driver in map(gdal.GetDriver, range(gdal.GetDriverCount())):
    about = driver.GetMetadata()
    writes = about.get("DCAP_CREATECOPY") or about.get("DCAP_CREATE")
    if not (writes and about.get("DCAP_RASTER") and about.get("DMD_EXTENSIONS")):
        continue
    os.mkdir(sys.argv[2]), os.chdir(sys.argv[2])
    messages = []
    gdal.PushErrorHandler(lambda level, number, text: messages.append(text))
    driver.CreateCopy("out." + about["DMD_EXTENSIONS"].split()[0], gdal.Open(sys.argv[1]))
    gdal.PopErrorHandler()
    files = {str(path): hashlib.sha1(path.read_bytes()).hexdigest() for path in Path().rglob("*") if path.is_file()}
    outcomes[driver.ShortName] = messages, files
    os.chdir("/"), shutil.rmtree(sys.argv[2])
print(json.dumps(outcomes))
"""
    before, ours, after = (
        json.loads(run("-c", program, sample, tmp_path / "work", plugin=plugin).stdout.splitlines()[-1])
        for plugin in (False, True, False)
    )
    # Some formats hold the time of writing.
    repeatable = [driver for driver in before if before[driver] == after[driver]]
    assert len(repeatable) > 25
    assert {driver: ours[driver] for driver in repeatable} == {driver: before[driver] for driver in repeatable}
