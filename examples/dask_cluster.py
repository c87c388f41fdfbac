"""Runs rioxarray on two nodes of two Dask worker processes each, with one store per node.

Each node averages the same cube over time, in tasks of one map. The script prints the result, and how many chunks the
workers of each node decoded and took from their store.

usage: dask_cluster.py CUBE FOLDER_FOR_STORES
"""

import json
import sys
from pathlib import Path
from typing import Any

import rioxarray
from distributed import Client, Nanny, Scheduler, SpecCluster

import rcache

NODES = ["east", "west"]
LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def worker(store: Path) -> dict[str, Any]:
    """On a real cluster, the same path on each machine does: RCACHE_STORE=/dev/shm/rcache dask worker ..."""
    return {"cls": Nanny, "options": LOOPBACK | {"nthreads": 1, "env": {"RCACHE_STORE": str(store)}}}


def main(cube_name: str, stores: Path) -> None:
    names = {node: [f"{node}-{number}" for number in range(2)] for node in NODES}
    workers = {name: worker(stores / node) for node in NODES for name in names[node]}
    with SpecCluster(workers, {"cls": Scheduler, "options": LOOPBACK}) as cluster, Client(cluster) as client:
        client.wait_for_workers(len(workers))
        addresses = {about["name"]: address for address, about in client.scheduler_info()["workers"].items()}
        for node in NODES:
            own = [addresses[name] for name in names[node]]
            cube: Any = rioxarray.open_rasterio(cube_name, chunks=(1, -1, -1), lock=False)
            # Another name for each node's tasks, or Dask would reuse the first node's results.
            maps = cube.data.map_blocks(lambda values: values, name=f"maps-{node}")
            mean = client.compute(maps.mean(axis=0, dtype="float64").sum(), workers=own).result()
            counts = client.run(rcache.statistics, workers=own).values()
            decoded, stored = sum(each.chunk_loads for each in counts), sum(each.store_hits for each in counts)
            print(json.dumps({"node": node, "result": float(mean), "decoded": decoded, "from_store": stored}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
