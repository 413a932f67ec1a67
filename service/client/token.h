#pragma once

#include <istream>
#include <string>

namespace bloomgate::client {

/// The first token of the text, so that a server's own token file will do. Throws
/// config::SettingError, which names `source`.
std::string first_token(std::istream& lines, const std::string& source);

}  // namespace bloomgate::client
