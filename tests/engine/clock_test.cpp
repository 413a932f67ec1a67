// StableClock, over a wall clock and a monotonic clock that the test sets.
#include "service/engine/clock.h"

#include <utility>

#include <gmock/gmock.h>

#include "tests/engine/log_capture.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using engine::StableClock;
using std::chrono::milliseconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr milliseconds kStart = 500'000h;
constexpr milliseconds kHoldTime = StableClock::kStepHoldTime;

class ClockSteps : public testing::Test {
 protected:
  // Synchronizes once a second.
  void run_for(milliseconds duration, milliseconds drift_per_second = 0ms) {
    for (const milliseconds end = uptime + duration; uptime < end;) {
      uptime += 1s;
      wall_error += drift_per_second;
      clock.synchronize();
    }
  }
  [[nodiscard]] std::int64_t get_followed_milliseconds() const {
    return (clock.now() - filter::Time(kStart + uptime)).count();
  }

  LogCapture log;
  milliseconds uptime{};
  milliseconds wall_error{};
  /// Passes once, after the wall clock is read.
  milliseconds preemption{};
  StableClock clock{[this] {
                      const milliseconds wall = kStart + uptime + wall_error;
                      uptime += std::exchange(preemption, 0ms);
                      return wall;
                    },
                    [this] { return uptime; }};
};

TEST_F(ClockSteps, ABriefStepIsLoggedOnceAndIgnored) {
  wall_error = 48h;
  run_for(kHoldTime);
  EXPECT_EQ(get_followed_milliseconds(), 0);
  wall_error = 0ms;
  run_for(2 * kHoldTime);
  EXPECT_EQ(get_followed_milliseconds(), 0);
  EXPECT_THAT(log.get_lines(),
              ElementsAre(HasSubstr("warning: the wall clock stepped to +172800.000 s"),
                          HasSubstr("agrees")));
}

TEST_F(ClockSteps, ALastingStepIsFollowedInEitherDirection) {
  for (const milliseconds step : {milliseconds(48h), milliseconds(-100h), 1000ms}) {
    const milliseconds followed = wall_error;
    wall_error += step;
    run_for(kHoldTime);
    EXPECT_EQ(get_followed_milliseconds(), followed.count());
    run_for(1s);
    EXPECT_EQ(get_followed_milliseconds(), wall_error.count());
  }
  EXPECT_EQ(log.get_lines().size(), 6U);
}

TEST_F(ClockSteps, EachNewStepRestartsTheHoldTime) {
  for (const milliseconds error : {48h, 96h, 0h, 96h}) {
    wall_error = error;
    run_for(kHoldTime - 1s);
    EXPECT_EQ(get_followed_milliseconds(), 0);
  }
}

TEST_F(ClockSteps, DriftIsFollowedOnceItAddsUp) {
  run_for(100s, 2ms);
  EXPECT_THAT(log.get_lines(), IsEmpty());
  run_for(2h, 2ms);
  const milliseconds max_lag = StableClock::kStepThreshold + (kHoldTime / 1s + 1) * 2ms;
  EXPECT_LE(wall_error.count() - get_followed_milliseconds(), max_lag.count());
}

TEST_F(ClockSteps, PreemptionBetweenTheTwoReadsIsNoStep) {
  preemption = 10s;
  run_for(3s);
  EXPECT_EQ(get_followed_milliseconds(), 0);
  EXPECT_THAT(log.get_lines(), IsEmpty());
}

}  // namespace
}  // namespace bloomgate::test
