#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "service/engine/named_filter.h"
#include "service/http/response.h"
#include "service/net/tokens.h"

// Settings and info as JSON. Keeping nlohmann behind this header keeps the build quick.
namespace bloomgate::http {

/// The fields of an object of plain values; none for an empty body. Throws an engine::Error.
std::vector<config::Value> read_fields(std::string_view body);

Response info_response(const engine::FilterState& state, int status = 200);
/// `has_more` makes the last name the cursor for the next page.
Response list_response(std::span<const engine::StatePtr> states, bool has_more);
Response normalized_response(const std::vector<std::string>& keys, bool is_one);
/// Names the server, and what the caller's token may do on it.
Response server_response(const net::Grant& grant);

}  // namespace bloomgate::http
