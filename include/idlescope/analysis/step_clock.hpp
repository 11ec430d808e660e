// Times one thread's steps to their completion on the GPU.
#pragma once

#include <algorithm>
#include <vector>

#include "ledger.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

class step_clock {
 public:
  void open(node_id node, nanos time) {
    if (!open_.empty()) open_.back().encloses = true;
    push(open_, {node, node, std::max(time, last_completion_), time, 0, false});
  }

  /// The thread has just spent `length` in `region` without a break.
  void note_stretch(node_id region, nanos length) {
    if (open_.empty() || length <= open_.back().longest_stretch) return;
    open_.back().longest_stretch = length;
    open_.back().longest_region = region;
  }

  void note_work(nanos end) {
    if (!open_.empty()) open_.back().work_end = std::max(open_.back().work_end, end);
  }

  /// Leaving the region around the steps ends a pass over the data.
  void note_close(node_id region, const region_tree& tree) {
    if (region == tree[last_step_].parent) last_step_ = root_node;
  }

  completed_step close(node_id node, nanos time) {
    auto step = open_.end() - 1;
    while (step != open_.begin() && step->node != node) --step;
    last_completion_ = std::max({last_completion_, time, step->work_end});
    const completed_step done{node,
                              step->longest_region,
                              step->start,
                              last_completion_,
                              !step->encloses,
                              node != last_step_};
    last_step_ = node;
    open_.erase(step);
    return done;
  }

  void withdraw() {
    open_.pop_back();
    last_step_ = root_node;
  }

 private:
  struct open_step {
    node_id node, longest_region;
    nanos start, work_end, longest_stretch;
    bool encloses;
  };

  std::vector<open_step> open_;
  nanos last_completion_ = -never;
  node_id last_step_ = root_node;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop
