#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "service/net/watched_files.h"

namespace bloomgate::net {

/// Each may do all that the ones before it may.
enum class Role : std::uint8_t { kNone, kRead, kWrite, kAdmin };

std::string_view to_string(Role role);

/// What a token allows.
struct Grant {
  Role role = Role::kNone;
  /// Of the filter names that it reaches.
  std::string prefix;

  /// For a server without tokens.
  static const Grant& everything();

  /// Each throws an engine::Error if the grant falls short.
  void require(Role needed) const;
  void require_filter(std::string_view name) const;
  void require_all_filters() const;
};

/// The contents of a token file (docs/access.md).
class TokenTable {
 public:
  TokenTable() = default;
  /// Throws config::SettingError, which gives `path` and the line but none of the line's text.
  TokenTable(std::string_view contents, const std::string& path);

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  /// Role::kNone for an unknown token. The time taken says nothing about the stored tokens.
  [[nodiscard]] Grant find(std::string_view token) const;

 private:
  using Fingerprint = std::array<unsigned char, 32>;
  struct Entry {
    Fingerprint fingerprint;
    Grant grant;
  };

  static Fingerprint fingerprint_of(std::string_view token);
  void add_line(std::string_view line);

  std::vector<Entry> entries_;
};

/// A token file that follows changes.
class Tokens {
 public:
  /// Throws config::SettingError if the file is unusable or holds no token.
  explicit Tokens(const std::filesystem::path& path);

  void reload_if_changed() { file_.reload_if_changed(); }

  /// Remembers a connection's last token, so that repeating it costs no hashing and no lock.
  class Cache {
   public:
    /// Valid until the next call.
    const Grant& find(const Tokens& tokens, std::string_view token);

   private:
    std::string token_;
    std::uint64_t generation_ = 0;
    Grant grant_;
  };

 private:
  mutable std::mutex mutex_;
  TokenTable table_;
  std::atomic<std::uint64_t> generation_{0};
  WatchedFiles file_;
};

/// 192 random bits, as text.
std::string generate_token();

}  // namespace bloomgate::net
