// The tree of region paths, with the figures that need only the host's clock.
#pragma once

#include <vector>

#include "../model/histogram.hpp"
#include "../model/names.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

using node_id = uint16_t;
/// Stands for the time outside any scope.
inline constexpr node_id root_node = 0;

struct region_node {
  scope_tag tag = 0;
  node_id parent = root_node;
  node_id last_child = root_node;  ///< The likeliest one to open next.
  uint16_t depth = 0;
  bool folded = false;  ///< Holds every region that passed a limit here.
  int64_t calls = 0;
  nanos wall_ns = 0;

  int64_t samples = 0, running_samples = 0;
  histogram durations;

  region_kind kind() const { return kind_of(tag); }
};

class region_tree {
 public:
  static constexpr size_t most_paths = 4096;
  static constexpr size_t most_depth = 64;

  /// Children always have higher numbers than their parents.
  node_id child(node_id parent, scope_tag tag) {
    const node_id likely = nodes_[parent].last_child;
    if (nodes_[likely].tag == tag) return likely;
    node_id found = slot_of(parent, tag);
    if (found == root_node) found = add(parent, tag);
    if (found != parent) nodes_[parent].last_child = found;
    return found;
  }

  region_node& operator[](size_t id) { return nodes_[id]; }
  const region_node& operator[](size_t id) const { return nodes_[id]; }
  size_t size() const { return nodes_.size(); }

  bool contains(node_id ancestor, node_id node) const {
    while (node > ancestor) node = nodes_[node].parent;
    return node == ancestor;
  }

 private:
  /// Past `most_paths`, a path can still gain one folded child of each kind.
  static constexpr size_t slot_count = 8 * most_paths;

  node_id& slot_of(node_id parent, scope_tag tag) {
    for (uint32_t at = (tag << 14 ^ parent) * 0x9E3779B1U >> 17;; ++at) {
      node_id& slot = slots_[at % slot_count];
      if (slot == root_node || (nodes_[slot].parent == parent && nodes_[slot].tag == tag))
        return slot;
    }
  }

  /// Returns `parent` itself for a region that is folded into it.
  [[gnu::noinline]] node_id add(node_id parent, scope_tag tag) {
    const bool full = nodes_.size() > most_paths || nodes_[parent].depth >= most_depth;
    if (full && nodes_[parent].folded) return parent;
    if (full) tag = make_tag(name_table::other, kind_of(tag));
    node_id& slot = slot_of(parent, tag);
    if (slot == root_node) {
      slot = static_cast<node_id>(nodes_.size());
      region_node& node = nodes_.emplace_back();
      node.tag = tag;
      node.parent = parent;
      node.depth = static_cast<uint16_t>(nodes_[parent].depth + 1);
      node.folded = name_of(tag) == name_table::other;
    }
    return slot;
  }

  std::vector<region_node> nodes_ = std::vector<region_node>(1);
  std::vector<node_id> slots_ = std::vector<node_id>(slot_count);
};

}  // namespace idlescope::detail
#pragma GCC visibility pop
