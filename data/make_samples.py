"""Writes the samples in this folder, or one cube of any size.

usage: make_samples.py [CUBE.nc STEPS ROWS COLUMNS]
"""

import sys
from pathlib import Path

import netCDF4
import numpy as np
import numpy.typing as npt
from osgeo import gdal, osr


def surface(rng: np.random.Generator, rows: int, columns: int) -> npt.NDArray[np.float32]:
    """Rolling terrain with a little noise, roughly from -2 to 2, which compresses about as measurements do."""
    y, x = np.arange(rows)[:, None] / rows, np.arange(columns)[None, :] / columns
    total = rng.normal(0, 0.008, (rows, columns))
    for wave in range(1, 5):
        along, across, phase = rng.uniform(2, 9, 3)
        total += np.sin(wave**2 * along * y + phase) * np.sin(wave**2 * across * x - phase) / wave
    return total.astype(np.float32)


def write_cube(path: Path, shape: tuple[int, int, int], chunks: tuple[int, int, int], packed: bool = False) -> None:
    """A compressed netCDF-4 file with one variable, `temperature`, on a south-to-north grid."""
    rng = np.random.default_rng(1)
    steps, rows, columns = shape
    climate, season = surface(rng, rows, columns), surface(rng, rows, columns)
    values = np.stack([285 + 9 * climate + 4 * season * np.float32(np.cos(step / 7)) for step in range(steps)])
    with netCDF4.Dataset(path, "w") as file:
        file.Conventions = "CF-1.8"
        for name, units, points in (
            ("time", "days since 2020-01-01", np.arange(steps)),
            ("lat", "degrees_north", np.linspace(-60, 75, rows)),
            ("lon", "degrees_east", np.linspace(-150, 160, columns)),
        ):
            file.createDimension(name, len(points))
            axis = file.createVariable(name, "f8", (name,))
            axis.units = units
            axis[:] = points
        variable = file.createVariable(
            "temperature",
            "i2" if packed else "f4",
            ("time", "lat", "lon"),
            zlib=True,
            chunksizes=chunks,
            fill_value=-9999,
        )
        variable[:] = np.round(values * 100 - 27315) if packed else np.round(values, 2)


def scene(rows: int, columns: int, bands: int = 3, data_type: int = gdal.GDT_UInt16) -> gdal.Dataset:
    """A georeferenced image in memory."""
    rng = np.random.default_rng(2)
    image = gdal.GetDriverByName("MEM").Create("", columns, rows, bands, data_type)
    image.SetGeoTransform((400_000, 30, 0, 5_200_000, 0, -30))
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(32632)
    image.SetSpatialRef(crs)
    for band in range(1, bands + 1):
        values = (surface(rng, rows, columns) + 2.2) * (55 if data_type == gdal.GDT_Byte else 1500)
        image.GetRasterBand(band).WriteArray(values)
    return image


def main(arguments: list[str]) -> None:
    gdal.UseExceptions()
    if arguments:
        steps, rows, columns = map(int, arguments[1:])
        write_cube(Path(arguments[0]), (steps, rows, columns), (steps, -(-rows // 6), -(-columns // 8)))
        return
    folder = Path(__file__).parent
    write_cube(folder / "cube.nc", (12, 45, 80), (6, 20, 32))
    options = ["COMPRESS=DEFLATE", "PREDICTOR=2", "BLOCKSIZE=128"]
    gdal.Translate(str(folder / "scene.tif"), scene(200, 300, 3, gdal.GDT_Byte), format="COG", creationOptions=options)


if __name__ == "__main__":
    main(sys.argv[1:])
