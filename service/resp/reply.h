#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "service/engine/error.h"

namespace bloomgate::resp {

/// A refusal in the very words of Redis or RedisBloom, which clients match on.
class Refusal : public engine::Error {
 public:
  explicit Refusal(const std::string& line, engine::Code code = engine::Code::kInvalid)
      : Error(code, line) {}
};

/// The error line for the exception that is being handled.
Refusal current_refusal();
Refusal to_refusal(const engine::Error& error);

Refusal wrong_arity(std::string_view command);
Refusal wrong_type();
Refusal syntax_error();
Refusal not_an_integer();

/// Appends replies in RESP2 or RESP3.
class Reply {
 public:
  Reply(std::string& out, bool is_resp3) : out_(&out), is_resp3_(is_resp3) {}

  [[nodiscard]] bool is_resp3() const { return is_resp3_; }

  /// For the server's own words only.
  void status(std::string_view text) const;
  void ok() const { status("OK"); }
  void error(const Refusal& refusal) const;
  void integer(std::int64_t value) const;
  void count(std::uint64_t value) const { integer(static_cast<std::int64_t>(value)); }
  void boolean(bool value) const { out_->append(boolean_text(value)); }
  void string(std::string_view bytes) const;
  void null() const { out_->append(is_resp3_ ? "_\r\n" : "$-1\r\n"); }
  /// Each is followed by that many replies, or pairs of them.
  void array(std::size_t size) const;
  void map(std::size_t pairs) const;

  /// Always four bytes.
  [[nodiscard]] std::string_view boolean_text(bool value) const {
    if (is_resp3_) return value ? "#t\r\n" : "#f\r\n";
    return value ? ":1\r\n" : ":0\r\n";
  }
  [[nodiscard]] std::string& out() const { return *out_; }

 private:
  void line(char type, std::int64_t number) const;

  std::string* out_;
  bool is_resp3_;
};

}  // namespace bloomgate::resp
