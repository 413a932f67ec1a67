#pragma once

#include <span>
#include <string>

#include "service/http/request.h"

namespace bloomgate::http {

/// For a server without tokens: throws an engine::Error if a web page may have made the browser
/// send this request (docs/access.md). Browsers cannot reach Unix sockets, so any Host will do
/// there.
void refuse_web_pages(const Request& request, std::span<const std::string> allowed_hosts,
                      bool is_unix_socket);

}  // namespace bloomgate::http
