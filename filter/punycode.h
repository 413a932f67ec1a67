#pragma once

#include <span>
#include <string>

#include "filter/unicode.h"

// Punycode (RFC 3492), without the prefix "xn--". Both directions take quadratic time, so the
// caller must limit the length of a label.
namespace bloomgate::filter {

void append_punycode(std::span<const CodePoint> label, std::string& out);
/// Replaces `label`. Returns false unless `encoded` is valid Punycode with lowercase digits.
bool decode_punycode(std::span<const CodePoint> encoded, unicode::CodePoints& label);

}  // namespace bloomgate::filter
