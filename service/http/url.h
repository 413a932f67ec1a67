#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace bloomgate::http {

/// A request target, taken apart but not yet decoded.
struct Target {
  explicit Target(std::string_view target);

  std::string_view path;
  std::string_view query;
};

/// Undoes percent-encoding. Throws an engine::Error for a broken escape.
std::string percent_decode(std::string_view text, bool plus_is_space);

using Query = std::map<std::string, std::string, std::less<>>;

/// Reads a form-encoded query. Throws an engine::Error for a parameter that is repeated or is not
/// among `known`: a misspelt one must not pass for an absent one.
Query parse_query(std::string_view query, std::initializer_list<std::string_view> known);

}  // namespace bloomgate::http
