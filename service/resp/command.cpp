#include "service/resp/command.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "service/engine/error.h"
#include "service/engine/key_batch.h"

namespace bloomgate::resp {
namespace {

using engine::Code;
using engine::Error;
using Progress = CommandReader::Progress;

constexpr std::size_t kMaxInlineBytes = std::size_t{64} << 10;
// Beside the keys, room for a name and options.
constexpr std::size_t kMaxWords = engine::kMaxKeysPerRequest + 16;
constexpr std::size_t kKeptWords = 2048;
constexpr std::size_t kLongestNumberLine = 16;

[[noreturn]] void refuse(std::string_view what, Code code = Code::kInvalid) {
  throw Error(code, fmt::format("Protocol error: {}", what));
}

template <typename Number>
std::optional<Number> parse_whole(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

// Reads the digits and CRLF behind the type byte at `position`, and moves past them. False if they
// are not all there.
bool read_length(std::string_view bytes, std::size_t& position, std::size_t& length,
                 const char* what) {
  std::size_t at = position + 1;
  const std::size_t end = std::min(bytes.size(), position + kLongestNumberLine);
  for (length = 0; at < end && bytes[at] >= '0' && bytes[at] <= '9'; ++at) {
    length = length * 10 + static_cast<std::size_t>(bytes[at] - '0');
  }
  if (at + 2 > bytes.size()) return false;
  if (at == position + 1 || bytes[at] != '\r' || bytes[at + 1] != '\n') refuse(what);
  position = at + 2;
  return true;
}

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

// Takes one character of a word in `quote`s off `rest`.
char take_quoted(std::string_view& rest, char quote) {
  const auto take = [&](std::size_t count, char meaning) {
    rest.remove_prefix(count);
    return meaning;
  };
  if (rest[0] != '\\' || rest.size() < 2) return take(1, rest[0]);
  if (quote == '\'') return rest[1] == quote ? take(2, quote) : take(1, '\\');
  if (std::uint8_t byte = 0;
      rest[1] == 'x' && rest.size() >= 4 &&
      std::from_chars(&rest[2], &rest[2] + 2, byte, 16).ptr == &rest[2] + 2) {
    return take(4, static_cast<char>(byte));
  }
  const std::size_t control = std::string_view("nrtba").find(rest[1]);
  return take(2, control == std::string_view::npos ? rest[1] : "\n\r\t\b\a"[control]);
}

// Takes one word off `rest` and writes it to `out`, which may be where it stands. Returns its end.
char* take_word(std::string_view& rest, char* out) {
  for (; !rest.empty() && !is_blank(rest[0]); rest.remove_prefix(1)) {
    const char quote = rest[0];
    if (quote != '"' && quote != '\'') {
      *out++ = quote;
      continue;
    }
    rest.remove_prefix(1);
    while (!rest.empty() && rest[0] != quote) *out++ = take_quoted(rest, quote);
    if (rest.empty() || (rest.size() > 1 && !is_blank(rest[1])))
      refuse("unbalanced quotes in request");
  }
  return out;
}

}  // namespace

bool equal_but_for_case(std::string_view one, std::string_view other) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(one, other, {}, lower, lower);
}

bool Command::has(std::size_t index, std::string_view word) const {
  return index < size() && equal_but_for_case((*this)[index], word);
}

std::optional<std::int64_t> Command::integer(std::size_t index) const {
  const std::string_view text = (*this)[index];
  // Redis takes only the shortest spelling.
  if (text != "0" && (text.starts_with('0') || text.starts_with("-0"))) return std::nullopt;
  return parse_whole<std::int64_t>(text);
}

std::optional<double> Command::number(std::size_t index) const {
  std::string_view text = (*this)[index];
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const std::optional<double> value = parse_whole<double>(text);
  return value && !std::isnan(*value) ? value : std::nullopt;
}

Progress CommandReader::read(std::span<char> bytes, std::size_t most_bytes) {
  if (is_whole_) return Progress::kWhole;
  if (bytes.empty()) return Progress::kNeedsMore;
  const Progress progress = bytes[0] == '*'
                                ? read_array({bytes.data(), bytes.size()}, most_bytes)
                                : read_inline(bytes, std::min(most_bytes, kMaxInlineBytes));
  is_whole_ = progress == Progress::kWhole;
  return progress;
}

std::size_t CommandReader::finish() {
  words_.clear();
  if (words_.capacity() > kKeptWords) words_.shrink_to_fit();
  expected_words_.reset();
  is_whole_ = false;
  return std::exchange(position_, 0);
}

Progress CommandReader::read_array(std::string_view bytes, std::size_t most_bytes) {
  std::size_t length = 0;
  if (!expected_words_) {
    if (!read_length(bytes, position_, length, "invalid multibulk length"))
      return Progress::kNeedsMore;
    if (length > kMaxWords) refuse("a command may have at most 1,000,000 keys", Code::kTooLarge);
    expected_words_ = length;
  }
  std::size_t position = position_;
  for (std::size_t left = *expected_words_ - words_.size(); left > 0;
       --left, position_ = position) {
    if (position == bytes.size()) return Progress::kNeedsMore;
    if (bytes[position] != '$')
      refuse("expected '$', got " + config::quote(bytes.substr(position, 1)));
    if (!read_length(bytes, position, length, "invalid bulk length")) return Progress::kNeedsMore;
    const std::size_t end = position + length;
    if (end > most_bytes) {
      refuse("a command may have at most " + config::format_size(most_bytes), Code::kTooLarge);
    }
    if (end + 2 > bytes.size()) return Progress::kNeedsMore;
    if (bytes[end] != '\r' || bytes[end + 1] != '\n') refuse("a string is longer than announced");
    words_.push_back({static_cast<std::uint32_t>(position), static_cast<std::uint32_t>(length)});
    position = end + 2;
  }
  return Progress::kWhole;
}

Progress CommandReader::read_inline(std::span<char> bytes, std::size_t most_bytes) {
  const std::string_view all(bytes.data(), bytes.size());
  const std::size_t end = all.find('\n', position_);
  if (std::min(end, all.size()) >= most_bytes) refuse("too big inline request", Code::kTooLarge);
  position_ = std::min(end, all.size());
  if (end == std::string_view::npos) return Progress::kNeedsMore;
  ++position_;

  std::string_view rest = all.substr(0, end);
  if (rest.ends_with('\r')) rest.remove_suffix(1);
  if (rest.substr(rest.rfind(' ') + 1).starts_with("HTTP/")) return Progress::kIsHttp;
  while (!rest.empty()) {
    if (is_blank(rest[0])) {
      rest.remove_prefix(1);
      continue;
    }
    const auto offset = static_cast<std::uint32_t>(rest.data() - all.data());
    const char* word_end = take_word(rest, &bytes[offset]);
    words_.push_back({offset, static_cast<std::uint32_t>(word_end - &bytes[offset])});
  }
  return Progress::kWhole;
}

}  // namespace bloomgate::resp
