#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "service/engine/applier.h"

namespace bloomgate::engine {

/// A thread that populates new layers for a caller that must not wait. Any thread may call
/// anything.
class Prefaulter {
 public:
  /// One node of the queue.
  using Task = std::list<std::weak_ptr<NamedFilter>>;

  explicit Prefaulter(const Applier& applier);

  /// Allocates what submit() needs. Throws std::bad_alloc.
  static Task make_task() { return Task(1); }
  /// Has the filter's layers populated soon, unless it is destroyed first.
  void submit(Task task, const FilterPtr& filter) noexcept;

 private:
  void run_tasks(const Applier& applier, const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any queue_changed_;
  std::list<std::weak_ptr<NamedFilter>> queue_;
  std::jthread thread_;
};

}  // namespace bloomgate::engine
