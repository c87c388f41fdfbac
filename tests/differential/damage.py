"""Ways to spoil a file. Each edits its bytes and says what it did, or gives None if it does not apply."""

import re
import struct
import zlib


def truncate(dice, data):
    size = int(len(data) * dice.pick(dice.uniform(0.3, 1), 0.99))
    del data[size:]
    return f"cut to {size} bytes"


def flip(dice, data):
    place = int(len(data) * dice.uniform(0.1, 1))
    data[place] ^= 1 << dice.randrange(8)
    return f"a bit of byte {place} flipped"


def deflate_with_a_break(data, place):
    """libtiff leaves out a run that would cross the end of its block, and stock GDAL shows stale memory for it."""
    deflater = zlib.compressobj()
    parts = deflater.compress(data[:place]), deflater.flush(zlib.Z_FULL_FLUSH), deflater.compress(data[place:])
    return b"".join(parts) + deflater.flush()


def resize_chunk(dice, data):
    """Puts a zlib stream that inflates to another length in the place of one."""
    starts = [match.start() for match in re.finditer(rb"\x78[\x01\x5e\x9c\xda]", data)]
    for start in dice.sample(starts, len(starts)):
        inflater = zlib.decompressobj()
        try:
            length = len(inflater.decompress(data[start:]))
        except zlib.error:
            continue
        # libhdf5 reads past the end of a chunk that is too short.
        wrong = dice.pick(length + 1, length * 2, *([] if b"\x89HDF" in data[:1024] else [length // 2]))
        stream = deflate_with_a_break((b"\x11\x22\x33" * wrong)[:wrong], length)
        room = len(data) - start - len(inflater.unused_data)
        if inflater.eof and len(stream) <= room:
            data[start : start + (room if room == len(data) else len(stream))] = stream
            return f"the chunk at {start} inflates to {wrong} bytes for {length}"
    return None


def pad_last_strip(dice, data):
    """Lowers a TIFF's height, so that its last strip holds more rows than the image."""
    order = {b"II*\0": "<", b"MM\0*": ">"}.get(bytes(data[:4]))
    if order is None:
        return None
    (directory,) = struct.unpack_from(order + "I", data, 4)
    (count,) = struct.unpack_from(order + "H", data, directory)
    for entry in range(directory + 2, directory + 2 + 12 * count, 12):
        tag, kind, _, height = struct.unpack_from(order + "HHIH", data, entry)
        if (tag, kind) == (257, 3) and height > 8:
            height -= dice.randint(1, 7)
            struct.pack_into(order + "H", data, entry + 8, height)
            return f"height lowered to {height}"
    return None


def spoil_png_checksum(dice, data):
    if not data.startswith(b"\x89PNG"):
        return None
    start = dice.choice([match.start() for match in re.finditer(b"IDAT", data)])
    data[start + 4 + int.from_bytes(data[start - 4 : start], "big")] ^= 1
    return f"a wrong checksum for the data at {start}"


def zarr_chunks(path):
    """Those of the pixels, which the writers name v or a."""
    return sorted(file for file in path.glob("[va]/**/[c0-9]*") if file.is_file())


def spoil(dice, path):
    if path.is_dir():
        if not zarr_chunks(path):
            return None
        path = dice.choice(zarr_chunks(path))
    data = bytearray(path.read_bytes())
    ways = [truncate, flip, resize_chunk, pad_last_strip, spoil_png_checksum]
    done = next(filter(None, (way(dice, data) for way in dice.sample(ways, len(ways)))))
    path.write_bytes(data)
    return f"{path.name}: {done}"
