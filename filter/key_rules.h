#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "filter/bytes.h"

namespace bloomgate::filter {

/// The numbers are stored.
enum class Normalize : std::uint8_t { kNone = 0, kUrl = 1, kText = 2 };

/// Which spellings of a key are one key (docs/crawling.md). The rules are part of the file format:
/// a change in them would turn stored keys absent.
struct KeyRules {
  Normalize normalize = Normalize::kNone;
  /// For URLs: order the query's parameters by name.
  bool sort_query = false;
  /// For URLs: names of parameters to leave out, separated by commas. A name that ends in `*`
  /// stands for all that start so.
  std::string drop_params;

  /// The normal form: a view of `key` or of `scratch`. A key that the rules do not apply to, such
  /// as one that is no URL, is its own normal form, and so is every normal form.
  [[nodiscard]] std::string_view apply(std::string_view key, std::string& scratch) const;

  void encode(ByteWriter& out) const;
  static KeyRules decode(ByteReader& in);

  friend bool operator==(const KeyRules&, const KeyRules&) = default;
};

// The parts of apply().

/// A quick test that is true for most URLs that are in their normal form, and for no others.
bool is_plainly_normal_url(std::string_view key, const KeyRules& rules);
/// False, with `out` in any state, if `key` is no URL.
bool normalize_url(std::string_view key, const KeyRules& rules, std::string& out);
std::string_view normalize_text(std::string_view key, std::string& scratch);

}  // namespace bloomgate::filter
