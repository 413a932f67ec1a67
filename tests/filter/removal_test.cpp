// The sizes and rates of counting and cuckoo layers, and what happens when they are crowded.
#include <algorithm>
#include <cmath>

#include "filter/cuckoo_sizing.h"
#include "tests/filter/support.h"

namespace bloomgate::filter {
namespace {

void record(const std::string& name, double figure) {
  testing::Test::RecordProperty(name, (testing::Message() << figure).GetString());
}

std::uint64_t remove(Layer& layer, std::span<const Digest> digests) {
  std::vector<std::uint8_t> removed(digests.size());
  layer.edit(Edit::kRemove, digests, removed);
  return static_cast<std::uint64_t>(std::ranges::count(removed, 1));
}

std::uint64_t slots_of(const LayerShape& shape) {
  return shape.cuckoo.buckets() * kSlotsPerBucket * shape.shards;
}

TEST(CountingSize, IsAtMost4Point3TimesThatOfABloomFilter) {
  double worst = 0;
  for (double rate = 0.5; rate >= 1e-15; rate *= BLOOMGATE_SANITIZED ? 0.1 : 0.85) {
    for (const std::uint64_t capacity : {10'000ULL, 1'000'000ULL, 10'000'000'000ULL}) {
      const double ratio =
          share(Filter(rate, Kind::kCounting).plan_first_layer(capacity, false).bytes(),
                Filter(rate).plan_first_layer(capacity, false).bytes());
      EXPECT_LE(ratio, 4.3) << capacity << " at " << rate;
      worst = std::max(worst, ratio);
    }
  }
  record("worst", worst);
}

// Below 400 keys, one bucket of four is more than a percent of the table.
TEST(CuckooSize, Is94PercentFullAndUnderTheTextbookBloomFilterAtAnyCapacity) {
  double least_load = 1;
  double most_bits = 0;
  for (std::uint64_t capacity = 400; capacity <= 10'000'000'000'000; capacity += capacity / 301) {
    const LayerShape shape = Filter(1e-4, Kind::kCuckoo).plan_first_layer(capacity, false);
    least_load = std::min(least_load, share(capacity, slots_of(shape)));
    if (capacity >= 1000) most_bits = std::max(most_bits, share(8 * shape.bytes(), capacity));
    ASSERT_TRUE(is_sound_cuckoo_shape(shape)) << capacity;
  }
  record("least_load", least_load);
  record("most_bits", most_bits);
  EXPECT_GE(least_load, 0.94);
  EXPECT_LT(most_bits, 19.2);
}

TEST(CuckooSize, HoldsForAFilledTableWithItsOverflow) {
  for (const std::uint64_t capacity :
       {std::uint64_t{5000}, std::uint64_t{33'333}, scaled(1'234'567)}) {
    Filter filter = make_filter(capacity, 1e-4, false, Kind::kCuckoo);
    Keys keys(capacity);
    fill(filter, keys, capacity);
    record("bits_" + std::to_string(capacity), bits_per_item(filter));
    EXPECT_LT(bits_per_item(filter), 19.2) << capacity;
  }
}

class FullLayer : public testing::TestWithParam<std::tuple<Kind, double>> {};

TEST_P(FullLayer, KeepsItsRateOnAverageOverSecretsAndKnowsIt) {
  const auto [kind, target] = GetParam();
  for (const std::uint64_t capacity : {std::uint64_t{1}, std::uint64_t{30}, scaled(300'000)}) {
    const std::uint64_t secrets = capacity < 100 ? scaled(2000) : 2;
    const std::uint64_t probes = scaled(2'000'000);
    const LayerShape shape = Filter(target, kind).plan_first_layer(capacity, false);
    std::uint64_t hits = 0;
    double estimate = 0;
    for (std::uint64_t seed = 0; seed < secrets; ++seed) {
      Keys keys(seed);
      Filter filter(target, kind);
      filter.append(shape);
      fill(filter, keys, capacity);
      hits += false_positives(filter, keys, probes / secrets);
      estimate += filter.estimated_rate() / static_cast<double>(secrets);
    }
    record("sampled_" + std::to_string(capacity), share(hits, probes));
    EXPECT_TRUE(keeps_rate(hits, probes, target)) << capacity;
    if (capacity < 100) continue;
    EXPECT_NEAR(share(hits, probes), estimate, estimate / 10 + sampling_error(estimate, probes));
  }
}

INSTANTIATE_TEST_SUITE_P(, FullLayer,
                         testing::Combine(testing::Values(Kind::kCounting, Kind::kCuckoo),
                                          testing::Values(0.25, 1e-2, 1e-4)));

TEST(Counters, ThatStickCostNoKey) {
  const Filter filter = make_filter(20, 0.1, false, Kind::kCounting);
  Layer& layer = *filter.layers()[0];
  Keys keys(1);
  const std::vector<Digest> kept = keys.take(20);
  const std::vector<Digest> crowd = keys.take(5000);
  insert(layer, kept);
  for (const Digest& key : crowd) {
    insert(layer, {&key, 1});
    ASSERT_EQ(count_present(filter, kept), kept.size());
  }
  EXPECT_EQ(remove(layer, crowd), crowd.size());
  EXPECT_EQ(count_present(filter, kept), kept.size());
}

TEST(Counters, ThatStickStillCountTowardsTheCapacity) {
  const Filter filter = make_filter(1000, 1e-6, false, Kind::kCounting);
  const std::vector<Digest> digests = Keys(1).take(900);
  for (int copy = 0; copy < 15; ++copy) insert(*filter.layers()[0], digests);
  for (int copy = 0; copy < 15; ++copy) remove(*filter.layers()[0], digests);
  EXPECT_NEAR(static_cast<double>(filter.items()), 900, 60);
}

TEST(Counters, NeverCountMoreItemsThanAreStored) {
  const Filter filter = make_filter(1000, 0.05, false, Kind::kCounting);
  const std::vector<Digest> digests = Keys(1).take(scaled(200'000));
  insert(*filter.layers()[0], std::span(digests).first(1000));
  for (std::size_t next = 1000; next < digests.size(); ++next) {
    remove(*filter.layers()[0], {&digests[next - 1000], 1});
    insert(*filter.layers()[0], {&digests[next], 1});
    ASSERT_LE(filter.items(), 1000U);
    ASSERT_GT(filter.items(), 850U);
  }
  remove(*filter.layers()[0], std::span(digests).last(1000));
  EXPECT_EQ(filter.items(), 0U);
}

TEST(CuckooTable, WithMoreKeysThanSlotsLosesNoneAndEmptiesAgain) {
  const Filter filter = make_filter(100, 1e-9, false, Kind::kCuckoo);
  Keys keys(1);
  const std::vector<Digest> digests = keys.take(150);
  EXPECT_EQ(insert(*filter.layers()[0], digests), digests.size());
  const Filter restored = open_image(write_image(filter, keys.secret())).read_filter();
  for (std::span<const Digest> left = digests; !left.empty(); left = left.subspan(1)) {
    ASSERT_EQ(count_present(restored, digests), left.size());
    ASSERT_EQ(restored.items(), left.size());
    ASSERT_EQ(remove(*restored.layers()[0], left.first(1)), 1U);
  }
  EXPECT_EQ(restored.bytes(), restored.layers()[0]->shape().bytes());
}

}  // namespace
}  // namespace bloomgate::filter
