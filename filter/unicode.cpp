#include "filter/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace bloomgate::filter::unicode {
namespace {

// That of U+FDFA.
constexpr std::size_t kMaxDecompositionLength = 18;
constexpr int kCodePointBits = 21;

utf8proc_option_t get_options(Decomposition decomposition) {
  return static_cast<utf8proc_option_t>(
      UTF8PROC_DECOMPOSE | (decomposition != Decomposition::kCanonical ? UTF8PROC_CASEFOLD : 0) |
      (decomposition == Decomposition::kCompatibilityFolded ? UTF8PROC_COMPAT : 0));
}

}  // namespace

int get_combining_class(CodePoint code) {
  return is_mark(code) ? utf8proc_get_property(code)->combining_class : 0;
}

bool decode_utf8(std::string_view text, CodePoints& out) {
  out.resize(text.size());
  std::size_t count = 0;
  for (; !text.empty(); ++count) {
    out[count] = static_cast<unsigned char>(text.front());
    const utf8proc_ssize_t size =
        out[count] < 0x80 ? 1
                          : utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                             std::ssize(text), &out[count]);
    if (size < 0) return false;
    text.remove_prefix(static_cast<std::size_t>(size));
  }
  out.resize(count);
  return true;
}

void encode_utf8(std::span<const CodePoint> text, std::string& out) {
  out.resize(4 * text.size());
  auto* const start = reinterpret_cast<utf8proc_uint8_t*>(out.data());
  utf8proc_uint8_t* end = start;
  for (const CodePoint code : text) end += utf8proc_encode_char(code, end);
  out.resize(static_cast<std::size_t>(end - start));
}

void append_decomposed(std::span<const CodePoint> text, Decomposition decomposition,
                       CodePoints& out) {
  const utf8proc_option_t options = get_options(decomposition);
  std::array<CodePoint, kMaxDecompositionLength> buffer;
  for (const CodePoint code : text) {
    if (code < 0x80 || !kAssigned.contains(code)) {
      const bool is_folded =
          code >= 'A' && code <= 'Z' && decomposition != Decomposition::kCanonical;
      out.push_back(is_folded ? code + ('a' - 'A') : code);
      continue;
    }
    const auto length = static_cast<std::size_t>(
        utf8proc_decompose_char(code, buffer.data(), std::ssize(buffer), options, nullptr));
    for (std::size_t i = 0; i < length; ++i) out.push_back(buffer.at(i));
  }
}

// An insertion sort, during which each element has its combining class in its high bits.
void reorder_marks(std::span<CodePoint> text) {
  for (std::size_t next = 0; next < text.size(); ++next) {
    const int combining_class = get_combining_class(text[next]);
    if (combining_class == 0) continue;
    const CodePoint tagged = combining_class << kCodePointBits | text[next];
    std::size_t index = next;
    for (; index > 0 && text[index - 1] >> kCodePointBits > combining_class; --index) {
      text[index] = text[index - 1];
    }
    text[index] = tagged;
  }
  for (CodePoint& code : text) code &= (1 << kCodePointBits) - 1;
}

void compose(CodePoints& text) {
  reorder_marks(text);
  // Starters that compose with nothing, and that utf8proc must not see.
  const auto is_boundary = [](CodePoint code) {
    return code == kHangulOYae || !kAssigned.contains(code);
  };
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  auto output = text.begin();
  for (auto input = text.begin(); input != text.end();) {
    const auto segment = output;
    while (input != text.end() && !is_boundary(*input)) *output++ = *input++;
    if (output - segment > 1) {
      output = segment + utf8proc_normalize_utf32(&*segment, output - segment, kOptions);
    }
    if (input != text.end()) *output++ = *input++;
  }
  text.erase(output, text.end());
}

}  // namespace bloomgate::filter::unicode
