#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "tests/http/reading.h"

namespace bloomgate::http {
namespace {

using engine::Code;

constexpr std::size_t kAtOnce = SIZE_MAX;

std::string summary(const Request& request) {
  return fmt::format("{} {} host={} token={} keep_alive={} body={}", request.method, request.target,
                     request.host, request.authorization, request.keep_alive, request.body);
}

struct Conversation {
  std::string bytes;
  std::vector<std::string> summaries;
};

std::string any_body() {
  // Text that looks like framing, and a length that makes the input buffer move.
  const auto part =
      rc::gen::oneOf(rc::gen::arbitrary<std::string>(),
                     rc::gen::element<std::string>("\r\n", "0\r\n\r\n", "GET / HTTP/1.1\r\n\r\n"));
  std::string body(*rc::gen::weightedElement<std::size_t>({{15, 0}, {1, 17'000}}), 'x');
  for (auto left = *rc::gen::inRange(0, 5); left > 0; --left) body += *part;
  return body;
}

std::string in_any_chunks(std::string_view body) {
  std::string out;
  while (!body.empty()) {
    const std::size_t size = *rc::gen::inRange<std::size_t>(1, body.size() + 1);
    out += fmt::format("{:x}{}\r\n{}\r\n", size, *rc::gen::element<std::string>("", ";a=b"),
                       body.substr(0, size));
    body.remove_prefix(size);
    if (body.size() > 1000) {
      out += fmt::format("{:04X}\r\n{}\r\n", body.size() - 100, body.substr(0, body.size() - 100));
      body.remove_prefix(body.size() - 100);
    }
  }
  return out + "0\r\n" + *rc::gen::element<std::string>("", "Host: trailer\r\n") + "\r\n";
}

void append_any_request(Conversation& conversation) {
  const std::string target = fmt::format("/v1/filters/{}/add", conversation.summaries.size());
  const auto token = *rc::gen::element<std::string>("", "Bearer abc");
  const bool closes = *rc::gen::arbitrary<bool>();
  std::string& out = conversation.bytes;
  out += *rc::gen::element<std::string>("", "\r\n");
  out += fmt::format("POST {} HTTP/1.1\r\nhost:  h \r\n", target);
  if (!token.empty()) out += fmt::format("Authorization: {}\r\n", token);
  if (closes) out += "Connection: close\r\n";

  const std::string body = any_body();
  if (*rc::gen::arbitrary<bool>()) {
    out += "Transfer-Encoding: chunked\r\n\r\n" + in_any_chunks(body);
  } else {
    out += body.empty() ? "\r\n" : fmt::format("Content-Length: {}\r\n\r\n{}", body.size(), body);
  }
  conversation.summaries.push_back(summary({.method = "POST",
                                            .target = target,
                                            .authorization = token,
                                            .host = "h",
                                            .body = body,
                                            .keep_alive = !closes}));
}

TEST(RequestReader, GivesTheSameRequestsHoweverTheBytesAreSplit) {
  ::setenv("RC_PARAMS", "seed=1 max_success=500", 0);
  EXPECT_TRUE(rc::check([] {
    Conversation sent;
    for (auto left = *rc::gen::inRange(1, 5); left > 0; --left) append_any_request(sent);
    const auto any_sizes = *rc::gen::nonEmpty(
        rc::gen::container<std::vector<std::size_t>>(rc::gen::inRange<std::size_t>(1, 100)));
    for (const std::vector<std::size_t>& sizes : {{kAtOnce}, {1}, any_sizes}) {
      std::vector<std::string> got;
      const auto refusal = read_in_pieces(
          sent.bytes, sizes, [&](const Request& request) { got.push_back(summary(request)); });
      RC_ASSERT(!refusal.has_value());
      RC_ASSERT(got == sent.summaries);
    }
  }));
}

std::string head_of_size(std::size_t size) {
  std::string head = "GET / HTTP/1.1\r\nX: ";
  head.resize(size - 4, 'x');
  return head + "\r\n\r\n";
}

TEST(RequestReader, GivesTheSameVerdictHoweverTheBytesAreSplit) {
  const std::string post = "POST / HTTP/1.1\r\n";
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  const std::vector<std::pair<std::string, std::optional<Code>>> cases = {
      {head_of_size(kMaxHeadBytes), std::nullopt},
      {head_of_size(kMaxHeadBytes + 1), Code::kHeaderTooLarge},
      {"GET /\r\n\r\n", Code::kInvalid},
      {post + "Host: a\r\n b\r\n\r\n", Code::kInvalid},
      {post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", Code::kInvalid},
      {post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", Code::kInvalid},
      {post + "Transfer-Encoding: gzip\r\n\r\n", Code::kInvalid},
      {chunked + fmt::format("{:x}\r\n", kMaxBodyBytes + 1), Code::kTooLarge},
      {chunked + "1\r\nab\r\n0\r\n\r\n", Code::kInvalid},
      {chunked + "xyz\r\n", Code::kInvalid},
      {chunked + "1;" + std::string(kMaxHeadBytes, 'x'), Code::kHeaderTooLarge},
  };
  for (const auto& [bytes, verdict] : cases) {
    for (const std::size_t size : std::array<std::size_t, 4>{1, 7, 5000, kAtOnce}) {
      SCOPED_TRACE(fmt::format("{} in pieces of {}", bytes.substr(0, 80), size));
      int requests = 0;
      EXPECT_EQ(read_in_pieces(bytes, {&size, 1}, [&](const Request&) { ++requests; }), verdict);
      EXPECT_EQ(requests, verdict ? 0 : 1);
    }
  }
}

// How long a body may be depends on the route, so the reader only reports it.
TEST(RequestReader, ReportsTheLengthOfALargeBodyBeforeItComes) {
  engine::Budget budget(kMaxBodyBytes);
  net::InputBuffer input(budget);
  const std::string head =
      fmt::format("PUT / HTTP/1.1\r\nContent-Length: {}\r\n\r\n", kMaxBodyBytes + 1);
  const std::span<char> room = input.prepare();
  input.commit(head.copy(room.data(), room.size()));
  RequestReader reader;
  ASSERT_EQ(reader.read(input), RequestReader::Progress::kHead);
  EXPECT_EQ(reader.request().announced_bytes, kMaxBodyBytes + 1);
}

}  // namespace
}  // namespace bloomgate::http
