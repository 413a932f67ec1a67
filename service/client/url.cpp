#include "service/client/url.h"

#include <optional>

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <openssl/evp.h>

#include "config/values.h"

namespace bloomgate::client {
namespace {

constexpr std::string_view kUnix = "unix:";

std::string base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<Url> parse_http(const std::string& text) {
  using boost::urls::scheme;
  const auto parsed = boost::urls::parse_uri(text);
  if (!parsed || parsed->encoded_host().empty() ||
      (parsed->scheme_id() != scheme::http && parsed->scheme_id() != scheme::https) ||
      (!parsed->port().empty() && parsed->port_number() == 0)) {
    return std::nullopt;
  }
  Url url;
  url.is_tls = parsed->scheme_id() == scheme::https;
  url.host = parsed->host_address();
  url.port = parsed->port();
  if (url.port.empty()) url.port = url.is_tls ? "443" : "80";
  url.host_header = std::string(parsed->encoded_host_and_port());
  url.target = std::string(parsed->encoded_target());
  if (!url.target.starts_with('/')) url.target.insert(url.target.begin(), '/');
  if (parsed->has_userinfo()) {
    url.authorization = "Basic " + base64(parsed->user() + ":" + parsed->password());
  }
  return url;
}

}  // namespace

Url Url::parse(const std::string& setting, const std::string& text) {
  if (const std::optional<Url> url = parse_http(text)) return *url;
  throw config::SettingError(setting + " must be an http or https URL");
}

Url Url::parse_server(const std::string& setting, const std::string& text) {
  if (text.starts_with(kUnix) && text != kUnix) {
    return {.unix_path = text.substr(kUnix.size()), .host_header = "localhost", .target = "/"};
  }
  const bool has_scheme = text.find("://") != std::string::npos || text == kUnix;
  const std::optional<Url> url = parse_http(has_scheme ? text : "http://" + text);
  if (url && url->target.find('?') == std::string::npos) return *url;
  throw config::SettingError(setting + " must be http://HOST:PORT, https://HOST:PORT or unix:PATH");
}

std::string Url::origin() const {
  if (!unix_path.empty()) return config::quote(std::string(kUnix) + unix_path);
  return (is_tls ? "https://" : "http://") + host_header;
}

std::string percent_encode(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace bloomgate::client
