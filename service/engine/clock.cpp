#include "service/engine/clock.h"

#include <ctime>
#include <utility>

#include <spdlog/spdlog.h>

namespace bloomgate::engine {
namespace {

using Duration = StableClock::Duration;

Duration read_wall_clock() { return std::chrono::system_clock::now().time_since_epoch(); }

Duration read_boot_clock() {
  std::timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

StableClock::StableClock(Source wall, Source monotonic)
    : wall_(std::move(wall)), monotonic_(std::move(monotonic)), offset_(take_sample().offset) {}

filter::Time StableClock::now() const {
  return filter::Time(std::chrono::floor<std::chrono::milliseconds>(
      monotonic_() + offset_.load(std::memory_order_relaxed)));
}

StableClock::Sample StableClock::take_sample() const {
  // Preemption between the reads of the two clocks would look like a step.
  constexpr std::chrono::milliseconds kMaxSampleDuration{10};
  for (;;) {
    const Duration before = monotonic_();
    const Duration wall = wall_();
    const Duration after = monotonic_();
    if (after - before <= kMaxSampleDuration) return {after, wall - after};
  }
}

void StableClock::synchronize() {
  const std::scoped_lock lock(mutex_);
  const Sample sample = take_sample();
  const Duration difference = sample.offset - offset_.load();
  if (std::chrono::abs(difference) < kStepThreshold) {
    if (pending_step_) spdlog::info("the wall clock agrees with the server's time again");
    pending_step_.reset();
  } else if (!pending_step_ ||
             std::chrono::abs(sample.offset - pending_step_->offset) >= kStepThreshold) {
    spdlog::warn(
        "the wall clock stepped to {:+.3f} s from the server's time; ttl and window follow it only "
        "if that lasts for {} minutes",
        to_seconds(difference), kStepHoldTime.count());
    pending_step_ = sample;
  } else if (sample.monotonic - pending_step_->monotonic >= kStepHoldTime) {
    spdlog::warn("the step of the wall clock has lasted; the server's time moves by {:+.3f} s",
                 to_seconds(difference));
    offset_ = sample.offset;
    pending_step_.reset();
  } else {
    // So that drift does not restart the hold time.
    pending_step_->offset = sample.offset;
  }
}

StableClock& get_process_clock() {
  static StableClock clock(read_wall_clock, read_boot_clock);
  return clock;
}

}  // namespace bloomgate::engine
