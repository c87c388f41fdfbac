"""Servers that refuse, fail or have few workers. The plugin's own requests must do no harm that stock's would not."""

import itertools

import h5py
import pytest
from osgeo import gdal

from make_samples import scene
from servers import FaultyServer, PooledServer, one_at_a_time
from support import GDAL_VERSION, aged, cached, digest, digests_in_a_new_process, how, listening, noise, stock

IMAGES = {
    "cog.tif": "-of COG -co COMPRESS=DEFLATE -co BLOCKSIZE=128",
    "a.zarr": "-of Zarr -b 1 -co COMPRESS=ZLIB -co BLOCKSIZE=200,200",
    "a.jp2": "-of JP2OpenJPEG -co BLOCKXSIZE=256 -co BLOCKYSIZE=256 -co REVERSIBLE=YES -co QUALITY=100",
    "a.jpg": "-b 1 -co QUALITY=100",
    "a.webp": "-of WEBP -co QUALITY=100",
    "classic.nc": "-b 1 -ot Int16 -co FORMAT=NC2",
}
READS = {  # each needs many separate ranges or objects
    "Zarr": ('ZARR:"@/a.zarr"', ()),
    "HDF5": ('HDF5:"@/a.h5"://v', (9, 9, 1, 1)),
    "COG": ("@/cog.tif", (0, 0, 100, 768)),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    if not all(map(gdal.GetDriverByName, ["JP2OpenJPEG", "netCDF"])):
        pytest.skip("this GDAL cannot write the files to serve")
    folder = tmp_path_factory.mktemp("served")
    image = scene(768, 768, 3, gdal.GDT_Byte)
    for name, options in IMAGES.items():
        gdal.Translate(str(folder / name), image, options=options)
    with h5py.File(folder / "a.h5", "w") as file:
        values = noise((20, 400, 400), "i2")
        file.create_dataset("v", data=values, chunks=(1, 100, 100), compression="gzip", compression_opts=1)
    for path in folder.iterdir():
        aged(path)
    return folder


@pytest.fixture(autouse=True)
def eager_client(configure):
    configure(RCACHE_THREADS="8", GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
    configure(GDAL_HTTP_MULTIRANGE="SERIAL")  # or stock GDAL itself asks for a COG's ranges at once
    gdal.VSICurlClearCache()


def true_pixels(files, name, *window):
    return digest(stock(name.replace("@", str(files))).ReadRaster(*window))


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("kind", READS)
def test_a_server_that_allows_one_request_at_a_time(files, capfd, opener, kind, status):
    name, window = READS[kind]
    with FaultyServer(files) as server, listening() as messages:
        server.refusal = one_at_a_time(status)
        seen = [digest(opener(name.replace("@", server.url)).ReadRaster(*window)) for _ in range(2)]
    assert (seen, messages, capfd.readouterr().err) == ([true_pixels(files, name, *window)] * 2, [], "")


@pytest.mark.parametrize("status", [403, 404, 503])
@pytest.mark.parametrize("with_store", [False, True], ids=["no time", "store"])
def test_a_refused_request_for_the_etag_leaves_the_url_usable(tmp_path, files, configure, opener, with_store, status):
    """Stock GDAL sends one HEAD. The plugin wants the tag if there is no Last-Modified, or for the store."""
    heads = itertools.count()
    with FaultyServer(files) as server, listening() as messages:
        if with_store:
            configure(RCACHE_STORE=str(tmp_path / "store"))
        else:
            server.validators = {"ETag"}
        server.refusal = lambda handler: status if handler.command == "HEAD" and next(heads) else None
        seen = [digest(opener(f"{server.url}/cog.tif").ReadRaster()) for _ in range(2)]
        size = gdal.VSIStatL(f"{server.url}/cog.tif").size
    assert (seen, messages, size) == ([true_pixels(files, "@/cog.tif")] * 2, [], (files / "cog.tif").stat().st_size)


@pytest.mark.parametrize("refused", [range(1000), range(2, 3)], ids=["every request", "one request"])
@pytest.mark.parametrize("name", ["classic.nc", "a.jp2"])
def test_an_outage_that_a_driver_keeps_quiet_about_spoils_no_later_read(tmp_path, files, configure, name, refused):
    if name == "classic.nc" and GDAL_VERSION < (3, 12):
        pytest.skip("older GDAL, such as 3.6, waits for ever for a page that it could not fetch")
    settings = {"RCACHE_STORE": str(tmp_path / "store"), "GDAL_NUM_THREADS": "4"}
    configure(**settings)
    requests = itertools.count()
    with FaultyServer(files) as server:
        remote = f"{server.url}/{name}"
        with listening():
            if not (dataset := gdal.Open(remote)):
                assert name == "classic.nc"
                pytest.skip("the netCDF driver needs userfaultfd for remote files")
            server.refusal = lambda handler: 503 if handler.command == "GET" and next(requests) in refused else None
            dataset.ReadRaster()
            dataset = None
        assert next(requests) > refused[0]
        server.refusal = lambda _handler: None
        gdal.VSICurlClearCache()
        seen = [digest(cached(remote).ReadRaster()), *digests_in_a_new_process(remote, **settings)]
    assert seen == [true_pixels(files, f"@/{name}")] * 2


@pytest.mark.parametrize("threads", ["1", "8"])
def test_zarr_chunks_that_were_refused_come_back_on_the_same_handle(files, configure, opener, threads):
    """The driver takes them for absent until GDAL is told to forget that. It keeps the last one that it has read."""
    configure(RCACHE_THREADS=threads)
    name, first_chunk = READS["Zarr"][0], (0, 0, 200, 200)
    with FaultyServer(files) as server, listening() as messages:
        dataset = opener(name.replace("@", server.url))
        dataset.ReadRaster(*first_chunk)
        server.refusal = lambda _handler: 503
        during = dataset.ReadAsArray(0, 0, 768, 400)
        assert digest(during[:200, :200].tobytes()) == true_pixels(files, name, *first_chunk)
        assert not during[200:].any()
        server.refusal = lambda _handler: None
        gdal.VSICurlClearCache()
        assert digest(dataset.ReadRaster()) == true_pixels(files, name)
    assert messages == []


@pytest.mark.parametrize("prefix", ["", "RCACHE:"])
def test_what_the_webp_driver_makes_of_a_failed_download_is_not_kept(tmp_path, files, configure, prefix):
    """It decodes whatever its buffer holds, without a word."""
    configure(RCACHE_STORE=str(tmp_path / "store"))
    with FaultyServer(files) as server:
        remote = f"{server.url}/a.webp"
        with listening():
            dataset = gdal.Open(prefix + remote)
            server.fault = "error"
            dataset.ReadRaster()
        server.fault = None
        gdal.VSICurlClearCache()
        seen = [digest(cached(remote).ReadRaster()) for _ in range(2)]
        assert how(cached(remote)).shared == "YES"
    assert seen == [true_pixels(files, "@/a.webp")] * 2


def test_a_jpeg_whose_download_fails_says_so_before_any_invented_pixel(files, opener):
    """libjpeg says so once, and then makes up the rest. Meanwhile no other handle can be opened."""
    with FaultyServer(files) as server, listening() as messages:
        dataset = opener(f"{server.url}/a.jpg")
        dataset.ReadRaster(0, 0, 768, 1)
        gdal.VSICurlClearCache()
        server.refusal = lambda _handler: 503
        assert not messages
        dataset.ReadRaster(0, 700, 768, 10)
    assert "Premature end" in str(messages)


@pytest.mark.parametrize(
    ("kind", "workers"), [("HDF5", 1), ("HDF5", 4), ("HDF5", 8), ("HDF5", 100), ("COG", 1), ("COG", 4), ("Zarr", 4)]
)
def test_a_keep_alive_server_is_not_starved_and_gets_its_connections_back(files, kind, workers):
    name, window = READS[kind]
    allowed = None
    for opener in (stock, cached):
        with PooledServer(files, workers) as server:
            seen = digest(opener(name.replace("@", server.url)).ReadRaster(*window))
            assert (seen, server.starved) == (true_pixels(files, name, *window), False), opener.__name__
            allowed = server.connections() if allowed is None else allowed
            assert server.connections() <= allowed
            gdal.VSICurlClearCache()
