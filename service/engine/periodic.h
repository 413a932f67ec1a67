#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace bloomgate::engine {

/// A thread that runs its jobs again and again until it is destroyed. A job that throws does not
/// affect the others. Its exception is logged as an error, at most once a minute for each job, and
/// not after a stop was requested.
class Periodic {
 public:
  using Task = std::function<void(const std::stop_token&)>;

  struct Job {
    /// For the log.
    const char* name;
    /// From the start of one run to the start of the next.
    std::chrono::milliseconds period;
    Task task;
  };

  /// `name`, of at most 15 bytes, shows in process listings.
  Periodic(const char* name, std::vector<Job> jobs);
  /// With one job, named like the thread.
  Periodic(const char* name, std::chrono::milliseconds period, Task task);

  /// Has every job run now, or as soon as the present run ends.
  void wake();
  /// For a task: has its next run start after this time, in place of the period.
  void run_again_in(std::chrono::milliseconds time) { next_start_ = Clock::now() + time; }

 private:
  using Clock = std::chrono::steady_clock;
  struct JobState;

  void run(const std::vector<Job>& jobs, const std::stop_token& stop);
  void run_job(JobState& state, const std::stop_token& stop);

  /// Of the job that is running.
  Clock::time_point next_start_;
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::jthread thread_;
};

}  // namespace bloomgate::engine
