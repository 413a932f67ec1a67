#include "config/declaration.h"

#include <fmt/format.h>

namespace bloomgate::config {
namespace {

using namespace std::chrono_literals;

const std::string& filled_text(const Input& input) {
  if (input.as_text().empty()) input.refuse("a text that is not empty");
  return input.as_text();
}

}  // namespace

DeclarationBuilder::DeclarationBuilder(std::string_view name) {
  check_filter_name(name);
  declaration_.name = name;
}

void DeclarationBuilder::set(std::string_view key, const Input& input) {
  if (set_upstream(key, input)) {
    follower_key_ = key;
    return;
  }
  local_key_ = key;
  if (key == "seed") {
    declaration_.seed = input.base / filled_text(input);
  } else if (key == "must_exist") {
    declaration_.must_exist = input.as_switch();
  } else {
    declaration_.settings.set(key, input);
  }
}

bool DeclarationBuilder::set_upstream(std::string_view key, const Input& input) {
  if (key == "follow") {
    upstream_.url = filled_text(input);
  } else if (key == "follow_token_file") {
    upstream_.token_file = input.base / filled_text(input);
  } else if (key == "follow_ca_file") {
    upstream_.ca_file = input.base / filled_text(input);
  } else if (key == "follow_interval") {
    upstream_.interval = input.as_duration(10ms);
  } else if (key == "max_staleness") {
    upstream_.max_staleness = input.as_duration(10ms);
  } else {
    return false;
  }
  return true;
}

Declaration DeclarationBuilder::finish() const {
  const auto refuse_if = [this](bool is_wrong, const std::string& why) {
    if (is_wrong) throw SettingError(fmt::format("filter {}: {}", quote(declaration_.name), why));
  };
  const NamedSettings& settings = declaration_.settings;
  refuse_if(!declaration_.seed.empty() && settings.like,
            "seed and like each bring a secret; drop one");
  refuse_if(declaration_.must_exist && settings.ttl.value_or(0ms) > 0ms,
            "a ttl would delete it, which must_exist forbids; drop one");
  if (follower_key_.empty()) return declaration_;

  refuse_if(upstream_.url.empty(), follower_key_ + " needs follow");
  refuse_if(!local_key_.empty(),
            "a follower takes its keys and settings from the central server; drop " + local_key_);
  refuse_if(upstream_.max_staleness <= upstream_.interval,
            "max_staleness must be longer than follow_interval");
  return {.name = declaration_.name, .follow = upstream_};
}

}  // namespace bloomgate::config
