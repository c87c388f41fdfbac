#pragma once

#include <gdal_priv.h>

#include <functional>

namespace rcache {

bool has_saved_histogram(GDALRasterBand& band);

// Has a stand-in's band work out statistics or a histogram for the handle's own. It finds the histograms that the own
// band has saved, and what it adds is then saved by that one alone. The two may be the same.
CPLErr on_behalf_of(GDALRasterBand& own, GDALRasterBand& stand_in, const std::function<CPLErr()>& work);

}  // namespace rcache
