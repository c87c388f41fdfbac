"""Random choices, and the pixels that the writers write."""

import random

import numpy as np


class Dice(random.Random):
    def pick(self, *choices):
        return self.choice(choices)

    def chance(self, probability):
        return self.random() < probability

    def some(self, probability, table):
        """Gives each key of `table` with that probability, with one of its values."""
        return {key: self.choice(values) for key, values in table.items() if self.chance(probability)}


class Plan(Dice):
    """The choices for one file. Its versions share all of them, and differ only in their pixels."""

    def __new__(cls, seed, _version):
        return super().__new__(cls, seed)  # which takes nothing more in Python 3.10

    def __init__(self, seed, version):
        super().__init__(seed)
        self.version = version
        self.notes = {}

    def note(self, name, value):
        self.notes[name] = value
        return value

    def size(self, large=0.25):
        """Rows and columns. Large is enough for direct and parallel decoding."""
        if self.chance(large):
            return self.randint(260, 640), self.randint(260, 640)
        return (1 if self.chance(0.03) else self.randint(2, 90)), self.randint(2, 90)

    def chunks(self, shape):
        return tuple(-(-side // self.pick(1, 2, 3, 5, 7)) for side in shape)

    def marker(self, dtype):
        """A value that could stand for missing data."""
        dtype = np.dtype(dtype)
        if dtype.kind in "iu":
            return self.pick(0, 7, 99, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
        if dtype.itemsize == 2:
            return self.pick(0.0, 7.0, np.nan)
        return self.pick(0.0, 7.0, -9999.0, np.nan, np.nan, -np.inf, 3.4028235e38, -3.4028235e38, -9999.9, 1e20)

    def pixels(self, shape, dtype, marker=None):
        dtype = np.dtype(dtype)
        native = dtype.newbyteorder("=")
        generator = np.random.default_rng([self.getrandbits(32), self.version])
        values = generator.integers(0 if dtype.kind == "u" else -20, 120, shape).astype(native)
        if dtype.kind in "fc" and self.chance(0.7):
            values += (generator.integers(0, 8, shape) / 8).astype(native)
        if dtype.kind == "c":
            values.imag = generator.integers(-9, 9, shape)
        odd = odd_values(native) if self.note("odd values", self.chance(0.5)) else np.empty(0, native)
        flat = values.reshape(-1)
        for value in [*odd, *([] if marker is None else [np.array(marker).astype(native)] * 3)]:
            # Runs matter, since GDAL converts long ones with other instructions.
            for start in generator.integers(0, flat.size, 1 + flat.size // 4000):
                flat[start : start + generator.choice([1, 1, 3, 20]) % (2 + flat.size // 30)] = value
        return values.astype(dtype)


def odd_values(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, limits.max // 2 + 1], dtype)
    limits = np.finfo(dtype)
    values = np.array([np.nan, np.inf, -np.inf, -0.0, limits.max, limits.min, limits.tiny / 2, 32767.5], dtype)
    if dtype.kind == "c":
        return values
    nan = values[:1].view(f"u{dtype.itemsize}")
    return np.concatenate([values, -values[:1], (nan + 5).view(dtype)])
