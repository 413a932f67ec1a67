#pragma once

#include <stop_token>
#include <string>

#include "service/client/url.h"

namespace bloomgate::monitor {

/// One POST on a connection of its own. Throws unless it is answered with 2xx within five seconds.
void post_json(const client::Url& url, const std::string& json, const std::stop_token& stop);

}  // namespace bloomgate::monitor
