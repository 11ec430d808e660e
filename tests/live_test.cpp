// The live path against the stand-ins, which are loaded just as the real libraries are.
#include <doctest/doctest.h>

#include "support/process.hpp"

using namespace test;

namespace {

constexpr int64_t ms = 1'000'000;

/// The clocks' offset is measured afresh for each buffer, but a kernel's length is exact.
void check_trained(const outcome& result, int64_t steps) {
  INFO(result.err);
  REQUIRE(result.status == 0);
  REQUIRE(result.summary["gpu"]["status"] == "measured");
  const json& device = result.summary["devices"].at(0);
  CHECK(device["name"] == "Simulated GPU");
  CHECK(device["kernels"] == steps);
  CHECK(device["busy_ns"] == steps * 2 * ms);
  CHECK(device["unmeasured_ns"] == 0);
  CHECK(device["idle"]["data"] >= steps * ms * 99 / 100);
  CHECK(region(result.summary, "step/forward")["launched_ns"] == steps * 2 * ms);
  CHECK(result.summary["lost"].empty());
}

/// Time in which kernels went missing must not be called idle.
void check_no_false_idle(const outcome& result, int64_t true_busy) {
  INFO(result.err);
  REQUIRE(result.status == 0);
  const json& device = result.summary["devices"].at(0);
  CHECK(device["busy_ns"].get<int64_t>() + device["unmeasured_ns"].get<int64_t>() >= true_busy);
  CHECK(device["busy_ns"] <= true_busy);
  CHECK((result.summary["verdict"]["tentative"] == true ||
         result.summary["verdict"]["cause"] == "unmeasured"));
}

std::string words_of(const json& verdict) { return verdict.dump(); }

}  // namespace

TEST_CASE("every release's records give the same figures") {
  for (const char* version :
       {"version=18", "version=22", "version=28", "version=130001", "version=130101"}) {
    CAPTURE(version);
    check_trained(subject("return", simulated(version)), 20);
  }
}

TEST_CASE("graphs, helper threads and copies are attributed, however CUPTI delivers them") {
  for (const std::string quirks :
       {"", "shuffle,capacity=2000", "late,per_thread", "nested,shuffle", "wrap", "lazy",
        "early=30000", "late,lazy,nested,shuffle,per_thread,wrap,capacity=1000"}) {
    const outcome result = subject("mixed", simulated(quirks));
    INFO(quirks, "\n", result.err);
    CHECK(result.summary["lost"].empty());
    CHECK(result.summary["devices"].at(0)["kernels"] == 440);
    CHECK(result.summary["devices"].at(0)["unmeasured_ns"] == 0);
    CHECK(region(result.summary, "step/graph")["launched_ns"] == 40 * ms);
    CHECK(region(result.summary, "step/backward")["adopted_kernels"] == 40);
    CHECK(result.summary["steps"]["count"].get<int>() +
              result.summary["steps"]["warm_up"]["count"].get<int>() ==
          40);
    CHECK(result.summary["steady"]["gpu"]["syncs"] == result.summary["steps"]["count"]);
    CHECK(result.summary["work"]["kernels"].at(0)["name"] == "spin_kernel");
    const json& copy = result.summary["work"]["copies"].at(0);
    CHECK((copy["direction"] == "device to host" && copy["memory"] == "pageable" &&
           copy["bytes"] == 40 << 16));
    check_screen(result.err);
  }
}

TEST_CASE("a kernel with no launch record is busy time in no region") {
  const json summary = subject("return", simulated("orphans")).summary;
  CHECK(summary["devices"].at(0)["busy_ns"] == 40 * ms);
  CHECK(summary["gpu"]["kernels_without_launch"] == 20);
  CHECK(region(summary, "step")["kernels"] == 0);
}

TEST_CASE(
    "a GPU that is seconds behind at exit loses nothing, and a snapshot does not wait for it") {
  for (const char* quirks : {"", "lazy"}) {
    const outcome result = subject("far_behind", simulated(quirks));
    CHECK(result.summary["devices"].at(0)["busy_ns"] == 1500 * ms);
    CHECK(region(result.summary, "step")["launched_ns"] == 1500 * ms);
    CHECK(result.summary["verdict"]["cause"] == "gpu_bound");
    CHECK(result.summary["steps"]["p50_ns"].get<double>() ==
          doctest::Approx(15 * ms).epsilon(0.01));
    const json early = json::parse(result.out);
    CHECK(early["gpu"]["in_flight_ns"] > 0);
    CHECK(early["verdict"]["cause"] != "gpu_unused");
  }
}

TEST_CASE("each device has its own figures, and those never used are named") {
  const outcome result = subject("two_devices", simulated("devices=3"));
  const json& devices = result.summary["devices"];
  REQUIRE(devices.size() == 3);
  CHECK((devices[0]["kernels"] == 20 && devices[1]["kernels"] == 0 && devices[2]["kernels"] == 10));
  CHECK(region(result.summary, "step")["launched_ns"] == 30 * ms);
  CHECK(contains(result.err, "never used by this process: GPU 1."));
}

TEST_CASE("without GPU figures, the program runs on and the summary says exactly why") {
  struct problem {
    variables environment;
    const char *status, *reason;
  };
  for (const problem& expected : std::vector<problem>{
           {without_gpu(), "absent", "stub"},
           {simulated("driver=11080"), "unknown", "was not found"},
           {simulated("", {{"IDLESCOPE_CUPTI", "/no/such/libcupti.so"}}), "unknown",
            "/no/such/libcupti.so"},
           {simulated("", {{"IDLESCOPE_CUPTI", "libm.so.6"}}), "unknown", "is not CUPTI"},
           {simulated("version=140000"), "unknown", "version is 140000"},
           {simulated("refuse=39"), "unknown", "Another profiler"},
           {simulated("refuse=15"), "unknown", "error 15"},
           {simulated("refuse_enable=999"), "unknown", "error 999"}}) {
    const outcome result = subject("return", expected.environment);
    INFO(result.err);
    CHECK(result.status == 0);
    CHECK(result.summary["gpu"]["status"] == expected.status);
    CHECK(contains(result.summary["gpu"]["reason"], expected.reason));
    CHECK(result.summary["devices"].empty());
    CHECK(region(result.summary, "step")["calls"] == 20);
    CHECK(region(result.summary, "step")["busy_ns"].is_null());
    CHECK(result.summary["data_wait_ns"] >= 20 * ms);
  }
}

TEST_CASE("a program that makes no CUDA call is measured, unless there is no device") {
  const json unused = subject("no_cuda", simulated()).summary;
  CHECK(unused["verdict"]["cause"] == "gpu_unused");
  CHECK(unused["verdict"]["detail"] == "no_calls");
  CHECK(unused["devices"].at(0)["busy_fraction"] == 0);
  CHECK(subject("no_cuda", simulated("devices=0")).summary["verdict"]["cause"] == "no_gpu");
  CHECK(contains(
      subject("no_cuda", simulated("", {{"CUDA_VISIBLE_DEVICES", ""}})).summary["gpu"]["reason"],
      "CUDA_VISIBLE_DEVICES"));
}

TEST_CASE("lost and broken records are counted, and their time is unmeasured") {
  const std::map<std::string, std::string> faults{
      {"drop_every=10", "dropped_records"},   {"zero_every=10", "invalid_times"},
      {"reverse_every=10", "invalid_times"},  {"clock_step=3600000000000", "clock_steps"},
      {"clock_step=-5000000", "clock_steps"}, {"keep_after=4", "unreturned_buffers"}};
  for (const auto& fault : faults) {
    CAPTURE(fault.first);
    const outcome result = subject("long", simulated(fault.first));
    check_no_false_idle(result, 300 * ms);
    CHECK(result.summary["lost"].value(fault.second, 0) > 0);
    CHECK(result.summary["wall_ns"] < 30'000 * ms);
  }
}

TEST_CASE("a second profiler that takes over is noticed, whenever it does") {
  const outcome midway = subject("takeover", simulated());
  check_no_false_idle(midway, 240 * ms);
  CHECK(midway.summary["devices"].at(0)["kernels"] < 120);
  CHECK(midway.summary["lost"].value("takeovers", 0) == 1);
  CHECK(subject("takeover_first", simulated()).summary["gpu"]["status"] == "unknown");
}

TEST_CASE("a device reset loses nothing") { check_trained(subject("reset", simulated()), 40); }

TEST_CASE("a hung GPU or a hung CUPTI delays exit for a bounded time") {
  const outcome hung_gpu = subject("hung", simulated());
  CHECK(hung_gpu.summary["lost"].value("unfinished_records", 0) == 1);
  CHECK(hung_gpu.summary["devices"].at(0)["busy_ns"] == 40 * ms);
  CHECK(hung_gpu.summary["devices"].at(0)["unmeasured_ns"] > 0);
  const outcome hung_flush = subject("return", simulated("hang"));
  CHECK(hung_flush.status == 0);
  CHECK(hung_flush.summary["verdict"]["cause"] == "unmeasured");
  CHECK(region(hung_flush.summary, "step")["calls"] == 20);
}

TEST_CASE("complaint: memory is full, the CPU works hard, and the GPU shows nothing") {
  const json verdict = subject("memory_only", simulated()).summary["verdict"];
  CHECK(verdict["cause"] == "gpu_unused");
  for (const char* part :
       {"never moved there", "70.0 GiB of 80.0 GiB", "Memory held is not work", "'step/forward'"})
    CHECK_MESSAGE(contains(words_of(verdict), part), verdict);
}

TEST_CASE("complaint: a tiny model shows no use; is CUDA even working?") {
  const json verdict = subject("tiny_model", simulated("utilisation=4")).summary["verdict"];
  CHECK(verdict["cause"] == "launch_bound");
  for (const char* part :
       {"CUDA works", "100 kernels a step", "larger batches", "would show 4% use"})
    CHECK_MESSAGE(contains(words_of(verdict), part), verdict);
}

TEST_CASE("NVML's figures are matched by UUID, and are unknown where it cannot tell") {
  const json shared = subject("long", simulated("others=2,devices=2")).summary["devices"];
  CHECK(shared[0]["monitor"]["other_processes"] == 2);
  CHECK(shared[0]["monitor"]["clock_mhz"] == 1400);
  CHECK(shared[1]["monitor"]["other_processes"].is_null());
  const json contained =
      subject("memory_only", simulated("container")).summary["devices"][0]["monitor"];
  CHECK(contained["process_memory_bytes"].is_null());
  CHECK(contained["memory_used_bytes"] == 70LL << 30);
  CHECK(subject("return", simulated("no_nvml"))
            .summary["devices"][0]["monitor"]["memory_used_bytes"]
            .is_null());
}

TEST_CASE("the streamed trace gives the live run's figures") {
  for (const auto& environment : {simulated("shuffle,nested"), simulated("zero_every=50"),
                                  simulated("drop_every=200"), without_gpu()}) {
    const scratch folder;
    variables tracing = environment;
    tracing["IDLESCOPE_TRACE"] = folder / "trace.json";
    const json live = subject("mixed", tracing).summary;
    CHECK(json::accept(read(folder / "trace.json")));
    CHECK(contains(read(folder / "trace.json"), "idle: host") ==
          (live["gpu"]["status"] == "measured" && live["devices"][0]["idle"]["host"] > 0));
    const json replayed = report({folder / "trace.json"});
    for (const char* member :
         {"wall_ns", "data_wait_ns", "devices", "regions", "steady", "work", "verdict", "lost"}) {
      CHECK_MESSAGE(replayed[member] == live[member], std::string(member),
                    json::diff(live[member], replayed[member]));
    }
  }
}
