"""Sources on loopback servers and in archives."""

import shutil
import tarfile
import threading
import zipfile

import h5py
import numpy as np
import pytest
from osgeo import gdal

import rcache
from make_samples import scene, write_cube
from servers import FaultyServer, nginx
from support import (
    GDAL_VERSION,
    LONG_AGO,
    OF_INTERNAL,
    aged,
    assert_same_pixels,
    cached,
    counting,
    how,
    noise,
    pixels,
    run,
    stock,
    write_tiff,
)

IMAGES = {
    "deflate.tif": "-of COG -co COMPRESS=DEFLATE -co BLOCKSIZE=128",
    "jpeg.tif": "-of COG -co COMPRESS=JPEG -co BLOCKSIZE=128",
    "raw.tif": "-co TILED=YES -co INTERLEAVE=BAND",
    "strips.tif": "-co COMPRESS=LZW",
    "a.jp2": "-of JP2OpenJPEG -co BLOCKXSIZE=256 -co BLOCKYSIZE=256",
    "a.png": "",
    "a.grb2": "-of GRIB",
    "classic.nc": "-b 1 -ot Int16 -co FORMAT=NC2",
}
NAMES = [*(f"@/{name}" for name in IMAGES), 'HDF5:"@/cube.nc"://temperature', 'NETCDF:"@/cube.nc":temperature']
NAMES += ['HDF5:"@/raw.h5"://chunked', 'HDF5:"@/raw.h5"://contiguous', "/vsizip/@/all.zip/deflate.tif"]
ZARR = 'ZARR:"@/a.zarr"'


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    if not all(map(gdal.GetDriverByName, ["JP2OpenJPEG", "netCDF"])):
        pytest.skip("this GDAL cannot write the files to serve")
    folder = tmp_path_factory.mktemp("served")
    image = scene(900, 1000, 3, gdal.GDT_Byte)
    for name, options in IMAGES.items():
        gdal.Translate(str(folder / name), image, options=options)
    gdal.Translate(str(folder / "a.zarr"), image, options="-of Zarr -b 1 -co COMPRESS=ZLIB -co BLOCKSIZE=200,200")
    write_cube(folder / "cube.nc", (24, 400, 400), (1, 50, 50))
    with h5py.File(folder / "raw.h5", "w") as file:
        file.create_dataset("chunked", data=noise((4, 400, 400), ">i2"), chunks=(2, 64, 64))
        file["contiguous"] = noise((400, 400))
    with zipfile.ZipFile(folder / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("deflate.tif", "raw.tif", "a.jp2", "cube.nc"):
            archive.write(folder / name, name)
    for path in folder.iterdir():
        aged(path)
    return folder


@pytest.fixture(autouse=True)
def no_cached_answers():
    gdal.VSICurlClearCache()


@pytest.fixture
def server(files):
    with FaultyServer(files) as serving:
        yield serving


@pytest.fixture
def own_server(tmp_path):
    with FaultyServer(tmp_path) as serving:
        yield serving


def flat_tiff(path, value, second=LONG_AGO):
    """Every version has the same size and the same header."""
    return aged(write_tiff(path, np.full((512, 512), value, "uint8"), "TILED=YES"), second)


@pytest.mark.parametrize("is_opened_meanwhile", [False, True])
def test_an_object_that_is_put_back_under_its_old_tag(tmp_path, own_server, is_opened_meanwhile):
    def put(value):
        flat_tiff(tmp_path / "a.tif", value)
        gdal.VSICurlClearCache()

    own_server.validators, url = {"ETag"}, f"{own_server.url}/a.tif"
    put(1)
    older = cached(url)
    older.ReadRaster(0, 0, 1, 1)
    put(2)
    if is_opened_meanwhile:
        cached(url).ReadRaster(0, 0, 1, 1)
    older.ReadRaster()
    put(1)
    for _ in range(3):
        assert set(pixels(cached(url))) == {1}


def skip_unless_gdal_opens(name):
    try:
        stock(name)
    except RuntimeError:
        assert ".nc" in name
        pytest.skip("the netCDF driver needs userfaultfd for remote files")


@pytest.mark.parametrize("name", NAMES)
def test_nginx_serves_each_chunk_once(files, name):
    with nginx(files) as url:
        remote = name.replace("@", url)
        skip_unless_gdal_opens(remote)
        assert cached(remote).ReadRaster(70, 90, 200, 150) == stock(remote).ReadRaster(70, 90, 200, 150)
        assert_same_pixels(remote)
        with counting() as counts:
            assert_same_pixels(remote)
        assert counts.loads == 0
        if name == "@/classic.nc":  # only the driver can read it, and that hides a failed transfer
            assert (how(cached(remote)).cached, rcache.statistics().bytes_cached) == ("NO", 0)
        else:
            assert how(cached(remote)).shared == "YES"
        assert cached(remote).ReadRaster(buf_xsize=90, buf_ysize=80) == stock(remote).ReadRaster(
            buf_xsize=90, buf_ysize=80
        )


@pytest.mark.parametrize("name", ["@/deflate.tif", "@/jpeg.tif", "@/raw.tif", "@/strips.tif", "@/a.grb2", ZARR])
@pytest.mark.parametrize("window", [(), (130, 140, 200, 250), (300, 300, 1, 1)], ids=str)
def test_no_more_requests_than_stock(server, name, window):
    outcomes = []
    for flags in (gdal.OF_RASTER | OF_INTERNAL, gdal.OF_RASTER):
        gdal.VSICurlClearCache()
        server.requests.clear()
        with counting() as counts:
            outcomes.append((gdal.OpenEx(name.replace("@", server.url), flags).ReadRaster(*window), server.requests[:]))
    assert counts.loads > 0
    assert outcomes[0][0] == outcomes[1][0]
    # Old drivers ask for a Zarr chunk's size if its download has not begun yet.
    theirs, ours = ([each for each in seen if each[0] == "GET" or "zarr/a/" not in each[1]] for _, seen in outcomes)
    assert len(ours) <= len(theirs)


@pytest.mark.parametrize(
    ("name", "window"),
    [("@/deflate.tif", (0, 0, 100, 900)), ('HDF5:"@/cube.nc"://temperature', (9, 9, 1, 1)), (ZARR, ())],
)
def test_separate_ranges_are_fetched_at_the_same_time(server, configure, name, window):
    configure(RCACHE_THREADS="2")
    remote = name.replace("@", server.url)
    expected, dataset = stock(remote).ReadRaster(*window), cached(remote)
    gdal.VSICurlClearCache()
    three_at_once = threading.Barrier(3)

    def wait_for_others(_handler):
        try:
            three_at_once.wait(0.2)
            server.met = True
            server.before_answer = lambda _handler: None
        except threading.BrokenBarrierError:
            three_at_once.reset()

    server.met, server.before_answer = False, wait_for_others
    assert dataset.ReadRaster(*window) == expected
    assert server.met


@pytest.mark.parametrize("fault", ["error", "short", "dropped"])
@pytest.mark.parametrize("name", ["@/deflate.tif", "@/jpeg.tif", "@/raw.tif", 'HDF5:"@/cube.nc"://temperature'])
def test_a_failed_transfer_is_an_error_and_leaves_nothing_behind(tmp_path, files, server, configure, name, fault):
    configure(RCACHE_STORE=str(tmp_path))
    remote = name.replace("@", server.url)
    dataset = cached(remote)
    server.fault = fault
    with pytest.raises(RuntimeError):
        dataset.ReadAsArray()
    server.fault = None
    gdal.VSICurlClearCache()
    assert cached(remote).ReadRaster() == stock(name.replace("@", str(files))).ReadRaster()


@pytest.mark.parametrize(
    ("validators", "seconds", "shared"),
    [
        ({"ETag", "Last-Modified"}, (LONG_AGO, LONG_AGO + 1), "YES"),
        ({"Last-Modified"}, (LONG_AGO, LONG_AGO + 1), "YES"),
        ({"ETag"}, (LONG_AGO, LONG_AGO), "YES"),
        ({"ETag", "Last-Modified"}, (2**32, 2**32), "YES"),  # a time that has not passed says nothing yet
        ({"Last-Modified"}, (2**32, 2**32), "NO"),
        (set(), (LONG_AGO, LONG_AGO), "NO"),
    ],
)
def test_an_object_replaced_between_opens(tmp_path, own_server, validators, seconds, shared):
    own_server.validators = validators
    for value, second in enumerate(seconds):
        flat_tiff(tmp_path / "a.tif", value, second)
        gdal.VSICurlClearCache()
        for _ in range(3):
            assert set(pixels(dataset := cached(f"{own_server.url}/a.tif"))) == {value}
        assert how(dataset).shared == shared


def test_the_store_tells_versions_by_their_tag_and_not_by_bytes_that_gdal_still_holds(tmp_path, own_server, configure):
    configure(RCACHE_STORE=str(tmp_path / "store"))
    name = f"{own_server.url}/a.tif"
    flat_tiff(tmp_path / "a.tif", 1)
    stock(name).ReadRaster(0, 0, 9, 9)
    flat_tiff(tmp_path / "a.tif", 2, LONG_AGO + 1)
    cached(name).ReadRaster(0, 0, 9, 9)
    for value in (2, 3):
        flat_tiff(tmp_path / "a.tif", value, LONG_AGO + 1)
        printed = run("gdallocationinfo", "-valonly", name, 0, 0, RCACHE_STORE=str(tmp_path / "store")).stdout
        assert printed == f"{value}\n"


def test_the_store_saves_downloads_but_serves_only_who_can_open_and_holds_no_token(tmp_path, server):
    server.token = "hunter1"
    place = f"127.0.0.1:{server.server_port}/deflate.tif"
    info = ("gdalinfo", "-checksum", f"/vsicurl/http://{place}?key=hunter2")
    settings = {"RCACHE_STORE": str(tmp_path / "s"), "RCACHE_REPORT": "stderr", "RCACHE_TRACE": str(tmp_path / "t")}
    allowed = settings | {"GDAL_HTTP_HEADERS": "Authorization: Bearer hunter1"}
    first = run(*info, **allowed)
    server.requests.clear()
    second = run(*info, **allowed)
    assert first.stdout == second.stdout
    assert f"{place} bands" in second.stderr
    assert second.stderr.count(" 0 loads") == second.stderr.count(" loads") > 0
    assert [span for _, _, span in server.requests if span] == ["bytes=0-16383"]
    assert run(*info, check=False, **settings).returncode != 0
    written = b"".join(bytes(path) + path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"hunter" not in written + second.stderr.encode()


def test_a_password_in_a_url_is_not_reported(server):
    name = server.url.replace("//", "//user:hunter2@") + "/deflate.tif"
    printed = run("gdalinfo", "-checksum", name, RCACHE_REPORT="stderr").stderr
    assert f"{server.url}/deflate.tif bands" in printed
    assert "hunter" not in printed


@pytest.mark.parametrize("name", ["@/deflate.tif", 'HDF5:"@/cube.nc"://temperature', ZARR])
def test_workers_use_the_credentials_of_the_reading_thread(files, server, configure, name):
    if name == ZARR and GDAL_VERSION < (3, 7):
        pytest.skip("this GDAL downloads chunks on a thread that lacks them")
    configure(RCACHE_THREADS="4")
    server.token = "secret"
    server.before_answer = lambda handler: seen.add(handler.headers.get("Authorization"))
    seen = set()
    gdal.SetThreadLocalConfigOption("GDAL_HTTP_HEADERS", "Authorization: Bearer secret")
    try:
        assert cached(name.replace("@", server.url)).ReadRaster() == stock(name.replace("@", str(files))).ReadRaster()
    finally:
        gdal.SetThreadLocalConfigOption("GDAL_HTTP_HEADERS", None)
    assert seen == {"Bearer secret"}


def test_a_long_transfer_goes_in_several_batches(tmp_path, own_server):
    values = noise((3, 3000, 3000))
    aged(write_tiff(tmp_path / "a.tif", values, "TILED=YES"))
    rcache.set_memory_limit(2**26)
    assert cached(f"{own_server.url}/a.tif").ReadRaster() == values.tobytes()
    assert 5 < sum(span is not None for _, _, span in own_server.requests) < 16


def test_remote_zarr_is_kept_for_its_handle_only(server):
    dataset = cached(ZARR.replace("@", server.url))
    with counting() as counts:
        assert pixels(dataset) == pixels(dataset)
    assert (counts.loads, how(dataset).shared) == (25, "NO")


@pytest.mark.parametrize("name", ["@/deflate.tif", "@/raw.tif", "@/a.jp2", 'HDF5:"@/cube.nc"://temperature'])
@pytest.mark.parametrize("archive", ["/vsizip/%s", "/vsizip/{%s}"])
def test_files_in_an_archive_are_shared(files, name, archive):
    name = name.replace("@", archive % (files / "all.zip"))
    assert_same_pixels(name)
    with counting() as counts:
        assert_same_pixels(name)
    assert (counts.loads, how(cached(name)).shared) == (0, "YES")


def test_a_replaced_archive_shows_and_its_members_are_told_apart(tmp_path):
    for version in (0, 10):
        with tarfile.open(tmp_path / "a.tar", "w") as archive:
            for member in (1, 2):
                archive.add(flat_tiff(tmp_path / "a.tif", version + member), f"{member}.tif")
        aged(tmp_path / "a.tar")
        for member in (1, 2):
            assert set(pixels(cached(f"/vsitar/{tmp_path}/a.tar/{member}.tif"))) == {version + member}


def test_zarr_in_an_archive(tmp_path, files):
    archive = shutil.make_archive(str(tmp_path / "a"), "zip", files, "a.zarr")
    with counting() as counts:
        for _ in range(2):
            assert_same_pixels(ZARR.replace("@", f"/vsizip/{archive}"))
    assert counts.loads == 25


def test_an_archive_in_memory_is_left_alone(files):
    gdal.FileFromMemBuffer("/vsimem/all.zip", (files / "all.zip").read_bytes())
    assert gdal.Open("/vsizip//vsimem/all.zip/raw.tif").GetMetadataItem("CHUNK_LOADS", "RCACHE") is None
    gdal.Unlink("/vsimem/all.zip")


def test_reopening_for_small_windows_brings_the_rest_along(server, configure):
    configure(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
    name, rng = f"{server.url}/deflate.tif", np.random.default_rng(0)
    source = stock(name)
    expected, crs = source.ReadAsArray(), source.GetProjection()
    server.requests.clear()
    with counting() as counts:
        for left, top in rng.integers(0, 800, (300, 2)).tolist():
            dataset = cached(name)
            assert dataset.GetProjection() == crs
            assert np.array_equal(dataset.ReadAsArray(left, top, 9, 9), expected[:, top : top + 9, left : left + 9])
    assert counts.loads <= 64
    assert len(server.requests) < 32
