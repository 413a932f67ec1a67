#include "service/http/key_request.h"

#include <algorithm>

#include <fmt/format.h>

#include "service/engine/error.h"
#include "service/http/json_detection.h"
#include "service/http/json_keys.h"
#include "service/http/mark_scanner.h"
#include "service/http/url.h"

namespace bloomgate::http {
namespace {

using engine::Code;
using engine::Error;

bool is_lines(const Request& request) {
  const std::string_view type = request.content_type;
  constexpr std::string_view kText = "text/plain";
  return type.size() >= kText.size() &&
         equals_ignoring_case(type.substr(0, type.find_first_of("; \t")), kText);
}

bool has_parameter(std::string_view content_type, std::string_view expected) {
  for (std::size_t separator = content_type.find(';'); separator != std::string_view::npos;
       separator = content_type.find(';')) {
    content_type.remove_prefix(
        std::min(content_type.find_first_not_of(" \t", separator + 1), content_type.size()));
    const std::string_view parameter = content_type.substr(0, content_type.find_first_of("; \t"));
    if (equals_ignoring_case(parameter, expected)) return true;
  }
  return false;
}

// fetch() and .NET's StringContent label any string as text/plain. Read as lines, their JSON
// request would succeed with its own text as the key.
void reject_mislabeled_json(std::string_view content_type, std::string_view body) {
  if (has_parameter(content_type, "keys=lines") || !is_json_key_request(body)) return;
  throw Error(Code::kInvalid,
              R"(the body is a JSON object with "key" or "keys", but its type is text/plain; )"
              "send Content-Type: application/json, or, if each line is itself a key, "
              "Content-Type: text/plain; keys=lines");
}

// UTF-16 without a byte-order mark can be valid UTF-8, but is full of zero bytes.
bool is_text(std::string_view bytes) {
  return config::is_utf8(bytes) && bytes.find('\0') == std::string_view::npos;
}

std::string_view take_line(std::string_view& rest) {
  std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

void check_is_text(std::string_view body) {
  if (!is_text(body)) {
    std::size_t number = 1;
    while (is_text(take_line(body))) ++number;
    throw Error(
        Code::kInvalid,
        fmt::format("line {} is not UTF-8 text without zero bytes; convert the keys to UTF-8, or "
                    "send binary keys as base64 in JSON",
                    number));
  }
  if (const std::string_view first = take_line(body);
      body.empty() && first.find('\r') != std::string_view::npos) {
    throw Error(Code::kInvalid, "the lines end in CR alone; end them in LF or CRLF");
  }
}

KeyForm read_lines(std::string_view body, KeySink& sink) {
  KeyForm form{.kind = KeyForm::Kind::kLines};
  const char* start = body.data();
  const auto take_line_up_to = [&](const char* end) {
    if (sink.count() + form.empty_lines.size() == engine::kMaxKeysPerRequest) {
      KeySink::refuse_too_many();
    }
    std::string_view line(start, end);
    start = end + 1;
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!line.empty()) return sink.push_lasting(line);
    form.empty_lines.push_back(static_cast<std::uint32_t>(sink.count()));
  };
  MarkScanner ends(body, '\n');
  while (ends.next()) {
    const char* const piece = ends.piece();
    for (const std::size_t end : ends.marks()) take_line_up_to(piece + end);
  }
  if (!ends.is_plain()) check_is_text(body);
  if (start < body.data() + body.size()) take_line_up_to(body.data() + body.size());
  return form;
}

bool is_local(const Query& parameters) {
  const auto found = parameters.find("consistency");
  if (found == parameters.end() || found->second == "cluster") return false;
  if (found->second == "local") return true;
  throw Error(Code::kInvalid,
              "consistency must be cluster or local, not " + config::quote(found->second));
}

KeyForm read_query(std::string_view query, KeySink& sink) {
  const Query parameters = parse_query(query, {"key", "encoding", "consistency"});
  is_local(parameters);
  const auto key = parameters.find("key");
  if (key == parameters.end()) throw Error(Code::kInvalid, "name the key to check, as in ?key=a");
  if (const auto encoding = parameters.find("encoding"); encoding != parameters.end()) {
    sink.set_encoding(encoding->second);
  }
  sink.push(key->second);
  return {.kind = KeyForm::Kind::kQuery};
}

// With sums of one byte, which the compiler can keep in vectors: ten times as fast as count_if().
template <typename Predicate>
std::size_t count_bytes(std::string_view text, Predicate counts) {
  constexpr std::size_t kStep = 240;
  std::size_t total = 0;
  for (std::size_t start = 0; start < text.size(); start += kStep) {
    std::uint8_t sum = 0;
    for (const char c : text.substr(start, kStep)) sum = static_cast<std::uint8_t>(sum + counts(c));
    total += sum;
  }
  return total;
}

Query switches_of(std::string_view query, monitor::Operation operation) {
  if (operation == monitor::Operation::kAdd)
    return parse_query(query, {"if_absent", "renew", "create"});
  if (operation != monitor::Operation::kCheck) return parse_query(query, {});
  is_local(parse_query(query, {"consistency"}));
  return {};
}

}  // namespace

KeyForm read_keys(const Request& request, std::string_view query, monitor::Operation operation,
                  engine::KeyBatch& batch) {
  KeySink sink(batch, operation);
  KeyForm form;
  if (request.method != "POST") {
    form = read_query(query, sink);
  } else {
    for (const auto& [name, text] : query.empty() ? Query() : switches_of(query, operation)) {
      sink.set_switch({name, text});
    }
    const std::string_view body = config::without_bom(request.body);
    if (is_lines(request)) {
      reject_mislabeled_json(request.content_type, body);
      form = read_lines(body, sink);
    } else {
      form.kind = read_json_keys(body, sink);
    }
  }
  sink.finish();
  form.edit = sink.edit();
  return form;
}

bool allows_local_answer(std::string_view query) {
  return !query.empty() && is_local(parse_query(query, {"key", "encoding", "consistency"}));
}

bool may_create(std::string_view query) {
  Query switches = switches_of(query, monitor::Operation::kAdd);
  return !switches.contains("create") || config::Value{"create", switches["create"]}.as_switch();
}

KeyCost estimate_cost(const Request& request) {
  const std::string_view body = request.body;
  const bool lines = is_lines(request);
  const std::size_t separators =
      count_bytes(body, [separator = lines ? '\n' : ','](char c) { return c == separator; });
  KeyCost cost;
  cost.most_keys = std::min(separators + 1, engine::kMaxKeysPerRequest);
  // The reply, with "false," for a key, stands twice while it is appended.
  cost.most_bytes = cost.most_keys * (engine::KeyBatch::kBytesPerKey + 12);
  if (lines) return cost;

  // simdjson indexes every token with four bytes. A token is one of these marks or follows one.
  const std::size_t marks = count_bytes(body, [](char c) {
    // Brackets and braces differ in one bit.
    const auto folded = static_cast<char>(c | 0x20);
    return (c == '"') + (c == ',') + (c == ':') + (folded == '{') + (folded == '}') +
           (static_cast<unsigned char>(c) <= ' ');
  });
  cost.most_bytes += 4 * std::min(2 * marks, body.size());
  if (body.find('\\') != std::string_view::npos) cost.most_bytes += body.size();
  return cost;
}

}  // namespace bloomgate::http
