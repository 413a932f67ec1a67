#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "config/values.h"

// The JSON that the commands send and get. A reply of another shape throws std::runtime_error.
namespace bloomgate::cli {

/// An object whose values are strings, which the server reads as it reads flags.
std::string settings_json(const std::map<std::string, config::Value>& settings);

struct Problem {
  std::string code;
  std::string detail;
};

/// Empty if the body is no problem document.
Problem read_problem(std::string_view body);

/// A field of an object: as a flag would spell it.
std::string read_field(std::string_view object, const char* name);

/// A filter's info, as lines for people or as JSON.
std::string format_info(std::string_view info, bool as_json);
/// On one line. For a terminal it is ASCII, which cannot hold control characters.
std::string format_json(std::string_view json);

/// Gathers the pages of the list of filters.
class FilterList {
 public:
  /// Returns the name after which the next page starts.
  std::optional<std::string> add_page(std::string_view page);
  [[nodiscard]] std::string format(bool as_json) const;

 private:
  /// The elements of a JSON array.
  std::string filters_;
};

}  // namespace bloomgate::cli
