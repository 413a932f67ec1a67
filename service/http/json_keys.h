#pragma once

#include <string_view>

#include "service/http/key_request.h"
#include "service/http/key_sink.h"

namespace bloomgate::http {

/// Reads {"key":…} or {"keys":[…]}. `body` must be followed by padding, as Request::body is.
KeyForm::Kind read_json_keys(std::string_view body, KeySink& sink);

}  // namespace bloomgate::http
