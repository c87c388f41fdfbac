"""The chunk store, between handles of this process with an emptied cache, and between processes."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

import rcache
from make_samples import scene, write_cube
from support import (
    CUBE,
    ROOT,
    SCENE,
    assert_same_pixels,
    cached,
    configured,
    counting,
    digest,
    noise,
    pixels,
    run,
    settle,
    stock,
    write_tiff,
)

READ = """
import sys, zlib, rcache
from osgeo import gdal
print(zlib.crc32(gdal.Open(sys.argv[1]).ReadRaster()), rcache.statistics().chunk_loads)
"""


@pytest.fixture
def store(tmp_path, configure):
    configure(RCACHE_STORE=str(tmp_path / "store"))
    return tmp_path / "store"


def entries(store):
    """Those of chunks. A header is smaller than any of them."""
    return sorted(path for path in (store / "rcache" / "entries").iterdir() if path.stat().st_size > 16384)


def size_of(store):
    return sum(path.stat().st_size for path in store.glob("rcache/*/*"))


def read_afresh(name):
    """Gives the numbers of chunks decoded and of those taken from the store."""
    rcache.clear()
    with counting() as counts:
        assert_same_pixels(name)
    return counts.loads, counts.store_hits


def tiles(path, count, seed=0):
    return write_tiff(path, noise((256, 256 * count), seed=seed), "COMPRESS=DEFLATE", "TILED=YES")


def warnings_of(action):
    messages = []
    gdal.PushErrorHandler(lambda _level, _number, text: messages.append(text))
    try:
        action()
    finally:
        gdal.PopErrorHandler()
    return messages


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jp2", "-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100 -co BLOCKXSIZE=256 -co BLOCKYSIZE=256"),
        ("a.nc", "-co FORMAT=NC4 -co COMPRESS=DEFLATE -b 1"),
        ("a.png", ""),
        ("a.zarr", "-of Zarr -b 1 -co COMPRESS=ZLIB"),
    ],
)
def test_a_second_process_decodes_nothing(tmp_path, name, options):
    if name == "a.nc":
        write_cube(tmp_path / name, (4, 100, 200), (2, 64, 64))
    else:
        gdal.Translate(str(tmp_path / name), scene(600, 700, 3, gdal.GDT_Byte), options=options)
    first, second = (run("-c", READ, tmp_path / name, RCACHE_STORE=str(tmp_path / "s")).stdout.split() for _ in "12")
    assert first[0] == second[0] == str(zlib.crc32(pixels(stock(tmp_path / name))))
    assert int(first[1]) > 0 == int(second[1])


def test_it_is_private_and_skips_small_chunks_and_private_products(store):
    assert read_afresh(CUBE) == (18, 0)
    gdal.FileFromMemBuffer("/vsimem/scene.tif", SCENE.read_bytes())
    cached("RCACHE:/vsimem/scene.tif").ReadRaster()
    gdal.Unlink("/vsimem/scene.tif")
    assert not entries(store)
    assert [read_afresh(SCENE), read_afresh(SCENE)] == [(6, 0), (0, 6)]
    assert {stat.S_IMODE(path.stat().st_mode) for path in [store, *store.rglob("*")]} == {0o600, 0o700}


def test_a_changed_file_is_a_miss_and_a_setting_is_not(tmp_path, store, configure):
    path = tiles(tmp_path / "a.tif", 2)
    read_afresh(path)
    times = path.stat()
    path.write_bytes(tiles(tmp_path / "b.tif", 2, seed=1).read_bytes())
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert read_afresh(path) == (2, 0)
    configure(GTIFF_IGNORE_READ_ERRORS="YES")
    assert read_afresh(path) == (0, 2)


def test_a_setting_at_the_open_tells_apart_what_the_driver_decodes(tmp_path, store, configure):
    configure(RCACHE_DIRECT_DECODE="NO")
    write_cube(path := tmp_path / "a.nc", (1, 256, 512), (1, 256, 256))
    settle()
    assert read_afresh(path) == (2, 0)
    for _ in range(2):
        rcache.clear()
        with configured(GDAL_NETCDF_BOTTOMUP="NO"):
            handles = [cached(path), stock(path)]  # libnetcdf would lend the plugin's handle what it has for stock's
        ours, theirs, usual = (digest(handle.ReadRaster(0, 0, 512, 100)) for handle in (*handles, stock(path)))
        assert ours == theirs != usual
        handles.clear()
    assert read_afresh(path) == (0, 2)


def test_unconverted_ycbcr_is_not_served_from_the_store(tmp_path, store):
    """No pixel is read that way: stock GDAL then reads past the end of its own buffer, and sometimes crashes."""
    options = "-co COMPRESS=JPEG -co PHOTOMETRIC=YCBCR -co TILED=YES"
    gdal.Translate(str(path := tmp_path / "a.tif"), scene(256, 512, 3, gdal.GDT_Byte), options=options)
    settle()
    assert read_afresh(path) == (2, 0)
    with configured(CONVERT_YCBCR_TO_RGB="NO"):
        handle = cached(path)
    assert handle.GetMetadataItem("CACHED", "RCACHE") == "NO"
    assert read_afresh(path) == (0, 2)


def test_damaged_entries_are_misses_and_are_replaced(tmp_path, store):
    path = tiles(tmp_path / "a.tif", 6)
    read_afresh(path)
    cut, altered, deleted, swapped, longer, sound = entries(store)
    cut.write_bytes(cut.read_bytes()[:-1])
    altered.write_bytes(b"\0" + altered.read_bytes()[1:])
    deleted.unlink()
    shutil.copy(sound, swapped)
    longer.write_bytes(longer.read_bytes() + b"\0")
    assert [read_afresh(path), read_afresh(path)] == [(5, 1), (0, 6)]
    shutil.rmtree(store)
    assert [read_afresh(path), read_afresh(path)] == [(6, 0), (0, 6)]


def test_parts_of_chunks_are_cut_from_whole_entries(tmp_path, store):
    write_cube(tmp_path / "a.nc", (40, 100, 100), (40, 50, 50))
    rcache.set_memory_limit(300_000)
    rcache.set_dispose_threshold(0)
    dataset, expected = cached(tmp_path / "a.nc"), stock(tmp_path / "a.nc").ReadAsArray()
    with counting() as counts:
        for band in range(40):
            assert np.array_equal(dataset.GetRasterBand(band + 1).ReadAsArray(), expected[band])
    rcache.set_dispose_threshold(2**20)
    assert counts.loads == 4 < counts.store_hits


def test_trimming_takes_the_oldest_and_only_its_own(tmp_path, store, configure):
    configure(RCACHE_STORE_LIMIT="700 kb")
    old, new = tiles(tmp_path / "old.tif", 6), tiles(tmp_path / "new.tif", 6, seed=1)
    read_afresh(old)
    others = [store / "notes.txt", store / "rcache" / "entries" / "notes.txt"]
    for path in [*others, *entries(store)]:
        path.touch()
        os.utime(path, (1, 1))
    read_afresh(new)
    assert 6 * 2**16 < size_of(store) <= 700 * 1024
    assert read_afresh(new) == (0, 6)
    assert all(path.exists() for path in others)


@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777])
def test_a_folder_that_others_can_write_to_is_refused(store, mode):
    store.mkdir()
    store.chmod(mode)
    (message,) = warnings_of(lambda: [read_afresh(SCENE), read_afresh(SCENE)])
    assert f"other users can write to {store}" in message
    assert not list(store.iterdir())


@pytest.mark.parametrize(("options", "cause"), [("size=256k", "tenth of its disk"), ("ro", "Read-only")])
def test_a_full_or_read_only_disk_gives_one_warning(tmp_path, options, cause):
    alone = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*alone, "true"], check=False).returncode != 0:
        pytest.skip("this user cannot make a file system of its own")
    path, disk = tiles(tmp_path / "a.tif", 8), tmp_path / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o "mode=700,$1" none "$2" && head -c 200k /dev/zero 2>/dev/null >"$2/x"; shift 2; "$@"'
    command = (*alone, "sh", "-c", script, "sh", options, disk, sys.executable, "-Wignore", "-c", READ, path)
    result = run(*command, RCACHE_STORE=str(disk))
    assert result.stdout.split() == [str(zlib.crc32(pixels(stock(path)))), "8"]
    (message,) = [line for line in result.stderr.splitlines() if "RCACHE" in line]
    assert cause in message


def test_processes_that_miss_together_decode_once(tmp_path):
    path = tmp_path / "a.jp2"
    gdal.Translate(str(path), scene(1024, 1024), options="-of JP2OpenJPEG -co BLOCKXSIZE=256 -co BLOCKYSIZE=256")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: run("-c", READ, path, RCACHE_STORE=str(tmp_path / "s")), range(4)))
    sums, loads = zip(*(result.stdout.split() for result in results), strict=True)
    assert set(sums) == {str(zlib.crc32(pixels(stock(path))))}
    assert sum(map(int, loads)) == 16


def test_a_stopped_holder_of_every_lock_blocks_nobody_for_good(tmp_path, store):
    read_afresh(SCENE)
    hold = "import fcntl, sys; f = open(sys.argv[1], 'r+'); fcntl.lockf(f, fcntl.LOCK_EX); print(flush=True); input()"
    command = [sys.executable, "-c", hold, store / "rcache" / "lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        holder.send_signal(signal.SIGSTOP)
        try:
            assert [read_afresh(SCENE), read_afresh(tiles(tmp_path / "a.tif", 1))] == [(0, 6), (1, 0)]
        finally:
            holder.kill()


def test_writers_killed_at_random_moments(tmp_path):
    """Four forked processes read in a loop through a store that is too small. One is replaced in each round."""
    program = """
import os, random, signal, sys, time, rcache
from pathlib import Path
from osgeo import gdal
gdal.UseExceptions()
name, store = sys.argv[1:]
expected = gdal.OpenEx(name, 0x82).ReadAsArray()
def start(seed):
    if child := os.fork():
        return child
    rng, dataset = random.Random(seed), gdal.Open(name)
    while True:
        rcache.clear()
        left = rng.randrange(dataset.RasterXSize - 900)
        if (dataset.ReadAsArray(left, 0, 900, 256) != expected[:, left : left + 900]).any():
            os._exit(1)
rng, children = random.Random(0), [start(-seed) for seed in range(1, 5)]
try:
    for round in range(200):
        time.sleep(rng.uniform(0, 0.02))
        victim = children.pop(rng.randrange(4))
        os.kill(victim, kill := rng.choice([signal.SIGKILL, signal.SIGTERM]))
        assert os.waitpid(victim, 0)[1] == kill
        children.append(start(round))
finally:
    for child in children:
        os.kill(child, signal.SIGKILL)
assert all(os.waitpid(child, 0)[1] == signal.SIGKILL for child in children)
assert (gdal.Open(name).ReadAsArray(0, 0, 256, 256) == expected[:, :256]).all()
"""
    path, store = tiles(tmp_path / "a.tif", 60), tmp_path / "s"
    result = run("-c", program, path, store, RCACHE_STORE=str(store), RCACHE_STORE_LIMIT="2MB")
    assert not result.stderr
    assert 2**20 < size_of(store) <= 2 * 2**20


def test_the_dask_example_decodes_each_chunk_once_per_node(tmp_path):
    pytest.importorskip("distributed")
    pytest.importorskip("rioxarray")
    write_cube(tmp_path / "cube.nc", (24, 120, 200), (12, 60, 100))
    printed = run(sys.executable, ROOT / "examples" / "dask_cluster.py", tmp_path / "cube.nc", tmp_path).stdout
    expected = stock(tmp_path / "cube.nc").ReadAsArray().mean(axis=0, dtype="float64").sum()
    nodes = [json.loads(line) for line in printed.splitlines()]
    assert [node["decoded"] for node in nodes] == [8, 8]
    assert [node["result"] for node in nodes] == pytest.approx([expected] * 2, rel=1e-12)


def test_an_invalidated_file_is_not_taken_from_the_store(tmp_path, store):
    paths = [tiles(tmp_path / name, 2) for name in ("a.tif", "a.tif2")]
    assert [read_afresh(path) for path in paths] == [(2, 0), (2, 0)]
    rcache.invalidate(paths[0])
    assert [read_afresh(path) for path in paths] == [(2, 0), (0, 2)]


def test_cached_chunks_are_the_stores_own_files_until_those_are_damaged(tmp_path, store):
    def mapped():
        return sum(str(store) in line for line in Path("/proc/self/maps").read_text().splitlines())

    path = tiles(tmp_path / "a.tif", 3)
    settle()
    dataset, expected = cached(path), pixels(stock(path))
    assert (pixels(dataset), mapped()) == (expected, 3)
    cut, overwritten, removed = entries(store)
    settle()
    os.truncate(cut, 5000)
    with overwritten.open("r+b") as file:
        file.write(bytes(100))
    removed.unlink()
    with counting() as counts:
        assert pixels(dataset) == expected
    assert counts.loads == 2
    rcache.clear()
    del dataset
    assert mapped() == 0
