#include "tests/filter/support.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <random>

#include "filter/line_layer.h"

namespace bloomgate::filter {
namespace {

constexpr std::uint64_t kBatch = 4096;

}  // namespace

Keys::Keys(std::uint64_t seed, std::string_view prefix) : prefix_(prefix) {
  std::mt19937_64 random(seed);
  for (std::uint8_t& byte : secret_) byte = static_cast<std::uint8_t>(random());
}

std::vector<Digest> Keys::take(std::uint64_t count) {
  std::string key = prefix_ + std::string(20, ' ');
  std::vector<Digest> digests(count);
  for (Digest& digest : digests) {
    char* end = std::to_chars(&key[prefix_.size()], key.data() + key.size(), next_++).ptr;
    digest = digest_of({key.data(), end}, secret_);
  }
  return digests;
}

Filter make_filter(std::uint64_t capacity, double rate, bool will_grow, Kind kind) {
  Filter filter(rate, kind);
  filter.append(filter.plan_first_layer(capacity, will_grow));
  return filter;
}

std::uint64_t insert(Layer& layer, std::span<const Digest> digests) {
  std::vector<std::uint8_t> changed(digests.size());
  layer.edit(Edit::kInsert, digests, changed);
  return static_cast<std::uint64_t>(std::ranges::count(changed, 1));
}

std::uint64_t count_present(const Filter& filter, std::span<const Digest> digests) {
  std::vector<std::uint8_t> present(digests.size());
  filter.find(digests, present);
  return present.size() - static_cast<std::uint64_t>(std::ranges::count(present, 0));
}

void fill(Filter& filter, Keys& keys, std::uint64_t items) {
  while (filter.items() < items) {
    if (filter.room() == 0) filter.append(filter.plan_next_layer(filter.growth_step()));
    std::vector<Digest> digests =
        keys.take(std::min({kBatch, filter.room(), items - filter.items()}));
    std::vector<std::uint8_t> present(digests.size());
    filter.find(digests, present);
    std::size_t absent = 0;
    for (std::size_t i = 0; i < digests.size(); ++i) {
      if (present[i] == 0) digests[absent++] = digests[i];
    }
    insert(*filter.layers().back(), std::span(digests).first(absent));
  }
}

std::uint64_t false_positives(const Filter& filter, Keys& keys, std::uint64_t probes) {
  std::uint64_t hits = 0;
  for (std::uint64_t done = 0; done < probes; done += kBatch) {
    hits += count_present(filter, keys.take(std::min(kBatch, probes - done)));
  }
  return hits;
}

double scanned_rate(const Layer& layer) {
  return dynamic_cast<const LineLayer&>(layer).scanned_rate();
}

double scanned_rate(const Filter& filter) {
  double rate = 0;
  for (const auto& layer : filter.layers()) rate += (1 - rate) * scanned_rate(*layer);
  return rate;
}

double bits_per_item(const Filter& filter) { return share(8 * filter.bytes(), filter.items()); }

double sampling_error(double rate, std::uint64_t probes) {
  return 4 * std::sqrt(rate * (1 - rate) / static_cast<double>(probes));
}

double share(std::uint64_t part, std::uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

testing::AssertionResult keeps_rate(std::uint64_t hits, std::uint64_t probes, double target) {
  return testing::AssertionResult(share(hits, probes) <= target + sampling_error(target, probes))
         << hits << " of " << probes << " is " << share(hits, probes) << " against " << target;
}

std::string write_image(const Filter& filter, const Secret& secret, std::string_view metadata,
                        std::uint64_t stamp) {
  ImageWriter writer(filter, secret, metadata);
  std::string image;
  for (auto piece = writer.next(stamp); !piece.empty(); piece = writer.next(stamp)) image += piece;
  return image;
}

ImageReader open_image(std::string_view image) {
  return ImageReader([image](std::span<char> buffer) mutable {
    const std::size_t got = image.copy(buffer.data(), buffer.size());
    image.remove_prefix(got);
    return got;
  });
}

}  // namespace bloomgate::filter
