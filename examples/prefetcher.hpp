// Makes batches on threads of its own, a few ahead of the loop.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

template <class Batch>
class prefetcher {
 public:
  prefetcher(int threads, std::function<Batch()> make) : make_(std::move(make)) {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { work(); });
  }

  ~prefetcher() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  prefetcher(const prefetcher&) = delete;
  prefetcher& operator=(const prefetcher&) = delete;

  Batch next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !ready_.empty(); });
    Batch batch = std::move(ready_.front());
    ready_.pop_front();
    changed_.notify_all();
    return batch;
  }

 private:
  void work() {
    for (bool stopping = false; !stopping;) {
      Batch batch = make_();
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return ready_.size() < 2 || stopping_; });
      ready_.push_back(std::move(batch));
      changed_.notify_all();
      stopping = stopping_;
    }
  }

  std::function<Batch()> make_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Batch> ready_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};
