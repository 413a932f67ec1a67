#include "service/engine/prefaulter.h"

#include <pthread.h>

namespace bloomgate::engine {

Prefaulter::Prefaulter(const Applier& applier)
    : thread_([this, &applier](const std::stop_token& stop) { run_tasks(applier, stop); }) {
  ::pthread_setname_np(thread_.native_handle(), "prefault");
}

void Prefaulter::submit(Task task, const FilterPtr& filter) noexcept {
  if (filter->pin()->filter.is_populated()) return;
  task.front() = filter;
  const std::scoped_lock lock(mutex_);
  queue_.splice(queue_.end(), task);
  queue_changed_.notify_one();
}

void Prefaulter::run_tasks(const Applier& applier, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (!queue_changed_.wait(lock, stop, [this] { return !queue_.empty(); })) return;
    const FilterPtr filter = queue_.front().lock();
    queue_.pop_front();
    lock.unlock();
    if (filter) applier.populated(filter->pin());
  }
}

}  // namespace bloomgate::engine
