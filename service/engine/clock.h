#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>

#include "filter/layer_shape.h"

namespace bloomgate::engine {

/// Unix time that starts at the wall clock and then advances by a monotonic clock, so that a brief
/// error of the wall clock expires nothing. Any thread may call anything.
class StableClock {
 public:
  using Duration = std::chrono::nanoseconds;
  /// Returns the time since a clock's epoch.
  using Source = std::function<Duration()>;

  /// A smaller difference from the wall clock is ignored. Drift that adds up to it is a step.
  static constexpr std::chrono::milliseconds kStepThreshold{250};
  /// How long a step of the wall clock has to last until it is followed.
  static constexpr std::chrono::minutes kStepHoldTime{5};

  StableClock(Source wall, Source monotonic);

  /// Takes no lock. Goes backwards only when synchronize() follows a step back.
  [[nodiscard]] filter::Time now() const;
  /// Logs a step of the wall clock, and follows one that has lasted for kStepHoldTime. Call it
  /// about once a second; more calls do no harm.
  void synchronize();

 private:
  struct Sample {
    Duration monotonic;
    /// The wall clock minus the monotonic clock.
    Duration offset;
  };

  [[nodiscard]] Sample take_sample() const;

  Source wall_;
  Source monotonic_;
  std::atomic<Duration> offset_;
  std::mutex mutex_;
  /// The step that is not followed yet: when it was first seen, and its latest offset.
  std::optional<Sample> pending_step_;
};

/// The clock of all engines in this process. It counts the time that the system is suspended.
StableClock& get_process_clock();
inline filter::Time get_process_time() { return get_process_clock().now(); }

}  // namespace bloomgate::engine
