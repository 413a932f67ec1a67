// Sizes and false-positive rates. --gtest_output=json lists the figures that were measured.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <tuple>

#include "tests/filter/support.h"

namespace bloomgate::filter {
namespace {

constexpr std::uint64_t kLargestSampled = 1'000'000;

void record(const std::string& name, double figure) {
  testing::Test::RecordProperty(name, (testing::Message() << figure).GetString());
}

// The largest over capacities from 100,000 to 1e13, in steps that meet every sort of rounding.
double most_bits_per_key(double rate, bool will_grow) {
  double most = 0;
  for (std::uint64_t capacity = 100'000; capacity <= 10'000'000'000'000; capacity += capacity / 7) {
    const LayerShape shape = Filter(rate).plan_first_layer(capacity, will_grow);
    most = std::max(most, share(8 * shape.bytes(), capacity));
  }
  return most;
}

TEST(Size, AtOnePercentIsTenBitsAKeyAndLittleMoreIfItMayGrow) {
  record("fixed", most_bits_per_key(0.01, false));
  record("growing", most_bits_per_key(0.01, true));
  EXPECT_LE(most_bits_per_key(0.01, false), 10.0);
  EXPECT_LE(most_bits_per_key(0.01, true), 10.7);
}

TEST(Size, IsWithinFivePercentOfTheTextbookFromTenPercentDown) {
  double worst = 0;
  for (int step = 0; step <= (BLOOMGATE_SANITIZED ? 5 : 100); ++step) {
    const double rate = std::pow(10, -1 - step * (BLOOMGATE_SANITIZED ? 1 : 0.05));
    const double textbook = -std::log(rate) / (std::numbers::ln2 * std::numbers::ln2);
    const double ratio = most_bits_per_key(rate, false) / textbook;
    EXPECT_LE(ratio, 1.05) << "at " << rate;
    worst = std::max(worst, ratio);
  }
  record("worst", worst);
}

TEST(Size, EveryPlanCanBeStoredAndReadBack) {
  for (const double rate : {0.5, 0.01, 1e-15}) {
    for (const std::uint64_t capacity : {1ULL, 420'000ULL, 10'000'000'000'000ULL}) {
      const LayerShape shape = Filter(rate).plan_first_layer(capacity, true);
      std::string bytes;
      ByteWriter out(bytes);
      shape.encode(out);
      ByteReader in(bytes);
      EXPECT_EQ(LayerShape::decode(in), shape) << capacity << " at " << rate;
    }
  }
}

class FullFilter : public testing::TestWithParam<std::tuple<std::uint64_t, double>> {};

TEST_P(FullFilter, KeepsItsRateOnAverageOverSecrets) {
  const auto [capacity, target] = GetParam();
  const auto secrets = std::clamp<std::uint64_t>(scaled(1'000'000) / capacity, 4, scaled(2000));
  const LayerShape shape = Filter(target).plan_first_layer(capacity, false);
  const std::uint64_t probes = scaled(target > 1e-5 ? 2'000'000 : 10'000'000) / secrets;
  std::uint64_t hits = 0;
  double sum = 0;
  double squares = 0;
  double highest = 0;
  for (std::uint64_t seed = 0; seed < secrets; ++seed) {
    Keys keys(seed);
    Filter filter(target);
    filter.append(shape);
    fill(filter, keys, capacity);
    if (target >= 1e-6) hits += false_positives(filter, keys, probes);
    const double of_target = scanned_rate(filter) / target;
    sum += of_target;
    squares += of_target * of_target;
    highest = std::max(highest, of_target);
  }
  const auto count = static_cast<double>(secrets);
  const double mean = sum / count;
  const double standard_error = std::sqrt(std::max(squares / count - mean * mean, 0.0) / count);
  record("bits", share(8 * shape.bytes(), capacity));
  record("mean_of_target", mean);
  record("highest_of_target", highest);
  EXPECT_LE(mean, 1 + 4 * standard_error);
  if (target >= 1e-6) {
    record("sampled", share(hits, probes * secrets));
    EXPECT_TRUE(keeps_rate(hits, probes * secrets, target));
  }
}

INSTANTIATE_TEST_SUITE_P(, FullFilter,
                         testing::Combine(testing::Values(1, 10, 1000, 100'000),
                                          testing::Values(0.25, 1e-2, 1e-4, 1e-6, 1e-9)));

class ShardedFilter : public testing::TestWithParam<double> {};

TEST_P(ShardedFilter, KeepsItsRateOnSequentialIntegersAndOnUrls) {
  const double target = GetParam();
  const std::string url = "https://www.example.com/catalogue/2027/spring/garden/tools?page=";
  // The long prefixes take the hash's paths for keys of over 128 and over 240 bytes.
  const std::array prefixes = {std::string(), url, url + url, url + url + url + url};
  for (const std::string& prefix : std::span(prefixes).first(BLOOMGATE_SANITIZED ? 2 : 4)) {
    Keys keys(prefix.size(), prefix);
    const std::uint64_t capacity = target > 0.1 ? 2 * kLargestSampled : kLargestSampled;
    Filter filter = make_filter(capacity, target);
    ASSERT_GT(filter.layers()[0]->shape().shards, 1U);
    fill(filter, keys, capacity);
    const std::uint64_t probes = scaled(2'000'000);
    const std::uint64_t hits = false_positives(filter, keys, probes);
    record("of_target_" + std::to_string(prefix.size()), scanned_rate(filter) / target);
    EXPECT_TRUE(keeps_rate(hits, probes, target)) << prefix;
    EXPECT_LE(scanned_rate(filter), target) << prefix;
  }
}

INSTANTIATE_TEST_SUITE_P(, ShardedFilter, testing::Values(0.25, 1e-2, 1e-4));

// Rates too low to sample rest on the scan, so it is held against sampling in layouts of one to
// five planes, which are overfilled until they err often enough.
TEST(ScannedRate, AgreesWithSampling) {
  for (const double target : {0.25, 1e-2, 1e-4, 1e-6, 1e-9}) {
    for (const std::uint64_t capacity : {std::uint64_t{100}, scaled(600'000)}) {
      Keys keys(capacity);
      const Filter filter = make_filter(capacity, target);
      while (scanned_rate(filter) < 1e-3) insert(*filter.layers()[0], keys.take(capacity / 2));
      const std::uint64_t probes = scaled(2'000'000);
      EXPECT_NEAR(share(false_positives(filter, keys, probes), probes), scanned_rate(filter),
                  sampling_error(scanned_rate(filter), probes))
          << capacity << " at " << target;
    }
  }
}

// Scales the digests' high halves into one shard's range, where they stay uniform.
std::vector<Digest> in_shard(std::vector<Digest> digests, std::uint32_t shard,
                             const LayerShape& shape) {
  for (Digest& digest : digests) {
    const __uint128_t spread = __uint128_t{shard} << 64 | digest.high;
    digest.high = static_cast<std::uint64_t>((spread + shape.shards - 1) / shape.shards);
  }
  return digests;
}

TEST(HugeFilter, KeepsItsRateInShardsBeforeAndPast2To32Bits) {
  const Filter filter = make_filter(1'000'000'000, 0.01);
  Layer& layer = *filter.layers()[0];
  const LayerShape& shape = layer.shape();
  const auto across = static_cast<std::uint32_t>((1ULL << 32) / 8 / shape.shard_bytes());
  ASSERT_LT(2 * across, shape.shards);
  Keys keys(1);
  for (const std::uint32_t shard : {0U, across, across + 1, 2 * across, shape.shards - 1}) {
    SCOPED_TRACE(shard);
    const std::uint64_t probes = scaled(1'000'000);
    // An index that wrapped would find the bits of an earlier shard.
    EXPECT_EQ(count_present(filter, in_shard(keys.take(probes), shard, shape)), 0U);
    for (std::uint64_t left = shape.capacity / shape.shards; left > 0;) {
      const std::vector<Digest> digests = in_shard(keys.take(left), shard, shape);
      left -= insert(layer, digests);
      ASSERT_EQ(count_present(filter, digests), digests.size());
    }
    const std::uint64_t hits = count_present(filter, in_shard(keys.take(probes), shard, shape));
    EXPECT_TRUE(keeps_rate(hits, probes, 0.01));
    EXPECT_NEAR(share(layer.infer_items(shard), shape.capacity / shape.shards), 1, 0.02);
  }
}

// Takes about a minute and 600 MB: run it with --gtest_also_run_disabled_tests.
TEST(HugeFilter, DISABLED_KeepsItsRateWhenFull) {
  Filter filter = make_filter(500'000'000, 0.01);
  ASSERT_GT(8 * filter.bytes(), 1ULL << 32);
  Keys keys(1);
  fill(filter, keys, filter.capacity());
  const std::uint64_t probes = 50'000'000;
  const std::uint64_t hits = false_positives(filter, keys, probes);
  record("bits", bits_per_item(filter));
  record("sampled", share(hits, probes));
  EXPECT_TRUE(keeps_rate(hits, probes, 0.01));
  EXPECT_NEAR(filter.estimated_rate() / share(hits, probes), 1, 0.1);
  EXPECT_EQ(count_present(filter, Keys(1).take(10'000'000)), 10'000'000U);
}

TEST(Growth, KeepsTheRateTenThousandFold) {
  for (const double target : {0.25, 1e-2, 1e-4, 1e-9}) {
    for (const std::uint64_t start : {std::uint64_t{1}, scaled(100)}) {
      SCOPED_TRACE(testing::Message() << start << " at " << target);
      Keys keys(start);
      Filter filter = make_filter(start, target, true);
      fill(filter, keys, 10'000 * start);
      fill(filter, keys, filter.capacity());
      const std::uint64_t probes = scaled(1'000'000);
      EXPECT_TRUE(keeps_rate(false_positives(filter, keys, probes), probes, target));
      EXPECT_LE(scanned_rate(filter), target);
      EXPECT_EQ(count_present(filter, Keys(start).take(filter.items())), filter.items());
    }
  }
}

TEST(Growth, FromAHundredToTenMillionTakesThirtyBitsAKeyAtMost) {
  constexpr std::uint64_t kKeys = 10'000'000;
  Keys keys(1);
  Filter filter = make_filter(100, 0.01, true);
  fill(filter, keys, scaled(kKeys));
  while (filter.capacity() < kKeys) filter.append(filter.plan_next_layer(filter.growth_step()));
  EXPECT_LE(share(8 * filter.bytes(), kKeys), 30);
  const std::uint64_t probes = scaled(2'000'000);
  const std::uint64_t hits = false_positives(filter, keys, probes);
  record("bits", share(8 * filter.bytes(), kKeys));
  record("sampled", share(hits, probes));
  EXPECT_TRUE(keeps_rate(hits, probes, 0.01));
}

TEST(Growth, TheMostLayersStillShareOneTarget) {
  for (const bool will_grow : {false, true}) {
    for (const double target : {0.5, 1e-15}) {
      Filter filter = make_filter(10, target, will_grow);
      while (filter.layers().size() < kMaxLayers) filter.append(filter.plan_next_layer(1000));
      double sum = 0;
      for (const auto& layer : filter.layers()) sum += layer->shape().rate;
      EXPECT_LE(sum, target);
      Layer& last = *filter.layers().back();
      insert(last, Keys(1).take(1000));
      EXPECT_LE(scanned_rate(last), last.shape().rate);
    }
  }
}

// Samples until the error is a small part of the tolerance. Lower rates come from the scan.
double measured_rate(const Filter& filter, Keys& keys) {
  const double scanned = scanned_rate(filter);
  if (scanned < (BLOOMGATE_SANITIZED ? 0.1 : 0.005)) return scanned;
  const auto probes = static_cast<std::uint64_t>(10'000 / scanned);
  return share(false_positives(filter, keys, probes), probes);
}

class Estimate : public testing::TestWithParam<std::tuple<std::uint64_t, double>> {};

TEST_P(Estimate, IsWithinTenPercentUpToFiveTimesTheCapacity) {
  const auto [capacity, target] = GetParam();
  Keys keys(capacity);
  const Filter filter = make_filter(capacity, target);
  EXPECT_EQ(filter.estimated_rate(), 0);
  double worst = 0;
  std::uint64_t offered = 0;
  for (const std::uint64_t total : {capacity / 2, capacity, 2 * capacity, 5 * capacity}) {
    insert(*filter.layers()[0], keys.take(total - offered));
    offered = total;
    const double ratio = filter.estimated_rate() / measured_rate(filter, keys);
    EXPECT_NEAR(ratio, 1, 0.1) << "after " << total;
    worst = std::max(worst, std::abs(ratio - 1));
  }
  record("worst_error", worst);
  EXPECT_TRUE(filter.is_overfilled());
}

// Layers of up to 256 KiB are scanned, and those for 700,000 keys are larger at each of these
// rates.
INSTANTIATE_TEST_SUITE_P(, Estimate,
                         testing::Combine(testing::Values(100, 10'000, 700'000),
                                          testing::Values(0.2, 1e-2, 1e-4)));

TEST(EstimateOfLayers, CoversThemAll) {
  Keys keys(1);
  Filter filter = make_filter(20'000, 0.1, true);
  fill(filter, keys, 320'000);
  EXPECT_NEAR(filter.estimated_rate() / measured_rate(filter, keys), 1, 0.1);
  EXPECT_GT(filter.estimated_rate(), filter.layers()[0]->estimated_rate());
}

TEST(EstimateOfLayers, ReadsNoBitsOfALargeOne) {
  const Filter filter = make_filter(1'000'000, 0.01);
  std::ranges::fill(filter.layers()[0]->shard_bytes(0), '\xff');
  ASSERT_GT(scanned_rate(filter), 0.1);
  EXPECT_EQ(filter.estimated_rate(), 0);
}

}  // namespace
}  // namespace bloomgate::filter
