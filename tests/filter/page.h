#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "filter/image.h"

// docs/formats/snapshot.md and positions.md put into code, with none of the library's arithmetic.
namespace bloomgate::filter::page {

/// In a Bloom or counting layer, counted from its start.
std::vector<std::uint64_t> bits_of(const Digest& key, const LayerShape& layer);

/// In a cuckoo layer: shard, fingerprint, bucket and other bucket.
using Place = std::array<std::uint64_t, 4>;
Place place_of(const Digest& key, const LayerShape& layer);

struct Shard {
  std::string lines;
  std::uint64_t items = 0;
  std::string extra;
};

/// With all of `keys` in every layer. They must need no relocation, and only one may be repeated.
std::vector<Shard> shards_with(const ImageHeader& fields, std::span<const Digest> keys);
/// Of a cuckoo shard's overflow.
std::string entry(std::uint64_t fingerprint, std::uint64_t bucket, std::uint64_t copies);

/// Without its sum.
std::string header(const ImageHeader& fields, std::uint32_t version = 1);
std::string sealed(const std::string& header);
std::string image(const ImageHeader& fields, const std::vector<Shard>& shards, std::uint64_t stamp);

}  // namespace bloomgate::filter::page
