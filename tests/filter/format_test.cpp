// The image format and the positions of docs/formats/. If a pinned value has to
// change, stored keys turn absent: that takes a new format version.
#include <algorithm>
#include <sstream>

#include <gmock/gmock.h>

#include "filter/cuckoo_sizing.h"
#include "filter/line_sizing.h"
#include "filter/local_filter.h"
#include "filter/positions.h"
#include "tests/filter/page.h"
#include "tests/filter/support.h"

namespace bloomgate::filter {
namespace {

Secret example_secret() {
  Secret secret;
  for (std::size_t i = 0; i < secret.size(); ++i) {
    secret[i] = static_cast<std::uint8_t>(167 * i + 13);
  }
  return secret;
}

std::vector<std::uint64_t> library_bits(const Digest& key, const LayerShape& shape) {
  const LinePositions positions(shape);
  std::vector<std::uint64_t> bits;
  for (std::uint32_t plane = 0; plane < shape.planes; ++plane) {
    for (std::uint32_t i = 0; i < shape.bits_per_line; ++i) {
      bits.push_back(positions.plane(plane).line(key) * 512 +
                     (positions.plane(plane).cells(key) >> 9 * i) % 512);
    }
  }
  return bits;
}

page::Place library_place(const Digest& key, const LayerShape& shape) {
  const CuckooPositions positions(shape);
  return {positions.shard(key), positions.fingerprint(key), positions.bucket(key),
          positions.other_bucket(positions.bucket(key), positions.fingerprint(key))};
}

TEST(Golden, DigestsOfEachLengthThatTheHashTreatsApart) {
  const std::vector<std::pair<std::size_t, Digest>> pinned = {
      {0, {0x14ed5df46b24bd10, 0x174eaa5b48a3a723}},
      {3, {0x1ff315be1f8046ec, 0x1c4b7786fe786aed}},
      {8, {0x07d22780ce2589ce, 0x0a0e1057eaf018d7}},
      {16, {0x5e29d09b3feceec3, 0x099569c7ab42b1a7}},
      {100, {0xfe68284c1f45bde4, 0xe3087e31fe671ecc}},
      {200, {0xc0b73b302d02529c, 0xe6b358e75b6e594b}},
      {2000, {0x27ee42c03ae44e8c, 0xa44ccfae40a3efae}},
  };
  for (const auto& [length, digest] : pinned) {
    EXPECT_EQ(digest_of(std::string(length, 'k'), example_secret()), digest) << length;
  }
}

TEST(Golden, BitsOfTheExampleOnThePage) {
  const Digest apple = digest_of("apple", example_secret());
  EXPECT_EQ(apple, (Digest{0x8e2cbccb972cfc8f, 0x7c4734ffcc26261d}));
  const LayerShape shape{
      .salt = 3, .shards = 5, .planes = 2, .plane_lines = 1000, .bits_per_line = 6};
  std::vector<std::uint64_t> pinned;
  for (const auto bit : {328U, 249U, 9U, 122U, 272U, 397U}) pinned.push_back(4933 * 512 + bit);
  for (const auto bit : {389U, 351U, 329U, 145U, 19U, 351U}) pinned.push_back(5942 * 512 + bit);
  EXPECT_EQ(library_bits(apple, shape), pinned);
  EXPECT_EQ(page::bits_of(apple, shape), pinned);
}

TEST(Golden, BitsInALayerOfOver2To32LinesFollowThePage) {
  LayerShape shape = plan_line_layer(Kind::kBloom, 10'000'000'000'000, 1e-15);
  shape.salt = 63;
  ASSERT_GT(shape.bytes() / kLineBytes, 1ULL << 32);
  std::vector<Digest> keys = Keys(1).take(1000);
  keys.insert(keys.end(), {{0, 0}, {UINT64_MAX, UINT64_MAX}});
  for (const Digest& key : keys) {
    const std::vector<std::uint64_t> bits = library_bits(key, shape);
    ASSERT_EQ(bits, page::bits_of(key, shape));
    ASSERT_LT(std::ranges::max(bits), 8 * shape.bytes());
  }
}

TEST(Golden, CuckooPlaceOfTheExampleOnThePage) {
  const Digest apple = digest_of("apple", example_secret());
  const LayerShape shape{.kind = Kind::kCuckoo, .shards = 10, .cuckoo = {1000, 12, 1, 2, 3}};
  const page::Place pinned{4, 13053, 2222, 372};
  EXPECT_EQ(library_place(apple, shape), pinned);
  EXPECT_EQ(page::place_of(apple, shape), pinned);
}

TEST(Golden, CuckooPlacesFollowThePageThroughGrowth) {
  std::vector<Digest> keys = Keys(1).take(300);
  keys.insert(keys.end(), {{0, 0}, {UINT64_MAX, UINT64_MAX}});
  for (const std::uint64_t capacity : {1ULL, 1000ULL, 10'000'000'000ULL}) {
    LayerShape shape = plan_cuckoo_layer(capacity, 0.01);
    for (int layer = 0; layer < 6; ++layer) {
      for (const Digest& key : keys)
        ASSERT_EQ(library_place(key, shape), page::place_of(key, shape));
      shape = refine_cuckoo_layer(shape, 3 * shape.capacity, shape.rate / 100);
    }
  }
}

constexpr std::uint64_t kStamp = 77;
constexpr Time kExpiry{std::chrono::milliseconds(1'800'000'000'000)};

// Small, and with several shards. Most keys have a cuckoo bucket to themselves.
ImageHeader example_header(Kind kind) {
  ImageHeader header{example_secret(), 0.01, kind, {}, {}, std::string("any\0bytes", 9)};
  if (kind == Kind::kBloom) {
    header.layers = {{kind, 300, 0.0075, 0, 3, 1, 2, 6, {}, kExpiry},
                     {kind, 300, 0.0003, 1, 2, 3, 2, 7}};
  } else if (kind == Kind::kCounting) {
    header.layers = {{kind, 300, 0.0075, 0, 3, 2, 2, 4}};
  } else {
    header.layers = {{kind, 100, 0.0075, 0, 2, 1, 3, 0, {25, 11, 0, 0, 0}},
                     {kind, 300, 0.0003, 0, 4, 1, 6, 0, {25, 11, 1, 1, 2}}};
  }
  return header;
}

class Image : public testing::TestWithParam<Kind> {
 protected:
  Image() {
    // One key so often that its counters stick.
    keys.insert(keys.end(), 20, Digest(keys[0]));
    shards = page::shards_with(header, keys);
    for (const LayerShape& shape : header.layers) insert(filter.append(shape), keys);
    bytes = write_image(filter, header.secret, header.metadata, kStamp);
  }

  // Where the header and each shard start.
  [[nodiscard]] std::vector<std::uint64_t> block_starts() const {
    std::vector<std::uint64_t> starts = {0};
    std::uint64_t next = page::header(header).size() + 8;
    for (const page::Shard& shard : shards) {
      starts.push_back(next);
      next += shard.lines.size() + 32 + shard.extra.size();
    }
    return starts;
  }

  [[nodiscard]] std::uint64_t block_of(std::uint64_t offset) const {
    const std::vector<std::uint64_t> starts = block_starts();
    return *std::prev(std::ranges::upper_bound(starts, offset));
  }

  static std::optional<std::uint64_t> damage_in(std::string_view image) {
    try {
      open_image(image).read_filter();
    } catch (const ImageDamage& damage) {
      return damage.offset();
    }
    return std::nullopt;
  }

  void expect_impossible(const std::vector<std::vector<LayerShape>>& cases) {
    for (std::size_t i = 0; i < cases.size(); ++i) {
      header.layers = cases[i];
      EXPECT_EQ(damage_in(page::sealed(page::header(header))), 0U) << i;
    }
  }

  ImageHeader header = example_header(GetParam());
  std::vector<Digest> keys = Keys(1).take(GetParam() == Kind::kBloom ? 300 : 60);
  std::vector<page::Shard> shards;
  Filter filter{0.01, GetParam()};
  std::string bytes;
};

using BloomImage = Image;
using CountingImage = Image;
using CuckooImage = Image;
INSTANTIATE_TEST_SUITE_P(, Image, testing::Values(Kind::kBloom, Kind::kCounting, Kind::kCuckoo));
INSTANTIATE_TEST_SUITE_P(, BloomImage, testing::Values(Kind::kBloom));
INSTANTIATE_TEST_SUITE_P(, CountingImage, testing::Values(Kind::kCounting));
INSTANTIATE_TEST_SUITE_P(, CuckooImage, testing::Values(Kind::kCuckoo));

TEST_P(Image, IsWhatThePageDescribes) { EXPECT_EQ(bytes, page::image(header, shards, kStamp)); }

TEST_P(Image, ReadsBackWhole) {
  ImageReader reader = open_image(bytes);
  EXPECT_EQ(reader.header().layers, header.layers);
  const Filter restored = reader.read_filter();
  EXPECT_EQ(count_present(restored, keys), keys.size());
  EXPECT_EQ(restored.items(), filter.items());
  EXPECT_EQ(restored.bytes(), filter.bytes());
  EXPECT_EQ(reader.stamps().back().back(), kStamp);
  EXPECT_EQ(write_image(restored, reader.header().secret, reader.header().metadata, kStamp), bytes);
}

TEST_P(Image, HasItsKeyRulesWhereThePageSays) {
  for (const KeyRules& rules : {KeyRules{Normalize::kUrl, true, "id,utm_*"}, {Normalize::kText}}) {
    header.key_rules = rules;
    EXPECT_EQ(ImageWriter(filter, header.secret, header.metadata, rules).next(),
              page::sealed(page::header(header)));
    EXPECT_EQ(open_image(page::image(header, shards, 0)).header().key_rules, rules);
  }
}

TEST_P(Image, WithAnyBitFlippedIsDamagedInThatBlock) {
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = bytes;
      flipped[at] = static_cast<char>(flipped[at] ^ 1 << bit);
      ASSERT_EQ(damage_in(flipped), block_of(at)) << "byte " << at << ", bit " << bit;
    }
  }
}

TEST_P(Image, CutAnywhereOrLengthenedIsDamaged) {
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_EQ(damage_in(bytes.substr(0, size)), block_of(size)) << size;
  }
  EXPECT_EQ(damage_in(bytes + '\0'), bytes.size());
}

TEST_P(Image, WithAShardFromElsewhereIsDamaged) {
  const std::vector<std::uint64_t> starts = block_starts();
  const std::uint64_t size = starts[2] - starts[1];
  EXPECT_EQ(damage_in(std::string(bytes).replace(starts[2], size, bytes, starts[1], size)),
            starts[2]);
  const std::string other = write_image(filter, header.secret, "same size", kStamp);
  EXPECT_EQ(damage_in(bytes.replace(starts[2], size, other, starts[2], size)), starts[2]);
}

TEST_P(Image, OfANewerVersionIsNotCalledDamaged) {
  EXPECT_THROW(open_image(page::sealed(page::header(header, 2))), VersionError);
}

TEST_P(Image, WithAnUnknownValueGivesAVersionError) {
  const auto expect_version_error = [](const std::string& header_bytes, const std::string& value) {
    const std::string file = page::sealed(header_bytes);
    const auto throws_version_error = testing::ThrowsMessage<VersionError>(
        "the filter has an unknown value " + value + "; it needs a newer bloomgate");
    EXPECT_THAT([&] { open_image(file); }, throws_version_error);
    std::istringstream stream(file);
    EXPECT_THAT([&] { const LocalFilter local(stream); }, throws_version_error);
  };
  ImageHeader newer = header;
  newer.kind = Kind{200};
  expect_version_error(page::header(newer), "kind=200");
  newer = header;
  newer.layers[0].kind = Kind{201};
  expect_version_error(page::header(newer), "kind=201");
  newer = header;
  newer.key_rules.normalize = Normalize{202};
  expect_version_error(page::header(newer), "normalize=202");
  // sort_query precedes the length of the empty drop_params.
  std::string header_bytes = page::header(header);
  header_bytes[header_bytes.size() - 5] = 2;
  expect_version_error(header_bytes, "sort_query=2");
}

TEST_P(BloomImage, WithAnImpossibleLayerIsRefusedThoughItsSumIsRight) {
  const Kind bloom = Kind::kBloom;
  expect_impossible({
      std::vector(kMaxLayers + 1, header.layers[0]),
      {header.layers[1], header.layers[0]},
      {{bloom, 0, 0.01, 0, 1, 1, 1, 6}},
      {{bloom, 513, 0.01, 0, 1, 1, 1, 6}},
      {{bloom, 1, 0.0, 0, 1, 1, 1, 6}},
      {{bloom, 1, 0.01, 0, 0, 1, 1, 6}},
      {{bloom, 1, 0.01, 0, 1, 17, 1, 6}},
      {{bloom, 1, 0.01, 0, 1, 1, 8193, 6}},
      {{bloom, 1, 0.01, 0, 1, 1, 1, 8}},
      {{bloom, 1, 0.01, 0, 1, 1, 1, 6, {}, Time()}},
      {{Kind::kCounting, 1, 0.01, 0, 1, 1, 1, 6}},
  });
}

TEST_P(CountingImage, WithASecondLayerIsRefused) {
  expect_impossible({{header.layers[0], header.layers[0]}});
}

TEST_P(CuckooImage, WithAnImpossibleTableIsRefusedThoughItsSumIsRight) {
  const auto layer = [](std::uint64_t capacity, std::uint32_t count, std::uint32_t lines,
                        CuckooShape table) {
    return LayerShape{Kind::kCuckoo, capacity, 0.01, 0, count, 1, lines, 0, table};
  };
  expect_impossible({
      {header.layers[1], header.layers[0]},
      {header.layers[0], layer(1, 2, 3, {26, 11, 0, 0, 0})},
      {header.layers[0], layer(1, 2, 3, {25, 12, 0, 0, 0})},
      {header.layers[0], layer(1, 4, 3, {25, 11, 0, 0, 0})},
      {layer(1, 1, 2, {25, 11, 0, 0, 0})},
      {layer(101, 1, 3, {25, 11, 0, 0, 0})},
      {layer(1, 3, 3, {25, 11, 1, 0, 0})},
      {layer(1, 1, 3, {25, 11, 32, 0, 0})},
      {layer(1, 1, 3, {25, 11, 0, 64, 0})},
      {layer(1, 1, 1, {0, 11, 0, 0, 0})},
      {layer(1, 1, 1, {1, 7, 0, 0, 0})},
      {layer(1, 1, 1, {1, 50, 0, 0, 8})},
      {layer(1, 1, 1, {1, 12, 0, 0, UINT32_MAX})},
  });
}

TEST_P(CuckooImage, WithAnImpossibleOverflowEntryIsRefusedThoughItsSumIsRight) {
  for (const std::string& extra : {page::entry(1, 25, 0), page::entry(0, 1, 1),
                                   page::entry(2048, 1, 1), page::entry(1, 1, 1).substr(1)}) {
    shards[0].extra = extra;
    EXPECT_EQ(damage_in(page::image(header, shards, 0)), block_starts()[1]);
  }
}

TEST_P(CuckooImage, HoldsAHomelessEntryAndCountsItsOwnItems) {
  const std::vector<Digest> key = Keys(2).take(1);
  ASSERT_EQ(count_present(filter, key), 0U);
  const auto [shard, fingerprint, bucket, other] = page::place_of(key[0], header.layers[0]);
  shards[shard].extra += page::entry(fingerprint, other, 0);
  shards[shard].items = 0;
  const Filter restored = open_image(page::image(header, shards, 0)).read_filter();
  EXPECT_EQ(count_present(restored, key), 1U);
  EXPECT_EQ(restored.items(), filter.items() + 1);
}

TEST_P(Image, WithAnImpossibleCountIsRefusedThoughItsSumIsRight) {
  shards[0].items = 8 * shards[0].lines.size() + 1;
  EXPECT_EQ(damage_in(page::image(header, shards, 0)), block_starts()[1]);
}

TEST_P(BloomImage, SalvagedKeepsTheBitsAndInfersALostCount) {
  const std::vector<std::uint64_t> starts = block_starts();
  bytes.replace(starts[2] - 32, 8, "garbled!");
  std::vector<std::uint64_t> reported;
  const Filter kept = open_image(bytes).read_filter(
      [&](const ImageDamage& damage, std::uint64_t) { reported.push_back(damage.offset()); });
  EXPECT_EQ(reported, std::vector{starts[1]});
  EXPECT_EQ(insert(*kept.layers()[0], keys), 0U);
  EXPECT_NEAR(share(kept.layers()[0]->items(), filter.layers()[0]->items()), 1, 0.05);
}

}  // namespace
}  // namespace bloomgate::filter
