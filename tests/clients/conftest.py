import inspect
import os
import re
import socket

import pytest
from osgeo import gdal

import rcache
from support import cached, stock

gdal.UseExceptions()
# A request for any other host is refused here. The Zarr driver can take the name of an axis for that of a host.
DEAD_END = socket.socket()
DEAD_END.bind(("127.0.0.1", 0))
os.environ["http_proxy"] = f"http://127.0.0.1:{DEAD_END.getsockname()[1]}"
os.environ["no_proxy"] = "127.0.0.1"
os.environ["PROJ_NETWORK"] = "OFF"
# The tests' files are small, and the plugin would step aside for them.
os.environ["RCACHE_ACCESSOR"] = "default"

# What some builds of GDAL lack, and the words by which a test or its parameters name it.
OPTIONAL_DRIVERS = {
    "netCDF": r"CUBE|\.nc\b|netcdf|write_cube",
    "HDF4Image": "hdf4",
    "GRIB": "grib|grb",
    "JP2OpenJPEG": "jp2",
    "CSV": "csv",
}


def pytest_collection_modifyitems(items):
    lacking = {name: words for name, words in OPTIONAL_DRIVERS.items() if gdal.GetDriverByName(name) is None}
    if "lz4" not in gdal.GetDriverByName("Zarr").GetMetadataItem("COMPRESSORS"):
        lacking["LZ4"] = "lz4"
    for item in items if lacking else []:
        text = inspect.getsource(item.function).split("def test_", 1)[1] + item.name
        text += repr(item.callspec.params) if hasattr(item, "callspec") else ""
        for name, words in lacking.items():
            if re.search(words, text, re.IGNORECASE):
                item.add_marker(pytest.mark.skip(f"this GDAL has no {name}"))


@pytest.fixture(autouse=True)
def empty_cache():
    assert gdal.GetDriverByName("RCACHE"), "put the plugin's folder on GDAL_DRIVER_PATH"
    rcache.set_memory_limit(2**30)
    rcache.clear()


@pytest.fixture
def configure():
    """Sets GDAL configuration options until the test ends."""
    before = {}

    def set_options(**options):
        for name, value in options.items():
            before.setdefault(name, gdal.GetConfigOption(name) if name not in os.environ else None)
            gdal.SetConfigOption(name, value)

    yield set_options
    for name, value in before.items():
        gdal.SetConfigOption(name, value)


@pytest.fixture
def unasked(monkeypatch):
    """Lets the plugin step aside, as it does for a program that names no accessor."""
    monkeypatch.delenv("RCACHE_ACCESSOR")


@pytest.fixture(params=["named accessor", "no accessor"])
def both_ways(request):
    if request.param == "no accessor":
        request.getfixturevalue("unasked")


@pytest.fixture(params=[stock, cached], ids=["stock", "plugin"])
def opener(request):
    """Runs a test without the plugin too, which shows that the values it expects are stock GDAL's."""
    return request.param
