// Counting and cuckoo filters: copies of a key, and their limits.
#include <gmock/gmock.h>

#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using config::WhenFull;
using engine::Code;
using filter::Kind;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr engine::KeyEdit kIfAbsent{filter::Edit::kInsertIfAbsent};

class Removal : public Filters, public testing::WithParamInterface<Kind> {};

TEST_P(Removal, TakesOneCopyAtATime) {
  server->create("a", {.kind = GetParam()});
  EXPECT_THAT(server->add("a", {"twice", "once", "twice"}), ElementsAre(1, 1, 0));
  EXPECT_THAT(server->add("a", {"once", "new", "new"}, kIfAbsent), ElementsAre(0, 1, 0));
  restart();
  EXPECT_THAT(server->remove("a", {"twice", "never", "once", "once", "new"}),
              ElementsAre(1, 0, 1, 0, 1));
  EXPECT_EQ(server->difference("a", {"twice"}), "");
  EXPECT_THAT(server->remove("a", {"twice"}), ElementsAre(1));
  EXPECT_THAT(server->check("a", {"twice", "once", "new"}), ElementsAre(0, 0, 0));
}

TEST_P(Removal, MakesRoomInAFullFilter) {
  server->create("a", {.capacity = 100, .when_full = WhenFull::kReject, .kind = GetParam()});
  server->add("a", make_keys(99));
  expect_refused(Code::kFilterFull, [&] { server->add("a", {"key0", "x", "y"}); });
  EXPECT_THAT(server->add("a", {"x", "x", "key1"}), ElementsAre(1, 0, 0));
  server->remove("a", {"key0"});
  EXPECT_THAT(server->add("a", {"y", "x"}), ElementsAre(1, 0));
  EXPECT_THAT(server->check("a", {"key0"}), ElementsAre(0));
}

TEST_P(Removal, OneKeyAddedAMillionTimesTakesNoRoomFromOthers) {
  const auto empty =
      server->create("a", {.capacity = 1000, .max_memory = 40'000, .kind = GetParam()}).state;
  const std::uint64_t memory = server->memory().used();
  const Keys copies(scaled(250'000), "hot");
  for (int i = 0; i < 4; ++i) EXPECT_EQ(count_ones(server->add("a", copies)), i == 0 ? 1U : 0U);
  EXPECT_LE(server->memory().used(), memory + filter::kMostBytesPerCopy);
  EXPECT_EQ(count_ones(server->add("a", make_keys(999))), 999U);
  server->snapshot_all();
  restart();
  for (int i = 0; i < 4; ++i) EXPECT_EQ(count_ones(server->remove("a", copies)), copies.size());
  EXPECT_EQ(count_ones(server->check("a", make_keys(999))), 999U);
  // Its counters are stuck.
  EXPECT_THAT(server->check("a", {"hot"}), ElementsAre(GetParam() == Kind::kCounting ? 1 : 0));
}

INSTANTIATE_TEST_SUITE_P(, Removal, testing::Values(Kind::kCounting, Kind::kCuckoo),
                         [](const auto& test) {
                           return std::string(config::to_string(test.param));
                         });

TEST_F(Filters, OfTheBloomKindNameTheKindsThatCanRemove) {
  server->add("a", {"1"});
  EXPECT_THAT(expect_refused(Code::kConflict, [&] { server->remove("a", {"1"}); }),
              HasSubstr("counting and cuckoo"));
  expect_refused(Code::kNotFound, [&] { server->remove("b", {"1"}); });
}

TEST_F(Filters, OfTheCountingKindCannotBeMadeToGrow) {
  server->create("a", {.kind = Kind::kCounting});
  expect_refused(Code::kInvalid,
                 [&] { server->patch("a", {.settings = {.when_full = WhenFull::kGrow}}); });
  expect_refused(Code::kConflict, [&] { server->patch("a", {.settings = {.capacity = 100}}); });
  server->patch("a", {.settings = {.when_full = WhenFull::kDegrade}});
  server->add("a", make_keys(100));
  EXPECT_EQ(server->info("a")->filter.layers().size(), 1U);
  EXPECT_EQ(count_ones(server->check("a", make_keys(100))), 100U);
}

TEST_F(Filters, OfTheCuckooKindCountCopiesWithinTheirMemoryLimit) {
  server->create("a", {.capacity = 1000, .max_memory = 10'000, .kind = Kind::kCuckoo});
  server->add("a", make_keys(500));
  const std::uint64_t memory = server->memory().used();
  expect_refused(Code::kOutOfMemory, [&] { server->add("a", make_keys(500)); });
  std::size_t copied = 0;
  while (!code_of([&] { server->add("a", {"key" + std::to_string(copied)}); })) ++copied;
  EXPECT_GT(copied, 50U);
  EXPECT_LE(server->info("a")->filter.bytes(), 10'000U);
  EXPECT_THAT(server->add("a", {"new"}), ElementsAre(1));
  EXPECT_EQ(count_ones(server->add("a", make_keys(600), kIfAbsent)), 100U);
  server->remove("a", make_keys(copied));
  EXPECT_EQ(server->memory().used(), memory);
}

TEST_F(Filters, OfTheCuckooKindGrowAndCountCopiesOutOfOneAllowance) {
  for (std::uint64_t limit = 6000; limit < 12'000; limit += 250) {
    server->create("a", {.capacity = 100, .max_memory = limit, .kind = Kind::kCuckoo});
    server->add("a", make_keys(90));
    refusal_of([&] { server->add("a", make_keys(110)); });
    EXPECT_LE(server->info("a")->filter.bytes(), limit);
    server->erase("a");
  }
}

// Removes make room in old layers, where new keys then collide with those of newer layers.
TEST_F(Filters, OfTheCuckooKindLoseNoKeyToACollisionAcrossLayers) {
  server->create("a", {.capacity = 50, .fpr = 0.5, .kind = Kind::kCuckoo});
  std::mt19937_64 random(1);
  Keys stored;
  for (std::size_t round = 0; round < scaled(300); ++round) {
    for (const std::string& key : make_keys(round == 0 ? 1500 : 500, std::to_string(round) + "-")) {
      server->add("a", {key});
      stored.push_back(key);
    }
    std::ranges::shuffle(stored, random);
    ASSERT_EQ(count_ones(server->remove("a", {stored.end() - 500, stored.end()})), 500U);
    stored.resize(stored.size() - 500);
    ASSERT_EQ(count_ones(server->check("a", stored)), stored.size());
  }
  const filter::Filter filter = server->info("a")->filter;
  EXPECT_GT(filter.layers().size(), 2U);
  EXPECT_LT(filter.items(), stored.size()) << "no keys collide";
  server->remove("a", stored);
  EXPECT_EQ(filter.items(), 0U);
}

TEST_F(Filters, OfTheKindCuckooReachTheirCapacityInTheMemoryThatTheyStartWith) {
  const Keys keys = make_keys(scaled(50'000));
  for (const double fpr : {0.03, 0.01, 0.001}) {
    const std::string name = std::to_string(fpr);
    config::NamedSettings settings{
        .capacity = keys.size(), .fpr = fpr, .when_full = WhenFull::kReject, .kind = Kind::kCuckoo};
    settings.max_memory = server->create("unlimited " + name, settings).state->filter.bytes();
    server->create(name, settings);
    for (auto first = keys.begin(); first != keys.end(); first += 100) {
      server->add(name, {first, first + 100});
    }
    EXPECT_LE(server->info(name)->filter.bytes(), settings.max_memory);
    EXPECT_EQ(count_ones(server->remove(name, keys)), keys.size());
  }
}

}  // namespace
}  // namespace bloomgate::test
