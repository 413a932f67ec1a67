// Failures of background jobs.
#include "service/engine/periodic.h"

#include <atomic>
#include <stdexcept>

#include <gmock/gmock.h>

#include "service/engine/housekeeper.h"
#include "tests/engine/log_capture.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using engine::Periodic;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

bool wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

TEST(ConcurrentJobs, AFailingJobIsLoggedOnceAndStopsNoOther) {
  const LogCapture log;
  std::atomic<int> failure_count{0};
  std::atomic<int> success_count{0};
  const auto fail = [&](const auto&) {
    throw std::runtime_error("cause " + std::to_string(failure_count++));
  };
  const Periodic thread("test",
                        {{"first", 1ms, fail}, {"second", 1ms, [&](auto&) { ++success_count; }}});
  ASSERT_TRUE(wait_until([&] { return failure_count > 20 && success_count > 20; }));
  EXPECT_THAT(log.get_lines(),
              ElementsAre(AllOf(StartsWith("error"), HasSubstr("first"), HasSubstr("cause 0"))));
}

TEST(ConcurrentJobs, AFailureAfterARequestedStopIsNotLogged) {
  const LogCapture log;
  std::atomic<bool> has_started{false};
  {
    const Periodic thread("test", 1ms, [&](const std::stop_token& stop) {
      has_started = true;
      wait_until([&] { return stop.stop_requested(); });
      throw engine::Stopped();
    });
    ASSERT_TRUE(wait_until([&] { return has_started.load(); }));
  }
  EXPECT_THAT(log.get_lines(), IsEmpty());
}

TEST(ConcurrentJobs, EachJobKeepsItsOwnPeriodAndAllRunOnWake) {
  std::atomic<int> slow_count{0};
  std::atomic<int> fast_count{0};
  Periodic thread("test", {{"slow", 1h, [&](auto&) { ++slow_count; }},
                           {"fast", 1ms, [&](auto&) { ++fast_count; }}});
  ASSERT_TRUE(wait_until([&] { return fast_count > 20; }));
  EXPECT_EQ(slow_count, 1);
  thread.wake();
  EXPECT_TRUE(wait_until([&] { return slow_count == 2; }));
}

class ConcurrentUpkeep : public Filters {};

TEST_F(ConcurrentUpkeep, FiltersExpireWhileAnotherJobFails) {
  server->create("a", {.ttl = 1s});
  now += 1s;
  server->store().attachments().reserve();
  disk.before_call = [](std::string_view /*verb*/, const std::string& name) {
    if (name.starts_with("attachment-")) throw storage::IoError(EIO, "injected");
  };
  const LogCapture log;
  const engine::Housekeeper housekeeper(*server, 1h);
  EXPECT_TRUE(wait_until([&] { return server->list().empty(); }));
  EXPECT_THAT(log.get_lines(), ElementsAre(HasSubstr("remove attachments")));
}

TEST_F(ConcurrentUpkeep, AFailureThatTheStoreHasLoggedIsNotLoggedAgain) {
  server->create("a", {.ttl = 1s});
  server->store().sync();
  now += 1s;
  std::atomic<int> probe_count{0};
  disk.before_call = [&](std::string_view verb, const std::string& name) {
    if (verb != "write") return;
    if (name == "probe") ++probe_count;
    if (name == "probe" || name.starts_with("log-")) throw storage::IoError(ENOSPC, "injected");
  };
  const LogCapture log;
  const engine::Housekeeper housekeeper(*server, 1h);
  ASSERT_TRUE(wait_until([&] { return probe_count > 0; }));
  EXPECT_THAT(log.get_lines(), ElementsAre(StartsWith("error: injected")));
}

}  // namespace
}  // namespace bloomgate::test
