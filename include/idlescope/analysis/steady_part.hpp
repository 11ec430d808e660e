// Reads the ledger: which steps are judged, where their warm-up ends, and what stands apart.
#pragma once

#include <string>
#include <vector>

#include "../model/catalog.hpp"
#include "analyser.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// What every part of a summary needs to name regions and to average over devices.
struct summary_context {
  const analyser& source;
  const name_table& names;
  std::vector<size_t> slots;  ///< The devices in use, or the blank one; empty if unmeasured.
  bool data_wait_measured;

  std::vector<std::string> path_of(node_id node) const {
    std::vector<std::string> path(source.tree()[node].depth);
    for (size_t i = path.size(); i > 0; node = source.tree()[node].parent) {
      path[--i] = names[name_of(source.tree()[node].tag)];
    }
    return path;
  }
  std::string name(node_id node) const { return joined(path_of(node), "/"); }
  int64_t mean(int64_t sum) const { return sum / static_cast<int64_t>(slots.size()); }

  std::optional<gpu_tally> mean(const std::vector<gpu_tally>& devices) const {
    if (slots.empty()) return std::nullopt;
    gpu_tally total;
    for (const size_t slot : slots) total.merge(devices[slot]);
    for (int64_t& value : total.values) value = mean(value);
    return total;
  }

  std::vector<episode> episodes(std::vector<notable_span> spans, nanos from, nanos until) const {
    const auto wanted = [&](const notable_span& span) {
      return span.start >= from && span.start < until ? span.duration : 0;
    };
    keep_largest(spans, wanted, 3);
    std::vector<episode> shown;
    for (const notable_span& span : spans) {
      if (wanted(span) > 0)
        shown.push_back(
            {span.start - source.window().start, span.duration, name(span.region), span.index});
    }
    return shown;
  }
};

class steady_part {
 public:
  explicit steady_part(const summary_context& context)
      : context_(context),
        tree_(context.source.tree()),
        books_(context.source.figures().books()),
        span_(context.source.window()) {
    for (const step_path& path : books_.paths()) {
      if (path.driving_ns > (judged_ != nullptr ? judged_->driving_ns : 0)) judged_ = &path;
    }
    if (judged_ == nullptr) return;
    warm_eras_ = warm_up_eras(judged_->eras);
    span_ = {judged_->eras[warm_eras_].start, judged_->last_completion};
  }

  /// From the first steady step to the completion of the last; without steps, the whole window.
  interval span() const { return span_; }

  [[gnu::cold]] void fill(summary& run) const {
    ledger_page steady, warm_up, outside, after;
    for (const ledger_row& row : books_.rest().rows()) {
      if (judged_ == nullptr) {
        steady.add(row);
      } else {
        add_as(after, row, phase_of(row.node));
      }
    }
    for (const step_path& path : books_.paths()) {
      for (size_t era = 0; era < path.eras.size(); ++era) {
        for (const ledger_row& row : path.eras[era].page.rows()) {
          const node_id apart = phase_of(row.node);
          if (judged_ == nullptr) {
            steady.add(row);  // Steps of no length may still have time between them.
          } else if (apart != root_node || &path != judged_) {
            add_as(
                outside, row,
                apart != root_node
                    ? apart
                    : std::max(phase_of(path.node),
                               tree_.contains(judged_->node, path.node) ? path.node : root_node));
          } else {
            (era < warm_eras_ ? warm_up : steady).add(row);
          }
        }
      }
    }
    ledger_page start_up;
    for (const ledger_row& row : books_.start_up().rows()) add_as(start_up, row, root_node);
    run.steady = to_period(steady);
    run.warm_up = to_period(warm_up);
    add_phases(run, start_up, phase::part::start_up);
    add_phases(run, outside, phase::part::outside_steps);
    add_phases(run, after, phase::part::after_steps);
    if (judged_ != nullptr) run.steps = steps();
  }

 private:
  /// Leading steps are warm-up up to the last group that is clearly slower than all that follows,
  /// but never more than half the steps.
  static size_t warm_up_eras(const std::vector<era>& eras) {
    step_group leading, later;
    for (const era& group : eras) merge(later, group.steps);
    size_t warm = 0;
    for (size_t i = 0; i + 1 < eras.size(); ++i) {
      const step_group& group = eras[i].steps;
      merge(leading, group);
      merge(later, group, -1);
      if (later.count < std::max<int64_t>(leading.count, 2)) break;
      const nanos bar = std::max(scaled(later.total_ns / later.count, 1.5),
                                 scaled(later.durations.percentile(95).value_or(0), 1.1));
      if (group.total_ns / group.count > bar && leading.total_ns / leading.count > bar)
        warm = i + 1;
    }
    return warm;
  }

  /// The outermost region on the way to `node` that is off the judged steps' path, or the root if
  /// the time is the loop's own: in a step, between two, or in a fetch between two.
  node_id phase_of(node_id node) const {
    if (judged_ == nullptr || tree_.contains(judged_->node, node)) return root_node;
    node_id outermost = root_node;
    for (; !tree_.contains(node, judged_->node); node = tree_[node].parent) outermost = node;
    return tree_[outermost].kind() == region_kind::data ? root_node : outermost;
  }

  static void add_as(ledger_page& page, const ledger_row& row, node_id node) {
    page.row(node, row.devices.size()).merge(row);
  }

  period to_period(const ledger_page& page) const {
    period part;
    if (!context_.slots.empty()) part.gpu.emplace();
    for (const ledger_row& row : page.rows()) {
      region_share& share = part.regions.emplace_back();
      share.region = context_.name(row.node);
      share.host = row.host;
      share.gpu = context_.mean(row.devices);
      share.steps_with_gap = row.steps_with_gap;
      part.host.merge(row.host);
      if (part.gpu) part.gpu->merge(*share.gpu);
    }
    return part;
  }

  void add_phases(summary& run, const ledger_page& page, phase::part when) const {
    for (const region_share& share : to_period(page).regions) {
      if (share.host.wall_ns > 0) run.phases.push_back({share, when});
    }
  }

  step_summary steps() const {
    step_summary steps;
    steps.region = context_.name(judged_->node);
    std::vector<notable_span> slowest;
    for (size_t i = 0; i < judged_->eras.size(); ++i) {
      const era& group = judged_->eras[i];
      merge(i < warm_eras_ ? steps.warm_up : steps.steady, group.steps);
      if (i >= warm_eras_)
        slowest.insert(slowest.end(), group.slowest.begin(), group.slowest.end());
    }
    steps.slowest = context_.episodes(slowest, -never, never);
    steps.series = judged_->series;
    const nanos median = steps.steady.durations.percentile(50).value_or(0);
    const step_timeline *typical = &judged_->eras.back().typical,
                        *worst = &judged_->eras.back().worst;
    for (size_t i = warm_eras_; i < judged_->eras.size(); ++i) {
      const era& group = judged_->eras[i];
      if (std::abs(group.typical.duration_ns - median) < std::abs(typical->duration_ns - median))
        typical = &group.typical;
      if (group.worst.duration_ns > worst->duration_ns) worst = &group.worst;
    }
    if (typical->duration_ns > 0) steps.typical = *typical;
    if (worst->duration_ns > 0) steps.worst = *worst;
    return steps;
  }

  const summary_context& context_;
  const region_tree& tree_;
  const ledger& books_;
  interval span_;

  const step_path* judged_ = nullptr;
  size_t warm_eras_ = 0;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop
