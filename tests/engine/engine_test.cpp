// What the engine does with full filters, settings and time, alone and under many threads.
#include <atomic>
#include <barrier>
#include <thread>

#include <gmock/gmock.h>

#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using config::WhenFull;
using engine::Code;
using testing::ElementsAre;

TEST_F(Filters, AreRefusedUntilTheyAreLoaded) {
  engine::Engine loading(options);
  engine::KeyBatch batch;
  EXPECT_EQ(code_of([&] { static_cast<void>(loading.open("a", batch)); }), Code::kLoading);
  EXPECT_EQ(code_of([&] { loading.create("a", {}); }), Code::kLoading);
}

TEST_F(Filters, GrowAndShrinkAgainWhenCleared) {
  server->create("a", {});
  const std::uint64_t memory = server->memory().used();
  for (std::size_t count = 100; count <= 1000; count += 100) {
    EXPECT_EQ(count_ones(server->add("a", make_keys(count))), 100U);
  }
  restart();
  EXPECT_EQ(count_ones(server->check("a", make_keys(2000))), 1000U);
  EXPECT_FALSE(server->info("a")->filter.is_overfilled());
  EXPECT_EQ(server->clear("a")->filter.capacity(), 4U);
  EXPECT_EQ(server->memory().used(), memory);
  server->erase("a");
  EXPECT_EQ(server->memory().used(), 0U);
}

TEST_F(Filters, RejectAWholeBatchButCountOnlyItsDistinctNewKeys) {
  server->create("a", {.when_full = WhenFull::kReject});
  server->add("a", {"1", "2", "3"});
  expect_refused(Code::kFilterFull, [&] { server->add("a", {"4", "5"}); });
  EXPECT_THAT(server->add("a", {"1", "5", "5"}), ElementsAre(0, 1, 0));
  EXPECT_THAT(server->add("a", {"5"}), ElementsAre(0));
  server->patch("a", {.settings = {.capacity = 5}});
  EXPECT_THAT(server->add("a", {"4"}), ElementsAre(1));
}

TEST_F(Filters, ARefusedFirstAddCreatesNothing) {
  options.defaults.when_full = WhenFull::kReject;
  restart();
  expect_refused(Code::kFilterFull, [&] { server->add("a", make_keys(5)); });
  EXPECT_EQ(server->difference({}), "");
}

TEST_F(Filters, DegradeInPlace) {
  const auto empty = server->create("a", {.when_full = WhenFull::kDegrade}).state;
  server->add("a", make_keys(500));
  restart();
  EXPECT_EQ(count_ones(server->check("a", make_keys(500))), 500U);
  EXPECT_EQ(server->info("a")->filter.bytes(), empty->filter.bytes());
  EXPECT_GT(server->info("a")->filter.estimated_rate(), kExact);
}

TEST_F(Filters, StopGrowingAtTheBudgetAndRestartWithinIt) {
  options.max_memory = 50'000;
  restart();
  std::size_t count = 0;
  while (!code_of([&] { server->add("a", make_keys(count + 200)); })) count += 200;
  EXPECT_GT(server->memory().used(), options.max_memory / 2);
  restart();
  EXPECT_LE(server->memory().used(), options.max_memory);
  EXPECT_EQ(count_ones(server->check("a", make_keys(count + 200))), count);
  expect_refused(Code::kFilterFull, [&] { server->add("a", make_keys(count + 200)); });
  expect_refused(Code::kOutOfMemory, [&] { server->create("b", {.capacity = 5000}); });
  server->erase("a");
  server->create("b", {.capacity = 5000});
}

TEST_F(Filters, StopGrowingAtTheirOwnLimit) {
  server->create("a", {.max_memory = 2000});
  expect_refused(Code::kFilterFull, [&] { server->add("a", make_keys(1000)); });
  server->patch("a", {.settings = {.max_memory = 0}});
  EXPECT_EQ(count_ones(server->add("a", make_keys(1000))), 1000U);
}

TEST_F(Filters, TakeAPatchWholeOrNotAtAll) {
  server->add("a", {"1"});
  server->add("b", {"2"});
  for (const engine::Patch& patch : {engine::Patch{"b", {.capacity = 9}},
                                     {"c", {.capacity = 3}},
                                     {"c", {.fpr = 0.5}},
                                     {"c", {.max_memory = 1}}}) {
    expect_refused(Code::kConflict, [&] { server->patch("a", patch); });
  }
  const auto patched = server->patch("a", {"c", {.capacity = 9, .when_full = WhenFull::kReject}});
  restart();
  EXPECT_EQ(server->difference({{"b", {"2"}}, {"c", {"1"}}}), "");
  EXPECT_EQ(server->info("c")->settings(), patched->settings());
  EXPECT_EQ(server->info("c")->filter.capacity(), 9U);
}

TEST_F(Filters, ExpireOnTimeEvenWhileTheServerIsDown) {
  for (const char* name : {"due", "renewed", "kept"}) server->create(name, {.ttl = 10s});
  now += 10s - 1ms;
  restart();
  server->patch("renewed", {.settings = {.ttl = 10s}});
  server->patch("kept", {.settings = {.ttl = 0s}});
  now += 1ms;
  server->expire();
  EXPECT_EQ(server->difference({{"renewed", {}}, {"kept", {}}}), "");
  now += 10s;
  restart();
  now -= 1h;
  restart();
  EXPECT_EQ(server->difference({{"kept", {}}}), "");
}

constexpr std::size_t kThreads = 4;

void in_threads(const std::function<void(std::size_t)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (std::size_t thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
}

// All threads add the same batches at the same moment. Returns how many keys were stored.
std::size_t race_for_keys(Server& server, const std::string& name) {
  constexpr std::size_t kBatches = 100;
  const auto batch_at = [](std::size_t i) { return make_keys(3, std::to_string(i) + "-"); };
  std::vector<std::array<std::atomic<int>, 3>> heard_new(kBatches);
  std::barrier start(kThreads);
  in_threads([&](std::size_t /*thread*/) {
    for (std::size_t i = 0; i < kBatches; ++i) {
      start.arrive_and_wait();
      const auto code = code_of([&] {
        const auto answers = server.add(name, batch_at(i));
        for (std::size_t key = 0; key < answers.size(); ++key) heard_new[i][key] += answers[key];
      });
      EXPECT_EQ(code.value_or(Code::kFilterFull), Code::kFilterFull);
    }
  });
  std::size_t stored = 0;
  for (std::size_t i = 0; i < kBatches; ++i) {
    const auto present = server.check(name, batch_at(i));
    for (std::size_t key = 0; key < present.size(); ++key) {
      EXPECT_EQ(heard_new[i][key], present[key]);
    }
    stored += count_ones(present);
  }
  EXPECT_EQ(server.info(name)->filter.items(), stored);
  return stored;
}

using ConcurrentAdds = Filters;

TEST_F(ConcurrentAdds, HearNewOnceAcrossCreationAndGrowth) {
  for (std::uint64_t round = 0; round < rounds(1) * 5; ++round) {
    EXPECT_EQ(race_for_keys(*server, "a"), 300U);
    server->erase("a");
  }
}

TEST_F(ConcurrentAdds, HearNewOnceAtTheCapacityLimit) {
  for (std::uint64_t round = 0; round < rounds(1) * 5; ++round) {
    server->create("a", {.capacity = 200, .when_full = WhenFull::kReject});
    EXPECT_EQ(race_for_keys(*server, "a"), 198U);
    server->erase("a");
  }
}

TEST_F(ConcurrentAdds, OfDifferentKeysFillAFilterExactly) {
  // Gives the others time to pass the check for room while one is between that and its bits.
  disk.before_call = [](auto&&...) { std::this_thread::sleep_for(50us); };
  server->create("a", {.capacity = 101, .when_full = WhenFull::kReject});
  std::atomic<std::size_t> added = 0;
  in_threads([&](std::size_t thread) {
    for (const std::string& key : make_keys(101, std::to_string(thread) + "-")) {
      refusal_of([&] { added += count_ones(server->add("a", {key})); });
    }
  });
  EXPECT_EQ(added, 101U);
}

TEST_F(ConcurrentAdds, StayPresentThroughGrowthSnapshotsClearsAndDeletes) {
  // Odd while "churned" is being cleared or deleted.
  std::atomic<std::uint64_t> epoch = 0;
  std::atomic<std::size_t> adders = 2;
  const auto add_and_check = [&](const Keys& keys) {
    server->add("steady", keys);
    EXPECT_EQ(count_ones(server->check("steady", keys)), keys.size());
    const std::uint64_t before = epoch;
    server->add("churned", keys);
    std::size_t present = 0;
    refusal_of([&] { present = count_ones(server->check("churned", keys)); });
    EXPECT_TRUE(present == keys.size() || before % 2 == 1 || epoch != before);
  };
  const std::uint64_t batches = rounds(1) * 600;
  const auto adder = [&](std::uint64_t first) {
    for (std::uint64_t i = first; i < batches; i += 2) {
      add_and_check(make_keys(10, std::to_string(i) + "-"));
      std::this_thread::sleep_for(50us);
    }
    --adders;
  };
  const auto meanwhile = [&](const std::function<void()>& work) {
    for (; adders > 0; std::this_thread::sleep_for(500us)) work();
  };
  const auto churn = [&] {
    const bool clears = ++epoch % 4 == 1;
    refusal_of([&] { clears ? void(server->clear("churned")) : server->erase("churned"); });
    ++epoch;
  };
  {
    const std::array threads{std::jthread(adder, 0U), std::jthread(adder, 1U),
                             std::jthread(meanwhile, churn)};
    meanwhile([&] { server->snapshot_all(); });
  }

  server->add("churned", {});
  Model model{{"churned", {}}};
  for (std::uint64_t i = 0; i < batches; ++i) {
    for (const std::string& key : make_keys(10, std::to_string(i) + "-")) {
      model["steady"].insert(key);
      if (server->check("churned", {key})[0] == 1) model["churned"].insert(key);
    }
  }
  EXPECT_EQ(server->difference(model), "");
  server->store().sync();
  disk.cut_power();
  restart();
  EXPECT_EQ(server->difference(model), "");
}

}  // namespace
}  // namespace bloomgate::test
