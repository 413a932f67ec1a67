#include "service/http/routes.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <set>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

namespace bloomgate::http {
namespace {

std::string operation(std::string method, std::string_view path, bool is_open) {
  for (char& c : method) c = static_cast<char>(std::toupper(c));
  return method.append(" ").append(path).append(is_open ? ", without a token" : "");
}

TEST(Routes, AreJustTheOperationsOfTheOpenApiDocument) {
  const auto document =
      nlohmann::json::parse(std::ifstream(BLOOMGATE_SOURCE_DIR "/service/http/openapi.json"));
  std::vector<std::string> documented;
  for (const auto& [path, item] : document.at("paths").items()) {
    for (const auto& [method, fields] : item.items()) {
      if (!fields.contains("responses")) continue;
      const bool is_open = fields.contains("security") && fields.at("security").empty();
      documented.push_back(operation(method, path, is_open));
    }
  }
  std::vector<std::string> served;
  for (const Route& route : routes()) {
    served.push_back(
        operation(std::string(route.method), route.path, route.role == net::Role::kNone));
  }
  EXPECT_THAT(served, testing::UnorderedElementsAreArray(documented));
}

TEST(Routes, AreEachReachedWhateverTheFilterIsCalled) {
  for (const Route& route : routes()) {
    for (const std::string_view name : {"add", "a%2Fb", "{name}"}) {
      std::string path(route.path);
      const std::size_t slot = path.find("{name}");
      if (slot != std::string::npos) path.replace(slot, 6, name);
      const Match match = match_route(route.method, path, false);
      EXPECT_EQ(match.route, &route) << route.method << ' ' << path;
      EXPECT_EQ(match.encoded_name, slot == std::string::npos ? "" : name);
    }
  }
}

TEST(Routes, OnTheOpsListenerAreOnlyHealthAndMetrics) {
  std::set<std::string_view> reached;
  for (const Route& route : routes()) {
    if (match_route(route.method, route.path, true).route != nullptr) reached.insert(route.path);
  }
  EXPECT_THAT(reached, testing::ElementsAre("/healthz", "/metrics", "/readyz"));
}

}  // namespace
}  // namespace bloomgate::http
