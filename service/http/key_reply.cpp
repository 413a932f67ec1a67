#include "service/http/key_reply.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

namespace bloomgate::http {
namespace {

void write_lines(std::string& out, const KeyReply& reply, std::span<const std::uint8_t> answers) {
  const std::size_t bytes = 2 * answers.size() + reply.form.empty_lines.size();
  char* next = begin_body(out, reply.framing, "text/plain", {}, bytes);
  std::size_t key = 0;
  const auto write_up_to = [&](std::size_t end) {
    for (; key < end; ++key) {
      *next++ = static_cast<char>('0' + answers[key]);
      *next++ = '\n';
    }
  };
  for (const std::uint32_t keys_before : reply.form.empty_lines) {
    write_up_to(keys_before);
    *next++ = '\n';
  }
  write_up_to(answers.size());
  finish_body(out, reply.framing, bytes);
}

void write_json(std::string& out, const KeyReply& reply, std::span<const std::uint8_t> answers) {
  using namespace std::string_view_literals;
  // Copied eight bytes at a time, without a branch: answers come in no order.
  constexpr std::array<std::array<char, 8>, 2> kWords = {{{"false,"}, {"true,"}}};
  const bool is_array = reply.form.kind == KeyForm::Kind::kArray;
  constexpr std::array kFields = {R"({"added":)"sv, R"({"present":)"sv, R"({"removed":)"sv};
  const std::string_view field = kFields[static_cast<std::size_t>(reply.operation)];
  const std::string_view closing = is_array ? "]}\n"sv : "}\n"sv;
  const std::size_t words =
      6 * answers.size() - std::accumulate(answers.begin(), answers.end(), 0U);
  const std::size_t last_comma = answers.empty() ? 0 : 1;
  const std::size_t bytes = field.size() + (is_array ? 1 : 0) + words - last_comma + closing.size();

  const std::string_view headers = reply.form.kind == KeyForm::Kind::kQuery ? kNoStore : ""sv;
  char* next =
      std::ranges::copy(field, begin_body(out, reply.framing, kJsonType, headers, bytes)).out;
  if (is_array) *next++ = '[';
  for (const std::uint8_t answer : answers) {
    std::memcpy(next, kWords[answer].data(), kWords[answer].size());
    next += 6 - answer;
  }
  std::ranges::copy(closing, next - last_comma);
  finish_body(out, reply.framing, bytes);
}

}  // namespace

void KeyReply::write(std::string& out, std::span<const std::uint8_t> answers) const {
  (form.kind == KeyForm::Kind::kLines ? write_lines : write_json)(out, *this, answers);
}

}  // namespace bloomgate::http
