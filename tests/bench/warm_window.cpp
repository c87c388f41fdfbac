// A warm 256 x 256 window through the plugin, beside GDAL's warm block cache and a plain copy of its rows.
// Run it with the plugin on GDAL_DRIVER_PATH.

#include <benchmark/benchmark.h>
#include <gdal_priv.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <random>
#include <vector>

namespace {

constexpr int kSide = 2048;
constexpr int kWindow = 256;

std::string path_for(GDALDataType type) {
  return std::filesystem::temp_directory_path() / CPLSPrintf("rcache-warm-%d-%d.tif", getpid(), type);
}

void write_raster(GDALDataType type) {
  constexpr std::array<const char*, 5> kOptions = {"TILED=YES", "BLOCKXSIZE=512", "BLOCKYSIZE=512", "COMPRESS=DEFLATE"};
  const GDALDatasetUniquePtr dataset(GetGDALDriverManager()->GetDriverByName("GTiff")->Create(
      path_for(type).c_str(), kSide, kSide, 1, type, kOptions.data()));
  dataset->GetRasterBand(1)->Fill(7);
}

template <typename Copy>
void time_windows(benchmark::State& state, std::size_t element_size, const Copy& copy) {
  std::vector<std::byte> window(element_size * kWindow * kWindow);
  std::minstd_rand random(static_cast<unsigned>(state.thread_index() + 1));
  std::uniform_int_distribution corner(0, kSide - kWindow);
  while (state.KeepRunning()) {
    copy(corner(random), corner(random), window.data());
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(state.iterations());
}

void plain_copy(benchmark::State& state) {
  const auto type = static_cast<GDALDataType>(state.range(0));
  static const std::vector<std::byte> raster(sizeof(float) * kSide * kSide, std::byte{7});
  const auto size = static_cast<std::size_t>(GDALGetDataTypeSizeBytes(type));
  time_windows(state, size, [&](int x, int y, std::byte* to) {
    for (std::size_t row = 0; row < kWindow; ++row) {
      const std::size_t first = (static_cast<std::size_t>(y) + row) * kSide + static_cast<std::size_t>(x);
      std::memcpy(to + row * kWindow * size, &raster[first * size], kWindow * size);
    }
  });
}

void through_gdal(benchmark::State& state, bool plugin) {
  const auto type = static_cast<GDALDataType>(state.range(0));
  const GDALDatasetUniquePtr dataset(
      GDALDataset::Open(path_for(type).c_str(), GDAL_OF_RASTER | (plugin ? 0 : GDAL_OF_INTERNAL)));
  if (plugin && dataset->GetMetadataItem("CHUNK_LOADS", "RCACHE") == nullptr) {
    return state.SkipWithError("the plugin is not on GDAL_DRIVER_PATH");
  }
  GDALRasterBand& band = *dataset->GetRasterBand(1);
  std::array<double, 2> extremes{};
  band.ComputeRasterMinMax(FALSE, extremes.data());
  time_windows(state, static_cast<std::size_t>(GDALGetDataTypeSizeBytes(type)), [&](int x, int y, std::byte* to) {
    benchmark::DoNotOptimize(band.RasterIO(GF_Read, x, y, kWindow, kWindow, to, kWindow, kWindow, type, 0, 0, nullptr));
  });
}

// The library's versions give this argument different names.
const auto on_one_and_two_threads = [](auto* run) {
  run->Arg(GDT_Byte)->Arg(GDT_UInt16)->Arg(GDT_Float32)->ArgName("type");
  run->Threads(1)->Threads(2)->UseRealTime()->MinTime(0.1)->Repetitions(9)->ReportAggregatesOnly();
};

BENCHMARK(plain_copy)->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(through_gdal, block_cache, false)->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(through_gdal, rcache, true)->Apply(on_one_and_two_threads);

}  // namespace

int main(int argc, char** argv) {
  GDALAllRegister();
  constexpr std::array kTypes = {GDT_Byte, GDT_UInt16, GDT_Float32};
  for (const GDALDataType type : kTypes) write_raster(type);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  for (const GDALDataType type : kTypes) std::filesystem::remove(path_for(type));
}
