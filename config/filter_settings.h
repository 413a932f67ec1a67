#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "config/values.h"
#include "filter/key_rules.h"
#include "filter/layer_shape.h"

namespace bloomgate::config {

inline constexpr std::size_t kMaxNameBytes = 512;
inline constexpr std::uint64_t kMostCapacity = 10'000'000'000'000;
inline constexpr double kLeastFpr = 1e-15;
inline constexpr double kDefaultBloomFpr = 0.01;
/// For counting and cuckoo filters. Removing a key that is not stored makes another key absent with
/// probability `fpr`, so their default has to be negligible.
inline constexpr double kDefaultRemovableFpr = 1e-9;
inline constexpr std::uint32_t kMostExpansion = 32768;
inline constexpr std::uint32_t kMostPartitions = 256;

/// The numbers are stored.
enum class WhenFull : std::uint8_t { kGrow = 0, kReject = 1, kDegrade = 2 };

std::string_view to_string(WhenFull when_full);
std::string_view to_string(filter::Kind kind);
std::string_view to_string(filter::Normalize normalize);

struct FilterSettings {
  std::uint64_t capacity = 1'000'000;
  double fpr = kDefaultBloomFpr;
  WhenFull when_full = WhenFull::kGrow;
  /// Zero for none.
  std::uint64_t max_memory = 0;
  /// Zero for none.
  std::chrono::milliseconds ttl{0};
  filter::Kind kind = filter::Kind::kBloom;
  /// Zero for none.
  std::chrono::milliseconds window{0};
  bool renew = false;
  filter::KeyRules key_rules;
  /// From the Redis protocol: each new layer is at least this many times the last. Zero if not
  /// given.
  std::uint32_t expansion = 0;
  /// Zero for a filter that every node holds whole.
  std::uint32_t partitions = 0;

  /// Throws SettingError if a setting is out of range or does not go with the others.
  void check() const;

  friend bool operator==(const FilterSettings&, const FilterSettings&) = default;
};

/// The settings that a request, a declaration or the configuration's defaults name.
struct NamedSettings {
  std::optional<std::uint64_t> capacity;
  std::optional<double> fpr;
  std::optional<WhenFull> when_full;
  std::optional<std::uint64_t> max_memory;
  std::optional<std::chrono::milliseconds> ttl;
  std::optional<filter::Kind> kind;
  std::optional<std::chrono::milliseconds> window;
  std::optional<bool> renew;
  std::optional<filter::Normalize> normalize;
  std::optional<bool> sort_query;
  std::optional<std::string> drop_params;
  std::optional<std::uint32_t> expansion;
  std::optional<std::uint32_t> partitions;
  /// Another filter, whose settings and secret to start from.
  std::optional<std::string> like;

  /// Throws SettingError for an unknown setting or a wrong value.
  void set(std::string_view setting, const Value& value);
  [[nodiscard]] FilterSettings applied_to(FilterSettings base) const;
  /// The same, checked. What is not named and does not suit the rest gives way.
  [[nodiscard]] FilterSettings for_new_filter(const FilterSettings& base) const;
  /// for_new_filter() on `model` (the filter that `like` names) or else on `defaults`, with an
  /// unset `fpr` resolved by the new filter's kind. The default rate is `defaults.fpr` if
  /// `is_default_fpr_explicit`, and otherwise that of the kind. A model passes on its own rate, but
  /// at most the default rate to a counting or cuckoo filter of another kind.
  [[nodiscard]] FilterSettings resolve_defaults(const FilterSettings& defaults = {},
                                                bool is_default_fpr_explicit = false,
                                                const FilterSettings* model = nullptr) const;
};

/// Throws SettingError unless `name` can name a filter.
void check_filter_name(std::string_view name);

}  // namespace bloomgate::config
