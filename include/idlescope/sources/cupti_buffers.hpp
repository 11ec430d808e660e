// The buffers that are lent to CUPTI. Its callbacks come on any thread and under its own locks, so
// they only move pointers, and no CUPTI call is ever made under the lock here.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "../platform/threads.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

struct activity_buffer {
  uint8_t* data = nullptr;  ///< Null if its records had to be dropped.
  size_t valid = 0;
  nanos lent = 0, returned = 0;
};

class buffer_pool {
 public:
  static constexpr size_t buffer_size = size_t{1} << 20;
  /// Past this many unread, records are dropped rather than kept without bound.
  static constexpr size_t most_unread = 64;

  static uint8_t* allocate() { return static_cast<uint8_t*>(std::calloc(buffer_size, 1)); }

  /// The buffer is zeroed.
  uint8_t* lend() {
    const lock held(mutex_);
    uint8_t* data = spare_.empty() ? allocate() : spare_.back();
    if (!spare_.empty()) spare_.pop_back();
    lent_.push_back({data, 0, monotonic_now(), 0});
    ++loans_;
    return data;
  }

  /// Returns how many buffers are now unread.
  size_t take_back(uint8_t* data, size_t valid) {
    const lock held(mutex_);
    const auto loan = std::find_if(lent_.begin(), lent_.end(),
                                   [=](const activity_buffer& out) { return out.data == data; });
    if (loan == lent_.end()) {
      ++foreign_;  // Another client's, and not ours to read or free.
      return unread_.size();
    }
    activity_buffer buffer{data, std::min(valid, buffer_size), loan->lent, monotonic_now()};
    lent_.erase(loan);
    if (unread_.size() >= most_unread) {
      std::free(std::exchange(buffer.data, nullptr));
      if (unread_.back().data == nullptr) {
        buffer.lent = std::min(buffer.lent, unread_.back().lent);
        buffer.valid += unread_.back().valid;
        unread_.pop_back();
      }
    }
    unread_.push_back(buffer);
    return unread_.size();
  }

  struct state {
    std::vector<activity_buffer> unread;
    nanos oldest_loan = never;  ///< When the oldest buffer that CUPTI still has was lent.
    int64_t out = 0, foreign = 0;
  };

  state collect() {
    const lock held(mutex_);
    return {std::exchange(unread_, {}), lent_.empty() ? never : lent_.front().lent,
            static_cast<int64_t>(lent_.size()), foreign_};
  }

  /// Zeroing here keeps it off the program's threads.
  void recycle(const activity_buffer& buffer) {
    if (buffer.data == nullptr) return;
    std::memset(buffer.data, 0, std::min(buffer.valid + 4096, buffer_size));
    const lock held(mutex_);
    if (spare_.size() < 4) {
      spare_.push_back(buffer.data);
    } else {
      std::free(buffer.data);
    }
  }

  bool ever_lent() const { return loans_.load() > 0; }

 private:
  mutex mutex_;
  std::vector<uint8_t*> spare_;
  std::vector<activity_buffer> lent_, unread_;
  std::atomic<int64_t> loans_{0};
  int64_t foreign_ = 0;
};

}  // namespace idlescope::detail
#pragma GCC visibility pop
