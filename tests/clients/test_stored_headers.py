"""With a store, a new process opens a known file from the header that another has left."""

import pytest
from osgeo import gdal, osr

import rcache
from kept_headers import FORMATS, is_lazy, told, write
from make_samples import scene
from servers import FaultyServer
from support import CUBE, GDAL_VERSION, aged, cached, configured, counting, how, listening, pixels, run, settle, stock

TELL = """
import sys, zlib, rcache
from osgeo import gdal
dataset = gdal.Open(sys.argv[1])
band = dataset.GetRasterBand(1)
print(dataset.GetGeoTransform(), dataset.GetProjection(), band.GetNoDataValue(), band.GetMetadata())
print(zlib.crc32(band.ReadRaster()))
print(dataset.GetMetadataItem("SOURCE_IS_OPEN", "RCACHE"))
"""


@pytest.fixture(autouse=True)
def store(tmp_path_factory, configure):
    configure(RCACHE_STORE=str(folder := tmp_path_factory.mktemp("store")))
    return folder / "rcache" / "entries"


def record(path):
    told(dataset := cached(path))
    how(dataset)
    return path


def as_in_a_new_process(name):
    rcache.clear()
    gdal.VSICurlClearCache()
    return cached(name)


@pytest.fixture
def grib(tmp_path):
    """A server with a file of 40 messages, of 240 KB each."""
    with configured(GDAL_PAM_ENABLED="NO"):
        gdal.Translate(
            str(tmp_path / "one"), scene(200, 300), options="-of GRIB -b 1 -co DATA_ENCODING=IEEE_FLOATING_POINT"
        )
    message = (tmp_path / "one").read_bytes()
    (tmp_path / "a.grb2").write_bytes(message * 40)
    aged(tmp_path / "a.grb2")
    with FaultyServer(tmp_path) as server:
        server.name = f"{server.url}/a.grb2"
        server.index = "".join(f"{n + 1}:{n * len(message)}:d=2020010100:TMP:level {n}:anl:\n" for n in range(40))
        yield server


def crs_of(dataset):
    crs = dataset.GetSpatialRef()
    return crs and (crs.ExportToPROJJSON(), crs.ExportToWkt(), crs.GetDataAxisToSRSAxisMapping())


def bands_of(dataset):
    bands = map(dataset.GetRasterBand, range(1, dataset.RasterCount + 1))
    return [(band.GetDescription(), band.GetNoDataValue(), band.GetMetadata(), band.GetMaskFlags()) for band in bands]


def test_a_warning_that_gdal_gives_once_is_heard_by_each_process(tmp_path, store):
    gdal.Translate(str(path := tmp_path / "a.jp2"), scene(50, 50, 1, gdal.GDT_Byte), options="-a_srs EPSG:4326")
    path.write_bytes(path.read_bytes().replace((4326).to_bytes(2, "little"), (4334).to_bytes(2, "little"), 1))
    settle()
    program = f"from osgeo import gdal; gdal.UseExceptions(); [gdal.Open('{path}').GetSpatialRef() for _ in range(3)]"
    said = [run("-c", program, RCACHE_STORE=str(store.parents[1])).stderr for _ in range(2)]
    assert said == [run("-c", program, plugin=False).stderr] * 2
    assert GDAL_VERSION < (3, 12) or "deprecated" in said[0]


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_header_tells_the_same(tmp_path, name):
    path = record(write(tmp_path, name))
    dataset = as_in_a_new_process(path)
    assert told(dataset) == told(stock(path))
    assert crs_of(dataset) == crs_of(stock(path))
    assert is_lazy(dataset)


def test_a_new_process_reads_a_netcdf_cube_without_opening_its_source(store):
    setting = {"RCACHE_STORE": str(store.parents[1])}
    theirs, first, second = (
        run("-c", TELL, CUBE, plugin=plugin, **setting).stdout.splitlines() for plugin in (0, 1, 1)
    )
    assert theirs[:2] == first[:2] == second[:2]
    assert (first[2], second[2]) == ("YES", "NO")


def test_a_crs_keeps_its_epoch(tmp_path):
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(9000)
    crs.SetCoordinateEpoch(2021.25)
    image = scene(20, 30)
    image.SetSpatialRef(crs)
    gdal.Translate(str(path := tmp_path / "a.tif"), image)
    settle()
    record(path)
    dataset = as_in_a_new_process(path)
    assert dataset.GetSpatialRef().GetCoordinateEpoch() == 2021.25
    assert is_lazy(dataset)


@pytest.mark.parametrize("harm", [lambda data: data[:40], lambda data: data.replace(b"PNG", b"GIF"), lambda _: b""])
def test_a_damaged_header_is_a_miss(tmp_path, store, harm):
    path = record(write(tmp_path, "a.png"))
    (entry,) = store.iterdir()
    entry.write_bytes(harm(entry.read_bytes()))
    dataset = as_in_a_new_process(path)
    assert how(dataset).source_is_open == "YES"
    assert told(dataset) == told(stock(path))


def test_a_changed_file_has_another_header(tmp_path):
    path = record(write(tmp_path, "a.png"))
    write(tmp_path, "a.png", rows=90)
    assert as_in_a_new_process(path).RasterYSize == 90


def test_a_signed_name_is_not_stored(tmp_path, store, configure):
    configure(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
    aged(write(tmp_path, "a.tif"))
    with FaultyServer(tmp_path) as server:
        dataset = cached(f"{server.url}/a.tif?signature=secret")
        told(dataset)
        pixels(dataset)
        del dataset
    assert list(store.iterdir())
    assert not any(b"secret" in entry.read_bytes() for entry in store.iterdir())


@pytest.mark.parametrize("has_index", [False, True])
def test_a_known_remote_grib_file_is_opened_without_its_messages(grib, has_index):
    if has_index:
        (index := grib.folder / "a.grb2.idx").write_text(grib.index)
        aged(index)
    expected = bands_of(stock(grib.name)), stock(grib.name).ReadRaster(band_list=[7])
    dataset = as_in_a_new_process(grib.name)
    assert (bands_of(dataset), dataset.GetRasterBand(7).ReadRaster()) == expected
    del dataset
    grib.requests.clear()
    with counting() as counts:
        dataset = as_in_a_new_process(grib.name)
        assert (bands_of(dataset), dataset.GetRasterBand(7).ReadRaster()) == expected
    assert counts.loads == 0
    assert [span for _, path, span in grib.requests if span and path.endswith(".grb2")] == ["bytes=0-16383"]
    assert dataset.GetRasterBand(9).ReadRaster() == expected[1]


@pytest.mark.parametrize("sidecar", ["idx", "aux.xml"])
def test_a_sidecar_that_appears_beside_a_remote_grib_file_shows(grib, sidecar):
    before = bands_of(cached(grib.name))
    xml = '<PAMDataset><PAMRasterBand band="2"><Metadata><MDI key="A">b</MDI></Metadata></PAMRasterBand></PAMDataset>'
    (grib.folder / f"a.grb2.{sidecar}").write_text(grib.index if sidecar == "idx" else xml)
    assert before != bands_of(as_in_a_new_process(grib.name)) == bands_of(stock(grib.name))


@pytest.mark.parametrize("request_number", [3, 20, 45, 50])
def test_a_download_that_fails_in_silence_leaves_no_grib_header(grib, request_number):
    expected = bands_of(stock(grib.name))

    def outage(handler):
        return (
            503
            if sum(bool(span) for _, _, span in grib.requests) >= request_number and "Range" in handler.headers
            else None
        )

    grib.requests.clear()
    grib.refusal = outage
    with listening():
        rcache.clear()
        gdal.VSICurlClearCache()
        if dataset := gdal.Open(grib.name):
            bands_of(dataset)
        del dataset
    grib.refusal = lambda _handler: None
    assert bands_of(as_in_a_new_process(grib.name)) == expected


def test_the_messages_of_an_indexed_grib_file_are_fetched_together(grib, configure):
    configure(RCACHE_THREADS="4")
    (grib.folder / "a.grb2.idx").write_text(grib.index)
    expected = bands_of(stock(grib.name))
    requests_of_stock = len(grib.requests)
    grib.requests.clear()
    assert bands_of(as_in_a_new_process(grib.name)) == expected
    assert len(grib.requests) < requests_of_stock + 2


def test_a_refused_index_is_reported_as_the_driver_reports_it(grib):
    grib.refusal = lambda handler: 403 if handler.path.endswith(".idx") else None

    def said(opener):
        gdal.VSICurlClearCache()
        with listening() as messages:
            opener(grib.name)
        return messages

    assert said(cached) == said(as_in_a_new_process) == said(stock) != []
