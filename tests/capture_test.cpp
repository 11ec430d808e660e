// Decodes raw CUPTI buffers that the GPU check saved: those in tests/fixtures, which come from real
// GPUs, and a fresh one from the stand-in.
#include <doctest/doctest.h>

#include "../gpu_check/capture_file.hpp"
#include "idlescope/sources/cupti_decoder.hpp"
#include "support/process.hpp"
#include "support/timeline.hpp"

using namespace test;

namespace {

const capture_file* replayed = nullptr;

cupti::functions replaying_api() {
  cupti::functions api{};
  api.get_callback_name = [](int domain, uint32_t id, const char** name) {
    const auto found = replayed->strings.find(capture_file::function_key(domain, id));
    if (found == replayed->strings.end()) return 1;
    *name = found->second.c_str();
    return 0;
  };
  api.next_record = [](uint8_t* data, size_t /*valid*/, void** record) {
    const std::vector<uint64_t>& offsets = replayed->offsets;
    const auto next =
        *record == nullptr
            ? offsets.begin()
            : std::upper_bound(offsets.begin(), offsets.end(),
                               static_cast<uint64_t>(static_cast<uint8_t*>(*record) - data));
    if (next == offsets.end()) return static_cast<int>(cupti::end_of_buffer);
    *record = data + *next;
    return 0;
  };
  return api;
}

void check_capture(const std::string& path) {
  CAPTURE(path);
  capture_file capture = capture_file::load(path);
  replayed = &capture;
  auto* data = reinterpret_cast<uint8_t*>(capture.bytes.data());
  for (const uint64_t offset : capture.offsets) {
    auto* kernel = reinterpret_cast<cupti::kernel_record*>(data + offset);
    if (kernel->kind == cupti::kernel_kind)
      kernel->name = capture.strings.at(reinterpret_cast<uintptr_t>(kernel->name)).c_str();
  }
  const cupti::functions api = replaying_api();
  cupti_decoder decoder(api,
                        cupti::oldest_version);  // So that it frees no pointer of that process.
  timeline run;
  decoder.decode({data, capture.bytes.size(), 0, never - second}, {}, false, run.events);
  run.known.kernel_names = &decoder.kernel_names();
  const summary figures = run.analysed();
  CHECK(figures.devices.at(0).kernels == capture.kernels);
  CHECK(figures.devices.at(0).busy_ns ==
        doctest::Approx(static_cast<double>(capture.kernel_ns)).epsilon(0.01));
  CHECK(figures.gpu.kernels_without_launch == 0);
  CHECK(figures.work.value().kernels.at(0).name == "spin_kernel");
  CHECK(figures.work.value().copies.at(0).memory == "pageable");
}

}  // namespace

TEST_CASE("captured buffers decode to the work that was run") {
  const scratch folder;
  REQUIRE(run({STAND_IN_FOLDER "/probe", folder / "simulated.cupti"}, simulated("nested,shuffle"))
              .status == 0);
  check_capture(folder / "simulated.cupti");
  for (const auto& entry : std::filesystem::directory_iterator(FIXTURES_FOLDER)) {
    if (entry.path().extension() == ".cupti") check_capture(entry.path());
  }
}
