#pragma once

#include <string_view>

namespace bloomgate::http {

/// Whether `body` is exactly one JSON object, optionally within whitespace, that has a top-level
/// field named "key" or "keys". It stops at the first byte that rules this out, so a list of keys
/// costs one comparison and JSON Lines cost their first line. It allocates one bit for each level
/// of nesting, where a JSON parser would need a multiple of the body outside --max-buffered.
/// The contents of strings are not checked for valid UTF-8.
bool is_json_key_request(std::string_view body);

}  // namespace bloomgate::http
