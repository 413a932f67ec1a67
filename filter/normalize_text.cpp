#include <algorithm>

#include "filter/key_rules.h"
#include "filter/unicode.h"

namespace bloomgate::filter {
namespace {

using unicode::CodePoints;
using unicode::Decomposition;

// The limit on marks bounds the time to reorder them. Both exceptions are part of the format.
bool is_mappable(const CodePoints& text) {
  constexpr int kMaxConsecutiveMarks = 30;
  int marks = 0;
  for (const CodePoint code : text) {
    marks = unicode::is_mark(code) ? marks + 1 : 0;
    if (marks > kMaxConsecutiveMarks || code == unicode::kHangulOYae) return false;
  }
  return true;
}

// The White_Space property of Unicode 15.0.
bool is_space(CodePoint code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200a) ||
         code == 0x2028 || code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

// `text` is a view of ASCII characters or of code points.
template <typename View>
View trim(View text) {
  auto first = text.begin();
  auto last = text.end();
  while (first != last && is_space(*first)) ++first;
  while (first != last && is_space(last[-1])) --last;
  return {first, last};
}

// Returns false if `key` is to be used unchanged.
bool normalize_unicode(std::string_view key, std::string& out) {
  CodePoints text;
  if (!unicode::decode_utf8(key, text) || !is_mappable(text)) return false;
  // Decomposed first, because folding can change the order that combining marks belong in.
  CodePoints decomposed;
  decomposed.reserve(key.size());
  unicode::append_decomposed(text, Decomposition::kCanonical, decomposed);
  unicode::reorder_marks(decomposed);
  text.clear();
  text.reserve(decomposed.size());
  unicode::append_decomposed(decomposed, Decomposition::kCanonicalFolded, text);
  unicode::compose(text);
  unicode::encode_utf8(trim(std::span(text)), out);
  return true;
}

}  // namespace

std::string_view normalize_text(std::string_view key, std::string& scratch) {
  // ASCII is in normal form already, and folds to lower case.
  scratch.resize(key.size());
  unsigned char high_bits = 0;
  std::ranges::transform(key, scratch.begin(), [&](char c) {
    high_bits |= static_cast<unsigned char>(c);
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c;
  });
  if (high_bits < 0x80) return trim(std::string_view(scratch));
  return normalize_unicode(key, scratch) ? std::string_view(scratch) : key;
}

}  // namespace bloomgate::filter
