"""/vsis3/ against moto's server, in a network namespace that has only loopback."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from make_samples import scene, write_cube
from support import digest, run, stock, write_tiff

ISOLATED = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"',
    "sh",
]
SETTINGS = {
    "AWS_ACCESS_KEY_ID": "made-up",
    "AWS_SECRET_ACCESS_KEY": "made-up-too",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_S3_ENDPOINT": "127.0.0.1:9001",
    "AWS_HTTPS": "NO",
    "AWS_VIRTUAL_HOSTING": "FALSE",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CPL_AWS_AUTODETECT_EC2": "NO",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "CPL_AWS_CREDENTIALS_FILE": os.devnull,
    "PROJ_NETWORK": "OFF",
}
LOCAL_NAMES = {"COG": "@/cog.tif", "HDF5": 'HDF5:"@/cube.nc"://temperature', "Zarr": "@/a.zarr"}


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    if not importlib.util.find_spec("moto"):
        pytest.skip("moto is not installed")
    if run(*ISOLATED[:3], "true", check=False).returncode != 0:
        pytest.skip("this user cannot make a network namespace")
    folder = tmp_path_factory.mktemp("s3")
    for value, server in enumerate(("first", "second"), 1):
        (folder / server).mkdir()
        write_tiff(folder / server / "twin.tif", np.full((512, 512), value, "uint8"), "TILED=YES")
    image = scene(512, 512, 1, gdal.GDT_Byte)
    gdal.Translate(str(folder / "first/cog.tif"), image, options="-of COG -co COMPRESS=DEFLATE -co BLOCKSIZE=256")
    gdal.Translate(str(folder / "first/a.zarr"), image, options="-of Zarr -co COMPRESS=ZLIB -co BLOCKSIZE=256,256")
    write_cube(folder / "first/cube.nc", (4, 100, 200), (2, 100, 100))
    return folder


@pytest.fixture(scope="module")
def seen(objects):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if "AWS" in name]:
            patch.delenv(name)
        return json.loads(
            run(*ISOLATED, sys.executable, Path(__file__).with_name("s3_session.py"), objects, **SETTINGS).stdout
        )


@pytest.mark.parametrize("kind", LOCAL_NAMES)
def test_the_pixels_are_stocks(objects, seen, kind):
    expected = digest(stock(LOCAL_NAMES[kind].replace("@", str(objects / "first"))).ReadRaster())
    assert seen[kind]["stock"] == expected
    assert [seen[kind][way]["pixels"] for way in ("first", "second", "storing", "new process")] == [expected] * 4


@pytest.mark.parametrize("kind", ["COG", "HDF5"])
def test_chunks_are_shared_between_handles_and_through_the_store(seen, kind):
    counts = [(seen[kind][way]["loads"], seen[kind][way]["store_hits"]) for way in ("first", "second", "new process")]
    assert counts == [(4, 0), (0, 0), (0, 4)]


@pytest.mark.parametrize("way", ["stock", "handles", "endpoint set for the open only", "store"])
def test_objects_that_differ_only_in_their_endpoint_are_told_apart(seen, way):
    assert seen["twins"][way] == [[1], [2], [1], [2]]
