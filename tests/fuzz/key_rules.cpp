#include "filter/key_rules.h"

#include "tests/fuzz/targets.h"

namespace bloomgate::fuzz {
namespace {

using filter::KeyRules;
using filter::Normalize;

// A normal form is its own normal form, and no quick test overrules the parser.
void run_key_rules(std::string_view key) {
  for (const KeyRules& rules : {KeyRules{Normalize::kUrl},
                                {Normalize::kUrl, true},
                                {Normalize::kUrl, false, "id,utm_*"},
                                {Normalize::kUrl, true, "id,utm_*"},
                                {Normalize::kText}}) {
    std::string scratch;
    const std::string once(rules.apply(key, scratch));
    require(rules.apply(once, scratch) == once);
    if (rules.normalize != Normalize::kUrl || !key.starts_with('h')) continue;
    // A capital in the scheme rules out every short cut.
    const bool is_url = normalize_url("H" + std::string(key.substr(1)), rules, scratch);
    require(is_url ? scratch == once : once == key && !is_plainly_normal_url(key, rules));
  }
}

std::vector<std::string> key_seeds() {
  return {"https://example.com/a/b?c=d",
          " HTTP://u:p@Bücher.Example:080/a/./%2e%2E/%7e é/100%?b=2&utm_x=1&a[]=%2f&&id#top\n",
          "ws://[::FFFF:1.2.3.4]:81?",
          "ftp://1.2.3.4.example/",
          "http://[v1.%41]/",
          "http://%E2%98%83.xn--bcher-kva.example",
          "\u3000Straße İ ᾼ\u0301\u0323 \u1100\u1161\u11a8 \u0f73\u00a0"};
}

}  // namespace

const Target kKeyRules{"key_rules", run_key_rules, key_seeds};

}  // namespace bloomgate::fuzz
