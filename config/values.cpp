#include "config/values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <ranges>
#include <span>

#include <fmt/format.h>
#include <simdjson.h>

namespace bloomgate::config {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

constexpr auto kPlain = std::to_array<Unit>({{"", 1}});
constexpr auto kRateUnits = std::to_array<Unit>({{"", 1}, {"%", 0.01}});
constexpr auto kMillisecondUnits =
    std::to_array<Unit>({{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}});
// clang-format off
constexpr auto kByteUnits = std::to_array<Unit>({
    {"", 1}, {"B", 1},
    {"KB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12},
    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40},
    {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}});
// clang-format on

// The number times its unit, if the text is that and the result is in range.
std::optional<double> scaled(const std::optional<std::string>& text, std::span<const Unit> units,
                             double least, double most) {
  if (!text) return std::nullopt;
  const char* end = text->data() + text->size();
  double number = 0;
  const auto [rest, error] = std::from_chars(text->data(), end, number);
  std::string_view suffix(rest, end);
  if (suffix.starts_with(' ')) suffix.remove_prefix(1);
  const auto unit = std::ranges::find(units, suffix, &Unit::suffix);
  if (error != std::errc() || unit == units.end()) return std::nullopt;
  number *= unit->factor;
  if (number >= least && number <= most) return number;
  return std::nullopt;
}

// Whether a terminal or a log viewer might take this character for a control or a line break.
bool is_control(std::string_view character) {
  const auto first = static_cast<unsigned char>(character[0]);
  return first < 0x20 || first == 0x7f || (first == 0xc2 && character < "\u00a0") ||
         character == "\u2028" || character == "\u2029";
}

}  // namespace

void Value::refuse(std::string_view expected) const {
  throw SettingError(
      fmt::format("{} must be {}, not {}", name, expected, text ? quote(*text) : "null"));
}

const std::string& Value::as_text() const {
  if (!text || text->empty()) refuse("some text");
  return *text;
}

bool Value::as_switch() const {
  if (text == "true" || text == "1") return true;
  if (text == "false" || text == "0") return false;
  refuse("true or false");
}

std::vector<std::string> Value::as_list() const {
  std::vector<std::string> items;
  for (const auto part : std::views::split(as_text(), ',')) {
    std::string item(part.begin(), part.end());
    item.erase(0, item.find_first_not_of(' '));
    items.push_back(item.erase(item.find_last_not_of(' ') + 1));
  }
  return items;
}

std::uint64_t Value::as_count(std::uint64_t least, std::uint64_t most) const {
  const auto number = scaled(text, kPlain, static_cast<double>(least), static_cast<double>(most));
  if (!number || *number != std::floor(*number)) {
    refuse(fmt::format("a whole number from {} to {:g}", least, static_cast<double>(most)));
  }
  return static_cast<std::uint64_t>(*number);
}

double Value::as_rate(double least, double most) const {
  const auto number = scaled(text, kRateUnits, least, most);
  if (!number) refuse(fmt::format("a rate from {} to {}", least, most));
  // Rounded, so that "0.7%" and 0.007 are the same setting.
  return std::stod(fmt::format("{:.15g}", *number));
}

std::uint64_t Value::as_size() const {
  const auto bytes = scaled(text, kByteUnits, 1, 0x1p60);
  if (!bytes) refuse("a positive size in bytes, or with a unit such as 512MiB or 2GB");
  return static_cast<std::uint64_t>(*bytes);
}

std::chrono::milliseconds Value::as_duration(std::chrono::milliseconds least) const {
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
  const auto milliseconds = scaled(text, kMillisecondUnits, static_cast<double>(least.count()),
                                   static_cast<double>(kLongest.count()));
  if (!milliseconds) {
    refuse(fmt::format("a time from {}s to 100 years, in seconds or with ms, s, m, h or d",
                       std::chrono::duration<double>(least).count()));
  }
  return std::chrono::milliseconds(std::llround(*milliseconds));
}

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

std::string quote(std::string_view text) {
  constexpr std::size_t kLongestShown = 600;
  std::string out = "\"";
  while (!text.empty() && out.size() < kLongestShown) {
    const auto first = static_cast<unsigned char>(text[0]);
    std::string_view character =
        text.substr(0, static_cast<std::size_t>(std::max(1, std::countl_one(first))));
    if (is_control(character) || !is_utf8(character)) {
      character = text.substr(0, 1);
      out += fmt::format("\\x{:02x}", first);
    } else {
      if (first == '"' || first == '\\') out += '\\';
      out += character;
    }
    text.remove_prefix(character.size());
  }
  return out + (text.empty() ? "\"" : "\"...");
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const auto power = static_cast<std::size_t>(std::bit_width(bytes) - 1) / 10;
  return fmt::format("{:.4g} {}", static_cast<double>(bytes) / std::pow(1024, power),
                     kUnits[power - 1]);
}

}  // namespace bloomgate::config
