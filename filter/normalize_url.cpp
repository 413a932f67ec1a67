// Boost.URL finds the parts of a URL. The normal form is put together here, so that it cannot
// change with the version of a library.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include <boost/url/parse.hpp>

#include "filter/idna.h"
#include "filter/key_rules.h"
#include "filter/query_parameters.h"

namespace bloomgate::filter {
namespace {

// The classes of characters in RFC 3986, as bits.
constexpr std::uint8_t kUnreserved = 1;
constexpr std::uint8_t kAllowedRaw = 2;
constexpr std::uint8_t kInNormalHost = 4;

constexpr std::array<std::uint8_t, 256> kClasses = [] {
  std::array<std::uint8_t, 256> classes{};
  const auto mark = [&](std::string_view characters, int bits) {
    for (const char c : characters)
      classes[static_cast<unsigned char>(c)] = static_cast<std::uint8_t>(bits);
  };
  mark("abcdefghijklmnopqrstuvwxyz0123456789-._~", kUnreserved | kAllowedRaw | kInNormalHost);
  mark("ABCDEFGHIJKLMNOPQRSTUVWXYZ", kUnreserved | kAllowedRaw);
  mark("!$&'()*+,;=:@/?", kAllowedRaw);
  return classes;
}();

bool is(std::uint8_t character_class, char c) {
  return (kClasses[static_cast<unsigned char>(c)] & character_class) != 0;
}

char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }

int hex_value(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? to_lower(c) - 'a' + 10 : -1;
}

// The byte that the escape at `text[at]` stands for, or -1 if there is no escape.
int escape_at(std::string_view text, std::size_t at) {
  if (text[at] != '%' || at + 2 >= text.size()) return -1;
  const int high = hex_value(text[at + 1]);
  const int low = hex_value(text[at + 2]);
  return high < 0 || low < 0 ? -1 : high * 16 + low;
}

bool has_stray_percent(std::string_view text) {
  for (std::size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%', at + 1)) {
    if (escape_at(text, at) < 0) return true;
  }
  return false;
}

// The number of leading characters that need neither escaping nor decoding.
std::size_t count_raw_prefix(std::string_view text) {
  const auto* end = std::ranges::find_if_not(text, [](char c) { return is(kAllowedRaw, c); });
  return static_cast<std::size_t>(end - text.begin());
}

// Escapes what must be escaped, and nothing else. In a text with a stray %, escaped hex digits stay
// escaped: decoding one could complete another escape.
void append_escaped(std::string& out, std::string_view text) {
  const std::size_t raw_size = count_raw_prefix(text);
  if (raw_size > 0) out += text.substr(0, raw_size);
  text.remove_prefix(raw_size);
  if (text.empty()) return;
  const bool keeps_digits = has_stray_percent(text);
  const auto is_decoded = [&](char c) {
    return is(kUnreserved, c) && !(keeps_digits && hex_value(c) >= 0);
  };
  for (std::size_t at = 0; at < text.size(); ++at) {
    const int escaped = escape_at(text, at);
    const char c = escaped < 0 ? text[at] : static_cast<char>(escaped);
    if (escaped >= 0) at += 2;
    if (escaped < 0 ? is(kAllowedRaw, c) || c == '%' : is_decoded(c)) {
      out += c;
    } else {
      constexpr std::string_view kDigits = "0123456789ABCDEF";
      const auto byte = static_cast<unsigned char>(c);
      out += '%';
      out += kDigits[byte / 16];
      out += kDigits[byte % 16];
    }
  }
}

template <typename Function>
void for_each_part(std::string_view text, char separator, Function function) {
  for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    function(text.substr(0, end), end == std::string_view::npos);
  }
}

bool append_host(std::string& out, std::string_view host) {
  const std::size_t start = out.size();
  for (std::size_t at = 0; at < host.size(); ++at) {
    const int escaped = escape_at(host, at);
    out += to_lower(escaped < 0 ? host[at] : static_cast<char>(escaped));
    if (escaped >= 0) at += 2;
  }
  const auto is_normal = [&] {
    return out.size() > start && std::all_of(out.data() + start, out.data() + out.size(),
                                             [](char c) { return is(kInNormalHost, c); });
  };
  if (host.starts_with('[') || is_normal()) return true;
  const std::optional<std::string> ascii =
      convert_host_to_ascii(std::string_view(out).substr(start));
  if (!ascii) return false;
  out.replace(start, std::string::npos, *ascii);
  return is_normal();
}

void append_port(std::string& out, std::string_view scheme, std::string_view port) {
  while (port.size() > 1 && port.front() == '0') port.remove_prefix(1);
  const bool is_default = port.empty() || (port == "80" && (scheme == "http" || scheme == "ws")) ||
                          (port == "443" && (scheme == "https" || scheme == "wss")) ||
                          (port == "21" && scheme == "ftp");
  if (!is_default) out.append(":").append(port);
}

void append_path(std::string& out, std::string_view path) {
  const std::size_t root = out.size();
  if (!path.empty() && path.find("/.") == std::string_view::npos &&
      path.find('%') == std::string_view::npos) {
    return append_escaped(out, path);
  }
  for_each_part(path.substr(path.empty() ? 0 : 1), '/',
                [&](std::string_view segment, bool is_last) {
                  const std::size_t start = out.size();
                  append_escaped(out += '/', segment);
                  const std::string_view appended = std::string_view(out).substr(start);
                  if (appended != "/." && appended != "/..") return;
                  out.resize(appended == "/.." && start > root ? out.rfind('/', start - 1) : start);
                  if (is_last) out += '/';
                });
}

bool edits_query(const KeyRules& rules) { return rules.sort_query || !rules.drop_params.empty(); }

void append_query(std::string& out, std::string_view query, const KeyRules& rules) {
  const std::size_t start = out.size();
  out += '?';
  // A stray % affects only its own parameter, so each step ends with the first parameter that has
  // a character to escape or decode.
  while (!query.empty()) {
    const std::size_t raw_size = count_raw_prefix(query);
    const std::size_t end = std::min(query.find('&', raw_size), query.size());
    out += query.substr(0, raw_size);
    append_escaped(out, query.substr(raw_size, end - raw_size));
    query.remove_prefix(end);
  }
  if (edits_query(rules)) edit_query_parameters(out, start, rules);
}

std::string_view trim(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// Where the host starts, for the two schemes that nearly all URLs have; else 0.
std::size_t web_host_start(std::string_view key) {
  if (key.starts_with("https://")) return 8;
  return key.starts_with("http://") ? 7 : 0;
}

// Whether a path and query have nothing to escape, decode, drop, sort or resolve.
bool is_plain_tail(std::string_view tail, const KeyRules& rules) {
  if (!tail.starts_with('/') || (edits_query(rules) && tail.find('?') != std::string_view::npos))
    return false;
  // Sixteen bytes at a time, each with the one before it, as SSE2 and NEON can everywhere.
  using Bytes = signed char __attribute__((vector_size(16)));
  std::array<char, sizeof(Bytes) + 1> padded;
  if (tail.size() < padded.size()) {
    padded.fill('a');
    tail.copy(padded.data(), tail.size());
    tail = {padded.data(), padded.size()};
  }
  Bytes trouble{};
  for (std::size_t next = 1; next < tail.size(); next += sizeof(Bytes)) {
    const std::size_t at = std::min(next, tail.size() - sizeof(Bytes));
    Bytes c;
    Bytes before;
    std::memcpy(&c, &tail[at], sizeof c);
    std::memcpy(&before, &tail[at - 1], sizeof before);
    trouble |= (c <= ' ') | (c == '"') | (c == '#') | (c == '%') | (c == '<') | (c == '>') |
               ((c >= '[') & (c <= '^')) | (c == '`') | ((c >= '{') & (c != '~')) |
               ((before == '/') & (c == '.'));
  }
  return std::bit_cast<__uint128_t>(trouble) == 0;
}

// As append_origin(), without the parser, for a web URL whose host is ASCII and has no user.
std::size_t append_simple_origin(std::string& out, std::string_view key) {
  const std::size_t host = web_host_start(key);
  std::size_t port = host;
  while (port < key.size() && is(kUnreserved, key[port])) ++port;
  std::size_t path = port;
  if (path < key.size() && key[path] == ':') {
    path = std::min(key.find_first_not_of("0123456789", path + 1), key.size());
  }
  if (host == 0 || port == host || (path < key.size() && key[path] != '/' && key[path] != '?'))
    return 0;
  out.assign(key, 0, port);
  std::ranges::transform(out, out.begin(), to_lower);
  if (path > port) append_port(out, key.substr(0, host - 3), key.substr(port + 1, path - port - 1));
  return path;
}

// Appends all that comes before the path to an empty `out`. Returns where the path starts in `key`,
// or 0 if that is no URL.
std::size_t append_origin(std::string& out, std::string_view key) {
  // The parser takes only what RFC 3986 allows, and real links have spaces, Unicode and worse. So
  // it gets a copy of the part up to the path with those blanked out, and the parts are cut from
  // the key.
  const std::size_t slashes = key.find("://");
  if (slashes == std::string_view::npos) return 0;
  const std::size_t path = std::min(key.find_first_of("/?", slashes + 3), key.size());
  thread_local std::string blanked;
  blanked.assign(key, 0, path);
  std::ranges::replace_if(
      blanked, [](char c) { return !is(kAllowedRaw, c) && c != '[' && c != ']'; }, '_');
  // Boost 1.81 ends a host such as 1.2.3.4.example after the IPv4 address, so it is shown no dots.
  if (blanked.find('[') == std::string::npos)
    std::replace(blanked.data() + slashes, blanked.data() + path, '.', '_');
  const auto url = boost::urls::parse_absolute_uri(blanked);
  if (!url || url->scheme().size() != slashes ||
      url->host_type() == boost::urls::host_type::ipvfuture) {
    return 0;
  }
  const auto original = [&](std::string_view part) {
    return key.substr(static_cast<std::size_t>(part.data() - blanked.data()), part.size());
  };
  // It also ignores what it cannot parse of an authority, which would make different hosts one.
  const std::size_t parsed_bytes = (url->has_userinfo() ? url->encoded_userinfo().size() + 1 : 0) +
                                   url->encoded_host().size() +
                                   (url->has_port() ? url->port().size() + 1 : 0);
  if (slashes + 3 + parsed_bytes != path) return 0;

  std::ranges::transform(key.substr(0, slashes), std::back_inserter(out), to_lower);
  const std::string scheme = out;
  out += "://";
  if (url->has_userinfo()) {
    append_escaped(out, original(url->encoded_userinfo()));
    out += '@';
  }
  if (url->encoded_host().empty() || !append_host(out, original(url->encoded_host()))) return 0;
  append_port(out, scheme, url->port());
  return path;
}

}  // namespace

bool is_plainly_normal_url(std::string_view key, const KeyRules& rules) {
  const std::size_t host = web_host_start(key);
  std::size_t path = host;
  while (path < key.size() && is(kInNormalHost, key[path])) ++path;
  return host > 0 && path > host && is_plain_tail(key.substr(path), rules);
}

bool normalize_url(std::string_view key, const KeyRules& rules, std::string& out) {
  key = trim(key);
  key = key.substr(0, key.find('#'));
  out.clear();
  std::size_t path = append_simple_origin(out, key);
  if (path == 0) path = append_origin(out, key);
  if (path == 0) return false;
  if (is_plain_tail(key.substr(path), rules)) {
    out += key.substr(path);
    return true;
  }
  const std::size_t query = std::min(key.find('?', path), key.size());
  append_path(out, key.substr(path, query - path));
  if (query < key.size()) append_query(out, key.substr(query + 1), rules);
  return true;
}

}  // namespace bloomgate::filter
