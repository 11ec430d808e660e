// Asks the real CUPTI what its documents leave open, prints the answers as JSON, and saves a small
// capture of its raw records:
//   probe FILE
#include "../examples/known_work.hpp"
#include "bare_client.hpp"
#include "capture_file.hpp"

namespace {

using namespace known;
namespace cupti = idlescope::detail::cupti;

capture_file capture;
bool capturing = true;
std::map<uint32_t, uint64_t> call_starts, kernel_starts;
std::map<uint32_t, int> records_of_call;
int64_t longest_delay = 0, probe_records = 0;

void inspect(uint8_t* data, size_t valid) {
  uint64_t now = 0;
  bare::api.get_timestamp(&now);
  for (void* record = nullptr; bare::api.next_record(data, valid, &record) == cupti::success;) {
    if (capturing)
      capture.offsets.push_back(capture.bytes.size() +
                                static_cast<size_t>(static_cast<uint8_t*>(record) - data));
    const uint32_t kind = *static_cast<uint32_t*>(record);
    if (kind == cupti::kernel_kind) {
      const auto& kernel = *static_cast<cupti::kernel_record*>(record);
      kernel_starts.emplace(kernel.correlation, kernel.start);
      longest_delay = std::max(longest_delay, static_cast<int64_t>(now - kernel.end));
      if (capturing) capture.strings[reinterpret_cast<uintptr_t>(kernel.name)] = kernel.name;
    } else if (kind == cupti::runtime_kind || kind == cupti::driver_kind) {
      const auto& call = *static_cast<cupti::api_record*>(record);
      if (++records_of_call[call.correlation] == 1 || kind == cupti::runtime_kind)
        call_starts[call.correlation] = call.start;
      if (kind == cupti::driver_kind) ++probe_records;
    }
  }
  if (capturing) capture.bytes.append(reinterpret_cast<char*>(data), valid);
}

void flush_everything() {
  check(cudaDeviceSynchronize());
  bare::api.flush_all(0);
  sleep(50ms);
}

void run_known_work() {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t graph = graph_of(5, 1ms, stream);
  std::vector<char> host(1 << 16);
  void* device = device_memory(host.size());
  for (int step = 0; step < 4; ++step) {
    check(cudaMemcpy(device, host.data(), host.size(), cudaMemcpyHostToDevice));
    check(cudaMemsetAsync(device, 0, host.size(), stream));
    launch(1ms, stream);
    check(cudaGraphLaunch(graph, stream));
    check(cudaStreamSynchronize(stream));
    capture.kernels += 6;
    capture.kernel_ns += duration(6ms).count();
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  bare::on_buffer = inspect;
  bare::attach({cupti::kernel_kind, cupti::memcpy_kind, cupti::memset_kind, cupti::runtime_kind,
                cupti::driver_kind, cupti::overhead_kind},
               [](void* /*user*/, int /*domain*/, uint32_t /*function*/, const void* /*data*/) {});
  bare::cuda_driver driver;
  driver.load(false);
  const bool attaching_starts_driver = driver.is_started();
  run_known_work();
  flush_everything();
  std::unique_lock lock(bare::mutex);
  capturing = false;
  capture.version = bare::version;
  bare::for_each_function([](int domain, uint32_t id, const char* name) {
    capture.strings[capture_file::function_key(domain, id)] = name;
  });
  capture.save(argc > 1 ? argv[1] : "capture.cupti");
  probe_records = 0;
  lock.unlock();

  // The profiler notices a takeover by the record of this call.
  driver.is_started();
  flush_everything();
  lock.lock();
  const bool probe_is_recorded = probe_records > 0;
  lock.unlock();

  // Launches on an idle GPU show how early a kernel can seem to start.
  for (int i = 0; i < 500; ++i) {
    launch(2us);
    check(cudaDeviceSynchronize());
  }
  flush_everything();

  // A deep queue, flushed as the profiler flushes, shows how late records come.
  lock.lock();
  longest_delay = 0;
  lock.unlock();
  for (int i = 0; i < 500; ++i) launch(1ms);
  for (int tick = 0; tick < 7; ++tick) {
    sleep(100ms);
    bare::api.flush_all(0);
  }
  flush_everything();

  lock.lock();
  int64_t earliest = 0, nested = 0, unmatched = 0;
  for (const auto& [id, start] : kernel_starts) {
    if (call_starts.count(id) == 0) ++unmatched;
    if (call_starts.count(id) > 0)
      earliest = std::max(earliest, static_cast<int64_t>(call_starts[id] - start));
    if (records_of_call[id] > 1) ++nested;
  }
  std::printf(
      R"({"version": %u, "attaching_starts_driver": %d, "probe_is_recorded": %d, "launches": %zu, "with_nested_record": %ld, )"
      R"("without_call": %ld, "earliest_start_ns": %ld, "longest_delivery_ns": %ld})"
      "\n",
      bare::version, attaching_starts_driver ? 1 : 0, probe_is_recorded ? 1 : 0,
      kernel_starts.size(), nested, unmatched, earliest, longest_delay);
  bare::on_buffer = nullptr;
}
