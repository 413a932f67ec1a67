#include "config/values.h"

#include <gmock/gmock.h>

#include "config/filter_settings.h"

namespace bloomgate::config {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Value value(const char* text) { return {"--it", text}; }

TEST(Values, CountsAreWholeAndInRange) {
  EXPECT_EQ(value("1").as_count(1, 1000), 1U);
  EXPECT_EQ(value("1e3").as_count(1, 1000), 1000U);
  EXPECT_EQ(value("2.5e1").as_count(1, 1000), 25U);
  for (const char* text : {"", "0", "1001", "1.5", "-1", "1k", "0x10", "nan", "inf", "1e999"}) {
    EXPECT_THROW((void)value(text).as_count(1, 1000), SettingError) << text;
  }
}

TEST(Values, APercentageIsTheSameRateAsItsFraction) {
  EXPECT_EQ(value("0.7%").as_rate(1e-15, 0.5), 0.007);
  EXPECT_EQ(value("50%").as_rate(1e-15, 0.5), 0.5);
  EXPECT_EQ(value("1e-15").as_rate(1e-15, 0.5), 1e-15);
  for (const char* text : {"0", "1", "51%", "1e-320", "%", "nan"}) {
    EXPECT_THROW((void)value(text).as_rate(1e-15, 0.5), SettingError) << text;
  }
}

TEST(Values, SizesTakeDecimalAndBinaryUnits) {
  EXPECT_EQ(value("512").as_size(), 512U);
  EXPECT_EQ(value("2KB").as_size(), 2000U);
  EXPECT_EQ(value("3GB").as_size(), 3'000'000'000U);
  EXPECT_EQ(value("1.5 MiB").as_size(), 3U << 19);
  EXPECT_EQ(value("4Gi").as_size(), 4ULL << 30);
  EXPECT_EQ(value("1TiB").as_size(), 1ULL << 40);
  for (const char* text : {"0", "-1GB", "0.5", "GiB", "1G", "1e30"}) {
    EXPECT_THROW((void)value(text).as_size(), SettingError) << text;
  }
}

TEST(Values, TimesAreSecondsUnlessTheyHaveAUnit) {
  EXPECT_EQ(value("90").as_duration(10ms), 90s);
  EXPECT_EQ(value("10ms").as_duration(10ms), 10ms);
  EXPECT_EQ(value("1.5m").as_duration(10ms), 90s);
  EXPECT_EQ(value("36h").as_duration(10ms), 36h);
  EXPECT_EQ(value("7d").as_duration(10ms), 168h);
  for (const char* text : {"9ms", "-1s", "1h30m", "1w", "40000d"}) {
    EXPECT_THROW((void)value(text).as_duration(10ms), SettingError) << text;
  }
}

TEST(Values, SwitchesAreNotGuessed) {
  EXPECT_TRUE(value("true").as_switch());
  EXPECT_FALSE(value("0").as_switch());
  EXPECT_THAT([] { return value("no").as_switch(); },
              ThrowsMessage<SettingError>(R"(--it must be true or false, not "no")"));
}

TEST(Values, QuotedTextIsOneShortLineOfUtf8) {
  EXPECT_EQ(quote("na\u00efve \"a\\b\""), "\"na\u00efve \\\"a\\\\b\\\"\"");
  EXPECT_EQ(quote("a\n\x1b\xff\xc3"), R"("a\x0a\x1b\xff\xc3")");
  EXPECT_EQ(quote("\u2028\u0085"), R"("\xe2\x80\xa8\xc2\x85")");
  EXPECT_THAT(quote(std::string(100'000, 'a')),
              AllOf(testing::SizeIs(testing::Lt(700)), testing::EndsWith("\"...")));
}

TEST(Values, SizesAreShownInTheLargestUnit) {
  EXPECT_EQ(format_size(1023), "1023 bytes");
  EXPECT_EQ(format_size(1024), "1 KiB");
  EXPECT_EQ(format_size(3ULL << 29), "1.5 GiB");
  EXPECT_EQ(format_size(UINT64_MAX), "16 EiB");
}

TEST(NamedSettings, ChangeOnlyWhatTheyNameAndNullMeansNone) {
  NamedSettings named;
  named.set("when_full", value("reject"));
  named.set("ttl", {"ttl", std::nullopt});
  EXPECT_EQ(named.applied_to({.capacity = 5, .max_memory = 9, .ttl = 1h}),
            (FilterSettings{.capacity = 5, .when_full = WhenFull::kReject, .max_memory = 9}));
  EXPECT_THROW(named.set("capacity", {"capacity", std::nullopt}), SettingError);
  EXPECT_THAT([&] { named.set("size", value("1")); },
              ThrowsMessage<SettingError>(AllOf(HasSubstr("\"size\""), HasSubstr("capacity"))));
}

TEST(NamedSettings, ThatAreNotNamedGiveWayToTheKind) {
  const FilterSettings base{.window = 1h, .renew = true};
  EXPECT_EQ(NamedSettings{.kind = filter::Kind::kCounting}.for_new_filter(base),
            (FilterSettings{.when_full = WhenFull::kReject, .kind = filter::Kind::kCounting}));
  EXPECT_EQ(NamedSettings().for_new_filter(base), base);
}

TEST(NamedSettings, ForUrlsGiveWayToOtherKeyRules) {
  const FilterSettings base{.key_rules = {filter::Normalize::kUrl, true, "id"}};
  EXPECT_EQ(NamedSettings().for_new_filter(base), base);
  EXPECT_EQ(NamedSettings{.normalize = filter::Normalize::kText}.for_new_filter(base).key_rules,
            filter::KeyRules{filter::Normalize::kText});
}

TEST(NamedSettings, HoldParameterNamesInOneOrder) {
  NamedSettings named;
  named.set("drop_params", value("utm_*, id,id"));
  EXPECT_EQ(named.drop_params, "id,utm_*");
  for (const char* bad : {"a,,b", "a*b", "a=1", "a b", "é", "a[]"}) {
    EXPECT_THROW(named.set("drop_params", value(bad)), SettingError) << bad;
  }
}

TEST(NamedSettings, ThatDoNotGoTogetherAreRefused) {
  using filter::Kind;
  for (const NamedSettings& named :
       {NamedSettings{.when_full = WhenFull::kGrow, .kind = Kind::kCounting},
        {.when_full = WhenFull::kDegrade, .kind = Kind::kCuckoo},
        {.fpr = 1e-13, .kind = Kind::kCuckoo},
        {.kind = Kind::kCuckoo, .window = 1h},
        {.renew = true},
        {.sort_query = true},
        {.normalize = filter::Normalize::kText, .drop_params = "id"}}) {
    EXPECT_THROW(static_cast<void>(named.for_new_filter({})), SettingError);
  }
}

TEST(FilterNames, AreAnyUtf8OfBoundedLength) {
  EXPECT_NO_THROW(check_filter_name("../x y"));
  EXPECT_NO_THROW(check_filter_name(std::string(512, 'a')));
  EXPECT_THROW(check_filter_name(std::string(513, 'a')), SettingError);
  EXPECT_THROW(check_filter_name(""), SettingError);
  EXPECT_THROW(check_filter_name("\xff"), SettingError);
}

}  // namespace
}  // namespace bloomgate::config
