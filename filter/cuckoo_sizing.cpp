#include "filter/cuckoo_sizing.h"

#include <algorithm>
#include <cmath>

namespace bloomgate::filter {
namespace {

// Buckets of four fill to 97.7%, which leaves room for the luck of one shard.
constexpr double kLoad = 0.95;
// A shard of this size is within 2% of the mean load.
constexpr std::uint64_t kMinShardBuckets = 16384;
// A shorter fingerprint leads to too few second buckets for the table to fill.
constexpr std::uint32_t kMinFingerprintBits = 8;
// A slot must fit in eight bytes from any bit offset.
constexpr std::uint32_t kMaxFingerprintBits = 57;
constexpr std::uint32_t kMaxAddedShardBits = 31;

std::uint64_t slots_of(const LayerShape& shape) {
  return shape.cuckoo.buckets() * kSlotsPerBucket * shape.shards;
}

// With eight bytes to spare, because slots are read and written as words.
std::uint32_t lines_for(const CuckooShape& table) {
  const std::uint64_t bits = table.buckets() * kSlotsPerBucket * table.fingerprint_bits() + 64;
  return static_cast<std::uint32_t>((bits + kLineBits - 1) / kLineBits);
}

// Lengthens the fingerprints, through `bits`, until the layer keeps `rate`.
void fit_fingerprints(LayerShape& shape, std::uint32_t& bits, double rate) {
  while (cuckoo_rate(shape, shape.capacity) > rate &&
         shape.cuckoo.fingerprint_bits() < kMaxFingerprintBits) {
    ++bits;
  }
  shape.rate = cuckoo_rate(shape, shape.capacity);
  shape.plane_lines = lines_for(shape.cuckoo);
}

}  // namespace

// A key is compared with the slots of two buckets. Base fingerprints are never zero.
double cuckoo_rate(const LayerShape& shape, std::uint64_t items) {
  const double fingerprints =
      std::ldexp(std::ldexp(1.0, static_cast<int>(shape.cuckoo.base_fingerprint_bits)) - 1,
                 static_cast<int>(shape.cuckoo.added_fingerprint_bits));
  const double load = static_cast<double>(items) / static_cast<double>(slots_of(shape));
  return std::min(1.0, 2 * kSlotsPerBucket * load / fingerprints);
}

LayerShape plan_cuckoo_layer(std::uint64_t capacity, double rate) {
  const auto buckets = static_cast<std::uint64_t>(
      std::ceil(static_cast<double>(capacity) / kLoad / kSlotsPerBucket));
  const std::uint64_t shards = std::max<std::uint64_t>(buckets / kMinShardBuckets, 1);
  LayerShape shape{.kind = Kind::kCuckoo,
                   .capacity = capacity,
                   .shards = static_cast<std::uint32_t>(shards),
                   .planes = 1};
  shape.cuckoo.base_buckets = static_cast<std::uint32_t>((buckets + shards - 1) / shards);
  shape.cuckoo.base_fingerprint_bits = kMinFingerprintBits;
  fit_fingerprints(shape, shape.cuckoo.base_fingerprint_bits, rate);
  return shape;
}

LayerShape refine_cuckoo_layer(const LayerShape& previous, std::uint64_t capacity, double rate) {
  LayerShape shape = previous;
  for (;;) {
    shape.capacity = static_cast<std::uint64_t>(static_cast<double>(slots_of(shape)) * kLoad);
    if (shape.capacity >= capacity) break;
    if (shape.cuckoo.buckets() < kMinShardBuckets) {
      ++shape.cuckoo.added_bucket_bits;
    } else {
      ++shape.cuckoo.added_shard_bits;
      shape.shards *= 2;
    }
  }
  fit_fingerprints(shape, shape.cuckoo.added_fingerprint_bits, rate);
  return shape;
}

bool refines(const LayerShape& next, const LayerShape& previous) {
  const CuckooShape& fine = next.cuckoo;
  const CuckooShape& coarse = previous.cuckoo;
  return fine.base_buckets == coarse.base_buckets &&
         fine.base_fingerprint_bits == coarse.base_fingerprint_bits &&
         next.shards >> fine.added_shard_bits == previous.shards >> coarse.added_shard_bits &&
         fine.added_shard_bits >= coarse.added_shard_bits &&
         fine.added_bucket_bits >= coarse.added_bucket_bits &&
         fine.added_fingerprint_bits >= coarse.added_fingerprint_bits;
}

bool is_sound_cuckoo_shape(const LayerShape& shape) {
  const CuckooShape& table = shape.cuckoo;
  return table.base_buckets > 0 && table.added_bucket_bits < 16 &&
         table.buckets() <= 2 * kMinShardBuckets &&
         table.base_fingerprint_bits >= kMinFingerprintBits &&
         std::uint64_t{table.base_fingerprint_bits} + table.added_fingerprint_bits <=
             kMaxFingerprintBits &&
         table.added_shard_bits <= kMaxAddedShardBits &&
         shape.shards % (1U << table.added_shard_bits) == 0 && shape.planes == 1 &&
         shape.plane_lines == lines_for(table) && shape.capacity <= slots_of(shape);
}

}  // namespace bloomgate::filter
