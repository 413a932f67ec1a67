#include <array>
#include <optional>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "service/http/browser_guard.h"
#include "service/http/key_request.h"
#include "service/http/routes.h"
#include "service/http/url.h"
#include "tests/fuzz/targets.h"
#include "tests/http/reading.h"

namespace bloomgate::fuzz {
namespace {

using Digests = std::vector<filter::Digest>;
using Json = nlohmann::json;

constexpr filter::Secret kSecret = [] {
  filter::Secret secret{};
  for (std::size_t i = 0; i < secret.size(); ++i) secret[i] = static_cast<std::uint8_t>(167 * i);
  return secret;
}();

engine::FilterPtr make_filter() {
  static engine::Budget budget(0);
  const auto state = std::make_shared<engine::FilterState>();
  return std::make_shared<engine::NamedFilter>(1, kSecret, state, budget);
}

// Nothing if the request is refused.
std::optional<Digests> keys_of(const http::Request& request, std::string_view query) {
  static const engine::FilterPtr filter = make_filter();
  engine::KeyBatch batch;
  batch.open(filter, filter->pin());
  try {
    http::read_keys(request, query, monitor::Operation::kCheck, batch);
  } catch (const engine::Error& refusal) {
    require_printable(refusal.what());
    return std::nullopt;
  }
  require(batch.size() <= http::estimate_cost(request).most_keys);
  batch.probe(filter::Filter(), {});
  const auto digests = batch.select_absent();
  return Digests(digests.begin(), digests.end());
}

void route(const http::Request& request) {
  const http::Target target(request.target);
  const http::Match match = http::match_route(request.method, target.path, false);
  if (match.route != nullptr && match.route->handler == nullptr) keys_of(request, target.query);
  try {
    config::check_filter_name(http::percent_decode(match.encoded_name, false));
  } catch (const engine::Error& refusal) {
    require_printable(refusal.what());
  } catch (const config::SettingError& refusal) {
    require_printable(refusal.what());
  }
  try {
    http::refuse_web_pages(request, {}, false);
  } catch (const engine::Error& refusal) {
    require_printable(refusal.what());
  }
}

// A connection's bytes give the same requests at once and in pieces.
void run_requests(std::string_view input) {
  std::array<std::vector<std::string>, 2> seen;
  const std::array<std::size_t, 2> sizes = {SIZE_MAX, 1 + input.size() % 13};
  for (std::size_t pass = 0; pass < sizes.size(); ++pass) {
    http::read_in_pieces(input, {&sizes[pass], 1}, [&](const http::Request& request) {
      seen[pass].push_back(fmt::format("{} {} {} {} {}", request.method, request.target,
                                       request.host, request.authorization, request.body));
      if (pass == 0) route(request);
    });
  }
  require(seen[0] == seen[1]);
}

std::vector<std::string> request_seeds() {
  const std::string add = "POST /v1/filters/a%2Fb/add HTTP/1.1\r\nHost: localhost:7420\r\n";
  return {
      add + "Content-Length: 11\r\nExpect: 100-continue\r\n\r\n{\"key\":\"a\"}\r\n" + add + "\r\n",
      add +
          "Content-Type: text/plain; charset=utf-8\r\nTransfer-Encoding: chunked\r\n\r\n"
          "3;x=\"y\"\r\na\r\n\r\n2\r\n\nb\r\n0\r\nTrailer: t\r\n\r\n" +
          add + "\r\n",
      add + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      add + "Content-Length: 1\r\n\r\na" + add + "Content-Length: 11\r\n\r\n{\"key\":\"a\"}",
      ("GET /v1/filters/a/check?key=YQ%3D%3D&encoding=base64 HTTP/1.0\r\nHost: [::1]:1\r\n"
       "Origin: http://[::1]:1\r\nSec-Fetch-Site: same-origin\r\nConnection: keep-alive\r\n\r\n"),
      ("HEAD http://localhost/healthz?a+b HTTP/1.1\r\nAuthorization: Bearer abc\r\n"
       "Content-Encoding: identity\r\n\r\n"),
  };
}

std::optional<std::string> decode_base64(std::string_view text) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  if (text.size() % 4 != 0) return std::nullopt;
  for (int i = 0; i < 2 && text.ends_with('='); ++i) text.remove_suffix(1);
  std::string bytes;
  std::size_t bits = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (kAlphabet.find(text[i]) == std::string_view::npos) return std::nullopt;
    bits = bits << 6 | kAlphabet.find(text[i]);
    if (i % 4 != 0) bytes += static_cast<char>(bits >> (6 - 2 * (i % 4)));
  }
  return bytes;
}

// docs/api.md by way of another parser.
std::optional<Digests> expected_keys(std::string_view body) {
  int key_fields = 0;
  bool is_base64 = false;
  bool is_allowed = true;
  std::string field;
  // Repeated fields show only while parsing.
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth != 1) return true;
    if (event == Json::parse_event_t::key) {
      field = parsed;
      key_fields += static_cast<int>(field != "encoding");
    } else if (field == "encoding") {
      is_base64 = true;
      is_allowed = is_allowed && parsed == "base64";
    }
    return true;
  };
  const Json json = Json::parse(body, watch, false);
  if (!json.is_object() || key_fields != 1 || !is_allowed) return std::nullopt;
  const Json keys =
      json.contains("key") ? Json::array({json.at("key")}) : json.value("keys", Json());
  if (!keys.is_array()) return std::nullopt;
  Digests digests;
  for (const Json& key : keys) {
    std::optional<std::string> text;
    if (key.is_number_integer() && !is_base64) text = key.dump();
    if (key.is_string()) text = key.get<std::string>();
    if (text && is_base64) text = decode_base64(*text);
    if (!text) return std::nullopt;
    digests.push_back(filter::digest_of(*text, kSecret));
  }
  return digests;
}

// The other parser rounds integers past 64 bits, and takes a zero byte for the end.
bool can_be_compared(std::string_view body) {
  int digits = 0;
  for (const char c : body) {
    digits = c >= '0' && c <= '9' ? digits + 1 : 0;
    if (digits > 18 || c == '\0') return false;
  }
  return true;
}

void run_keys(std::string_view input) {
  // What follows a body is the next request, and must not be taken for a part of it.
  // The block has no spare capacity, so that a read past the padding is caught.
  std::vector<char> padded(input.size() + net::InputBuffer::kPaddingBytes);
  for (std::size_t i = 0; i < padded.size(); ++i) {
    padded[i] = i < input.size() ? input[i] : "1\"]}\n"[(i - input.size()) % 5];
  }
  http::Request request{.method = "POST", .body = {padded.data(), input.size()}};
  const std::optional<Digests> keys = keys_of(request, "");
  if (can_be_compared(input)) require(keys == expected_keys(input));
  request.content_type = "text/plain";
  const std::optional<Digests> lines = keys_of(request, "");
  // A body that is a valid JSON request is never also accepted as lines.
  require(!keys || !lines);
}

std::vector<std::string> key_seeds() {
  return {R"({"key":"a"})",
          R"({"keys":["a","","b c"]})",
          R"({"keys": ["a", "b"]})",
          R"({"key":-12})",
          "{\"key\":1\v}",
          R"( { "keys" : [ "a\n\"\\" , 0 , -0, "\u00e9\ud83d\ude00" , "" ] } )",
          R"({"keys":["YQ==","YWI=","+/9a"],"encoding":"base64"})",
          R"({"encoding":"base64","k\u0065y":"YWJj"})",
          R"({"keys":[1.5e3,true,null,{"key":[]}]})",
          "\xef\xbb\xbf{\"key\":\"\xc3\xa9\"}\r\n\nb\n"};
}

}  // namespace

const Target kRequests{"requests", run_requests, request_seeds};
const Target kKeys{"keys", run_keys, key_seeds};

}  // namespace bloomgate::fuzz
