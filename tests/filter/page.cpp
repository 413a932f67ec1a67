#include "tests/filter/page.h"

#include <algorithm>
#include <bit>
#include <map>
#include <stdexcept>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace bloomgate::filter::page {
namespace {

std::uint64_t salt(std::uint64_t index) {
  std::uint64_t z = (index + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return (z ^ z >> 31) | 1;
}

std::uint64_t spread(std::uint64_t hash, std::uint64_t count) {
  return static_cast<std::uint64_t>(__uint128_t{hash} * count >> 64);
}

std::uint64_t mix(std::uint64_t low, std::uint64_t high, std::uint64_t z) {
  const __uint128_t product = __uint128_t{low ^ z} * (high + z);
  return static_cast<std::uint64_t>(product ^ product >> 64);
}

std::uint64_t append(std::uint64_t value, std::uint64_t hash, std::uint32_t bits) {
  return (value << bits) + spread(hash, 1ULL << bits);
}

std::string number(std::uint64_t value, int bytes) {
  std::string out;
  for (int i = 0; i < bytes; ++i) out += static_cast<char>(value >> 8 * i);
  return out;
}

std::string real(double value) { return number(std::bit_cast<std::uint64_t>(value), 8); }

std::uint64_t sum(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

// Into bits that are zero.
void put_bits(std::string& lines, std::uint64_t first, std::uint64_t value) {
  for (std::uint64_t bit = first; value != 0; ++bit, value >>= 1) {
    if ((value & 1) != 0) lines.at(bit / 8) = static_cast<char>(lines[bit / 8] | 1 << bit % 8);
  }
}

void fill_lines(std::span<Shard> shards, const LayerShape& layer, std::span<const Digest> keys) {
  const std::uint64_t width = layer.kind == Kind::kBloom ? 1 : 4;
  const std::uint64_t shard_bits = 512ULL * layer.planes * layer.plane_lines;
  std::map<std::uint64_t, std::uint64_t> cells;
  for (const Digest& key : keys) {
    const std::vector<std::uint64_t> bits = bits_of(key, layer);
    const std::size_t before = cells.size();
    for (const std::uint64_t bit : bits) ++cells[bit / width * width];
    if (cells.size() > before) ++shards[bits[0] / shard_bits].items;
  }
  for (const auto& [bit, count] : cells) {
    put_bits(shards[bit / shard_bits].lines, bit % shard_bits,
             std::min<std::uint64_t>(count, (1U << width) - 1));
  }
  if (layer.kind == Kind::kBloom) return;
  for (std::size_t shard = 0; shard < shards.size(); ++shard) {
    const auto inserts = std::ranges::count(
        keys, shard, [&](const Digest& key) { return spread(key.high, layer.shards); });
    shards[shard].extra = number(0, 8) + number(static_cast<std::uint64_t>(inserts), 8);
  }
}

void fill_buckets(std::span<Shard> shards, const LayerShape& layer, std::span<const Digest> keys) {
  const std::uint64_t width =
      layer.cuckoo.base_fingerprint_bits + layer.cuckoo.added_fingerprint_bits;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> taken;
  std::map<Digest, std::uint64_t> adds;
  for (const Digest& key : keys) {
    const auto [shard, fingerprint, bucket, other] = place_of(key, layer);
    if (const std::uint64_t copies = adds[key]++; copies > 0) {
      shards[shard].extra = entry(fingerprint, bucket, copies);
      continue;
    }
    const std::uint64_t emptier = taken[{shard, other}] < taken[{shard, bucket}] ? other : bucket;
    const std::uint64_t slot = taken[{shard, emptier}]++;
    if (slot == 4) throw std::logic_error("a key needs relocation");
    put_bits(shards[shard].lines, (4 * emptier + slot) * width, fingerprint);
    ++shards[shard].items;
  }
}

}  // namespace

std::vector<std::uint64_t> bits_of(const Digest& key, const LayerShape& layer) {
  std::vector<std::uint64_t> bits;
  for (std::uint64_t plane = 0; plane < layer.planes; ++plane) {
    const std::uint64_t z = salt(16ULL * layer.salt + plane);
    const std::uint64_t line =
        (spread(key.high, layer.shards) * layer.planes + plane) * layer.plane_lines +
        ((key.low * z >> 32) * layer.plane_lines >> 32);
    for (std::uint32_t i = 0; i < layer.bits_per_line; ++i) {
      bits.push_back(line * 512 + (mix(key.low, key.high, z) >> 9 * i) % 512);
    }
  }
  return bits;
}

Place place_of(const Digest& key, const LayerShape& layer) {
  const auto [buckets, bits, s, b, f] = layer.cuckoo;
  const auto [low, high] = key;
  const std::uint64_t base_print = 1 + spread(mix(low, high, salt(2)), (1ULL << bits) - 1);
  const std::uint64_t base = spread(low, buckets);
  const std::uint64_t h = mix(base_print, 0, salt(4));
  const std::uint64_t other_base = (spread(h * salt(5), buckets) + buckets - base) % buckets;
  return {append(spread(high, layer.shards >> s), low * salt(0), s),
          append(base_print, mix(low, high, salt(3)), f), append(base, high * salt(1), b),
          append(other_base, (high * salt(1)) ^ (h * salt(6)), b)};
}

std::vector<Shard> shards_with(const ImageHeader& fields, std::span<const Digest> keys) {
  std::vector<Shard> shards;
  for (const LayerShape& layer : fields.layers) {
    shards.insert(shards.end(), layer.shards,
                  {std::string(64ULL * layer.planes * layer.plane_lines, '\0')});
    const auto fill = layer.kind == Kind::kCuckoo ? fill_buckets : fill_lines;
    fill(std::span(shards).last(layer.shards), layer, keys);
  }
  return shards;
}

std::string entry(std::uint64_t fingerprint, std::uint64_t bucket, std::uint64_t copies) {
  return number(fingerprint, 8) + number(bucket, 8) + number(copies, 8);
}

std::string header(const ImageHeader& fields, std::uint32_t version) {
  std::string out(fields.secret.begin(), fields.secret.end());
  out +=
      real(fields.target_rate) + static_cast<char>(fields.kind) + number(fields.layers.size(), 4);
  for (const LayerShape& layer : fields.layers) {
    out += static_cast<char>(layer.kind) + number(layer.capacity, 8) + real(layer.rate);
    for (const auto field :
         {layer.salt, layer.shards, layer.planes, layer.plane_lines, layer.bits_per_line}) {
      out += number(field, 4);
    }
    out += number(static_cast<std::uint64_t>(layer.expires_at.time_since_epoch().count()), 8);
    if (layer.kind != Kind::kCuckoo) continue;
    const auto [buckets, bits, s, b, f] = layer.cuckoo;
    for (const auto field : {buckets, bits, s, b, f}) out += number(field, 4);
  }
  out += number(fields.metadata.size(), 4) + fields.metadata;
  const auto& [normalize, sort_query, drop_params] = fields.key_rules;
  out += static_cast<char>(normalize) + number(sort_query ? 1 : 0, 1);
  out += number(drop_params.size(), 4) + drop_params;
  return "BGFILTER" + number(version, 4) + number(out.size(), 4) + out;
}

std::string sealed(const std::string& header) { return header + number(sum(header, 0), 8); }

std::string image(const ImageHeader& fields, const std::vector<Shard>& shards,
                  std::uint64_t stamp) {
  std::string out = sealed(header(fields));
  std::uint64_t seed = sum(header(fields), 0);
  for (const auto& [lines, items, extra] : shards) {
    const std::string trailer = number(items, 8) + number(stamp, 8) + number(extra.size(), 8);
    const std::uint64_t shard_sum = sum(lines, sum(extra, sum(trailer + number(0, 8), ++seed)));
    out.append(lines).append(trailer).append(number(shard_sum, 8)).append(extra);
  }
  return out;
}

}  // namespace bloomgate::filter::page
