"""The installed wheel, with PyPI's rasterio and no variable. tests/wheel/run makes the environment."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest

READ = """
import hashlib, rasterio
with rasterio.open("cube.nc") as cube:
    print(hashlib.sha1(b"".join(cube.read(band).tobytes() for band in cube.indexes)).hexdigest())
"""


@pytest.fixture(autouse=True)
def cube(tmp_path, monkeypatch):
    """12 maps in 18 chunks, and too large for the plugin to step aside."""
    monkeypatch.chdir(tmp_path)
    with netCDF4.Dataset("cube.nc", "w") as file:
        for name, values in {
            "time": range(12),
            "lat": np.linspace(60, 10, 300),
            "lon": np.linspace(0, 90, 450),
        }.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        file["lat"].units, file["lon"].units = "degrees_north", "degrees_east"
        heat = file.createVariable("heat", "f4", ("time", "lat", "lon"), zlib=True, chunksizes=(6, 100, 150))
        heat.grid_mapping = "crs"
        heat[:] = np.random.default_rng(0).integers(0, 100, heat.shape)
        file.createVariable("crs", "i4").grid_mapping_name = "latitude_longitude"


def run(*command, check=True, **settings):
    words = [sys.executable, *command] if str(command[0]).startswith("-") else command
    result = subprocess.run(words, env=os.environ | settings, capture_output=True, text=True, timeout=120, check=False)
    assert not check or result.returncode == 0, result.stderr
    return result


def loads_of(program):
    """Of an unchanged program, which must print what it prints without the plugin."""
    result = run("-c", program, RCACHE_REPORT="report.json")
    stock = run("-c", program, GDAL_DRIVER_PATH="disable")
    assert (result.stdout, result.stderr) == (stock.stdout, stock.stderr)
    (variable,) = json.loads(Path("report.json").read_text())["files"]
    assert variable["read_method"] == "DIRECT"
    return variable["loads"]


RIOXARRAY = "import rioxarray; print(float(rioxarray.open_rasterio('cube.nc', chunks=1 << 9, lock=False).sum()))"
RIO_TILER = """
from rio_tiler.io import Reader
for band in range(1, 13):
    with Reader("cube.nc") as reader:
        print(reader.tile(0, 0, 0, indexes=band).array.sum())
"""


@pytest.mark.parametrize("program", [READ, RIOXARRAY, RIO_TILER], ids=["rasterio", "rioxarray", "rio-tiler"])
def test_an_unchanged_program_decodes_each_chunk_once(program):
    assert loads_of(program) == 18


ORDERS = list(itertools.permutations(["rasterio", "pyogrio", "fiona", "h5py", "netCDF4"]))[::17]


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_other_copies_of_gdal_and_libhdf5_go_their_own_way(order):
    program = f"""
import ctypes, {", ".join(order)}
def use_others():
    print("RCACHE" in pyogrio.list_drivers(), h5py.File("cube.nc")["heat"][3].sum())
    with fiona.Env() as env, netCDF4.Dataset("cube.nc") as file:
        print("RCACHE" in env.drivers(), file["heat"][4].sum())
use_others()
{READ}
use_others()
assert not any(hasattr(ctypes.CDLL(None), name) for name in ("GDALOpenEx", "H5open", "TIFFOpen", "rcache_clear"))
"""
    assert loads_of(program) == 18


def test_threads_decode_beside_the_drivers_use_of_libhdf5():
    for number in range(6):
        shutil.copy("cube.nc", f"{number}.nc")
    program = """
import rasterio, rcache
from concurrent.futures import ThreadPoolExecutor
def read(step):
    rcache.clear()
    with rasterio.open(f"{step % 6}.nc", driver="netCDF" if step % 4 == 0 else None) as cube:
        return cube.read(2).sum()
print(set(ThreadPoolExecutor(6).map(read, range(240))) == {read(0)}, rcache.statistics().chunk_loads > 0)
"""
    assert run("-c", program).stdout == "True True\n"


def test_nothing_leaks_into_the_environment():
    program = READ + "import subprocess; subprocess.run('env')"
    assert "rcache/plugins" not in run("-c", program).stdout


def test_a_program_without_rasterio_loads_one_small_module():
    program = "import sys; print([name for name in sys.modules if 'rcache' in name or 'ctypes' in name])"
    assert run("-c", program).stdout == "['_rcache_autoload']\n"


def test_gdal_skip_turns_it_off():
    program = READ + "print('rcache_engine' in open('/proc/self/maps').read())"
    assert run("-c", program).stdout.endswith("True\n")
    assert run("-c", program, GDAL_SKIP="RCACHE").stdout.endswith("False\n")
    assert "GDAL_SKIP" in run("rcache", "doctor", check=False, GDAL_SKIP="RCACHE").stdout


def test_spawned_workers_of_a_loader_share_a_store():
    Path("loader.py").write_text("""
import multiprocessing, rasterio
def item(band):
    with rasterio.open("cube.nc") as cube:
        return float(cube.read(band).sum())
if __name__ == "__main__":
    for epoch in range(2):
        with multiprocessing.get_context("spawn").Pool(3) as workers:
            print(workers.map(item, range(1, 13), chunksize=1))
""")
    shared = run(sys.executable, "loader.py", RCACHE_STORE="store", RCACHE_REPORT="report.json")
    assert shared.stdout == run(sys.executable, "loader.py", GDAL_SKIP="RCACHE").stdout
    (variable,) = json.loads(Path("report.json").read_text())["files"]
    assert variable["loads"] == 18 <= variable["store_hits"]


def test_the_command_and_the_module_work_before_rasterio_is_imported():
    assert "loads the plugin" in run("rcache", "doctor").stdout
    assert json.loads(run("rcache", "warm", "--json", "--store", "store", "cube.nc").stdout)["decoded"] == 18
    program = f"import rcache; rcache.clear()\n{READ}print(rcache.statistics().store_hits)"
    assert run("-c", program, RCACHE_STORE="store").stdout.endswith("\n18\n")


def test_auditwheel_agrees_with_the_tag():
    wheel = os.environ["WHEEL"]
    verdict = " ".join(run("auditwheel", "show", wheel).stdout.split())
    oldest = int(verdict.split('following platform tag: "manylinux_2_')[1].split("_")[0])
    assert oldest <= 28
    assert wheel.endswith("manylinux_2_28_x86_64.whl")


def test_a_gdal_without_an_engine_reads_as_before_and_uninstalling_leaves_nothing(tmp_path):
    run("-m", "venv", "--without-pip", "old")
    pip = ("-m", "pip", "--python", "old/bin/python")
    run(*pip, "install", "rasterio==1.4.3")  # with GDAL 3.9
    before = run("old/bin/python", "-c", READ)
    files = set(Path("old").rglob("*"))
    run(*pip, "install", os.environ["WHEEL"])
    after = run("old/bin/python", "-c", READ)
    assert (after.stdout, after.stderr) == (before.stdout, before.stderr)
    doctor = run("old/bin/rcache", "doctor", check=False)
    assert (doctor.returncode, "has GDAL 3.9" in doctor.stdout) == (1, True)
    run(*pip, "uninstall", "-y", "gdal-rcache")
    assert {path for path in set(Path("old").rglob("*")) - files if path.is_file()} == set()
