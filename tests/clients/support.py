import hashlib
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from osgeo import gdal

import rcache

ROOT = Path(__file__).parents[2]
CUBE = ROOT / "data" / "cube.nc"  # 12 x 45 x 80 in 18 chunks
SCENE = ROOT / "data" / "scene.tif"  # 3 x 200 x 300 in 6 tiles
GDAL_VERSION = tuple(map(int, gdal.__version__.split(".")[:2]))
OF_INTERNAL = 0x80
LONG_AGO = 1_600_000_001
IN_A_WHEEL = Path(rcache.__file__).with_name("plugins").is_dir()
SANITIZED = "ASAN_OPTIONS" in os.environ


def cached(name, **options):
    dataset = gdal.OpenEx(str(name), gdal.OF_RASTER, open_options=[f"{key}={value}" for key, value in options.items()])
    assert dataset.GetMetadataItem("CHUNK_LOADS", "RCACHE") is not None
    return dataset


def stock(name, **options):
    """The plugin leaves internal opens alone. The option covers the opens that HDF4's driver makes in turn."""
    options = [f"{key}={value}" for key, value in options.items()]
    gdal.SetThreadLocalConfigOption("RCACHE_DRIVERS", "HFA")
    try:
        dataset = gdal.OpenEx(str(name), gdal.OF_RASTER | OF_INTERNAL, open_options=options)
    finally:
        gdal.SetThreadLocalConfigOption("RCACHE_DRIVERS", None)
    assert dataset.GetMetadataItem("CHUNK_LOADS", "RCACHE") is None
    return dataset


def how(dataset):
    return SimpleNamespace(**{key.lower(): value for key, value in dataset.GetMetadata("RCACHE").items()})


@contextmanager
def counting():
    """Gives an object whose `loads` and `store_hits` are afterwards those of the time between."""
    counts = SimpleNamespace()
    before = rcache.statistics()
    yield counts
    counts.loads = rcache.statistics().chunk_loads - before.chunk_loads
    counts.store_hits = rcache.statistics().store_hits - before.store_hits


@contextmanager
def configured(**options):
    """Sets GDAL configuration options that were unset, for the block alone."""
    for name, value in options.items():
        gdal.SetConfigOption(name, value)
    try:
        yield
    finally:
        for name in options:
            gdal.SetConfigOption(name, None)


@contextmanager
def listening():
    """Gives the list of this thread's errors and warnings. Meanwhile a call that fails returns None, as in C."""
    messages = []
    gdal.DontUseExceptions()
    gdal.PushErrorHandler(lambda *message: messages.append(message))
    try:
        yield messages
    finally:
        gdal.PopErrorHandler()
        gdal.UseExceptions()


def digest(data):
    """Stands for many bytes where pytest would take long to show how they differ."""
    return None if data is None else hashlib.sha1(data).hexdigest()


def settle():
    """Lets the file system's clock tick, so that the files written so far have an identity to share chunks by."""
    time.sleep(0.02)


def aged(path, second=LONG_AGO):
    os.utime(path, (second, second))
    return path


def digests_in_a_new_process(*names, **settings):
    program = """
import hashlib, sys
from osgeo import gdal
gdal.UseExceptions()
for name in sys.argv[1:]:
    print(hashlib.sha1(gdal.Open(name).ReadRaster()).hexdigest())
"""
    return run("-c", program, *names, **settings).stdout.split()


def write_sidecar(path, content, variable=None):
    """The netCDF driver looks in a Subdataset element when a variable is opened by its name."""
    if variable:
        content = f'<Subdataset name="{variable}"><PAMDataset>{content}</PAMDataset></Subdataset>'
    (sidecar := Path(f"{path}.aux.xml")).write_text(f"<PAMDataset>{content}</PAMDataset>")
    return sidecar


def nodata_element(value):
    return f'<PAMRasterBand band="1"><NoDataValue>{value}</NoDataValue></PAMRasterBand>'


def pixels(dataset):
    return bytes(dataset.ReadRaster())


def assert_same_pixels(name, **options):
    assert cached(name, **options).ReadRaster() == stock(name, **options).ReadRaster()


def write_tiff(path, values, *options):
    values = np.asarray(values)
    values = values if values.ndim == 3 else values[None]
    from_numpy = gdal.GetDataTypeByName({"uint8": "Byte"}.get(values.dtype.name, values.dtype.name))
    dataset = gdal.GetDriverByName("GTiff").Create(str(path), *values.shape[::-1], from_numpy, list(options))
    dataset.WriteRaster(0, 0, values.shape[2], values.shape[1], values.tobytes())
    return path


def noise(shape, dtype="uint8", seed=0):
    return np.random.default_rng(seed).integers(1, 100, shape).astype(dtype)


def run(*command, plugin=True, check=True, **settings):
    """Runs a program, or Python source if `command` starts with "-c"."""
    environment = os.environ | settings | {"PYTHONPATH": str(Path(rcache.__file__).parents[1])}
    if not plugin:
        environment["GDAL_SKIP"] = "RCACHE"
    words = [str(word) for word in ((sys.executable, *command) if command[0] == "-c" else command)]
    result = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert not check or result.returncode == 0, result.stderr
    return result
