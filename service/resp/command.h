#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace bloomgate::resp {

inline constexpr std::size_t kMaxCommandBytes = std::size_t{64} << 20;

bool equal_but_for_case(std::string_view one, std::string_view other);

/// A command's name and arguments, as views of the bytes that it was read from.
class Command {
 public:
  struct Word {
    std::uint32_t offset;
    std::uint32_t size;
  };

  Command(const char* bytes, std::span<const Word> words) : bytes_(bytes), words_(words) {}

  [[nodiscard]] std::size_t size() const { return words_.size(); }
  std::string_view operator[](std::size_t index) const {
    return {bytes_ + words_[index].offset, words_[index].size};
  }
  /// Ignoring case. False past the end.
  [[nodiscard]] bool has(std::size_t index, std::string_view word) const;
  /// Nothing unless the argument is that, in full.
  [[nodiscard]] std::optional<std::int64_t> integer(std::size_t index) const;
  [[nodiscard]] std::optional<double> number(std::size_t index) const;

 private:
  const char* bytes_;
  std::span<const Word> words_;
};

/// Finds commands, as arrays of bulk strings or inline, without copying them. It goes on where it
/// stopped, so a command that arrives in many pieces is read once.
class CommandReader {
 public:
  enum class Progress : std::uint8_t {
    kNeedsMore,
    /// It may have no words.
    kWhole,
    /// Someone, probably a web page, is speaking HTTP. Nothing more may be read.
    kIsHttp,
  };

  /// Looks at the first command in `bytes`, which start as in the last call. Inline commands are
  /// unquoted where they lie. Throws an engine::Error for bad framing or a command past
  /// `most_bytes`; nothing after it can be trusted then.
  Progress read(std::span<char> bytes, std::size_t most_bytes = kMaxCommandBytes);
  /// After kWhole.
  [[nodiscard]] Command command(std::span<const char> bytes) const {
    return {bytes.data(), words_};
  }
  [[nodiscard]] std::size_t length() const { return position_; }
  /// Gets ready for the next command, and returns the length of this one.
  std::size_t finish();

 private:
  Progress read_array(std::string_view bytes, std::size_t most_bytes);
  Progress read_inline(std::span<char> bytes, std::size_t most_bytes);

  std::vector<Command::Word> words_;
  std::optional<std::size_t> expected_words_;
  std::size_t position_ = 0;
  bool is_whole_ = false;
};

}  // namespace bloomgate::resp
