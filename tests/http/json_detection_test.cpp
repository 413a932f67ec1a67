#include "service/http/json_detection.h"

#include <random>
#include <string>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace bloomgate::http {
namespace {

TEST(JsonDetection, AgreesWithAJsonParserOnMutatedRequests) {
  const std::string alphabet = "{}[]\",:\\ \n\r\tkeysu0169.-+E";
  std::mt19937 random(1);
  int request_count = 0;
  for (const std::string seed :
       {R"({"key":"a"})", R"( {"keys": ["a\n\"\\", -0.5E+1, 10], "if_absent": true} )",
        R"({"a":{"key":[{},[],null]},"\u006B\u0065y\u0073":false})", R"({"a":{"key":1}})"}) {
    for (int round = 0; round < 3000; ++round) {
      std::string body = seed;
      for (int edit = 0; edit < round % 3; ++edit) {
        const std::size_t index = random() % body.size();
        const std::size_t removed_count = random() % 2;
        const std::size_t inserted_count = random() % 2;
        body.replace(index, removed_count, inserted_count, alphabet[random() % alphabet.size()]);
      }
      const auto json = nlohmann::json::parse(body, nullptr, false);
      const bool expected = json.contains("key") || json.contains("keys");
      ASSERT_EQ(is_json_key_request(body), expected) << body;
      request_count += expected ? 1 : 0;
    }
  }
  EXPECT_GT(request_count, 3000);
  EXPECT_LT(request_count, 9000);
}

TEST(JsonDetection, HandlesTruncationAndDeepNesting) {
  const std::string request = R"({"k\u0065y":["\u00e9",1.5e3,true]})";
  for (std::size_t size = 0; size <= request.size(); ++size) {
    EXPECT_EQ(is_json_key_request(request.substr(0, size)), size == request.size()) << size;
  }
  constexpr std::size_t kDepth = 200'000;
  const std::string unclosed = R"({"keys":)" + std::string(kDepth, '[');
  EXPECT_FALSE(is_json_key_request(unclosed + "}"));
  EXPECT_TRUE(is_json_key_request(unclosed + std::string(kDepth, ']') + "}"));
}

}  // namespace
}  // namespace bloomgate::http
