#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bloomgate::engine {

/// Why a request was refused. Each interface maps these to its own replies in one place.
enum class Code : std::uint8_t {
  kInvalid,
  kUnauthenticated,
  kForbidden,
  kNotFound,
  kMethodNotAllowed,
  kTimeout,
  kConflict,
  kTooLarge,
  kHeaderTooLarge,
  kKeyReused,
  kInternal,
  kLoading,
  kOverloaded,
  kDamaged,
  kStorageFailed,
  kFilterFull,
  kOutOfMemory,
  kDiskFull,
  /// This node of a cluster cannot vouch for an answer.
  kUnavailable,
  /// A change went out to the cluster, and what became of it is not known.
  kUnconfirmed,
  /// The request's Content-Encoding.
  kUnsupportedEncoding,
};

/// By Code.
inline constexpr auto kCodeNames = std::to_array<std::string_view>({"invalid",
                                                                    "unauthenticated",
                                                                    "forbidden",
                                                                    "not_found",
                                                                    "method_not_allowed",
                                                                    "timeout",
                                                                    "conflict",
                                                                    "too_large",
                                                                    "header_too_large",
                                                                    "key_reused",
                                                                    "internal",
                                                                    "loading",
                                                                    "overloaded",
                                                                    "damaged",
                                                                    "storage_failed",
                                                                    "filter_full",
                                                                    "out_of_memory",
                                                                    "disk_full",
                                                                    "unavailable",
                                                                    "unconfirmed",
                                                                    "unsupported_encoding"});

/// A refusal. Whatever throws it has changed nothing, but see kUnconfirmed. The message says what
/// to change, and holds users' text only through config::quote().
class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& detail) : std::runtime_error(detail), code_(code) {}

  [[nodiscard]] Code code() const { return code_; }

  /// The exception that is being handled, as a refusal.
  static Error current();

 private:
  Code code_;
};

inline Error partitions_need_cluster() {
  return {Code::kInvalid, "partitions need a cluster, and this server runs without --nats"};
}

}  // namespace bloomgate::engine
