"""Writes what a case needs: a file, a second version of it, and sidecars. Runs under stock GDAL."""

import importlib.util
import shutil
import sys
from dataclasses import dataclass

from osgeo import gdal

import damage
import write_arrays
import write_gdal
from dice import Dice, Plan

# Each writer's share of the cases, the driver that reads its files, and the modules that it needs.
WRITERS = {
    write_gdal.gtiff: (18, "GTiff", []),
    write_gdal.cog: (4, "COG", []),
    write_gdal.png: (4, "PNG", []),
    write_gdal.jpeg: (3, "JPEG", []),
    write_gdal.webp: (2, "WEBP", []),
    write_gdal.jpeg2000: (3, "JP2OpenJPEG", []),
    write_gdal.jpeg_xl: (2, "JPEGXL", []),
    write_gdal.nitf: (3, "NITF", []),
    write_gdal.grib: (5, "GRIB", []),
    write_gdal.tile_database: (7, "GPKG", []),
    write_gdal.hfa: (2, "HFA", []),
    write_gdal.hdf4: (3, "HDF4Image", []),
    write_gdal.gdal_netcdf: (4, "netCDF", []),
    write_gdal.gdal_zarr: (4, "Zarr", []),
    write_arrays.netcdf4: (20, "netCDF", ["netCDF4"]),
    write_arrays.h5py: (10, "HDF5", ["h5py"]),
    write_arrays.xarray_netcdf: (4, "netCDF", ["xarray", "netCDF4"]),
    write_arrays.rioxarray: (5, "netCDF", ["rioxarray", "netCDF4"]),
    write_arrays.xarray_zarr: (3, "Zarr", ["xarray", "zarr"]),
    write_arrays.zarr: (6, "Zarr", ["zarr"]),
}
SIDECARS = ("nodata", "overviews", "mask")


@dataclass
class Sample:
    writer: str
    file: str
    names: list  # for gdal.Open, with {path} in the place of the file
    size: int  # in bytes, of all its files
    damage: str | None
    notes: dict

    def __str__(self):
        notes = ", ".join(f"{name}: {value}" for name, value in self.notes.items() if value is not False)
        return f"{self.file} by {self.writer} ({notes})" + (f", damaged ({self.damage})" if self.damage else "")


def usable_writers():
    return {
        writer: share
        for writer, (share, driver, modules) in WRITERS.items()
        if gdal.GetDriverByName(driver) and all(map(importlib.util.find_spec, modules))
    }


def choose_writer(seed):
    writers = usable_writers()
    return Dice(f"{seed} writer").choices(list(writers), list(writers.values()))[0].__name__


def write(seed, writer_name, folder, version):
    """Fills `folder`/first or `folder`/second. The second may be whole where the first is damaged."""
    gdal.UseExceptions()
    gdal.PushErrorHandler("CPLQuietErrorHandler")
    folder = folder / ("first", "second")[version]
    folder.mkdir(parents=True)
    plan = Plan(f"{seed} file", version)
    if version and Dice(f"{seed} layout").chance(0.25):
        plan.chunks = lambda shape: tuple(max(1, side // 2) for side in Plan.chunks(plan, shape))
    writer = next(writer for writer in WRITERS if writer.__name__ == writer_name)
    errors_at_close = []
    sys.unraisablehook = errors_at_close.append
    file, names = writer(plan, folder)
    if errors_at_close:
        raise errors_at_close[0].exc_value
    dice = Dice(f"{seed} damage {version}")
    harm = damage.spoil(dice, folder / file) if dice.chance(0.05 if version else 0.15) else None
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    return Sample(writer_name, file, names, size, harm, plan.notes)


def write_sidecar(seed, sample, folder, kind):
    """Lets GDAL make a sidecar beside the copy of the file in `folder`/`kind`."""
    gdal.PushErrorHandler("CPLQuietErrorHandler")
    plan = Plan(f"{seed} {kind}", 0)
    dataset = gdal.Open(plan.choice(sample.names).format(path=folder / kind / sample.file))
    if not dataset or not dataset.RasterCount:
        return
    if kind == "nodata":
        for number in range(1, dataset.RasterCount + 1):
            dataset.GetRasterBand(number).SetNoDataValue(plan.pick(7, 7, 0, 99))
    elif kind == "overviews":
        gdal.SetConfigOption("COMPRESS_OVERVIEW", plan.pick("DEFLATE", "NONE"))
        dataset.BuildOverviews("AVERAGE", plan.pick([2], [2, 4], [3]))
    else:
        gdal.SetConfigOption("GDAL_TIFF_INTERNAL_MASK", "NO")
        if dataset.CreateMaskBand(gdal.GMF_PER_DATASET) == gdal.CE_None:
            valid = plan.pixels((dataset.RasterYSize, dataset.RasterXSize), "u1") > 30
            dataset.GetRasterBand(1).GetMaskBand().WriteArray(valid.astype("u1") * 255)


def write_extra(seed, sample, folder, name):
    """Writes the second version or a sidecar, and gives the damage done to it."""
    if name == "second":
        return write(seed, sample.writer, folder, 1).damage
    shutil.copytree(folder / "first", folder / name)
    write_sidecar(seed, sample, folder, name)
    copy = folder / name / sample.file
    if copy.is_dir():
        shutil.rmtree(copy)
    else:
        copy.unlink(missing_ok=True)
    return None
