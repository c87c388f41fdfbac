"""The steps that change or look at a program's files from outside GDAL."""

import importlib
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from osgeo import gdal

from damage import zarr_chunks
from server import OUTAGE_IS_OVER

SETTLING_TIME = 0.012  # the plugin shares nothing of a file whose times could still hide a write
JPEG_2000 = (".jp2", ".ntf")


class NoHandleError(Exception):
    pass


def put(source, target, in_place=False):
    if source.is_dir():
        # Zarr's writers remove an array before they write it anew.
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target, copy_function=shutil.copyfile)
    elif in_place:
        target.write_bytes(source.read_bytes())
    else:
        os.replace(shutil.copyfile(source, target.parent.parent / "new"), target)


def set_times(folder, seconds):
    for path in folder.rglob("*"):
        os.utime(path, (seconds, seconds))


def is_of_netcdf_driver(handle):
    return isinstance(handle, gdal.Dataset) and handle.GetDriver().ShortName == "netCDF"


class FileSteps:
    """A part of steps.Session, whose state it uses."""

    def replace(self, source, way):
        if not self.file.exists():  # GDAL 3.6 can remove a GeoPackage
            raise NoHandleError
        before = self.file.stat()
        put(self.folder / source / self.file.name, self.file, in_place=way != "rename")
        if self.place == "server":
            set_times(self.work, before.st_mtime + 60)
            gdal.VSICurlClearCache()
        elif way == "overwrite and keep the time":
            os.utime(self.file, ns=(before.st_atime_ns, before.st_mtime_ns))
        # The threads of the JPEG 2000 driver open the file again by its name.
        if way != "rename" or self.file.is_dir() or self.place == "server" or self.file.suffix in JPEG_2000:
            self.stale |= self.handles.keys() | ({"holder"} if self.holders else set())
        elif (self.file.suffix == ".nc" and self.handles) or any(map(is_of_netcdf_driver, self.handles.values())):
            # Stock GDAL shows new handles the old file, which the plugin does only if it has opened the source.
            self.stale.add("holder")

    def hide(self, way):
        """Takes the file's name away. A link elsewhere keeps it for `restore`."""
        if not self.file.is_file():
            raise NoHandleError
        if way == "rename":
            self.file.rename(self.hidden)
        else:
            self.hidden.hardlink_to(self.file)
            self.file.unlink()
        if self.file.suffix in JPEG_2000:
            self.stale |= self.handles.keys()

    def restore(self):
        if self.hidden.exists():
            self.hidden.rename(self.file)

    def locks(self):
        """The kinds that the process holds on the file."""
        if not self.file.is_file():
            raise NoHandleError
        self.outcome.defined = not self.stale
        lines = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        return sorted(
            {(fields[1], fields[3]) for fields in lines if fields[-3].endswith(f":{self.file.stat().st_ino}")}
        )

    def toggle_chunk(self, number):
        """Takes a chunk of a Zarr array away, or puts it back."""
        chunks = zarr_chunks(self.folder / "first" / self.file.name)
        if chunks:
            source = chunks[number % len(chunks)]
            target = self.work / source.relative_to(self.folder / "first")
            if target.exists():
                target.unlink()
            elif target.parent.exists():
                shutil.copyfile(source, target)
            self.stale |= self.handles.keys()

    def add_sidecar(self, source):
        for path in sorted((self.folder / source).glob("*")):
            put(path, self.work / path.name)

    def remove_sidecars(self):
        for path in set(self.work.iterdir()) - {self.file}:
            path.unlink()

    def hold(self, library):
        self.outcome.defined = False
        with suppress(ImportError, OSError, RuntimeError, KeyError, IndexError, ValueError, AttributeError):
            module = importlib.import_module(library)
            self.holders.append((module.File if library == "h5py" else module.Dataset)(self.file, "r"))
            if self.stale:
                self.stale.add("holder")
            self.holders[-1]["v"][...]

    def pause(self):
        time.sleep(SETTLING_TIME)

    def end_outage(self):
        (self.work.parent / OUTAGE_IS_OVER).touch()
        gdal.VSICurlClearCache()

    def list_files(self):
        """GDAL sorts the metadata items of an .aux.xml file when it reads that, so their order means nothing."""

        def sort_items(text):
            return re.sub(r"(?: *<MDI .*\n)+", lambda items: "".join(sorted(items[0].splitlines(True))), text)

        return {
            path.name: sort_items(path.read_text()) if path.suffix == ".xml" else "" for path in self.work.iterdir()
        }
