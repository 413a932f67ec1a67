#include "filter/key_rules.h"

#include "filter/format_version.h"

namespace bloomgate::filter {

std::string_view KeyRules::apply(std::string_view key, std::string& scratch) const {
  if (normalize == Normalize::kText) return normalize_text(key, scratch);
  if (normalize == Normalize::kNone || is_plainly_normal_url(key, *this)) return key;
  return normalize_url(key, *this, scratch) ? std::string_view(scratch) : key;
}

void KeyRules::encode(ByteWriter& out) const {
  out.put(normalize);
  out.put(static_cast<std::uint8_t>(sort_query));
  out.put_text(drop_params);
}

KeyRules KeyRules::decode(ByteReader& in) {
  KeyRules rules;
  rules.normalize = read_known_enum<Normalize>(in, "normalize");
  rules.sort_query = in.get_known<std::uint8_t>(1, "the filter", "sort_query") != 0;
  rules.drop_params = in.get_text();
  return rules;
}

}  // namespace bloomgate::filter
