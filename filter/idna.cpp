#include "filter/idna.h"

#include <algorithm>
#include <ranges>

#include "filter/punycode.h"
#include "filter/unicode.h"

namespace bloomgate::filter {
namespace {

using namespace unicode;
using Label = std::span<const CodePoint>;

constexpr std::size_t kMaxLabelBytes = 63;
// Without a trailing dot.
constexpr std::size_t kMaxHostBytes = 253;
constexpr std::size_t kMaxMappedLength = 254;
constexpr std::string_view kAcePrefix = "xn--";
constexpr CodePoint kZeroWidthNonJoiner = 0x200c;
constexpr CodePoint kZeroWidthJoiner = 0x200d;
constexpr CodePoint kIdeographicFullStop = 0x3002;

enum class Processing : std::uint8_t { kNontransitional, kTransitional };
enum class Status : std::uint8_t { kOk, kInvalid, kDisallowedByIdna2008 };

bool is_ascii(Label label) {
  return std::ranges::all_of(label, [](CodePoint code) { return code < 0x80; });
}

// ASCII other than lowercase letters, digits, hyphen and dot.
bool violates_std3(CodePoint code) {
  return code < 0x80 && (code < 'a' || code > 'z') && (code < '0' || code > '9') && code != '-' &&
         code != '.';
}

bool is_joiner(CodePoint code) { return code == kZeroWidthNonJoiner || code == kZeroWidthJoiner; }

// Replaces `mapping` with the decomposed UTS 46 mapping. Returns false if `code` is disallowed.
bool map_code_point(CodePoint code, Processing processing, CodePoints& mapping) {
  if (!kAssigned.contains(code) || kHostDisallowed.contains(code)) return false;
  mapping.clear();
  const bool is_deviation = code == U'ß' || code == U'ς' || is_joiner(code);
  if (is_deviation && processing == Processing::kNontransitional) {
    mapping.push_back(code);
  } else if (!is_joiner(code) && !kHostIgnored.contains(code)) {
    append_decomposed({&code, 1}, Decomposition::kCompatibilityFolded, mapping);
    std::ranges::replace(mapping, kIdeographicFullStop, '.');
  }
  return true;
}

// Steps 1 and 2 of UTS 46, section 4. The length limit applies between them.
bool map_host(Label host, Processing processing, CodePoints& out) {
  out.reserve(kMaxMappedLength);
  CodePoints mapping;
  std::size_t mapped_length = 0;
  for (const CodePoint code : host) {
    if (!map_code_point(code, processing, mapping)) return false;
    out.insert(out.end(), mapping.begin(), mapping.end());
    if (mapping.size() > 1) compose(mapping);
    mapped_length += mapping.size();
    if (mapped_length > kMaxMappedLength) return false;
  }
  compose(out);
  return true;
}

// Whether `code` may occur in a decoded A-label: it maps to itself, or is "disallowed_STD3_mapped".
bool is_valid_unmapped(CodePoint code) {
  CodePoints mapping;
  if (!map_code_point(code, Processing::kNontransitional, mapping)) return false;
  if (std::ranges::any_of(mapping, violates_std3)) return true;
  compose(mapping);
  return mapping.size() == 1 && mapping[0] == code;
}

bool decode_ace_label(Label encoded, CodePoints& label) {
  if (!decode_punycode(encoded, label) || is_ascii(label) ||
      !std::ranges::all_of(label, is_valid_unmapped)) {
    return false;
  }
  CodePoints normalized;
  append_decomposed(label, Decomposition::kCanonical, normalized);
  compose(normalized);
  return normalized == label;
}

// The criteria of UTS 46, section 4.1, that mapping does not establish.
bool has_valid_syntax(Label label) {
  if (label.empty()) return true;
  return label.front() != '-' && label.back() != '-' &&
         (label.size() < 4 || label[2] != '-' || label[3] != '-') && !is_mark(label.front()) &&
         !kEnclosingMarks.contains(label.front());
}

// Steps 3 and 4 of UTS 46, section 4: splits `host`, decodes its A-labels and validates all.
bool parse_labels(Label host, std::vector<CodePoints>& labels) {
  for (auto begin = host.begin();;) {
    const auto end = std::find(begin, host.end(), '.');
    const Label text(begin, end);
    CodePoints& label = labels.emplace_back(begin, end);
    const bool is_ace =
        std::ranges::equal(text.first(std::min(text.size(), kAcePrefix.size())), kAcePrefix);
    if (is_ace && !decode_ace_label(text.subspan(kAcePrefix.size()), label)) return false;
    if (!has_valid_syntax(label)) return false;
    if (end == host.end()) return true;
    begin = end + 1;
  }
}

bool is_bidi_nonspacing(CodePoint code) {
  return is_mark(code) && !kLeftToRightMarks.contains(code);
}

// Whether the first code point of `text` whose joining type is not T is in `joining`.
bool is_joined(const auto& text, const HostSet& joining) {
  const auto found = std::ranges::find_if(text, [](CodePoint code) {
    return !is_bidi_nonspacing(code) && !kOtherTransparent.contains(code);
  });
  return found != text.end() && joining.contains(*found);
}

// RFC 5892, appendices A.1 and A.2.
bool satisfies_joiner_rules(Label label) {
  constexpr int kViramaClass = 9;
  for (std::size_t index = 0; index < label.size(); ++index) {
    if (!is_joiner(label[index])) continue;
    if (index > 0 && get_combining_class(label[index - 1]) == kViramaClass) continue;
    const Label before = label.first(index);
    if (label[index] == kZeroWidthJoiner ||
        !is_joined(std::ranges::subrange(before.rbegin(), before.rend()), kLeftJoining) ||
        !is_joined(label.subspan(index + 1), kRightJoining)) {
      return false;
    }
  }
  return true;
}

// RFC 5893, section 2, as libidn2 applies it: only to a label that has a right-to-left character,
// without rule 4, and with any nonspacing mark accepted at the end.
bool satisfies_bidi_rule(Label label) {
  const auto is_right_to_left = [](CodePoint code) {
    return kRightToLeft.contains(code) || kArabicNumbers.contains(code);
  };
  const auto is_valid_last = [&](CodePoint code) {
    return is_right_to_left(code) || kEuropeanNumbers.contains(code) || is_bidi_nonspacing(code);
  };
  if (std::ranges::none_of(label, is_right_to_left)) return true;
  return kRightToLeft.contains(label.front()) && is_valid_last(label.back()) &&
         std::ranges::all_of(label, [&](CodePoint code) {
           return is_valid_last(code) || kBidiNeutrals.contains(code);
         });
}

Status check_idna2008(Label label) {
  const auto has_any = [&](const HostSet& set) {
    return std::ranges::any_of(label, [&](CodePoint code) { return set.contains(code); });
  };
  if (has_any(kIdna2008Disallowed)) return Status::kDisallowedByIdna2008;
  const bool is_valid =
      !has_any(kIdna2008Unassigned) && satisfies_joiner_rules(label) && satisfies_bidi_rule(label);
  return is_valid ? Status::kOk : Status::kInvalid;
}

Status append_label(Label label, Processing processing, std::string& out) {
  const std::size_t start = out.size();
  if (is_ascii(label)) {
    for (const CodePoint code : label) out += static_cast<char>(code);
  } else {
    const Status status =
        processing == Processing::kNontransitional ? check_idna2008(label) : Status::kOk;
    if (status != Status::kOk) return status;
    const auto is_forbidden = [](CodePoint code) { return violates_std3(code) && code != '_'; };
    if (std::ranges::any_of(label, is_forbidden)) return Status::kInvalid;
    append_punycode(label, out += kAcePrefix);
  }
  return out.size() - start <= kMaxLabelBytes ? Status::kOk : Status::kInvalid;
}

// Replaces `out`. The first error decides the status.
Status convert_host(Label host, Processing processing, std::string& out) {
  CodePoints mapped;
  std::vector<CodePoints> labels;
  if (!map_host(host, processing, mapped) || !parse_labels(mapped, labels)) return Status::kInvalid;
  out.clear();
  for (const CodePoints& label : labels) {
    if (const Status status = append_label(label, processing, out); status != Status::kOk) {
      return status;
    }
    const bool is_last = &label == &labels.back();
    if (out.size() > kMaxHostBytes + (is_last && label.empty() ? 1 : 0)) return Status::kInvalid;
    if (!is_last) out += '.';
  }
  return Status::kOk;
}

}  // namespace

std::optional<std::string> convert_host_to_ascii(std::string_view host) {
  CodePoints code_points;
  if (!decode_utf8(host, code_points)) return std::nullopt;
  std::string ascii;
  Status status = convert_host(code_points, Processing::kNontransitional, ascii);
  // IDNA2008 forbids symbols and emoji, but such names are registered and browsers open them.
  if (status == Status::kDisallowedByIdna2008) {
    status = convert_host(code_points, Processing::kTransitional, ascii);
  }
  return status == Status::kOk ? std::optional(std::move(ascii)) : std::nullopt;
}

}  // namespace bloomgate::filter
