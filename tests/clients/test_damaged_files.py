"""Odd and damaged files give stock GDAL's pixels and its list of messages, no more and no fewer."""

import struct
import zlib

import h5py
import numpy as np
import pytest
from osgeo import gdal

import rcache
from make_samples import scene
from support import OF_INTERNAL, SANITIZED, cached, configured, digest, listening, noise, settle, stock, write_tiff

PROGRAMS = {
    "whole": lambda dataset: [dataset.ReadRaster()],
    "bottom": lambda dataset: [dataset.ReadRaster(0, 500, 600, 50)],
    "top": lambda dataset: [dataset.ReadRaster(5, 5, 20, 20)],
    "thumbnail": lambda dataset: [dataset.ReadRaster(buf_xsize=70, buf_ysize=70)],
    "downwards": lambda dataset: [dataset.GetRasterBand(1).ReadRaster(0, top, 600, 200) for top in (0, 200, 400)],
    "again": lambda dataset: [dataset.ReadRaster(0, top, 600, 100) for top in (500, 0, 500)],
}


def outcome(opener, path, program):
    with listening() as messages:
        return [digest(data) for data in program(opener(path))], messages


def cut_in_half(data):
    return data[: len(data) // 2]


def with_an_early_end_marker(data):
    middle = len(data) // 2
    return data[:middle] + b"\xff\xd9" + data[middle + 2 :]


def with_stray_bytes_before_a_marker(data):
    place = data.index(b"\xff\xda")
    return data[:place] + b"abc" + data[place:]


def with_a_wrong_checksum(data):
    kind = data.index(b"IDAT")
    place = kind + 4 + int.from_bytes(data[kind - 4 : kind], "big")
    return data[:place] + bytes([data[place] ^ 0xFF]) + data[place + 1 :]


@pytest.mark.parametrize(
    ("name", "options", "damage", "complaint"),
    [
        ("a.webp", "-of WEBP", cut_in_half, "WebPDecode"),
        ("a.png", "", cut_in_half, "libpng"),
        ("a.png", "-b 1", with_a_wrong_checksum, "CRC error"),
        ("a.jpg", "", cut_in_half, "Premature end"),
        ("a.jpg", "", with_an_early_end_marker, "Corrupt JPEG data"),
        ("a.jpg", "", with_stray_bytes_before_a_marker, "extraneous bytes"),
        ("a.tif", "-co COMPRESS=DEFLATE -co TILED=YES", cut_in_half, "TIFFReadEncodedTile"),
        ("a.tif", "-co COMPRESS=JPEG -co TILED=YES", with_an_early_end_marker, "Corrupt JPEG data"),
    ],
)
def test_a_damaged_image(tmp_path, capfd, name, options, damage, complaint):
    gdal.Translate(str(path := tmp_path / name), scene(600, 600, 3, gdal.GDT_Byte), options=options)
    path.write_bytes(damage(path.read_bytes()))
    settle()
    expected = {label: outcome(stock, path, program) for label, program in PROGRAMS.items()}
    assert complaint in str(expected)
    printed = capfd.readouterr().err
    for label, program in PROGRAMS.items():  # each on an empty cache
        rcache.clear()
        assert outcome(cached, path, program) == expected[label], label
    assert capfd.readouterr().err == printed
    for label, program in PROGRAMS.items():  # and after the others
        assert outcome(cached, path, program) == expected[label], label


def zarr_with_a_damaged_chunk(folder, chunk):
    options = "-of Zarr -b 1 -co COMPRESS=ZLIB -co BLOCKSIZE=50,50"
    gdal.Translate(str(path := folder / "a.zarr"), scene(200, 200), options=options)
    (path / "a" / chunk).write_bytes(b"not deflate at all")
    settle()
    return path


def test_a_scan_that_meets_damage_leaves_the_driver_as_stock_gdal_would(tmp_path, configure):
    """The Zarr driver names the cause only if it has read another chunk since the damaged one."""
    configure(GDAL_PAM_ENABLED="NO")
    path = zarr_with_a_damaged_chunk(tmp_path, "2.1")

    def said(opener):
        with listening() as messages:
            dataset = opener(path)
            dataset.GetRasterBand(1).ComputeRasterMinMax(False)
            dataset.GetRasterBand(1).GetHistogram(approx_ok=False)
        return messages

    assert said(cached) == said(stock) != []


@pytest.mark.parametrize("mode", ["rb", "ab"])
def test_a_damaged_image_saves_the_histogram_that_stock_gdal_saves(tmp_path, mode):
    def saved(opener):
        path = tmp_path / f"{opener.__name__}.tif"
        gdal.Translate(str(path), scene(600, 600, 3, gdal.GDT_Byte), options="-co COMPRESS=JPEG -co TILED=YES")
        path.write_bytes(with_an_early_end_marker(path.read_bytes()))
        settle()
        # A file with a writer is not shared, so that its handle's own source meets the damage.
        with listening(), path.open(mode):
            dataset = opener(path)
            dataset.ReadRaster()
            dataset.GetRasterBand(1).GetHistogram(0, 256, 4, approx_ok=True)
            dataset.GetRasterBand(2).ComputeStatistics(False)
            dataset = None
        return path.with_suffix(".tif.aux.xml").read_text()

    assert saved(cached) == saved(stock)


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({"compression": "gzip"}, b"not deflate at all"),
        ({"compression": "gzip"}, zlib.compress(bytes(range(100)))[:-9]),
        ({"compression": "gzip"}, zlib.compress(bytes(range(101)))),
        ({"compression": "gzip"}, zlib.compress(bytes([5]) * 10**6)),
        ({"compression": "gzip"}, zlib.compress(bytes(range(100))) + b"more"),
        ({"fletcher32": True}, bytes(range(104))),
    ],
    ids=["garbage", "cut", "a byte too long", "far too long", "trailing bytes", "checksum"],
)
def test_a_damaged_hdf5_chunk(tmp_path, options, stored):
    values = noise((20, 20))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=values, chunks=(10, 10), **options).id.write_direct_chunk((10, 0), stored)
    settle()

    def program(dataset):
        return [
            dataset.ReadRaster(),
            dataset.GetRasterBand(1).ReadRaster(0, 10, 5, 5),
            dataset.ReadRaster(10, 0, 10, 20),
        ]

    expected = outcome(stock, path, program)
    assert expected[0][2] == digest(values[:, 10:].tobytes())
    assert [outcome(cached, path, program) for _ in range(2)] == [expected] * 2


@pytest.mark.skipif(SANITIZED, reason="libhdf5 reads past the end of such a chunk")
@pytest.mark.parametrize(
    ("options", "stored"),
    [({"compression": "gzip"}, zlib.compress(bytes(50))), ({"shuffle": True}, bytes(7))],
    ids=["deflate", "shuffle"],
)
def test_an_hdf5_chunk_that_is_too_short(tmp_path, options, stored):
    """libhdf5 makes up the rest from whatever its memory holds, so only the stored bytes can be compared."""
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", (20, 20), "u1", chunks=(10, 10), **options).id.write_direct_chunk((10, 0), stored)

    def program(dataset):
        return [dataset.ReadRaster(0, 10, 7, 1)]

    assert outcome(cached, path, program) == outcome(stock, path, program)


def set_height(path, rows):
    data = path.read_bytes()
    order = "<" if data.startswith(b"II") else ">"
    entry = struct.Struct(f"{order}HHIH")  # tag, type, count and value
    path.write_bytes(data.replace(entry.pack(257, 3, 1, 512), entry.pack(257, 3, 1, rows)))


@pytest.mark.parametrize("endianness", ["LITTLE", "BIG"])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint8", "COMPRESS=DEFLATE"),
        ("uint16", "COMPRESS=DEFLATE PREDICTOR=2"),
        ("float32", "COMPRESS=DEFLATE PREDICTOR=3"),
        ("uint16", "COMPRESS=ZSTD"),
        ("uint16", "COMPRESS=LZW"),
        ("uint8", "COMPRESS=PACKBITS"),
    ],
)
def test_a_last_strip_that_holds_more_rows_than_the_image(tmp_path, configure, dtype, options, endianness):
    """A decoder may stop short of the image's end. What it leaves unwritten must not show the file read before."""
    configure(RCACHE_THREADS="1")
    layout = [*options.split(), "BLOCKYSIZE=256", f"ENDIANNESS={endianness}"]
    other = write_tiff(tmp_path / "other.tif", (noise((512, 1000)) / 0.7).astype(dtype), *layout)
    path = write_tiff(tmp_path / "padded.tif", np.full((512, 1000), 7, dtype), *layout)
    set_height(path, 300)
    assert stock(path).RasterYSize == 300

    def program(dataset):
        return [dataset.ReadRaster(0, 256, 1000, 44), dataset.ReadRaster()]

    cached(other).ReadRaster(0, 0, 1000, 256)
    assert outcome(cached, path, program) == outcome(stock, path, program)


@pytest.mark.parametrize(("data_type", "nodata"), [(gdal.GDT_UInt64, 2**64 - 1), (gdal.GDT_Int64, 1 - 2**63)])
def test_a_sparse_tiff_with_a_64_bit_nodata_value_gives_no_warning(tmp_path, data_type, nodata):
    options = ["COMPRESS=DEFLATE", "TILED=YES", "SPARSE_OK=YES"]
    dataset = gdal.GetDriverByName("GTiff").Create(path := str(tmp_path / "a.tif"), 600, 600, 1, data_type, options)
    dataset.GetRasterBand(1).SetNoDataValue(nodata)
    dataset = None
    seen, messages = outcome(cached, path, PROGRAMS["whole"])
    assert (seen, messages) == outcome(stock, path, PROGRAMS["whole"])
    assert not messages


def test_spare_handles_do_not_repeat_a_complaint_about_georeferencing(tmp_path, capfd, configure):
    configure(RCACHE_THREADS="4")
    options = "-co GMLJP2=NO -co BLOCKXSIZE=128 -co BLOCKYSIZE=128"
    gdal.Translate(str(path := tmp_path / "a.jp2"), scene(600, 600), options=options)
    raster_type = struct.pack("<4H", 1025, 0, 1, 1)  # a GeoTIFF key, the tag that holds it, its count and value
    path.write_bytes(path.read_bytes().replace(raster_type, struct.pack("<4H", 1025, 4, 1, 1)))
    settle()
    expected = outcome(stock, path, PROGRAMS["whole"]), capfd.readouterr().err
    assert "Key 1025" in str(expected)
    assert (outcome(cached, path, PROGRAMS["whole"]), capfd.readouterr().err) == expected


def test_a_warning_from_before_the_damage_is_heard_as_often_as_from_stock_gdal(tmp_path, configure):
    """GDAL resamples complex values with its warper, which warns of a mask beside a nodata value."""
    configure(GDAL_TIFF_INTERNAL_MASK="YES")
    path = write_tiff(tmp_path / "a.tif", noise((512, 64), "float32"), "COMPRESS=DEFLATE")
    options = "-ot CFloat32 -a_nodata 7 -mask 1 -co COMPRESS=DEFLATE -co BLOCKYSIZE=256"
    gdal.Translate(str(padded := tmp_path / "padded.tif"), str(path), options=options)
    set_height(padded, 300)
    settle()

    def program(dataset):
        return [dataset.ReadRaster(buf_xsize=20, buf_ysize=200, resample_alg=gdal.GRIORA_Average)]

    assert outcome(cached, padded, program) == outcome(stock, padded, program)


def test_an_array_stays_with_a_driver_that_has_failed_on_it(tmp_path):
    """The Zarr driver serves complex buffers. It names the cause again only if it has read another chunk since."""
    path = zarr_with_a_damaged_chunk(tmp_path, "0.0")

    def said(flags):
        with listening() as messages:
            array = gdal.OpenEx(str(path), gdal.OF_MULTIDIM_RASTER | flags).GetRootGroup().OpenMDArray("a")
            array.Read(buffer_datatype=gdal.ExtendedDataType.Create(gdal.GDT_CFloat32))
            array.Read([100, 100], [9, 9])
            array.Read()
        return messages

    assert said(0) == said(OF_INTERNAL) != []


def test_a_damaged_image_that_is_opened_without_its_overviews_uses_none(tmp_path):
    options = "-of COG -co COMPRESS=JPEG -co BLOCKSIZE=128 -co RESAMPLING=AVERAGE"
    gdal.Translate(str(path := tmp_path / "a.tif"), scene(600, 600, 3, gdal.GDT_Byte), options=options)
    path.write_bytes(with_an_early_end_marker(path.read_bytes()))

    def program(dataset):
        return [dataset.ReadRaster(), dataset.ReadRaster(buf_xsize=70, buf_ysize=70)]

    def without_overviews(flags):
        return lambda name: gdal.OpenEx(str(name), gdal.OF_RASTER | flags, open_options=["OVERVIEW_LEVEL=NONE"])

    with path.open("ab"):  # so that the handle's own source meets the damage, and a stand-in takes over
        assert outcome(without_overviews(0), path, program) == outcome(without_overviews(OF_INTERNAL), path, program)


def test_a_cause_that_the_driver_names_once_is_not_repeated_after_overviews_are_built(tmp_path):
    def said(opener):
        path = tmp_path / "a.webp"
        gdal.Translate(str(path), scene(600, 600, 3, gdal.GDT_Byte), options="-of WEBP")
        path.write_bytes(cut_in_half(path.read_bytes()))
        settle()
        with listening() as messages:
            dataset = opener(path)
            dataset.ReadRaster()
            dataset.BuildOverviews("NEAREST", [2])
            dataset.ReadRaster()
            dataset = None
        path.with_suffix(".webp.ovr").unlink(missing_ok=True)
        return messages

    assert said(cached) == said(stock) != []


def test_a_warning_is_heard_once_where_no_stand_in_can_be_opened(tmp_path):
    options = "-co COMPRESS=JPEG -co TILED=YES"
    gdal.Translate(str(path := tmp_path / "a.tif"), scene(600, 600, 3, gdal.GDT_Byte), options=options)
    path.write_bytes(with_an_early_end_marker(path.read_bytes()))

    def program(dataset):
        first = dataset.ReadRaster(0, 0, 9, 9)
        moved = path.rename(tmp_path / "moved.tif")
        whole = dataset.ReadRaster()
        moved.rename(path)
        return [first, whole]

    with path.open("ab"):  # so that the handle's own source meets the damage
        expected = outcome(stock, path, program)
        assert outcome(cached, path, program) == expected
    assert "Corrupt JPEG data" in str(expected)


def test_a_stand_in_opens_although_an_option_has_been_set_since(tmp_path):
    """Without one, the program would hear of a strip that only the plugin has read, as part of a group."""
    options = "-co COMPRESS=JPEG -co BLOCKYSIZE=16"
    gdal.Translate(str(path := tmp_path / "a.tif"), scene(512, 64, 1, gdal.GDT_Byte), options=options)
    set_height(path, 500)

    def program(dataset):
        with configured(GDAL_ENABLE_TIFF_SPLIT="NO"):
            return [dataset.ReadRaster(0, 0, 64, 400)]

    assert outcome(stock, path, lambda dataset: [dataset.ReadRaster()])[1] != []
    with path.open("ab"):
        assert outcome(cached, path, program) == outcome(stock, path, program)


def test_a_block_whose_error_is_ignored_is_not_read_again_under_forced_caching(tmp_path, configure):
    configure(GDAL_FORCE_CACHING="YES", GTIFF_IGNORE_READ_ERRORS="YES")
    path = write_tiff(tmp_path / "a.tif", noise((600, 600)), "COMPRESS=LERC", "TILED=YES")
    path.write_bytes(cut_in_half(path.read_bytes()))
    settle()

    def program(dataset):
        return [dataset.GetRasterBand(1).ReadRaster(590, 590, 9, 9) for _ in range(2)]

    assert outcome(cached, path, program) == outcome(stock, path, program)
