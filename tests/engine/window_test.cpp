// Sliding windows, by a clock that the test sets.
#include <gmock/gmock.h>

#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using config::WhenFull;
using engine::Code;
using testing::ElementsAre;

class Windows : public Filters {
 protected:
  void create(config::NamedSettings settings = {}) {
    settings.window = kWindow;
    server->create("a", settings);
  }
  bool has(const std::string& key) { return server->check("a", {key})[0] == 1; }
  // Runs expiry as the Housekeeper does, at the times that it asks for.
  void run_for(std::chrono::milliseconds duration) {
    for (const storage::Time end = now + duration;;) {
      const storage::Time next = server->expire_due_filters(SIZE_MAX);
      if (now == end) return;
      now = std::min(next, end);
    }
  }

  const storage::Time start = now;
};

TEST_F(Windows, KeepAKeyForOneWindowAndForgetItByOneAndAQuarter) {
  for (const std::chrono::milliseconds window : {kWindow, 1000ms}) {
    for (const auto offset : {0ms, 1ms, window / 4 - 1ms, window / 4, window / 4 + 1ms, window}) {
      SCOPED_TRACE(offset.count());
      server->create("a", {.window = window});
      server->add("a", {"first"});
      const storage::Time added = now += offset;
      EXPECT_THAT(server->add("a", {"key"}), ElementsAre(1));
      now = added + window;
      server->expire();
      restart();
      EXPECT_TRUE(has("key"));
      now = added + window * 5 / 4;
      EXPECT_FALSE(has("key"));
      EXPECT_THAT(server->add("a", {"key"}), ElementsAre(1));
      server->erase("a");
    }
  }
}

TEST_F(Windows, RenewAKeyOnlyWhenAsked) {
  create();
  server->create("renewing", {.window = kWindow, .renew = true});
  for (const char* name : {"a", "renewing"}) server->add(name, {"plain", "other way", "if absent"});
  now += kWindow;
  for (const bool renews : {false, true}) {
    const std::string name = renews ? "renewing" : "a";
    EXPECT_THAT(server->add(name, {"plain"}), ElementsAre(0));
    EXPECT_THAT(server->add(name, {"other way"}, {.renew = !renews}), ElementsAre(0));
    EXPECT_THAT(server->add(name, {"if absent"}, {filter::Edit::kInsertIfAbsent}), ElementsAre(0));
  }
  now += kWindow;
  restart();
  EXPECT_THAT(server->check("a", {"plain", "other way", "if absent"}), ElementsAre(0, 1, 0));
  EXPECT_THAT(server->check("renewing", {"plain", "other way", "if absent"}), ElementsAre(1, 0, 0));
  server->create("no window", {});
  expect_refused(Code::kConflict, [&] { server->add("no window", {"1"}, {.renew = true}); });
}

TEST_F(Windows, ForgetDuringALongDowntimeAndGiveTheMemoryOfABurstBack) {
  create({.capacity = 100});
  const std::uint64_t memory = server->memory().used();
  server->add("a", make_keys(5000));
  server->snapshot_all();
  server->add("a", {"in the log"});
  EXPECT_GT(server->memory().used(), memory);
  now += 1000 * kWindow;
  restart();
  EXPECT_EQ(server->difference("a", {}), "");
  EXPECT_EQ(server->memory().used(), memory);
  server->snapshot_all();
  restart();
  EXPECT_EQ(count_ones(server->add("a", make_keys(5000))), 5000U);
}

TEST_F(Windows, OnlyKeepKeysLongerWhenTheClockStepsBack) {
  create();
  server->add("a", {"before"});
  now -= 10 * kWindow;
  EXPECT_THAT(server->add("a", {"before", "after"}), ElementsAre(0, 1));
  server->add("a", make_keys(100));
  server->snapshot_all();
  for (; now <= start + kWindow; now += kWindow / 2) {
    restart();
    EXPECT_TRUE(has("before") && has("after"));
  }
  EXPECT_FALSE(has("before") || has("after"));
}

TEST_F(Windows, GoOnExpiringKeysWhileTheirGenerationsAreAheadOfTheClock) {
  constexpr std::size_t kBatchesPerWindow = 8;
  const auto make_batch = [](std::size_t index) {
    return make_keys(10, std::to_string(index) + "-");
  };
  for (const WhenFull when_full : {WhenFull::kGrow, WhenFull::kReject, WhenFull::kDegrade}) {
    for (const auto step_back : {100 * kWindow, kWindow / 2}) {
      now = start;
      create({.capacity = 120, .when_full = when_full});
      server->add("a", {"before"});
      run_for(1s);
      now -= step_back;
      for (std::size_t index = 0; index < 5 * kBatchesPerWindow; ++index) {
        SCOPED_TRACE(index);
        // A restart loses the progress of one generation.
        if (index == 21) restart();
        ASSERT_EQ(count_ones(server->add("a", make_batch(index))), 10U);
        run_for(kWindow / kBatchesPerWindow);
        for (std::size_t age = 1; age <= index + 1; ++age) {
          const std::size_t present = count_ones(server->check("a", make_batch(index + 1 - age)));
          ASSERT_TRUE(age > kBatchesPerWindow || present == 10) << age;
          ASSERT_TRUE(age <= kBatchesPerWindow * 3 / 2 || present == 0) << age;
        }
        ASSERT_LE(server->info("a")->filter.estimated_rate(), kExact);
      }
      EXPECT_FALSE(has("before"));
      server->erase("a");
    }
  }
}

TEST_F(Windows, AheadOfTheClockKeepAKeyFromTheLastMomentOfAGenerationForOneWindow) {
  create();
  server->add("a", {"before"});
  now -= 100 * kWindow;
  restart();
  now += kWindow / 4 + 1ms;
  server->add("a", {"last"});
  run_for(kWindow);
  EXPECT_TRUE(has("last"));
  run_for(1s);
  EXPECT_FALSE(has("last"));

  // Once empty, the window follows the clock again, also through a downtime.
  server->add("a", {"new"});
  now += kWindow * 5 / 4;
  EXPECT_FALSE(has("new"));
}

TEST_F(Windows, AheadOfTheClockRecoverFromBeingFull) {
  for (const config::NamedSettings& settings :
       {config::NamedSettings{.capacity = 400, .when_full = WhenFull::kReject},
        config::NamedSettings{.capacity = 400, .max_memory = 30'000}}) {
    create(settings);
    for (int i = 0; !code_of([&] { server->add("a", make_keys(20, std::to_string(i) + "-")); });)
      ++i;
    server->patch("a", {.settings = {.max_memory = std::max(server->info("a")->bytes(),
                                                            engine::full_window_bytes(
                                                                server->info("a")->settings()))}});
    now -= 100 * kWindow;
    run_for(kWindow * 5 / 4 + 1s);
    EXPECT_EQ(count_ones(server->add("a", make_keys(100, "0-"))), 100U);
    server->erase("a");
  }
}

TEST_F(Windows, RejectPastTheCapacityOfOneWindowUntilTimeMakesRoom) {
  create({.capacity = 100, .when_full = WhenFull::kReject});
  server->add("a", make_keys(60));
  now += kWindow / 2;
  expect_refused(Code::kFilterFull, [&] { server->add("a", make_keys(101)); });
  for (const std::string& key : make_keys(100)) server->add("a", {key});
  restart();
  expect_refused(Code::kFilterFull, [&] { server->add("a", {"one more"}); });
  now += kWindow / 2;
  expect_refused(Code::kFilterFull, [&] { server->add("a", make_keys(61, "next")); });
  EXPECT_EQ(count_ones(server->add("a", make_keys(60, "next"))), 60U);
  EXPECT_EQ(count_ones(server->check("a", make_keys(100))), 100U);
}

TEST_F(Windows, ThatRejectTakeAnEvenFlowAtCapacityForEver) {
  create({.capacity = 400, .when_full = WhenFull::kReject});
  const std::uint64_t memory = server->memory().used();
  for (const std::string& key : make_keys(8000)) {
    ASSERT_EQ(code_of([&] { server->add("a", {key}); }), std::nullopt) << key;
    now += kWindow / 400;
  }
  EXPECT_EQ(server->memory().used(), memory);
}

TEST_F(Windows, DegradeInBoundedMemoryAndRecoverWithTime) {
  create({.capacity = 1000, .fpr = 0.001, .when_full = WhenFull::kDegrade});
  const std::uint64_t memory = server->memory().used();
  for (int quarter = 0; quarter < 100; ++quarter) {
    now += kWindow / 4;
    const Keys keys = make_keys(5000, std::to_string(quarter) + "-");
    server->add("a", keys);
    EXPECT_EQ(count_ones(server->check("a", keys)), keys.size());
    ASSERT_LE(server->memory().used(), 2 * memory) << quarter;
  }
  EXPECT_GT(server->info("a")->filter.estimated_rate(), 0.001);
  now += kWindow * 5 / 4;
  server->add("a", make_keys(1000));
  EXPECT_LE(server->info("a")->filter.estimated_rate(), 0.001);
}

TEST_F(Windows, HoldOnToTheMemoryThatTheirComingGenerationsNeed) {
  options.max_memory = 100'000;
  restart();
  create({.capacity = 2000});
  for (int i = 0; !code_of([&] { server->create(std::to_string(i), {}); });) ++i;
  for (int quarter = 0; quarter < 12; ++quarter, now += kWindow / 4) {
    EXPECT_EQ(count_ones(server->add("a", make_keys(500, std::to_string(quarter) + "-"))), 500U);
    EXPECT_LE(server->memory().used(), options.max_memory);
  }
}

TEST_F(Windows, TakeAnEvenFlowAgainAfterABurstUpToTheirMemoryLimit) {
  create({.capacity = 400, .max_memory = 30'000});
  for (int i = 0; !code_of([&] { server->add("a", make_keys(50, std::to_string(i) + "-")); });) ++i;
  now += kWindow * 5 / 4;
  for (int quarter = 0; quarter < 12; ++quarter, now += kWindow / 4) {
    EXPECT_EQ(count_ones(server->add("a", make_keys(100, std::to_string(quarter) + "+"))), 100U);
  }
}

TEST_F(Windows, ThatRejectRenewAsManyKeysAsTheirCapacityForEver) {
  create({.capacity = 400, .when_full = WhenFull::kReject, .renew = true});
  const Keys keys = make_keys(400);
  server->add("a", keys);
  for (int step = 0; step < 60; ++step) {
    now += kWindow / 7;
    if (step % 10 == 0) restart();
    ASSERT_EQ(count_ones(server->add("a", keys)), 0U) << step;
    expect_refused(Code::kFilterFull, [&] { server->add("a", {"one too many"}); });
    EXPECT_LE(server->info("a")->filter.estimated_rate(), kExact);
  }
}

}  // namespace
}  // namespace bloomgate::test
