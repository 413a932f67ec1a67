// The promises, for every kind of filter, against an exact multiset.
#include <algorithm>
#include <atomic>
#include <barrier>
#include <cmath>
#include <thread>

#include <gmock/gmock.h>

#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using filter::Edit;

// What the filter "a" owes its users, and seeded requests to it.
class Kinds : public testing::TestWithParam<Variant> {
 protected:
  struct Owed {
    std::uint64_t copies = 0;
    storage::Time until = storage::Time::max();
  };

  // One that can grow starts at a small part of `keys`.
  void start(std::size_t keys, double fpr, std::size_t growth = 50) {
    server.reset();
    disk.emplace(Files(), random());
    options = GetParam().options(GetParam().can_grow() ? keys / growth : keys, fpr);
    options.clock = [this] { return now.load(); };
    restart();
    server->create("a", {});
    owed.clear();
    universe = make_keys(keys);
  }
  void restart() { server.emplace(*disk, options); }

  void pass(std::chrono::milliseconds time) { now = now.load() + time; }
  bool is_owed(const std::string& key) {
    return owed[key].copies > 0 && owed[key].until > now.load();
  }

  void add(const Keys& keys, Edit edit = Edit::kInsert) {
    const auto added = server->add("a", keys, {edit});
    const config::FilterSettings& settings = options.defaults;
    const bool stores_all = edit == Edit::kInsert && (GetParam().can_remove() || settings.renew);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      ASSERT_FALSE(added[i] == 1 && is_owed(keys[i])) << keys[i] << " is new twice";
      if (added[i] == 0 && !stores_all && GetParam().name != "Bloom") continue;
      ++owed[keys[i]].copies;
      if (settings.window > 0s) owed[keys[i]].until = now.load() + kWindow;
    }
  }

  void step(std::size_t most_keys) {
    Keys keys(1 + random() % most_keys);
    // Half of them from a few, so that keys are repeated, within a batch too.
    for (std::string& key : keys)
      key = universe[random() % (random() % 2 == 0 ? universe.size() : universe.size() / 4)];
    const std::uint64_t choice = random() % 10;
    if (choice == 0) pass(kWindow / 7);
    if (choice == 1) server->expire();
    if (choice < 6 || !GetParam().can_remove())
      return add(keys, choice == 2 ? Edit::kInsertIfAbsent : Edit::kInsert);
    Keys stored;
    for (const std::string& key : keys) {
      if (owed[key].copies == 0) continue;
      --owed[key].copies;
      stored.push_back(key);
    }
    ASSERT_EQ(count_ones(server->remove("a", stored)), stored.size());
  }

  std::size_t false_negatives() {
    const auto present = server->check("a", universe);
    std::size_t count = 0;
    for (std::size_t i = 0; i < universe.size(); ++i)
      count += present[i] == 0 && is_owed(universe[i]) ? 1U : 0U;
    return count;
  }

  // Within four standard deviations of sampling.
  void expect_rate_kept(const std::string& figure) {
    const std::size_t probes = scaled(300'000);
    const double target = options.defaults.fpr;
    const double rate =
        static_cast<double>(count_ones(server->check("a", make_keys(probes, "absent")))) /
        static_cast<double>(probes);
    RecordProperty(figure, std::to_string(rate));
    EXPECT_LE(rate, target + 4 * std::sqrt(target / static_cast<double>(probes))) << figure;
    EXPECT_LE(server->info("a")->filter.estimated_rate(), 1.05 * target) << figure;
  }

  // False positives included.
  auto observe() {
    const filter::Filter filter = server->info("a")->filter;
    return std::tuple(filter.items(), filter.bytes(), server->memory().used(),
                      server->check("a", universe), server->check("a", make_keys(2000, "absent")));
  }

  void expect_same_after_restart(bool cuts_power) {
    server->expire();
    const auto before = observe();
    if (cuts_power) server->store().sync();
    if (cuts_power) disk->cut_power();
    restart();
    EXPECT_EQ(observe(), before);
    EXPECT_EQ(false_negatives(), 0U);
  }

  // A copy too many or too few in any key shows here.
  void expect_empty_once_all_is_removed() {
    if (!GetParam().can_remove()) return;
    Keys stored;
    for (const auto& [key, debt] : owed) stored.insert(stored.end(), debt.copies, key);
    EXPECT_EQ(count_ones(server->remove("a", stored)), stored.size());
    owed.clear();
    // Stuck counters stay.
    if (options.defaults.kind == filter::Kind::kCounting && options.defaults.fpr > kExact) return;
    EXPECT_EQ(server->info("a")->filter.items(), 0U);
  }

  std::mt19937_64 random{1};
  std::atomic<storage::Time> now{storage::Time(1000h)};
  engine::EngineOptions options;
  std::optional<SimDisk> disk;
  std::optional<Server> server;
  Keys universe;
  std::map<std::string, Owed> owed;
};

TEST_P(Kinds, HaveNoFalseNegativesThoughKeysCollide) {
  for (std::uint64_t round = 0; round < rounds(1) * scaled(20) && !HasFailure(); ++round) {
    start(600, round % 2 == 0 ? 0.5 : 0.02, round % 4 < 2 ? 300 : 20);
    for (int i = 0; i < 300 && !HasFailure(); ++i) {
      step(20);
      ASSERT_EQ(false_negatives(), 0U) << "round " << round << ", step " << i;
    }
    expect_empty_once_all_is_removed();
  }
}

TEST_P(Kinds, AreTheSameAfterAKillOrAPowerCut) {
  for (const double fpr : {0.2, kExact}) {
    start(2000, fpr);
    for (std::size_t life = 0; life < rounds(1) * scaled(60) && !HasFailure(); ++life) {
      for (int i = 0; i < 10; ++i) step(30);
      if (life % 3 == 0) server->snapshot_all();
      if (life % 25 == 24) {
        server->clear("a");
        owed.clear();
      }
      step(30);
      expect_same_after_restart(life % 2 == 0);
    }
  }
}

TEST_P(Kinds, AreTheSameAfterASnapshotWithEditsBetweenItsShards) {
  start(200'000, kExact, 1);
  universe.resize(4000);
  for (int life = 0; life < 3; ++life) {
    step(1000);
    int pieces = 0;
    disk->before_call = [&](std::string_view verb, const std::string& name) {
      if (verb != "write" || !name.starts_with("filter-")) return;
      for (int i = 0; i < 3; ++i) step(300);
      // Grows a filter that can, and takes a window past its oldest generation.
      if (++pieces != 2 || life != 1) return;
      if (GetParam().can_grow()) server->add("a", make_keys(210'000, "burst"));
      pass(kWindow);
    };
    server->snapshot_all();
    disk->before_call = nullptr;
    ASSERT_GE(pieces, 2);
    expect_same_after_restart(true);
    if (life == 1 && GetParam().can_remove() && GetParam().can_grow())
      server->remove("a", make_keys(210'000, "burst"));
  }
  expect_empty_once_all_is_removed();
}

// For a window, this is a burst of a hundred times its capacity, five times over.
TEST_P(Kinds, KeepTheRateThroughGrowth) {
  const std::size_t batch = scaled(2000);
  start(100 * batch, 0.01, 500);
  for (std::size_t i = 0; i < 100; ++i) {
    add(Keys(&universe[i * batch], &universe[i * batch] + batch));
    if (i % 20 != 19) continue;
    expect_rate_kept("after_" + std::to_string(i + 1));
    EXPECT_EQ(false_negatives(), 0U);
    pass(kWindow / 4);
  }
}

// Old keys leave, by removal or with time, as fast as new ones come.
TEST_P(Kinds, KeepTheRateAndTheirSizeThroughLongChurnAtCapacity) {
  constexpr std::size_t kBatches = 100;
  const std::size_t batch = scaled(100);
  for (const double fpr : {0.1, 0.01}) {
    start(kBatches * batch, fpr, 1);
    const std::uint64_t memory = server->memory().used();
    const bool forgets = GetParam().name != "Bloom";
    const auto batch_at = [&](std::size_t i) { return make_keys(batch, std::to_string(i) + "-"); };
    for (std::size_t i = 0; i < kBatches * (forgets ? 50 : 1); ++i) {
      if (GetParam().can_remove() && i >= kBatches) {
        ASSERT_EQ(count_ones(server->remove("a", batch_at(i - kBatches))), batch);
      }
      pass(kWindow / kBatches);
      ASSERT_EQ(code_of([&] { server->add("a", batch_at(i)); }), std::nullopt)
          << i << " at " << fpr;
    }
    expect_rate_kept("at_" + std::to_string(fpr));
    // Keys that collide in a cuckoo filter are counted as copies.
    EXPECT_LE(server->memory().used(),
              memory + (GetParam().name == "Cuckoo" ? 2 * kBatches * batch : 0));
  }
}

TEST_P(Kinds, TravelInAFileWithTheirAnswersSettingsAndCopies) {
  start(2000, 0.05);
  for (int i = 0; i < 100; ++i) step(30);
  server->expire();
  const auto before = observe();
  const config::FilterSettings settings = options.defaults;
  const std::string file = server->export_file("a");
  server.reset();
  disk.emplace();
  restart();
  EXPECT_TRUE(server->import_file("a", file).is_new);
  EXPECT_EQ(server->info("a")->settings(), settings);
  EXPECT_EQ(observe(), before);
  for (int i = 0; i < 50; ++i) step(30);
  expect_same_after_restart(true);
  expect_empty_once_all_is_removed();
}

using ConcurrentKinds = Kinds;

TEST_P(ConcurrentKinds, HearNewOnce) {
  constexpr std::size_t kThreads = 4;
  start(scaled(3000), kExact);
  std::vector<std::atomic<int>> heard_new(universe.size());
  // Less than a window in all, but several generations.
  std::barrier together(kThreads, [this]() noexcept { pass(kWindow / 3100); });
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (std::size_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&] {
      for (std::size_t i = 0; i < universe.size(); ++i) {
        together.arrive_and_wait();
        heard_new[i] += server->add("a", {universe[i]})[0];
      }
    });
  }
  threads.clear();
  EXPECT_EQ(std::count(heard_new.begin(), heard_new.end(), 1), std::ssize(universe));
}

// The filter is nearly full, so that most cuckoo inserts move the keys that are being checked.
TEST_P(ConcurrentKinds, NeverMissDuringEditsSnapshotsAndExports) {
  start(1000, kExact, 1);
  universe.resize(960);
  add(universe);
  const std::size_t batches = rounds(1) * scaled(3000);
  std::atomic<int> editors = 2;
  const auto edit = [&](const std::string& prefix) {
    for (std::size_t i = 0; i < batches; ++i) {
      const Keys keys = make_keys(20, prefix + std::to_string(i) + "-");
      EXPECT_EQ(count_ones(server->add("a", keys)), keys.size());
      if (GetParam().can_remove()) {
        EXPECT_EQ(count_ones(server->remove("a", keys)), keys.size());
      }
    }
    --editors;
  };
  const auto check = [&] {
    for (; editors > 0; std::this_thread::yield())
      ASSERT_EQ(count_ones(server->check("a", universe)), universe.size());
  };
  {
    const std::array threads{std::jthread(edit, "x"), std::jthread(edit, "y"), std::jthread(check)};
    for (; editors > 0; std::this_thread::sleep_for(1ms)) {
      server->snapshot_all();
      server->import_file("copy", server->export_file("a"), true);
      EXPECT_EQ(count_ones(server->check("copy", universe)), universe.size());
    }
  }
  expect_same_after_restart(true);
  expect_empty_once_all_is_removed();
}

INSTANTIATE_TEST_SUITE_P(, Kinds, testing::ValuesIn(variants()), variant_name);
INSTANTIATE_TEST_SUITE_P(, ConcurrentKinds, testing::ValuesIn(variants()), variant_name);

}  // namespace
}  // namespace bloomgate::test
