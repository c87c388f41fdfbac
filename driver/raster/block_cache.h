#pragma once

#include <gdal_priv.h>

#include "raster_request.h"

// Pixels in GDAL's own block cache. None of these calls makes a band decode anything.
namespace rcache {

// False if it is not there.
bool get_block(GDALRasterBand& band, int column, int row, void* pixels);
// If there is room.
void put_block(GDALRasterBand& band, int column, int row, const void* pixels);

// Whether the request is so small that finding its chunk would take several times as long as stock GDAL's whole read,
// and so plain that every driver gives the same for it as copy_from_blocks().
bool is_a_pinpoint(const RasterRequest& request, GDALDataType type);
// False unless the window lies in one column of blocks, and those are there.
bool copy_from_blocks(GDALRasterBand& band, const RasterRequest& request);

}  // namespace rcache
