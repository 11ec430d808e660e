// Time by step and by region, filed so that start-up, warm-up and other phases can be set apart
// once the run has shown which steps matter.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "../model/derive.hpp"
#include "device_timeline.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// What passed while the loop's thread was in one region.
struct ledger_row {
  node_id node = root_node;
  host_tally host;
  std::vector<gpu_tally> devices;  ///< By device slot.
  int64_t steps_with_gap = 0;

  void merge(const ledger_row& other) {
    host.merge(other.host);
    for (size_t slot = 0; slot < devices.size(); ++slot) devices[slot].merge(other.devices[slot]);
    steps_with_gap += other.steps_with_gap;
  }
  /// Merges, and leaves the other row empty.
  void take_from(ledger_row& other) {
    host.merge(std::exchange(other.host, {}));
    for (size_t slot = 0; slot < devices.size(); ++slot) {
      for (size_t i = 0; i < gpu_tally::size; ++i)
        devices[slot].values[i] += std::exchange(other.devices[slot].values[i], 0);
    }
    steps_with_gap += std::exchange(other.steps_with_gap, 0);
  }
};

/// Rows in order of their node.
class ledger_page {
 public:
  ledger_row& row(node_id node, size_t devices) {
    auto at = std::partition_point(rows_.begin(), rows_.end(),
                                   [=](const ledger_row& known) { return known.node < node; });
    return at != rows_.end() && at->node == node ? *at : insert(at, node, devices);
  }
  void add(const ledger_row& other) { row(other.node, other.devices.size()).merge(other); }
  void add_device() {
    for (ledger_row& known : rows_) known.devices.push_back(known.devices[0]);
  }
  void forget_devices() {
    for (ledger_row& known : rows_) known.devices.clear();
  }
  const std::vector<ledger_row>& rows() const { return rows_; }

 private:
  [[gnu::noinline]] ledger_row& insert(std::vector<ledger_row>::iterator at, node_id node,
                                       size_t devices) {
    return *rows_.insert(at, {node, {}, std::vector<gpu_tally>(devices), 0});
  }

  std::vector<ledger_row> rows_;
};

/// Consecutive steps of one path: singly at first, where warm-up ends, then in doubling groups.
struct era {
  static constexpr size_t count = 13;
  static size_t of(int64_t step) {
    return step < 8 ? static_cast<size_t>(step)
                    : std::min(count - 1,
                               static_cast<size_t>(5 + highest_bit(static_cast<uint64_t>(step))));
  }

  nanos start = never;
  step_group steps;
  longest_spans slowest;
  ledger_page page;
  step_timeline typical, worst;  ///< With nodes for regions.
  nanos median = 0;              ///< Brought up to date each time the count doubles.
};

struct step_path {
  node_id node = root_node;
  int64_t count = 0;
  nanos driving_ns = 0;  ///< Step time on the loop's thread, in steps that hold no other step.
  nanos last_completion = 0;
  std::vector<era> eras;
  step_series series;

  void add_to_series(nanos duration) {
    constexpr size_t most_groups = 128;
    if (static_cast<int64_t>(series.total_ns.size()) * series.group_size == count) {
      if (series.total_ns.size() == most_groups) {
        for (size_t i = 0; i < most_groups / 2; ++i) {
          series.total_ns[i] = series.total_ns[2 * i] + series.total_ns[2 * i + 1];
          series.longest_ns[i] = std::max(series.longest_ns[2 * i], series.longest_ns[2 * i + 1]);
        }
        series.total_ns.resize(most_groups / 2);
        series.longest_ns.resize(most_groups / 2);
        series.group_size *= 2;
      }
      series.total_ns.push_back(0);
      series.longest_ns.push_back(0);
    }
    series.total_ns.back() += duration;
    series.longest_ns.back() = std::max(series.longest_ns.back(), duration);
  }
};

struct completed_step {
  node_id node;
  node_id longest_region;
  nanos start, completion;
  bool drives;  ///< The time since the last such step is filed under this one.
  bool first_batch;
};

class ledger {
 public:
  /// The row for time that no step has claimed yet.
  ledger_row& unfiled(node_id node) {
    while (node >= is_touched_.size()) add_unfiled();
    if (is_touched_[node] == 0) {
      is_touched_[node] = 1;
      touched_.push_back(node);
    }
    return unfiled_[node];
  }

  void move_unfiled(node_id from, node_id to) {
    if (from == to) return;
    unfiled(std::max(from, to));  // So that neither row moves while the other is held.
    unfiled(to).take_from(unfiled(from));
  }

  /// `draw` fills in a timeline of the step, and is called only for the few that are kept.
  template <class Draw>
  void file(const completed_step& step, Draw draw) {
    if (step.node >= path_of_.size()) path_of_.resize(step.node + 1U);
    if (path_of_[step.node] == 0) {
      paths_.emplace_back().node = step.node;
      path_of_[step.node] = paths_.size();
    }
    step_path& path = paths_[path_of_[step.node] - 1];
    if (era::of(path.count) == path.eras.size()) path.eras.emplace_back().start = step.start;
    era& group = path.eras.back();
    const nanos duration = step.completion - step.start;
    ++group.steps.count;
    group.steps.total_ns += duration;
    group.steps.durations.add(duration);
    path.add_to_series(duration);
    if (step.drives && path_of_[step.node] <= most_drawn_paths)
      keep_timelines(group, {path.count, duration}, draw);
    group.slowest.offer({step.start, duration, step.longest_region, path.count++});
    path.last_completion = step.completion;
    if (!step.drives) return;
    path.driving_ns += duration;
    const nanos data_wait = file_under(group.page);
    if (step.first_batch && data_wait > 0) {
      ++group.steps.first_batches;
      group.steps.first_batch_wait_ns += data_wait;
    }
  }

  void file_start_up() { file_under(start_up_); }
  void file_rest() { file_under(rest_); }

  /// A new device has been idle so far for the same reasons as the blank one in slot 0.
  void add_device() {
    ++devices_;
    for (ledger_row& row : unfiled_) row.devices.push_back(row.devices[0]);
    for_each_page([](ledger_page& page) { page.add_device(); });
  }
  void forget_devices() {
    devices_ = 0;
    for (ledger_row& row : unfiled_) row.devices.clear();
    for_each_page([](ledger_page& page) { page.forget_devices(); });
  }

  const std::vector<step_path>& paths() const { return paths_; }
  const ledger_page& start_up() const { return start_up_; }
  /// All that came after the last step.
  const ledger_page& rest() const { return rest_; }

 private:
  static constexpr size_t most_drawn_paths = 16;

  [[gnu::noinline]] void add_unfiled() {
    unfiled_.push_back(
        {static_cast<node_id>(unfiled_.size()), {}, std::vector<gpu_tally>(devices_), 0});
    is_touched_.push_back(0);
  }

  template <class Draw>
  static void keep_timelines(era& group, std::pair<int64_t, nanos> step, Draw draw) {
    const nanos duration = step.second;
    const int64_t count = group.steps.count;
    if ((count & (count - 1)) == 0) group.median = group.steps.durations.percentile(50).value_or(0);
    const auto keep = [&](step_timeline& kept) {
      kept.index = step.first;
      kept.duration_ns = duration;
      draw(kept);
    };
    if (duration > group.worst.duration_ns) keep(group.worst);
    if (2 * std::abs(duration - group.median) < std::abs(group.typical.duration_ns - group.median))
      keep(group.typical);
  }

  /// Returns the data wait that it filed.
  nanos file_under(ledger_page& page) {
    nanos data_wait = 0;
    for (const node_id node : touched_) {
      ledger_row& row = unfiled_[node];
      for (size_t slot = 1; slot < devices_; ++slot) {
        if (row.devices[slot][gpu_figure::host] >= short_gap) row.steps_with_gap = 1;
      }
      data_wait += row.host.data_wait_ns;
      page.row(node, devices_).take_from(row);
      is_touched_[node] = 0;
    }
    touched_.clear();
    return data_wait;
  }

  template <class Action>
  void for_each_page(Action act) {
    act(start_up_);
    for (step_path& path : paths_) {
      for (era& group : path.eras) act(group.page);
    }
  }

  size_t devices_ = 1;
  std::vector<ledger_row> unfiled_;  ///< By node.
  std::vector<uint8_t> is_touched_;
  std::vector<node_id> touched_;
  ledger_page start_up_, rest_;
  std::vector<step_path> paths_;
  std::vector<size_t> path_of_;  ///< By node: 1 more than its index in `paths_`, or 0.
};

}  // namespace idlescope::detail
#pragma GCC visibility pop
