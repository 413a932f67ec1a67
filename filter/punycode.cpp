#include "filter/punycode.h"

#include <algorithm>
#include <ranges>
#include <string_view>

namespace bloomgate::filter {
namespace {

constexpr std::string_view kDigits = "abcdefghijklmnopqrstuvwxyz0123456789";
constexpr std::int64_t kBase = std::ssize(kDigits);
constexpr std::int64_t kMinThreshold = 1;
constexpr std::int64_t kMaxThreshold = 26;
constexpr CodePoint kFirstNonAscii = 0x80;
constexpr CodePoint kCodePointLimit = 0x110000;

// The thresholds of the variable-length integers, which adapt after each one (section 6.1).
class Bias {
 public:
  /// A digit below its threshold is the last of its integer.
  [[nodiscard]] std::int64_t get_threshold(std::int64_t digit_index) const {
    return std::clamp(kBase * (digit_index + 1) - bias_, kMinThreshold, kMaxThreshold);
  }

  void adapt(std::int64_t delta, std::int64_t code_point_count) {
    constexpr std::int64_t kSkew = 38;
    delta /= damping_;
    damping_ = 2;
    delta += delta / code_point_count;
    for (bias_ = 0; delta > (kBase - kMinThreshold) * kMaxThreshold / 2; bias_ += kBase) {
      delta /= kBase - kMinThreshold;
    }
    bias_ += (kBase - kMinThreshold + 1) * delta / (delta + kSkew);
  }

 private:
  std::int64_t bias_ = 72;
  std::int64_t damping_ = 700;
};

void append_integer(std::int64_t value, const Bias& bias, std::string& out) {
  for (std::int64_t digit_index = 0;; ++digit_index) {
    const std::int64_t threshold = bias.get_threshold(digit_index);
    if (value < threshold) break;
    value -= threshold;
    out += kDigits[static_cast<std::size_t>(threshold + value % (kBase - threshold))];
    value /= kBase - threshold;
  }
  out += kDigits[static_cast<std::size_t>(value)];
}

// Removes one integer from the front of `digits`. Returns -1 if it is malformed or too large.
std::int64_t consume_integer(std::span<const CodePoint>& digits, const Bias& bias) {
  std::int64_t value = 0;
  std::int64_t weight = 1;
  for (std::int64_t digit_index = 0; !digits.empty() && value <= INT32_MAX; ++digit_index) {
    const std::int64_t digit = std::ranges::find(kDigits, digits.front()) - kDigits.begin();
    if (digit == kBase) break;
    digits = digits.subspan(1);
    value += digit * weight;
    const std::int64_t threshold = bias.get_threshold(digit_index);
    if (digit < threshold) return value;
    weight *= kBase - threshold;
  }
  return -1;
}

}  // namespace

void append_punycode(std::span<const CodePoint> label, std::string& out) {
  std::int64_t encoded_count = 0;
  for (const CodePoint code : label) {
    if (code >= kFirstNonAscii) continue;
    out += static_cast<char>(code);
    ++encoded_count;
  }
  if (encoded_count > 0) out += '-';
  Bias bias;
  std::int64_t delta = 0;
  for (CodePoint current = kFirstNonAscii; encoded_count < std::ssize(label); ++current, ++delta) {
    CodePoint next = kCodePointLimit;
    for (const CodePoint code : label) next = code >= current ? std::min(next, code) : next;
    delta += (next - current) * (encoded_count + 1);
    current = next;
    for (const CodePoint code : label) {
      if (code < current) ++delta;
      if (code != current) continue;
      append_integer(delta, bias, out);
      bias.adapt(delta, ++encoded_count);
      delta = 0;
    }
  }
}

bool decode_punycode(std::span<const CodePoint> encoded, unicode::CodePoints& label) {
  if (std::ranges::any_of(encoded, [](CodePoint code) { return code >= kFirstNonAscii; })) {
    return false;
  }
  label.clear();
  const auto digits_begin = std::ranges::find(std::views::reverse(encoded), '-').base();
  if (digits_begin - encoded.begin() > 1) {
    label.assign(encoded.begin(), digits_begin - 1);
    encoded = {digits_begin, encoded.end()};
  }
  Bias bias;
  std::int64_t code = kFirstNonAscii;
  for (std::int64_t index = 0; !encoded.empty(); ++index) {
    const std::int64_t delta = consume_integer(encoded, bias);
    if (delta < 0) return false;
    const std::int64_t length = std::ssize(label) + 1;
    bias.adapt(delta, length);
    code += (index + delta) / length;
    index = (index + delta) % length;
    if (code >= kCodePointLimit) return false;
    label.insert(label.begin() + index, static_cast<CodePoint>(code));
  }
  return true;
}

}  // namespace bloomgate::filter
