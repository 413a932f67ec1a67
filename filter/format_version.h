#pragma once

#include <algorithm>
#include <cstdint>

#include "filter/key_rules.h"
#include "filter/layer_shape.h"

// The format version of a filter file is the lowest that has its kind and its normalize mode, so
// older readers keep reading the files that they can. They report any other version as a version
// error, but the first release reports an unknown kind or mode in a version 1 file as corruption.
//
// The switches have no default, so a new enumerator does not compile until it is given a version.
namespace bloomgate::filter {

/// The result of get_format_version() for a value that is not an enumerator.
inline constexpr std::uint32_t kNoFormatVersion = 0;

constexpr std::uint32_t get_format_version(Kind kind) {
  switch (kind) {
    case Kind::kBloom:
    case Kind::kCounting:
    case Kind::kCuckoo:
      return 1;
  }
  return kNoFormatVersion;
}

constexpr std::uint32_t get_format_version(Normalize normalize) {
  switch (normalize) {
    case Normalize::kNone:
    case Normalize::kUrl:
    case Normalize::kText:
      return 1;
  }
  return kNoFormatVersion;
}

constexpr std::uint32_t get_format_version(Kind kind, Normalize normalize) {
  return std::max(get_format_version(kind), get_format_version(normalize));
}

/// The number of values of the 8-bit `Enum` that were introduced by `version`.
template <typename Enum>
constexpr int count_values_of_version(std::uint32_t version) {
  int count = 0;
  for (int value = 0; value <= UINT8_MAX; ++value) {
    count += get_format_version(static_cast<Enum>(value)) == version ? 1 : 0;
  }
  return count;
}

static_assert(count_values_of_version<Kind>(1) == 3 && count_values_of_version<Normalize>(1) == 3,
              "format version 1 is released: a new kind or normalize mode needs a new version");

constexpr bool is_known_format_version(std::uint32_t version) {
  return version != kNoFormatVersion &&
         count_values_of_version<Kind>(version) + count_values_of_version<Normalize>(version) > 0;
}

/// Reads a Kind or a Normalize. Throws VersionError, naming `field`, for an unknown value.
template <typename Enum>
Enum read_known_enum(ByteReader& in, std::string_view field) {
  const auto value = in.get<Enum>();
  if (get_format_version(value) == kNoFormatVersion) {
    throw VersionError("the filter", field, static_cast<std::uint32_t>(value));
  }
  return value;
}

}  // namespace bloomgate::filter
