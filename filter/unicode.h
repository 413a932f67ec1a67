#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/unicode_tables.h"

// Unicode 15.0 normalisation and case folding, with utf8proc 2.8 or any later version.
//
// Unicode's stability policies fix the decompositions, compositions, combining classes and case
// folding of assigned characters, and utf8proc is used for nothing else. It never sees a code point
// that was unassigned in 15.0: such a code point is a starter that maps to itself.
namespace bloomgate::filter::unicode {

using CodePoints = std::vector<CodePoint>;

/// A vowel that utf8proc before 2.11.2 deletes when it follows a Hangul syllable.
inline constexpr CodePoint kHangulOYae = 0x11a7;

enum class Decomposition : std::uint8_t { kCanonical, kCanonicalFolded, kCompatibilityFolded };

inline bool is_mark(CodePoint code) { return kMarks.contains(code) && kAssigned.contains(code); }
int get_combining_class(CodePoint code);

/// Replaces `out`. Returns false if `text` is not valid UTF-8.
bool decode_utf8(std::string_view text, CodePoints& out);
/// Replaces `out`.
void encode_utf8(std::span<const CodePoint> text, std::string& out);

/// Appends the full decomposition of each code point of `text`, without reordering marks.
void append_decomposed(std::span<const CodePoint> text, Decomposition decomposition,
                       CodePoints& out);
/// Applies canonical ordering. The time is quadratic in the length of a run of combining marks,
/// which the caller must limit.
void reorder_marks(std::span<CodePoint> text);
/// Converts decomposed `text` to NFC. Calls reorder_marks().
void compose(CodePoints& text);

}  // namespace bloomgate::filter::unicode
