"""gdal_RCACHE.so loads under any GDAL, and loads its engine only when there is work for it."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support import GDAL_VERSION, SCENE, run

FRONT = Path(os.environ["GDAL_DRIVER_PATH"].split(os.pathsep)[0], "gdal_RCACHE.so")
ENGINE = FRONT.with_name(f"rcache_engine_{GDAL_VERSION[0]}.{GDAL_VERSION[1]}.so")
# It fails on any error, since it has exceptions on.
READ = """
dataset = gdal.Open(sys.argv[1])
print(len(dataset.ReadRaster()), dataset.GetMetadataItem("CACHED", "RCACHE"))
"""


def read_with_plugins_in(folder):
    program = f"""
import sys
from osgeo import gdal
gdal.UseExceptions()
gdal.AllRegister()
{READ}"""
    return run("-c", program, SCENE, GDAL_DRIVER_PATH=str(folder))


def test_the_front_links_to_neither_gdal_nor_a_codec():
    needed = [line for line in run("objdump", "-p", FRONT).stdout.splitlines() if "NEEDED" in line]
    assert needed
    assert not [line for line in needed if any(name in line for name in ("gdal", "hdf", "tiff", "zstd", "deflate"))]


def test_only_an_open_that_is_worth_taking_loads_the_engine(tmp_path):
    program = """
import sys
from osgeo import gdal
def tell(): print("rcache_engine" in open("/proc/self/maps").read())
gdal.OpenEx('{"type": "Point", "coordinates": [1, 2]}')
gdal.Open('<VRTDataset rasterXSize="1" rasterYSize="1"><VRTRasterBand/></VRTDataset>').ReadRaster()
gdal.IdentifyDriver(sys.argv[1])
tell()
gdal.Open(sys.argv[1])
tell()
"""
    assert run("-c", program, SCENE).stdout == "False\nTrue\n"


def test_a_link_to_the_front_finds_the_engine(tmp_path):
    (tmp_path / FRONT.name).symlink_to(FRONT)
    assert read_with_plugins_in(tmp_path).stdout == "180000 YES\n"


@pytest.mark.parametrize("is_damaged", [False, True])
def test_without_an_engine_it_warns_and_reading_goes_on(tmp_path, is_damaged):
    shutil.copy(FRONT, tmp_path)
    if is_damaged:
        (tmp_path / ENGINE.name).write_bytes(b"no library")
    result = read_with_plugins_in(tmp_path)
    assert result.stdout == "180000 None\n"
    assert "RCACHE is off" in result.stderr
    assert ENGINE.name in result.stderr


@pytest.mark.parametrize(("engine", "cached"), [(ENGINE.name, None), ("rcache_engine_9.1.so", "YES")])
def test_another_gdal_gets_its_own_engine_or_none(tmp_path, engine, cached):
    """The other GDAL is this one with another answer for its version."""
    shutil.copy(FRONT, tmp_path)
    shutil.copy(ENGINE, tmp_path / engine)
    (tmp_path / "other.c").write_text("""
#include <dlfcn.h>
const char* GDALVersionInfo(const char* what) { return "9010000"; }
int load(const char* path) { ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "GDALRegister_RCACHE"))(); return 0; }""")
    libgdal = next(word for word in Path("/proc/self/maps").read_text().split() if re.search(r"/libgdal[.-]", word))
    run("cc", "-shared", "-fPIC", "-o", tmp_path / "other.so", tmp_path / "other.c", "-Wl,--no-as-needed", libgdal)
    program = f"""
import ctypes, sys
from osgeo import gdal
gdal.UseExceptions()
ctypes.CDLL(sys.argv[2]).load(sys.argv[3].encode())
if gdal.GetDriverByName("RCACHE"):  # It comes after the others here.
    sys.argv[1] = "RCACHE:" + sys.argv[1]
{READ}"""
    result = run("-c", program, SCENE, tmp_path / "other.so", tmp_path / FRONT.name, GDAL_DRIVER_PATH="disable")
    assert result.stdout == f"180000 {cached}\n"
    assert ("rcache_engine_9.1.so" in result.stderr) == (cached is None)
