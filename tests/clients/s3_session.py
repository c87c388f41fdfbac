"""Reads from two S3 servers of its own, and prints what it saw as JSON. test_s3.py runs it without a network.

usage: s3_session.py FOLDER, which holds the objects of each server in `first` and `second`
       s3_session.py --read NAME
"""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import boto3
from osgeo import gdal

import rcache
from support import cached, configured, counting, digest, stock

PORTS = {"first": 9001, "second": 9002}  # the namespace is new, so they are free
NAMES = {"COG": "@/cog.tif", "HDF5": 'HDF5:"@/cube.nc"://temperature', "Zarr": 'ZARR:"@/a.zarr"'}
TWIN = "/vsis3/bucket/twin.tif"


def start_servers(stack):
    servers = {}
    for port in PORTS.values():
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        servers[port] = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stack.callback(servers[port].kill)
    for port, server in servers.items():
        while True:
            assert server.poll() is None
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.02)


def upload(folder):
    """Gives the time at which the twins were both last modified."""
    clients = {name: boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}") for name, port in PORTS.items()}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda client: client.create_bucket(Bucket="bucket"), clients.values()))
    for path in (folder / "first").rglob("*"):
        if path.is_file():
            key = str(path.relative_to(folder / "first"))
            clients["first"].put_object(Bucket="bucket", Key=key, Body=path.read_bytes())
    while True:
        for name, client in clients.items():
            client.put_object(Bucket="bucket", Key="twin.tif", Body=(folder / name / "twin.tif").read_bytes())
        heads = [client.head_object(Bucket="bucket", Key="twin.tif") for client in clients.values()]
        if len({(head["LastModified"], head["ContentLength"]) for head in heads}) == 1:
            return heads[0]["LastModified"].timestamp()


def read(name):
    with counting() as counts:
        seen = digest(cached(name).ReadRaster())
    return {"pixels": seen, "loads": counts.loads, "store_hits": counts.store_hits}


def read_in_every_way(name, store):
    seen = {"stock": digest(stock(name).ReadRaster()), "first": read(name), "second": read(name)}
    with configured(RCACHE_STORE=store):
        rcache.clear()
        seen["storing"] = read(name)
    command = [sys.executable, __file__, "--read", name]
    printed = subprocess.check_output(command, env=os.environ | {"RCACHE_STORE": store})
    return seen | {"new process": json.loads(printed)}


def read_twins(opener, *, read_inside, clear=False):
    """The values that each server's object shows, twice over."""
    seen = []
    for port in [*PORTS.values()] * 2:
        if clear:
            rcache.clear()
        with configured(AWS_S3_ENDPOINT=f"127.0.0.1:{port}"):
            dataset = opener(TWIN)
            if read_inside:
                dataset.ReadRaster()
        seen.append(sorted(set(dataset.ReadRaster())))
    return seen


def main(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this where there is only loopback"
    store = str(folder / "store")
    with ExitStack() as stack:
        start_servers(stack)
        modified = upload(folder)
        seen = {kind: read_in_every_way(name.replace("@", "/vsis3/bucket"), store) for kind, name in NAMES.items()}
        time.sleep(max(0, modified + 3.1 - time.time()))  # a younger object is known by its ETag, which differs
        seen["twins"] = twins = {"stock": read_twins(stock, read_inside=False)}
        twins["handles"] = read_twins(cached, read_inside=True)
        rcache.clear()
        twins["endpoint set for the open only"] = read_twins(cached, read_inside=False)
        with configured(RCACHE_STORE=store):
            twins["store"] = read_twins(cached, read_inside=True, clear=True)
    return seen


if __name__ == "__main__":
    gdal.UseExceptions()
    print(json.dumps(read(sys.argv[2]) if sys.argv[1] == "--read" else main(Path(sys.argv[1]))))
