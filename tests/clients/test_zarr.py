"""Zarr chunks that the plugin decodes itself. The files are put together here, so that no library need write them."""

import json
import struct
import zlib

import numpy as np
import pytest
from osgeo import gdal

from support import (
    GDAL_VERSION,
    OF_INTERNAL,
    cached,
    counting,
    how,
    listening,
    noise,
    pixels,
    settle,
    stock,
    write_tiff,
)

VALUES = noise((20, 30), "float32")
CHUNK, CHUNKS = (8, 16), 6


def write_with_gdal(path, *options):
    source = gdal.GetDriverByName("MEM").Create("", 30, 20, 1, gdal.GDT_Float32)
    source.WriteArray(VALUES)
    source.GetRasterBand(1).SetNoDataValue(-7)
    gdal.GetDriverByName("Zarr").CreateCopy(str(path), source, options=["BLOCKSIZE=8,16", *options])
    settle()
    return path


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    settle()


def crc32c(data):
    total = 0xFFFFFFFF
    for byte in data:
        total ^= byte
        for _ in range(8):
            total = total >> 1 ^ (total & 1) * 0x82F63B78
    return struct.pack("<I", total ^ 0xFFFFFFFF)


@pytest.mark.parametrize("codec", ["ZLIB", "GZIP", "ZSTD", "BLOSC", "LZ4"])
@pytest.mark.parametrize("version", ["ZARR_V2", "ZARR_V3"])
def test_each_codec_and_an_absent_chunk(tmp_path, codec, version):
    if version == "ZARR_V3" and (GDAL_VERSION < (3, 12) or codec in ("ZLIB", "LZ4")):
        pytest.skip("this GDAL writes no such array")
    path = write_with_gdal(tmp_path / "a.zarr", f"COMPRESS={codec}", f"FORMAT={version}")
    (path / "a" / ("1.1" if version == "ZARR_V2" else "c/1/1")).unlink()
    expected = VALUES.copy()
    expected[8:16, 16:] = -7
    with counting() as counts:
        assert pixels(cached(path)) == pixels(cached(path)) == expected.tobytes()
    assert (how(cached(path)).read_method, counts.loads) == ("DIRECT", CHUNKS)


@pytest.mark.parametrize("option", ["CHUNK_MEMORY_LAYOUT=F", "FILTER=DELTA", "COMPRESS=LZMA"])
def test_what_only_the_driver_decodes_is_cached_too(tmp_path, option):
    path = write_with_gdal(tmp_path / "a.zarr", option, "COMPRESS=ZLIB")
    with counting() as counts:
        assert pixels(cached(path)) == pixels(cached(path)) == pixels(stock(path))
    assert (how(cached(path)).read_method, counts.loads) == ("SOURCE_DRIVER", CHUNKS)


@pytest.mark.parametrize("change", [{"dtype": ">f4"}, {"order": "F"}, {"fill_value": 3}, {"dimension_separator": "/"}])
def test_consolidated_metadata_wins_as_it_does_in_gdal(tmp_path, change):
    path = write_with_gdal(tmp_path / "a.zarr", "COMPRESS=ZLIB")
    (path / "a" / "1.1").unlink()
    edit_json(path / "a" / ".zarray", **change)
    assert pixels(cached(path)) == pixels(stock(path))
    assert pixels(cached(path, USE_ZMETADATA="NO")) == pixels(stock(path, USE_ZMETADATA="NO"))


@pytest.mark.parametrize("codec", ["ZLIB", "GZIP", "ZSTD", "BLOSC", "LZ4"])
@pytest.mark.parametrize("size", [0, 3, 40])
def test_a_cut_chunk_gives_stocks_error(tmp_path, codec, size):
    path = write_with_gdal(tmp_path / "a.zarr", f"COMPRESS={codec}")
    (chunk := path / "a" / "0.1").write_bytes(chunk.read_bytes()[:size])
    outcomes = []
    for opener in (cached, stock):
        with listening() as messages:
            outcomes.append((opener(path).ReadRaster(), messages))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][1]


@pytest.mark.skipif(GDAL_VERSION < (3, 13), reason="GDAL opens no sharded array")
@pytest.mark.parametrize(("location", "endian"), [("start", "little"), ("end", "little"), ("end", "big")])
def test_shards(tmp_path, location, endian):
    (path := tmp_path / "a.zarr" / "c" / "0").mkdir(parents=True)
    order = {"little": "<", "big": ">"}[endian]
    codecs = [{"name": "bytes", "configuration": {"endian": endian}}, {"name": "crc32c"}]
    shards = {"chunk_shape": CHUNK, "codecs": codecs, "index_codecs": codecs, "index_location": location}
    description = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": VALUES.shape,
        "data_type": "float32",
        "fill_value": -7,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [24, 32]}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": [{"name": "sharding_indexed", "configuration": shards}],
    }
    (tmp_path / "a.zarr" / "zarr.json").write_text(json.dumps(description))
    padded, body, index = np.pad(VALUES, ((0, 4), (0, 2))).astype(order + "f4"), b"", b""
    for row, column in np.ndindex(3, 2):
        data = padded[8 * row :, 16 * column :][:8, :16].tobytes()
        entry = len(body) + (16 * CHUNKS + 4) * (location == "start"), len(data) + 4
        index += struct.pack(order + "qq", *((-1, -1) if (row, column) == (1, 1) else entry))
        body += data + crc32c(data)
    index += crc32c(index)
    (path / "0").write_bytes(index + body if location == "start" else body + index)
    expected = VALUES.copy()
    expected[8:16, 16:] = -7
    dataset = cached(tmp_path / "a.zarr")
    assert pixels(dataset) == pixels(stock(tmp_path / "a.zarr")) == expected.tobytes()
    assert how(dataset).read_method == "DIRECT"


def test_a_read_does_not_settle_which_mask_file_there_is(tmp_path):
    def flags(opener):
        path = write_with_gdal(tmp_path / f"{opener.__name__}.zarr", "COMPRESS=ZLIB")
        dataset = opener(path)
        pixels(dataset)
        mask = write_tiff(tmp_path / f"{path.name}.msk", np.zeros(VALUES.shape, "u1"))
        gdal.Open(str(mask), gdal.GA_Update).SetMetadataItem("INTERNAL_MASK_FLAGS_1", str(gdal.GMF_PER_DATASET))
        return dataset.GetRasterBand(1).GetMaskFlags()

    assert flags(cached) == flags(stock)


def test_advice_fails_for_a_filter_that_the_driver_cannot_undo(tmp_path):
    """With a second chunk, the driver can wait for ever for a thread that has seen the failure."""
    description = {
        "zarr_format": 2,
        "shape": [4, 8],
        "chunks": [4, 8],
        "dtype": "<c8",
        "order": "C",
        "fill_value": None,
    }
    description |= {"compressor": {"id": "zlib"}, "filters": [{"id": "delta", "dtype": "<c8"}]}
    (folder := tmp_path / "a.zarr").mkdir()
    (folder / ".zarray").write_text(json.dumps(description))
    (folder / "0.0").write_bytes(zlib.compress(bytes(4 * 8 * 8)))
    settle()

    def advised(flags):
        array = gdal.OpenEx(str(folder), gdal.OF_MULTIDIM_RASTER | flags).GetRootGroup().OpenMDArray("a")
        with listening():
            return array.AdviseRead(options=["NUM_THREADS=2"])

    assert advised(0) == advised(OF_INTERNAL) == gdal.CE_Failure


def test_advice_that_has_been_taken_is_not_repeated_to_the_driver_for_a_damaged_chunk(tmp_path, capfd):
    """Its threads would print the failure, and it can then wait for them for ever."""
    path = write_with_gdal(tmp_path / "a.zarr", "COMPRESS=ZLIB", "FORMAT=ZARR_V2")
    (path / "a" / "2.1").write_bytes(b"damaged")
    settle()
    array = gdal.OpenEx(f"RCACHE:{path}", gdal.OF_MULTIDIM_RASTER).GetRootGroup().OpenMDArray("a")
    with listening() as messages:
        assert array.AdviseRead(options=["NUM_THREADS=2"]) == gdal.CE_None
        assert array.Read() is None
    assert ("2.1" in str(messages), capfd.readouterr().err) == (True, "")
