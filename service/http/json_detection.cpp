#include "service/http/json_detection.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

namespace bloomgate::http {
namespace {

// Checks the grammar of RFC 8259. Each consume_ function returns false if its token is not next.
class JsonScanner {
 public:
  explicit JsonScanner(std::string_view text) : rest_(text) {}

  bool is_object_with_key_field() {
    skip_whitespace();
    if (!rest_.starts_with('{')) return false;
    do {
      if (!consume_up_to_leaf()) return false;
      while (!is_object_stack_.empty() && consume_token(is_object_stack_.back() ? '}' : ']')) {
        is_object_stack_.pop_back();
      }
    } while (!is_object_stack_.empty() && consume_token(','));
    skip_whitespace();
    return has_key_field_ && is_object_stack_.empty() && rest_.empty();
  }

 private:
  // Enters objects and arrays up to and including the next scalar or empty container.
  bool consume_up_to_leaf() {
    for (;;) {
      if (!is_object_stack_.empty() && is_object_stack_.back() && !consume_field_name()) {
        return false;
      }
      const bool is_object = consume_token('{');
      if (!is_object && !consume_token('[')) return consume_scalar();
      if (consume_token(is_object ? '}' : ']')) return true;
      is_object_stack_.push_back(is_object);
    }
  }

  bool consume_field_name() {
    if (!consume_token('"')) return false;
    JsonScanner name(rest_);
    if (is_object_stack_.size() == 1 && name.consume_key_field_name()) has_key_field_ = true;
    return consume_string_tail() && consume_token(':');
  }

  bool consume_key_field_name() {
    if (!consume_letter('k') || !consume_letter('e') || !consume_letter('y')) return false;
    consume_letter('s');
    return consume_text("\"");
  }

  // Either literal or as a \u escape.
  bool consume_letter(char letter) {
    const std::string_view start = rest_;
    if (consume_text({&letter, 1}) || consume_unicode_escape() == letter) return true;
    rest_ = start;
    return false;
  }

  // Returns the UTF-16 code unit.
  std::optional<int> consume_unicode_escape() {
    constexpr std::size_t kEscapeBytes = 6;
    if (!rest_.starts_with("\\u") || rest_.size() < kEscapeBytes) return std::nullopt;
    const char* const end = rest_.data() + kEscapeBytes;
    unsigned code_unit = 0;
    if (std::from_chars(rest_.data() + 2, end, code_unit, 16).ptr != end) return std::nullopt;
    rest_.remove_prefix(kEscapeBytes);
    return static_cast<int>(code_unit);
  }

  bool consume_scalar() {
    if (consume_token('"')) return consume_string_tail();
    return consume_text("true") || consume_text("false") || consume_text("null") ||
           consume_number();
  }

  // From after the opening quote to after the closing one.
  bool consume_string_tail() {
    for (;;) {
      skip_while(
          [](char c) { return c != '"' && c != '\\' && static_cast<unsigned char>(c) >= 0x20; });
      if (consume_text("\"")) return true;
      if (!consume_unicode_escape() && !(consume_text("\\") && consume_one_of("\"\\/bfnrt"))) {
        return false;
      }
    }
  }

  bool consume_number() {
    consume_text("-");
    if (!consume_text("0") && !consume_digits()) return false;
    if (consume_text(".") && !consume_digits()) return false;
    if (!consume_one_of("eE")) return true;
    consume_one_of("+-");
    return consume_digits();
  }

  bool consume_digits() {
    return skip_while([](char c) { return c >= '0' && c <= '9'; }) > 0;
  }

  bool consume_token(char token) {
    skip_whitespace();
    return consume_text({&token, 1});
  }

  bool consume_one_of(std::string_view characters) {
    if (rest_.empty() || characters.find(rest_.front()) == std::string_view::npos) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool consume_text(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void skip_whitespace() {
    skip_while([](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; });
  }

  // Returns the number of bytes skipped.
  template <typename Predicate>
  std::size_t skip_while(Predicate predicate) {
    const auto count =
        static_cast<std::size_t>(std::ranges::find_if_not(rest_, predicate) - rest_.begin());
    rest_.remove_prefix(count);
    return count;
  }

  std::string_view rest_;
  /// For each open container: true for an object, false for an array.
  std::vector<bool> is_object_stack_;
  bool has_key_field_ = false;
};

}  // namespace

bool is_json_key_request(std::string_view body) {
  return JsonScanner(body).is_object_with_key_field();
}

}  // namespace bloomgate::http
