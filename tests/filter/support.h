#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "filter/filter.h"
#include "filter/image.h"

namespace bloomgate::filter {

/// A sample size, which is smaller under a sanitizer.
constexpr std::uint64_t scaled(std::uint64_t size) {
  return BLOOMGATE_SANITIZED ? size / 20 : size;
}

/// Distinct keys that differ as little as real ones do, hashed under a seeded secret.
class Keys {
 public:
  /// Each key is `prefix` and a decimal number that counts up.
  explicit Keys(std::uint64_t seed, std::string_view prefix = "");

  [[nodiscard]] const Secret& secret() const { return secret_; }
  /// Keys that no earlier call gave.
  std::vector<Digest> take(std::uint64_t count);

 private:
  Secret secret_{};
  std::string prefix_;
  std::uint64_t next_ = 0;
};

Filter make_filter(std::uint64_t capacity, double rate, bool will_grow = false,
                   Kind kind = Kind::kBloom);

/// Returns how many of the digests were new.
std::uint64_t insert(Layer& layer, std::span<const Digest> digests);
std::uint64_t count_present(const Filter& filter, std::span<const Digest> digests);

/// Adds keys as the engine does, growing when there is no room, until there are so many items.
void fill(Filter& filter, Keys& keys, std::uint64_t items);

/// How many of so many fresh keys the filter claims to hold.
std::uint64_t false_positives(const Filter& filter, Keys& keys, std::uint64_t probes);
double scanned_rate(const Layer& layer);
double scanned_rate(const Filter& filter);
double bits_per_item(const Filter& filter);

/// Four standard deviations of the share of `probes` that hit at `rate`.
double sampling_error(double rate, std::uint64_t probes);
double share(std::uint64_t part, std::uint64_t whole);
testing::AssertionResult keeps_rate(std::uint64_t hits, std::uint64_t probes, double target);

std::string write_image(const Filter& filter, const Secret& secret, std::string_view metadata = "",
                        std::uint64_t stamp = 0);
/// `image` must outlive the reader.
ImageReader open_image(std::string_view image);

}  // namespace bloomgate::filter
