// Checksums of normal forms over all of Unicode. The expected values come from the first release,
// linked to utf8proc 2.8.0, libidn2 2.3.3 and libunistring 1.0. A build that fails here would
// report stored keys as absent: fix the build, never the values.
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "filter/digest.h"
#include "filter/key_rules.h"

namespace bloomgate::filter {
namespace {

using Range = std::pair<char32_t, char32_t>;

// Surrogates are encoded too, which gives invalid UTF-8.
std::string encode_utf8(char32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int trailing_count = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  std::string bytes{static_cast<char>(0xff80U >> trailing_count | code >> 6 * trailing_count)};
  for (int index = trailing_count - 1; index >= 0; --index) {
    bytes += static_cast<char>(0x80 | (code >> 6 * index & 0x3f));
  }
  return bytes;
}

// Each code point of `ranges` replaces the `*` of each of `patterns`.
std::uint64_t checksum_normal_forms(Normalize normalize, const std::vector<Range>& ranges,
                                    std::initializer_list<std::string_view> patterns) {
  const KeyRules rules{normalize};
  std::uint64_t sum = 0;
  std::string key;
  std::string scratch;
  for (const std::string_view pattern : patterns) {
    for (const auto& [first, last] : ranges) {
      for (char32_t code = first; code <= last; ++code) {
        key.assign(pattern).replace(pattern.find('*'), 1, encode_utf8(code));
        sum = checksum(rules.apply(key, scratch), sum);
      }
    }
  }
  return sum;
}

const std::vector<Range> kAllCodePoints = {{0, 0x10ffff}};
// Planes 0, 1 and 14, without most ideographs, Hangul syllables and private use.
const std::vector<Range> kScripts = {
    {0, 0x3400}, {0xa000, 0xac20}, {0xd7a0, 0xd7ff}, {0xf900, 0x1ffff}, {0xe0000, 0xe01ff}};

TEST(UnicodeGolden, TextOfEveryCodePoint) {
  EXPECT_EQ(checksum_normal_forms(Normalize::kText, kAllCodePoints, {"*"}), 0xbe49cfeaf9101633U);
}

TEST(UnicodeGolden, TextCompositionAndMarkOrder) {
  EXPECT_EQ(checksum_normal_forms(Normalize::kText, kScripts,
                                  {"A\u0301*\u0323", "*\u0307\u0345\u0301", "가*"}),
            0xc66384d7361ac352U);
}

TEST(UnicodeGolden, TextMarkLimit) {
  std::string pattern = "X*";
  for (int count = 0; count < 30; ++count) pattern += "\u0301";
  EXPECT_EQ(checksum_normal_forms(Normalize::kText, kScripts, {pattern}), 0xd8c75cd42deb6f00U);
}

TEST(UnicodeGolden, HostOfEveryCodePoint) {
  EXPECT_EQ(checksum_normal_forms(Normalize::kUrl, kAllCodePoints, {"http://A*a"}),
            0xd1411d2d5edec970U);
}

TEST(UnicodeGolden, HostLeadingCharacterAndTransitionalFallback) {
  EXPECT_EQ(checksum_normal_forms(Normalize::kUrl, kScripts, {"http://*.ß", "http://☃.A*"}),
            0x216d5ffa93bf0bf9U);
}

TEST(UnicodeGolden, HostBidiRule) {
  EXPECT_EQ(
      checksum_normal_forms(Normalize::kUrl, kScripts, {"http://\u05d0*", "http://\u05d0*\u05d0"}),
      0xded1621271ca2547U);
}

TEST(UnicodeGolden, HostJoinerRules) {
  EXPECT_EQ(checksum_normal_forms(Normalize::kUrl, kScripts,
                                  {"http://\u0628*\u200c\u0628", "http://\u0628\u200c*",
                                   "http://\ua840*\u200c\ua840", "http://a*\u200d"}),
            0xb2f5f8da168ea659U);
}

}  // namespace
}  // namespace bloomgate::filter
