#include "service/cli/replies.h"

#include <unistd.h>

#include <cmath>
#include <ctime>

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include "service/cli/terminal.h"

namespace bloomgate::cli {
namespace {

using Json = nlohmann::ordered_json;

Json parse(std::string_view body, const char* field = nullptr) {
  Json json = Json::parse(body, nullptr, false);
  if (!json.is_object() || (field != nullptr && !json.contains(field))) {
    throw std::runtime_error("the reply is not from a bloomgate server; check --url");
  }
  return json;
}

std::string text_of(const Json& value) {
  if (!value.is_array()) return value.is_string() ? value.get<std::string>() : value.dump();
  std::string list;
  for (const Json& item : value) list.append(list.empty() ? "" : ",").append(text_of(item));
  return list;
}

std::string format_seconds(double seconds) {
  for (const auto& [length, unit] : {std::pair(86400, 'd'), {3600, 'h'}, {60, 'm'}}) {
    if (std::fmod(seconds, length) == 0) return fmt::format("{}{}", seconds / length, unit);
  }
  return fmt::format("{}s", seconds);
}

std::string format_field(std::string_view name, const Json& value) {
  if (!value.is_number()) return printable(text_of(value));
  if (name.find("memory") != std::string_view::npos) {
    return config::format_size(value.get<std::uint64_t>());
  }
  if (name == "window" || name == "ttl") return format_seconds(value.get<double>());
  if (name == "expires_at") {
    return fmt::format("{:%F %T} UTC", fmt::gmtime(value.get<std::time_t>()));
  }
  if (value.is_number_unsigned()) return format_count(value.get<std::uint64_t>());
  return fmt::format(name == "fpr" ? fmt::runtime("{:g}") : fmt::runtime("{:.2g}"),
                     value.get<double>());
}

}  // namespace

std::string settings_json(const std::map<std::string, config::Value>& settings) {
  Json object = Json::object();
  for (const auto& [name, value] : settings) {
    if (!config::is_utf8(value.as_text())) value.refuse("UTF-8");
    object[name] = value.as_text();
  }
  return object.dump();
}

Problem read_problem(std::string_view body) {
  const Json json = Json::parse(body, nullptr, false);
  if (!json.contains("code") || !json.contains("detail")) return {};
  return {text_of(json["code"]), text_of(json["detail"])};
}

std::string read_field(std::string_view object, const char* name) {
  return text_of(parse(object, name)[name]);
}

std::string format_json(std::string_view json) {
  return parse(json).dump(-1, ' ', ::isatty(STDOUT_FILENO) == 1) + '\n';
}

std::string format_info(std::string_view info, bool as_json) {
  const Json fields = parse(info, "name");
  if (as_json) return format_json(info);
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, value] : fields.items()) {
    if (value.empty() || value == false) continue;
    rows.push_back(
        {name == "memory_bytes" ? "memory" : printable(name), format_field(name, value)});
  }
  return format_table(rows, "<<");
}

std::optional<std::string> FilterList::add_page(std::string_view page) {
  Json json = parse(page, "filters");
  for (const Json& info : json["filters"]) {
    filters_.append(filters_.empty() ? "" : ",").append(info.dump());
  }
  return json["next"].is_string() ? std::optional(text_of(json["next"])) : std::nullopt;
}

std::string FilterList::format(bool as_json) const {
  const std::string list = "{\"filters\":[" + filters_ + "]}";
  if (as_json) return format_json(list);
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "KIND", "ITEMS", "CAPACITY", "FPR", "ESTIMATED", "MEMORY"}};
  const Json json = parse(list);
  for (const Json& info : json["filters"]) {
    std::vector<std::string>& row = rows.emplace_back();
    for (const char* name : {"name", "error", "kind", "items", "current_capacity", "fpr",
                             "estimated_fpr", "memory_bytes"}) {
      if (info.contains(name)) row.push_back(format_field(name, info[name]));
    }
    if (row.empty() || row.size() > rows[0].size()) row = {printable(info.dump())};
  }
  return format_table(rows, "<<>>>>>");
}

}  // namespace bloomgate::cli
