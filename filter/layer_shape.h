#pragma once

#include <chrono>
#include <cstdint>

#include "filter/bytes.h"
#include "filter/error_model.h"

namespace bloomgate::filter {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

inline Time system_time() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

/// The numbers are stored.
enum class Kind : std::uint8_t { kBloom = 0, kCounting = 1, kCuckoo = 2 };

/// The most memory, besides its lines, that a layer takes for the further copies of one key: 16
/// bytes in a table that is at least 29% full.
inline constexpr std::uint64_t kMostBytesPerCopy = 56;

/// The table of a cuckoo layer. The base values are those of the filter's first layer; each later
/// layer adds bits to a key's shard, bucket and fingerprint and changes none.
struct CuckooShape {
  std::uint32_t base_buckets = 0;
  std::uint32_t base_fingerprint_bits = 0;
  /// Of the layer's shard number, this many low bits are added ones.
  std::uint32_t added_shard_bits = 0;
  std::uint32_t added_bucket_bits = 0;
  std::uint32_t added_fingerprint_bits = 0;

  [[nodiscard]] std::uint64_t buckets() const {
    return std::uint64_t{base_buckets} << added_bucket_bits;
  }
  [[nodiscard]] std::uint32_t fingerprint_bits() const {
    return base_fingerprint_bits + added_fingerprint_bits;
  }

  friend bool operator==(const CuckooShape&, const CuckooShape&) = default;
};

/// Everything that decides where a layer keeps a key. It is stored, never recomputed, so that
/// sizing may improve without moving anyone's keys.
///
/// A layer is `shards` shards; a shard is `planes` planes; a plane is `plane_lines` lines. A key
/// lies in one shard. In a Bloom or counting layer it takes one line in each plane.
struct LayerShape {
  Kind kind = Kind::kBloom;
  std::uint64_t capacity = 0;
  /// The false-positive rate at `capacity` items: this layer's share of the filter's target.
  double rate = 0;
  /// Makes the layers of one filter err on different keys.
  std::uint32_t salt = 0;
  std::uint32_t shards = 0;
  std::uint32_t planes = 0;
  std::uint32_t plane_lines = 0;
  /// The bits or counters that a key takes in each of its lines.
  std::uint32_t bits_per_line = 0;
  CuckooShape cuckoo;
  /// In a sliding window, when the layer's keys are forgotten.
  Time expires_at = Time::max();

  [[nodiscard]] std::uint64_t shard_lines() const { return std::uint64_t{planes} * plane_lines; }
  [[nodiscard]] std::uint64_t shard_bytes() const { return shard_lines() * kLineBytes; }
  [[nodiscard]] std::uint64_t bytes() const { return shard_bytes() * shards; }
  /// The lines, and what a full cuckoo layer needs to count the keys that collide by chance.
  [[nodiscard]] std::uint64_t memory_bytes() const;

  void encode(ByteWriter& out) const;
  /// Throws FormatError for a shape that no sizing could have made.
  static LayerShape decode(ByteReader& in);

  friend bool operator==(const LayerShape&, const LayerShape&) = default;
};

}  // namespace bloomgate::filter
