"""Off the main thread, rasterio.Env sets options for one thread. They must not reach the others."""

import numpy as np
import pytest

from support import run, settle, write_tiff

START = """
import os, sys, rasterio, rcache
from concurrent.futures import ThreadPoolExecutor
ours, theirs = sys.argv[1:3]
other_thread = ThreadPoolExecutor(1)
def elsewhere(function, *arguments):
    return other_thread.submit(function, *arguments).result()
def enter(**options):
    global env
    env = rasterio.Env(**options)
    elsewhere(env.__enter__)
def loads(name, window=None):
    before = rcache.statistics().chunk_loads
    with rasterio.open(name) as source:
        source.read(window=window)
    return rcache.statistics().chunk_loads - before
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each has 16 MiB in 256 tiles."""
    folder = tmp_path_factory.mktemp("threads")
    values = np.ones((4096, 4096), "uint8")
    paths = [write_tiff(folder / name, values, "COMPRESS=PACKBITS", "TILED=YES") for name in ("a.tif", "b.tif")]
    settle()
    return paths


def numbers(program, *arguments, **settings):
    return [int(word) for word in run("-c", START + program, *arguments, **settings).stdout.split()]


def test_a_higher_limit_is_not_undone_by_another_threads_questions_or_reads(files):
    program = """
enter(RCACHE_MEMORY_LIMIT="200MB")
elsewhere(loads, theirs), elsewhere(loads, theirs)
with rasterio.open(ours) as source:
    print(source.tags(ns="RCACHE")["EVICTIONS"], elsewhere(loads, theirs))
loads(ours, ((0, 9), (0, 9)))
print(rcache.statistics().evictions, elsewhere(loads, theirs))
"""
    assert numbers(program, *files, GDAL_CACHEMAX="4") == [0, 0, 0, 0]


def test_a_lower_limit_evicts_nothing_of_another_threads(files):
    program = """
print(loads(ours))
enter(RCACHE_MEMORY_LIMIT="1MB")
elsewhere(loads, theirs, ((0, 9), (0, 9)))
print(loads(ours))
"""
    assert numbers(program, *files, GDAL_CACHEMAX="200") == [256, 0]


def test_a_store_gets_the_chunks_of_the_thread_that_asked_for_it_and_no_others(tmp_path, files):
    program = """
here, there = rasterio.open(ours), elsewhere(rasterio.open, theirs)
here.read(window=((0, 9), (0, 9)))
enter(RCACHE_STORE=sys.argv[3])
for top in (1000, 3000):
    window = ((top, top + 9), (0, 512))
    elsewhere(lambda: there.read(window=window))
    here.read(window=window)
    print(len(os.listdir(sys.argv[3] + "/rcache/entries")))
"""
    assert numbers(program, *files, tmp_path / "store", RCACHE_THREADS="1") == [2, 4]


def test_asking_for_counters_changes_nothing(files):
    program = """
loads(ours)
with rasterio.Env(RCACHE_MEMORY_LIMIT="1MB"), rasterio.open(ours) as source:
    source.tags(ns="RCACHE"), source.tags(1, ns="RCACHE"), rcache.statistics()
print(rcache.statistics().evictions, rcache.statistics().bytes_cached, loads(ours))
"""
    assert numbers(program, *files, GDAL_CACHEMAX="200") == [0, 2**24, 0]
