// TensorFlow 1's timeline, and the trace.json.gz of TensorFlow 2 and JAX.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "chrome_json.hpp"
#include "recording.hpp"

namespace idlescope::tools {

/// An event means nothing until its lane is named, which may be later, so events are held.
class tensorflow_reader {
 public:
  void read(const chrome_event& event, recording& run);
  void finish(recording& run) const;

 private:
  struct held_event {
    const std::string* name;
    detail::interval time;
    uint32_t correlation;
    int64_t size;  ///< Blocks or bytes.
    const char* memory;
    bool is_step;
  };
  struct lane {
    std::string name;
    std::vector<held_event> events;
  };
  struct process {
    std::string name;
    std::map<std::string, lane> lanes;
  };

  bool has_merged_streams(int32_t device) const;
  static void add_host_lane(const lane& own, detail::thread_id thread, recording& run);
  static void add_device_lane(const lane& own, int32_t device, bool copies_only, recording& run);

  std::map<std::string, process> processes_;
  std::set<std::string> names_;
};

}  // namespace idlescope::tools
