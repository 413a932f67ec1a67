#include "service/client/token.h"

#include <algorithm>
#include <sstream>

#include "config/values.h"

namespace bloomgate::client {

std::string first_token(std::istream& lines, const std::string& source) {
  for (std::string line; std::getline(lines, line);) {
    std::string token;
    std::istringstream(line.substr(line.starts_with("\ufeff") ? 3 : 0)) >> token;
    if (token.empty() || token.starts_with('#')) continue;
    if (std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) return token;
    break;
  }
  throw config::SettingError(source + " does not start with a token of printable ASCII characters");
}

}  // namespace bloomgate::client
