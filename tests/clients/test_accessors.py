import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rcache
from make_samples import write_cube
from support import CUBE, ROOT, cached, counting, stock

CHUNK = 6 * 5 * 32 * 4  # the cube's first; upside down, it has the rows left over
MAP = 45 * 80 * 4


def examples():
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "accessors.md").read_text(), re.DOTALL)


@pytest.fixture
def daily_cube(tmp_path, monkeypatch):
    write_cube(tmp_path / "cube.nc", (12, 45, 80), (1, 45, 80))
    monkeypatch.chdir(tmp_path)
    return stock("cube.nc").ReadAsArray()


def test_the_documented_sliding_window(daily_cube):
    names = {}
    with counting() as counts:
        exec(examples()[0], names)
    assert np.allclose(names["means"], [daily_cube[day : day + 3].mean() for day in range(10)])
    assert (counts.loads, rcache.statistics().bytes_cached) == (12, 0)


def test_the_documented_pairwise_comparison(daily_cube):
    names = {}
    exec(examples()[1], names)
    assert len(names["distances"]) == 66
    assert names["distances"][2, 9] == np.abs(daily_cube[1] - daily_cube[8]).max()
    assert rcache.statistics().bytes_cached == 0


def test_advancing_keeps_only_the_last_batch(daily_cube, configure):
    configure(RCACHE_THREADS="1")
    dataset = cached("cube.nc")
    with rcache.accessor("window") as window:
        for first in range(1, 11):
            dataset.ReadRaster(band_list=[first, first + 1, first + 2])
            window.advance()
            assert rcache.statistics().bytes_cached == 3 * MAP


def test_the_option_is_per_thread_and_the_open_option_per_handle():
    with rcache.accessor("main"), ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: cached(CUBE).ReadRaster(0, 0, 1, 1, band_list=[1])).result()
        cached(CUBE, RCACHE_ACCESSOR="own").ReadRaster(0, 0, 1, 1, band_list=[7])
    assert rcache.statistics().bytes_cached == 2 * CHUNK
    rcache.clear_accessor("own")
    assert rcache.statistics().bytes_cached == CHUNK
    rcache.clear_accessor()
    assert rcache.statistics().bytes_cached == 0
