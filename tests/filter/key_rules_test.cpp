// The rules of docs/crawling.md. If a pinned form has to change, stored keys turn absent: that
// takes a new format version.
#include "filter/key_rules.h"

#include <map>
#include <random>
#include <sstream>

#include "filter/local_filter.h"
#include "tests/filter/support.h"

namespace bloomgate::filter {
namespace {

using namespace std::string_literals;
using Texts = std::vector<std::string>;

const KeyRules kUrl{Normalize::kUrl};
const KeyRules kSorted{Normalize::kUrl, true};
const KeyRules kDropping{Normalize::kUrl, false, "id,utm_*"};
const KeyRules kBoth{Normalize::kUrl, true, "id,utm_*"};
const KeyRules kText{Normalize::kText};

std::string normal(const KeyRules& rules, std::string_view key) {
  std::string scratch = "left over from another key";
  return std::string(rules.apply(key, scratch));
}

// Each group is a normal form, then other spellings of it.
void expect_groups(const KeyRules& rules, const std::vector<Texts>& groups) {
  for (const Texts& group : groups) {
    for (const std::string& spelling : group) EXPECT_EQ(normal(rules, spelling), group[0]);
  }
}

std::string repeated(std::string_view piece, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += piece;
  return text;
}

TEST(Golden, SpellingsOfASchemeHostAndPort) {
  expect_groups(kUrl, {{"http://example.com/", "HTTP://Example.COM/", "http://example.com",
                        "http://example.com:80", "http://example.com:/", "http://example.com:0080/",
                        "http://%65xample.c%4Fm/", "http://example.com#top",
                        " \t\r\nhttp://example.com/\r\n ", "http://ｅxample。com/"},
                       {"https://a/", "https://a:443"},
                       {"ws://a/", "ws://a:80"},
                       {"wss://a/", "wss://a:443"},
                       {"ftp://a/", "FTP://a:21"},
                       {"web+x.y://a:80/", "Web+X.Y://A:80"},
                       {"http://a:8080/", "http://a:08080"},
                       {"http://a:0/", "http://a:00"},
                       {"http://a:99999999999/", "http://A:99999999999"},
                       {"http://Me:P%40ss.1@a/", "http://%4De:P%40ss.1@A:80"},
                       {"http://10.0.0.1/", "http://10.0.0.1:80"},
                       {"http://10.0.0.1.example:81/", "HTTP://10.0.0.1.Example:81"},
                       {"http://10.0.0.1a/", "http://10.0.0.1A"},
                       {"http://[2001:db8::a]/", "http://[2001:DB8::A]:80"},
                       {"http://[::ffff:1.2.3.4]:81/", "http://[::FFFF:1.2.3.4]:81"},
                       {"http://xn--bcher-kva.example/", "http://bücher.example",
                        "http://BÜCHER.example", "http://bu\u0308cher.example",
                        "http://b%C3%BCcher.example", "http://XN--BCHER-KVA.example"},
                       {"http://a_b.xn--fa-hia.de/", "http://a_b.faß.de"},
                       {"http://xn--r8jz45g.jp/", "http://例え.jp"},
                       {"http://xn--n3h.example/", "http://☃.example"}});
}

TEST(Golden, SpellingsOfAPathAndQuery) {
  expect_groups(kUrl, {{"http://a/b/c", "http://a/b/./c", "http://a/b/x/../c", "http://a/../../b/c",
                        "http://a/b/x/%2e%2E/c", "http://a/b//../c", "http://a/b/c#",
                        "http://a/b/c#x?y/../z"},
                       {"http://a/b/", "http://a/b/.", "http://a/b/c/..", "http://a/b/c/.%2e/"},
                       {"http://a/", "http://a/..", "http://a/b/.."},
                       {"http://a/.b/.../c.", "http://A/.b/.../c."},
                       {"http://a/~Az0-._", "http://a/%7e%41%7A%30%2d%2e%5f"},
                       {"http://a/b%2Fc%3F", "http://a/b%2fc%3f"},
                       {"http://a/b%20c?d%20e", "http://a/b c?d e"},
                       {"http://a/%C3%A9?%C3%A9", "http://a/é?é", "http://a/%c3%a9?%c3%A9"},
                       {"http://a/%FF%00%09x", "http://a/\xff\0\tx"s},
                       {"http://a/%22%3C%3E%5C%5E%60%7B%7C%7D", "http://a/\"<>\\^`{|}"},
                       {"http://a/!$&'()*+,;=:@?/?", "http://A/!$&'()*+,;=:@?/?"},
                       {"http://a/?b%5B%5D=1", "http://a?b[]=1", "http://a/?%62%5b%5d=%31#c"},
                       {"http://a/?b=/../c", "http://A/?b=/../c"},
                       {"http://a/50%-%C3%A9~", "http://a/50%-é~", "http://a/50%-%c3%a9%7e"},
                       {"http://a/%%34%31", "http://A/%%34%31"}});
}

// Each comes out as it is listed, so no two of them are one key.
TEST(Golden, AddressesThatStayDifferent) {
  for (const Texts& group : std::vector<Texts>{
           {"http://a/b", "http://a/b/", "http://a//b", "http://a/B", "http://a/b?"},
           {"http://a/b/c", "http://a/b%2Fc", "http://a/b%252Fc", "http://a/b%5Cc"},
           {"http://a/b%23c", "http://a/b%3Fc", "http://a/b?c", "http://a/b?c="},
           {"http://a/%25", "http://a/%", "http://a/%2541", "http://a/A"},
           {"http://a/", "https://a/", "http://www.a/", "http://a./", "http://u@a/", "http://U@a/"},
           {"http://a:443/", "https://a:80/", "http://a:65616/", "http://a/index.html"},
           {"http://a/?b=1&c=2", "http://a/?c=2&b=1", "http://a/?b=1%26c=2", "http://a/?b%3D1&c=2"},
           {"http://a/?b+c", "http://a/?b%20c", "http://a/?b%2Bc", "http://a/?utm_source=x"},
           {"http://a/%C3%A9", "http://a/e%CC%81", "http://a/%E9"},
           {"http://1.2.3.4/", "http://1.2.3.4.a/", "http://1.2.3.04/", "http://16909060/"},
           {"http://[::1]/", "http://[0:0:0:0:0:0:0:1]/"}}) {
    // The fragment keeps them from the quick test.
    for (const std::string& url : group) expect_groups(kUrl, {{url, url + "#top"}});
  }
}

TEST(Golden, WhatIsNoUrlIsUsedAsItIs) {
  for (const std::string& key : Texts{"",
                                      " Words ",
                                      "Example.com/A#b",
                                      "//A/b",
                                      "/a?to=HTTP://B",
                                      "MAILTO:a@B",
                                      "a:b://C",
                                      "1A://b",
                                      "FILE:///a/../b",
                                      "HTTP://",
                                      "HTTP://:80/",
                                      "HTTP://a b/",
                                      "HTTP://a%2Fb/",
                                      "HTTP://a%00b/",
                                      "HTTP://a\\b/",
                                      "HTTP://\xff/",
                                      "HTTP://a:80x/",
                                      "HTTP://a:1:2/",
                                      "HTTP://a@b@c/",
                                      "HTTP://a[b]/",
                                      "HTTP://[::1",
                                      "HTTP://[::1]x/",
                                      "HTTP://[::g]/",
                                      "HTTP://[fe80::1%25eth0]/",
                                      "HTTP://[v1.%2541]/",
                                      "HTTP://" + repeated("é", 100)}) {
    EXPECT_EQ(normal(kBoth, key), key);
  }
}

TEST(Golden, SortedAndDroppedParameters) {
  expect_groups(kSorted, {{"http://a/?B=3&a=2&b=1", "http://a/?b=1&%61=2&B=3"},
                          {"http://a/?a=9&a=1&a-b=0", "http://a/?a-b=0&a=9&a=1"},
                          {"http://a/?&a&b=", "http://a/?b=&&a"},
                          {"http://a/?", "http://a?"}});
  expect_groups(kDropping, {{"http://a/?z=1&b=2", "http://a/?id=7&z=1&utm_source=x&b=2&utm_"},
                            {"http://a/", "http://a/?id", "http://a?%69d=1&utm%5Fa=2"},
                            {"http://a/id=1?ids=1&ID=1&utm=1&xutm_a=1&b=id"}});
  expect_groups(kBoth, {{"http://a/?b=2&z=1", "http://a/?z=1&id=7&b=2"}});
}

TEST(Golden, SpellingsOfAText) {
  expect_groups(kText, {{"alice", "ALICE", " \t\r\nAlice\v\f", "\u3000\u00a0alice\u2028\u0085"},
                        {"", "  ", "\u2003"},
                        {"é", "É", "e\u0301", "E\u0301"},
                        {"strasse", "Straße", "STRAẞE"},
                        {"οδοσ", "ΟΔΟΣ", "οδος"},
                        {"åk", "\u212b\u212a"},
                        {"fi", "ﬁ"},
                        {"i\u0307", "İ"},
                        {"\u1ea1\u0301", "a\u0301\u0323", "A\u0323\u0301"},
                        {"\u03ac\u03b9", "\u1fb4", "\u03b1\u0345\u0301", "\u1fbc\u0301"},
                        {"각", "\u1100\u1161\u11a8"},
                        {"a\0é"s, "A\0É"s},
                        {"x" + repeated("\u0301", 30), "X" + repeated("\u0301", 30)}});
}

TEST(Golden, TextsThatStayAsTheyAre) {
  for (const std::string& key :
       Texts{"a b", "a  b", "ı", "ａ", "²", "а", "\u200ba", "\x1fz", " A\xff ", "A\xed\xa0\x80",
             "A가\u11a7", "X" + repeated("\u0301", 31)}) {
    EXPECT_EQ(normal(kText, key), key);
  }
  EXPECT_EQ(normal({}, " HTTP://A "), " HTTP://A ");
}

TEST(Golden, TextsKeepTheirFormsOfUnicode15) {
  // Unicode 16 gave these a case folding, a composition and a combining class.
  for (const std::string& key :
       Texts{"\ua7cb", "\U00010d50", "\U000105d2\u0307", "\U00016d67\U00016d67", "x\u0897\u0323"}) {
    EXPECT_EQ(normal(kText, key), key);
  }
  // U+1171E changed its category, and U+0897 is not a mark.
  EXPECT_EQ(normal(kText, "X" + repeated("\U0001171e", 31)), "X" + repeated("\U0001171e", 31));
  EXPECT_EQ(normal(kText, "X" + repeated("\u0897", 31)), "x" + repeated("\u0897", 31));
}

void expect_invalid_hosts(const Texts& hosts) {
  for (const std::string& host : hosts) EXPECT_EQ(normal(kUrl, "HTTP://" + host), "HTTP://" + host);
}

TEST(Golden, HostsKeepTheirFormsOfUnicode14) {
  expect_groups(kUrl, {{"http://strasse.de/", "http://STRAẞE.de"},
                       {"http://xn--1ch.xn--zca/", "http://≠.ß", "http://=\u0338.ß"}});
  // Later versions of UTS 46 or of the IDNA2008 tables accept these.
  expect_invalid_hosts({"Ⴀ", "Ӏ", "a\u3164", "a\u2061", "a\u17b4", "\u08be", "🥲", "\U00011f04"});
}

TEST(Golden, ALabelsInANonAsciiHostAreValidated) {
  expect_groups(kUrl, {{"http://xn--tda.xn--bcher-kva/", "http://ü.XN--BCHER-KVA",
                        "http://ü.ｘｎ--bcher-kva"},
                       {"http://ss.xn--n3h.xn--zca/", "http://ß.xn--n3h.xn--zca"}});
  expect_invalid_hosts({"ü.xn--", "ü.xn--a-", "ü.xn---tda", "ü.xn--td_", "ü.xn--t", "ü.xn--ü",
                        "ü.xn--99999999999999999999a", "ü.xn--wca", "ü.xn--u-ccb", "ü~", "-ü", "ü-",
                        "üa--b"});
}

TEST(Golden, LengthLimitsOfANonAsciiHost) {
  const std::string label(63, 'a');
  const std::string host = repeated(label + ".", 3) + std::string(60, 'a');
  expect_groups(kUrl, {{"http://a." + label + "/", "http://ａ." + label},
                       {"http://" + host + "a/", "http://" + host + "ａ"},
                       {"http://" + host + "a./", "http://" + host + "ａ."},
                       {"http://a/", "http://a" + repeated("\u00ad", 1000)}});
  // The last has 255 code points before composition.
  expect_invalid_hosts({"ａ" + label, host + "ａa", host + "ａ..", "ü" + std::string(56, 'a'),
                        repeated(repeated("\u1100\u1161\u11a8", 28) + ".", 3)});
}

std::string random_text(std::mt19937_64& random, const Texts& pieces, std::uint64_t most) {
  std::string text;
  for (auto left = random() % (most + 1); left > 0; --left)
    text += pieces[random() % pieces.size()];
  return text;
}

TEST(UrlRules, GiveOneFormHoweverOftenAndByWhicheverPathTheyAreApplied) {
  const Texts starts{"http://", "https://", "http://", " WS://"};
  const Texts hosts{"a", "b.c", "1.2.3.4", ".",     "-",    "_", "~",   "xn--", "A", "ü",
                    "☃", "%41", "%25",     "[::1]", "[v1.", "]", ":80", ":",    "@"};
  const Texts rests{"/",    "/",   "a",   "b",   ".",   "..", "%2e", "%", "4",
                    "1",    "%34", "%25", "%2f", "%7E", "?",  "&",   "=", "id",
                    "utm_", "#",   " ",   "é",   "[",   "+",  ":",   "@", "\n"};
  std::mt19937_64 random(1);
  std::uint64_t plain = 0;
  std::uint64_t changed = 0;
  const std::uint64_t urls = scaled(60'000);
  for (std::uint64_t i = 0; i < urls; ++i) {
    std::string key = starts[random() % starts.size()];
    key += random_text(random, hosts, 3) + "/";
    key += random_text(random, rests, 10);
    for (const KeyRules& rules : {kUrl, kSorted, kDropping, kBoth}) {
      const std::string once = normal(rules, key);
      ASSERT_EQ(normal(rules, once), once) << key;
      // A capital in the scheme rules out every short cut past the parser.
      if (once != key && key[0] == 'h') {
        ASSERT_EQ(normal(rules, "H" + key.substr(1)), once) << key;
      }
      changed += once != key ? 1U : 0U;
      // A capital in the scheme sends a URL through the parser.
      if (once != key && key.starts_with("http")) {
        ASSERT_EQ(normal(rules, "H" + key.substr(1)), once) << key;
      }
      for (const std::string& url : {key, once}) {
        if (!is_plainly_normal_url(url, rules)) continue;
        ++plain;
        ASSERT_EQ(normal(rules, "H" + url.substr(1)), url);
      }
    }
  }
  EXPECT_GT(std::min(plain, changed), urls / 4);
}

std::string make_url(const Texts& parameters) {
  std::string url = "http://a/";
  for (const std::string& parameter : parameters) {
    url.append(&parameter == parameters.data() ? "?" : "&").append(parameter);
  }
  return url;
}

Texts apply_reference_model(Texts parameters, const Texts& drop_patterns, bool sort_query) {
  const auto get_name = [](const std::string& text) { return text.substr(0, text.find('=')); };
  for (const std::string& pattern : drop_patterns) {
    std::erase_if(parameters, [&](const std::string& parameter) {
      return pattern.ends_with('*') ? parameter.starts_with(pattern.substr(0, pattern.size() - 1))
                                    : get_name(parameter) == pattern;
    });
  }
  if (!sort_query) return parameters;
  std::multimap<std::string, std::string> sorted;
  for (const std::string& parameter : parameters) sorted.emplace(get_name(parameter), parameter);
  parameters.clear();
  for (const auto& entry : sorted) parameters.push_back(entry.second);
  return parameters;
}

// Up to 2,000 parameters with common prefixes, so that the radix sort recurses.
TEST(UrlRules, DropAndSortParametersLikeAReferenceModel) {
  std::mt19937_64 random(1);
  const Texts name_pieces{"a", "b", "ab", "-", "~", "%20"};
  for (std::uint64_t round = 0; round < scaled(400); ++round) {
    KeyRules rules{Normalize::kUrl, round % 4 != 0};
    Texts patterns(random() % 8);
    for (std::string& pattern : patterns) {
      pattern = "a" + random_text(random, name_pieces, 3) + (random() % 2 == 0 ? "*" : "");
      rules.drop_params += (rules.drop_params.empty() ? "" : ",") + pattern;
    }
    Texts parameters(1 + random() % (round % 10 == 1 ? 2000 : 40));
    for (std::string& parameter : parameters) {
      parameter = random_text(random, name_pieces, 4);
      if (random() % 4 != 0) parameter += "=" + std::to_string(random() % 100);
    }
    ASSERT_EQ(normal(rules, make_url(parameters)),
              make_url(apply_reference_model(parameters, patterns, rules.sort_query)))
        << rules.drop_params;
  }
}

TEST(UrlRules, TheQuickTestSeesEveryByteInEveryPlace) {
  const std::string_view allowed = "-._~!$&'()*+,;=:@/?";
  for (std::size_t length = 1; length <= 40; ++length) {
    for (std::size_t place = 0; place < length; ++place) {
      for (int byte = 0; byte < 256; ++byte) {
        std::string path(length, 'x');
        path[place] = static_cast<char>(byte);
        const bool is_allowed =
            std::isalnum(byte) != 0 || allowed.find(path[place]) != std::string_view::npos;
        ASSERT_EQ(is_plainly_normal_url("http://a/" + path, {Normalize::kUrl}),
                  is_allowed && !path.starts_with('.'))
            << path;
      }
      const std::string dotted =
          "http://a/" + std::string(place, 'x') + "/." + std::string(length - place - 1, 'x');
      ASSERT_FALSE(is_plainly_normal_url(dotted, {Normalize::kUrl})) << dotted;
    }
  }
}

TEST(TextRules, GiveOneFormHoweverOftenTheyAreApplied) {
  const Texts pieces{"a",      "S",      " ",      "\u2000", "\u00a0", "ß",      "İ",      "ǰ",
                     "ΐ",      "ᾼ",      "ς",      "ꭰ",      "\u0301", "\u0323", "\u0345", "\u0344",
                     "\u0f73", "\u1100", "\u1161", "\u11a8", "\u0958", "\u2126", "𐐀"};
  std::mt19937_64 random(1);
  for (std::uint64_t i = 0; i < scaled(60'000); ++i) {
    const std::string key = random_text(random, pieces, 6);
    const std::string once = normal(kText, key);
    ASSERT_EQ(normal(kText, once), once) << key;
    // Text takes another path as soon as it has a byte beyond ASCII.
    ASSERT_EQ(normal(kText, key + "\u3000"), once) << key;
  }
}

TEST(LocalFilters, ApplyTheRulesOfTheirFile) {
  const Secret secret = Keys(1).secret();
  Filter filter = make_filter(10, 1e-12);
  insert(*filter.layers()[0], std::vector{digest_of("http://a/?b&c", secret)});
  const auto answers = [&](const KeyRules& rules) {
    std::stringstream file;
    ImageWriter writer(filter, secret, "", rules);
    for (auto piece = writer.next(); !piece.empty(); piece = writer.next()) file << piece;
    const std::vector<std::string_view> keys{"http://a/?b&c", "HTTP://A/?B&C", "http://A?c&id&b"};
    std::vector<std::uint8_t> found(keys.size());
    LocalFilter(file).may_contain(keys, found);
    return found;
  };
  EXPECT_EQ(answers({}), (std::vector<std::uint8_t>{1, 0, 0}));
  EXPECT_EQ(answers(kText), (std::vector<std::uint8_t>{1, 1, 0}));
  EXPECT_EQ(answers(kBoth), (std::vector<std::uint8_t>{1, 0, 1}));
}

}  // namespace
}  // namespace bloomgate::filter
