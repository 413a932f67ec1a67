#include <algorithm>

#include "service/engine/sizing.h"
#include "service/http/filter_json.h"
#include "service/http/handlers.h"
#include "service/http/key_request.h"
#include "service/http/url.h"

namespace bloomgate::http {
namespace {

using engine::Code;
using engine::Error;

constexpr std::uint64_t kDefaultPageSize = 100;
constexpr std::uint64_t kLargestPageSize = 1000;

}  // namespace

Response create_filter(const Call& call) {
  config::NamedSettings settings;
  for (const config::Value& field : read_fields(call.request.body)) settings.set(field.name, field);
  if (settings.like) call.grant.require_filter(*settings.like);
  const auto [state, is_new] = call.services.engine->create(call.name, settings);
  return info_response(*state, is_new ? 201 : 200);
}

Response show_filter(const Call& call) {
  return info_response(*call.services.engine->info(call.name));
}

Response list_filters(const Call& call) {
  Query query = parse_query(call.query, {"limit", "after"});
  const std::uint64_t limit =
      query.contains("limit") ? config::Value{"limit", query["limit"]}.as_count(1, kLargestPageSize)
                              : kDefaultPageSize;
  // One more than is shown, to know whether another page follows.
  const std::vector<engine::FilterPtr> found =
      call.services.engine->list({call.grant.prefix, query["after"], limit + 1});
  std::vector<engine::StatePtr> states;
  for (std::size_t i = 0; i < std::min<std::size_t>(found.size(), limit); ++i) {
    const engine::StatePtr state = call.services.engine->report(*found[i]);
    // It may have been renamed since it was listed.
    if (state->name().starts_with(call.grant.prefix)) states.push_back(state);
  }
  return list_response(states, found.size() > limit);
}

Response patch_filter(const Call& call) {
  engine::Patch patch;
  for (const config::Value& field : read_fields(call.request.body)) {
    if (field.name == "name") {
      patch.name = field.as_text();
      call.grant.require_filter(*patch.name);
    } else {
      patch.settings.set(field.name, field);
    }
  }
  return info_response(*call.services.engine->patch(call.name, patch));
}

Response clear_filter(const Call& call) {
  // Whoever sends keys here hopes to clear just those.
  if (!read_fields(call.request.body).empty()) {
    throw Error(Code::kInvalid, "clear forgets every key of the filter, and takes no body");
  }
  return info_response(*call.services.engine->clear(call.name));
}

Response normalize_keys(const Call& call) {
  engine::KeyBatch batch;
  if (!call.services.engine->open(call.name, batch))
    throw call.services.engine->not_found(call.name);
  std::vector<std::string> keys;
  batch.show_keys_in(keys);
  const KeyForm form = read_keys(call.request, call.query, monitor::Operation::kOther, batch);
  return normalized_response(keys, form.kind == KeyForm::Kind::kOne);
}

Response forecast_filter(const Call& call) {
  const engine::Engine& engine = *call.services.engine;
  const engine::Forecast forecast(*engine.info(call.name), engine.memory().available());
  return {.body = forecast.to_json() + '\n'};
}

Response size_filter(const Call& call) {
  config::NamedSettings settings;
  for (const config::Value& field : read_fields(call.request.body)) settings.set(field.name, field);
  if (settings.like) throw Error(Code::kInvalid, "like cannot be sized; name the settings instead");
  return {.body = engine::Size(settings.resolve_defaults()).to_json() + '\n'};
}

Response delete_filter(const Call& call) {
  if (!read_fields(call.request.body).empty()) {
    throw Error(Code::kInvalid, "DELETE removes the whole filter, and takes no body");
  }
  call.services.engine->erase(call.name);
  return {.status = 204};
}

}  // namespace bloomgate::http
