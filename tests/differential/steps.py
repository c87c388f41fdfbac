"""Runs a program's steps, alike under stock GDAL and under the plugin, and records what each gave."""

import os
import random
import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from osgeo import gdal

import array_reading
import reading
from file_steps import JPEG_2000, FileSteps, NoHandleError, is_of_netcdf_driver

THREAD_SETTINGS = ("GDAL_NUM_THREADS", "NUM_THREADS")


@dataclass
class Outcome:
    result: object = None
    messages: list = field(default_factory=list)  # those that the thread's handler got, then those on stderr
    last_error: str = ""  # what makes the bindings raise
    call: str = ""  # the arguments as they were worked out
    ran: bool = True  # not without an open handle
    defined: bool = True  # not if the file has changed under the handle
    threaded: bool = False  # whether GDAL may have used threads of its own


def without_addresses(text):
    """The row and scanline that libtiff names are those of the read before, so they depend on what is cached.

    GDAL 3.6 prints sizes that it has never set for some HDF5 files. Hidden files in memory are numbered as they come.
    """
    unset = r"(?<=Invalid raster dimensions: )\d{7,}x\d+|0x[0-9a-f]{6,}|(?<=#!HIDDEN!#\./)\d+"
    return re.sub(unset + r"|thread \d+|time = .*|at scanline \d+|at row \d+, col \d+", "...", text.strip())


@contextmanager
def configured(settings):
    before = {key: gdal.GetThreadLocalConfigOption(key) for key in settings}
    for key, value in settings.items():
        gdal.SetThreadLocalConfigOption(key, value)
    yield
    for key, value in before.items():
        gdal.SetThreadLocalConfigOption(key, value)


class Session(FileSteps):
    """The public methods other than `run` are the actions of steps."""

    def __init__(self, folder, sample, place, path):
        self.folder, self.work, self.place = folder, folder / "run" / "files", place
        self.file, self.path = self.work / sample.file, path
        self.hidden = self.work.parent / sample.file
        self.handles, self.holders, self.settings = {}, [], {}
        self.stale = set()  # handles whose answers nothing defines, and "holder" for those of h5py and netCDF4
        self.threaded = self.file.suffix in JPEG_2000
        self.outcome = None

    def run(self, steps):
        with (self.work.parent / "stderr").open("w+", errors="replace") as log:
            os.dup2(os.open(log.name, os.O_WRONLY | os.O_APPEND), 2)
            gdal.PushErrorHandler(self._hear)
            for step in steps:
                self.outcome = outcome = Outcome()
                self.threaded |= any(name in str(step) for name in THREAD_SETTINGS)
                gdal.ErrorReset()
                try:
                    outcome.result = getattr(self, step.action)(**step.arguments)
                except NoHandleError:
                    outcome.ran = False
                except (RuntimeError, UnicodeError) as error:
                    outcome.result = repr(error)
                if self.place == "server" and not outcome.defined and self.stale:
                    # What a stale handle downloads is not defined, and GDAL would show it to the others.
                    gdal.VSICurlClearCache()
                if gdal.GetLastErrorType() >= gdal.CE_Failure:
                    outcome.last_error = without_addresses(gdal.GetLastErrorMsg())
                # Indented lines are libhdf5's call stacks. The threads of GDAL 3.6 complain of a tag in a sound file.
                lines = [line for line in log.read().splitlines() if line[:1].strip()]
                lines = [
                    line
                    for line in lines
                    if not re.search(r'/vsimem/decompress_.*"ExtraSamples"|^More than 1000', line)
                ]
                outcome.messages += [f"stderr: {without_addresses(line)}" for line in lines]
                outcome.threaded = self.threaded
                yield outcome
            gdal.PopErrorHandler()

    def _hear(self, level, number, text):
        if level >= gdal.CE_Warning:
            kind = "warning" if level == gdal.CE_Warning else "error"
            self.outcome.messages.append(f"{kind} {number}: {without_addresses(text)}")

    def _dataset(self, handle, needs_pixels=True):
        dataset = self.handles.get(handle)
        self.outcome.defined = handle not in self.stale
        if dataset is None:
            raise NoHandleError
        size = dataset.RasterCount * dataset.RasterXSize * dataset.RasterYSize
        if needs_pixels and not 0 < size <= reading.MOST_PIXELS:
            raise NoHandleError
        return dataset

    def _band(self, handle, **which):
        band = reading.find_band(self._dataset(handle), **which)
        if band is None:
            raise NoHandleError
        return band

    def _window(self, band, window):
        window = reading.find_window(band, window, whole_pixels=True)
        self.outcome.call = str(window)
        return window

    def _read(self, item, arguments):
        self.outcome.call = str(arguments)
        return reading.pixels(item.ReadRaster(**arguments), arguments["buf_type"])

    def _drop_blocks(self):
        """After a change in how blocks are decoded, stock's answer would depend on which its block cache still has."""
        for dataset in self.handles.values():
            for number in range(1, dataset.RasterCount + 1):
                dataset.GetRasterBand(number).FlushCache()

    def _may_write_sidecar(self, handle):
        """What a stale handle works out is not defined, and must not reach a file that others read."""
        if handle in self.stale:
            self.outcome.defined = False
            raise NoHandleError

    def _note_open(self, handle):
        """libhdf4 and libhdf5 give a new handle what they remember of a file that is still open."""
        if self.stale and self.file.suffix in (".nc", ".h5", ".hdf"):
            self.stale.add(handle)
            self.outcome.defined = False

    def _array(self, handle, view=None):
        array = self._dataset(handle, needs_pixels=False).array
        self.outcome.defined &= not (self.handles[handle].fails_backwards and view == "reversed")
        if view and array_reading.can_be_read(array):
            array = array_reading.VIEWS[view](array)
        if not array_reading.can_be_read(array):
            raise NoHandleError
        return array

    def open_array(self, handle, driver=None, outlives=False, settings=None):
        self.close(handle)
        with configured(settings or {}):
            flags = gdal.OF_MULTIDIM_RASTER | gdal.OF_VERBOSE_ERROR
            drivers = [name for name in ("RCACHE", driver) if driver and gdal.GetDriverByName(name)]
            dataset = gdal.OpenEx(self.path, flags, allowed_drivers=drivers)
            array = dataset and array_reading.largest_array(dataset.GetRootGroup())
        self._note_open(handle)
        if array is None:
            return None
        self.handles[handle] = array_reading.ArrayHandle(array, None if outlives else dataset)
        self.handles[handle].ignores_strides = (
            dataset.GetDriver().ShortName == "HDF5" and int(gdal.VersionInfo()) < 3070000
        )
        return dataset.GetDriver().ShortName, array_reading.shape_of(array)

    def read_array(self, handle, view=None, block=None, steps=(1,), **how):
        array = self._array(handle, view)
        self.outcome.defined &= not (self.handles[handle].fails_backwards and min(steps) < 0)
        if self.handles[handle].ignores_strides:
            how.pop("layout", None)
        block = array_reading.find_block(array, block, steps)
        self.outcome.call = str(block)
        return array_reading.read(array, block, **how)

    def advise_array(self, handle, block=None):
        array = self._array(handle)
        if self.file.suffix == ".zarr" and array_reading.advice_mixes_chunks_up(array):
            raise NoHandleError
        self.handles[handle].fails_backwards = self.file.suffix == ".nc"
        return array.AdviseRead(*array_reading.find_block(array, block)[:2])

    def array_statistics(self, handle, view=None):
        self._may_write_sidecar(handle)
        found = self._array(handle, view).GetStatistics(False, True)
        return found and repr((found.min, found.max, found.mean, found.std_dev, found.valid_count))

    def array_as_bands(self, handle):
        array = self._array(handle)
        rank = array.GetDimensionCount()
        return reading.all_pixels(array.AsClassicDataset(rank - 1, max(rank - 2, 0)))

    def describe_array(self, handle):
        return array_reading.describe(self._array(handle))

    def open(self, handle, name, options=None, settings=None):
        if self.hidden.exists():  # so that the handles live to meet that
            raise NoHandleError
        self.close(handle)
        options = [f"{key}={value}" for key, value in (options or {}).items()]
        with configured(settings or {}):
            dataset = gdal.OpenEx(
                name.format(path=self.path), gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR, open_options=options
            )
        self._note_open(handle)
        if dataset is None:
            return None
        self.handles[handle] = dataset
        return dataset.GetDriver().ShortName, dataset.RasterCount, dataset.RasterYSize, dataset.RasterXSize

    def close(self, handle):
        self.outcome.defined &= handle not in self.stale
        self.handles.pop(handle, None)
        self.stale.discard(handle)

    def close_all(self):
        for handle in sorted(self.handles):
            self.close(handle)
        while self.holders:
            with suppress(OSError, RuntimeError):
                self.holders.pop().close()
        self.stale.clear()

    def configure(self, settings=None):
        """Replaces the settings of the step before."""
        for key, value in (dict.fromkeys(self.settings) | (settings or {})).items():
            gdal.SetConfigOption(key, value)
        self.settings = settings or {}
        self._drop_blocks()

    def read(self, handle, bands=None, **how):
        dataset = self._dataset(handle)
        numbers = [1 + band % dataset.RasterCount for band in bands or range(dataset.RasterCount)]
        arguments = reading.request(dataset.GetRasterBand(1), len(numbers), **how)
        return self._read(dataset, arguments | {"band_list": numbers})

    def read_band(self, handle, band, overview=None, mask=False, **how):
        found = self._band(handle, band=band, overview=overview, mask=mask)
        return self._read(found, reading.request(found, None, **how))

    def read_as_every_type(self, **how):
        results = {name: self.read_band(buffer_type=name, **how) for name in reading.BUFFER_TYPES}
        return {name: pixels and f"CRC {zlib.crc32(pixels.data):08x}" for name, pixels in results.items()}

    def block(self, column, row, **which):
        return reading.read_block(self._band(**which), column, row)

    def checksum(self, window=None, **which):
        band = self._band(**which)
        return band.Checksum(*self._window(band, window))

    def coverage(self, window=None, **which):
        band = self._band(**which)
        return band.GetDataCoverageStatus(*self._window(band, window))

    def advise(self, window=None, **which):
        band = self._band(**which)
        return band.AdviseRead(*self._window(band, window))

    def statistics(self, approximate, **which):
        self._may_write_sidecar(which["handle"])
        result = self._band(**which).ComputeStatistics(approximate)
        # After a failure the bindings give numbers that were never set.
        return None if gdal.GetLastErrorType() >= gdal.CE_Failure else repr(result)

    def extremes(self, approximate, **which):
        result = self._band(**which).ComputeRasterMinMax(approximate)
        return None if gdal.GetLastErrorType() >= gdal.CE_Failure else repr(result)

    def histogram(self, approximate, **which):
        self._may_write_sidecar(which["handle"])
        return self._band(**which).GetHistogram(-20.5, 119.5, 14, include_out_of_range=1, approx_ok=approximate)

    def translate(self, handle, options):
        return reading.all_pixels(gdal.Translate("", self._dataset(handle), options=f"-of MEM {options}"))

    def warp(self, handle, options):
        """From the pixels' own grid, so that a file needs no georeferencing."""
        dataset = self._dataset(handle)
        width, height = dataset.RasterXSize, dataset.RasterYSize
        grid = f"-to SRC_METHOD=NO_GEOTRANSFORM -to DST_METHOD=NO_GEOTRANSFORM -te 0.3 0.3 {width} {height}"
        return reading.all_pixels(gdal.Warp("", dataset, options=f"-of MEM {grid} {options}"))

    def read_through_vrt(self, handle, **how):
        mosaic = gdal.Translate("", self._dataset(handle), options="-of VRT")
        return mosaic and self._read(mosaic, reading.request(mosaic.GetRasterBand(1), mosaic.RasterCount, **how))

    def copy(self, handle, options):
        result = gdal.GetDriverByName("GTiff").CreateCopy("/vsimem/copy.tif", self._dataset(handle), options=options)
        if result is None:
            return None
        return reading.describe(result) | {"pixels": result.GetRasterBand(result.RasterCount).Checksum()}

    def describe(self, handle):
        return reading.describe(self._dataset(handle, needs_pixels=False))

    def ask(self, handle, getter, arguments=(), **which):
        """One getter, of a band if `which` names one."""
        item = self._band(handle, **which) if which else self._dataset(handle, needs_pixels=False)
        return repr(getattr(item, getter)(*arguments))

    def flush(self, handle):
        self._dataset(handle).FlushCache()

    def ask_plugin(self, handle):
        """Tells how much of the plugin the cases reach."""
        method = self._dataset(handle).GetMetadataItem("READ_METHOD", "RCACHE")
        self.outcome.defined = False
        return method

    def set_nodata(self, handle, value):
        self._may_write_sidecar(handle)
        result = self._band(handle, band=0).SetNoDataValue(value)
        self._drop_blocks()
        if self.handles[handle].GetDriver().ShortName == "netCDF":
            # The driver's private chunk cache keeps the old value in whichever chunks it happens to hold.
            self.stale.add(handle)
        return result

    def build_overviews(self, handle):
        self._may_write_sidecar(handle)
        dataset = self._dataset(handle)
        if any(self.work.glob("*.ovr")):
            self.stale |= self.handles.keys() - {handle}
        result = dataset.BuildOverviews("AVERAGE", [2, 4])
        dataset.FlushCache()
        return result

    def read_on_threads(self, handle, window=None):
        """A band for each thread, where the driver has a lock that makes this work."""
        dataset = self._dataset(handle)
        if not is_of_netcdf_driver(dataset):
            raise NoHandleError
        bands = [dataset.GetRasterBand(number + 1) for number in range(min(dataset.RasterCount, 6))]
        window = self._window(bands[0], window)
        self.threaded = True
        with ThreadPoolExecutor(len(bands)) as pool:
            return [data and zlib.crc32(data) for data in pool.map(lambda band: band.ReadRaster(*window), bands)]

    def read_points(self, seed, **which):
        """Enough small windows for the plugin to take that for a habit."""
        band, dice = self._band(**which), random.Random(seed)
        side, kind = (
            min(dice.choice((1, 1, 4)), band.XSize, band.YSize),
            dice.choice((0, gdal.GDT_Float64, gdal.GDT_Int16)),
        )
        checksum = 0
        for _ in range(1500):
            x, y = (dice.randrange(min(size - side + 1, 150)) for size in (band.XSize, band.YSize))
            data = band.ReadRaster(x, y, side, side, buf_type=kind or band.DataType)
            if data is None:
                return None
            checksum = zlib.crc32(data, checksum)
        return checksum


def run(folder, sample, place, path, steps):
    gdal.DontUseExceptions()
    os.chdir(folder / "run")
    yield from Session(folder, sample, place, path).run(steps)
