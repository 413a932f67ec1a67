#include "service/engine/periodic.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include <spdlog/spdlog.h>

namespace bloomgate::engine {
namespace {

constexpr std::chrono::minutes kFailureLogInterval{1};

}  // namespace

struct Periodic::JobState {
  const Job* job;
  Clock::time_point next_start = Clock::time_point::min();
  Clock::time_point next_failure_log = Clock::time_point::min();
  std::uint64_t failure_count = 0;
};

Periodic::Periodic(const char* name, std::vector<Job> jobs)
    : thread_([this, all = std::move(jobs)](const std::stop_token& stop) { run(all, stop); }) {
  ::pthread_setname_np(thread_.native_handle(), name);
}

Periodic::Periodic(const char* name, std::chrono::milliseconds period, Task task)
    : Periodic(name, {{name, period, std::move(task)}}) {}

void Periodic::wake() {
  {
    const std::scoped_lock lock(mutex_);
    is_woken_ = true;
  }
  woken_.notify_one();
}

void Periodic::run(const std::vector<Job>& jobs, const std::stop_token& stop) {
  std::vector<JobState> states;
  states.reserve(jobs.size());
  for (const Job& job : jobs) states.push_back({&job});
  for (bool was_woken = false; !stop.stop_requested();) {
    Clock::time_point earliest_start = Clock::time_point::max();
    for (JobState& state : states) {
      if (stop.stop_requested()) return;
      if (was_woken || state.next_start <= Clock::now()) run_job(state, stop);
      earliest_start = std::min(earliest_start, state.next_start);
    }
    std::unique_lock lock(mutex_);
    was_woken = woken_.wait_until(lock, stop, earliest_start, [this] { return is_woken_; });
    is_woken_ = false;
  }
}

void Periodic::run_job(JobState& state, const std::stop_token& stop) {
  run_again_in(state.job->period);
  try {
    state.job->task(stop);
  } catch (const std::exception& error) {
    ++state.failure_count;
    if (!stop.stop_requested() && Clock::now() >= state.next_failure_log) {
      state.next_failure_log = Clock::now() + kFailureLogInterval;
      spdlog::error("background job \"{}\" failed and will be retried (failure {}): {}",
                    state.job->name, state.failure_count, error.what());
    }
  }
  state.next_start = next_start_;
}

}  // namespace bloomgate::engine
