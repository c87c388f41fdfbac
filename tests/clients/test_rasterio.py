"""rasterio, and rioxarray on top of it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from rasterio.enums import Resampling
from rasterio.merge import merge
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from support import CUBE, SCENE, counting, run, stock


def warped(source):
    with WarpedVRT(source, crs="EPSG:4326", resampling=Resampling.bilinear, add_alpha=source.nodata is None) as view:
        return view.read()


READS = {
    "warped": warped,
    "masked": lambda source: source.read(masked=True).filled(1),
    "masks": lambda source: np.concatenate([source.read_masks(), [source.dataset_mask()], source.read()]),
    "boundless": lambda source: source.read(window=Window(-20, 150, 99, 99), boundless=True),
    "shrunk": lambda source: source.read(out_shape=(3, 133, 170), resampling=Resampling.average),
    "sample": lambda source: np.array(list(source.sample([source.xy(row, row + 9) for row in range(0, 260, 7)]))),
    "merge": lambda source: merge([source, source], res=45, method="max")[0],
}


@pytest.mark.parametrize("options", ["-a_nodata 100", "-mask 2 --config GDAL_TIFF_INTERNAL_MASK YES", ""])
@pytest.mark.parametrize("read", READS)
def test_reads_equal_stock_and_come_from_the_cache(tmp_path, read, options):
    path = tmp_path / "a.tif"
    run("gdal_translate", *options.split(), "-co", "COMPRESS=LZW", SCENE, path)
    with rasterio.Env(RCACHE_DRIVERS="HFA"), rasterio.open(path) as source, counting() as without:
        expected = READS[read](source)
    counts = []
    for _ in range(2):
        with rasterio.open(path) as source, counting() as count:
            assert np.array_equal(READS[read](source), expected)
        counts.append(count.loads)
    assert counts[0] > 0 == counts[1] == without.loads


def test_a_rasterio_profile_round_trips(tmp_path):
    with rasterio.open(SCENE) as source, rasterio.open(tmp_path / "copy.tif", "w", **source.profile) as copy:
        assert source.driver == "GTiff"
        copy.write(source.read())
    assert stock(tmp_path / "copy.tif").ReadRaster() == stock(SCENE).ReadRaster()


def test_rasterio_threads_with_their_own_handles_decode_once():
    def read(step):
        with rasterio.open(CUBE) as source:
            return source.read(step % 12 + 1, window=Window(step, 0, 50, 45), masked=True)

    expected = stock(CUBE).ReadAsArray()
    with counting() as counts, ThreadPoolExecutor(6) as pool:
        for step, values in enumerate(pool.map(read, range(30))):
            assert np.array_equal(values, expected[step % 12, :, step : step + 50])
    assert counts.loads == 18


def test_rioxarray_with_dask_chunks_keeps_the_time_axis():
    rioxarray = pytest.importorskip("rioxarray")
    pytest.importorskip("dask")
    with rasterio.Env(RCACHE_DRIVERS="HFA"):
        expected = rioxarray.open_rasterio(CUBE, masked=True).load()
    with counting() as counts:
        cube = rioxarray.open_rasterio(CUBE, masked=True, chunks=(1, 30, 30), lock=False).compute()
    assert cube.identical(expected)
    assert (cube.dims, str(cube.time.values[-1])[:10], counts.loads) == (("time", "y", "x"), "2020-01-12", 18)
