#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

// Files that the user names, where "-" is standard input or output. The classes throw
// std::system_error with the file's name.
namespace bloomgate::cli {

/// After an error, `bytes` is what was not written.
[[nodiscard]] std::error_code write_all(int descriptor, std::string_view& bytes);

class InputFile {
 public:
  explicit InputFile(const std::string& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  /// For messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// The bytes that were ahead when it was opened; nothing unless it is a regular file.
  [[nodiscard]] std::optional<std::uint64_t> size() const { return size_; }
  [[nodiscard]] bool is_terminal() const;

  /// True as soon as read() would not wait.
  [[nodiscard]] bool wait(std::chrono::milliseconds patience) const;
  /// Fills some of `buffer`. Empty at the end.
  std::string_view read(std::span<char> buffer);
  /// What read() would give, for a regular file.
  [[nodiscard]] std::string_view peek(std::span<char> buffer) const;

 private:
  std::string name_;
  int descriptor_;
  std::optional<std::uint64_t> size_;
};

/// A file that only its owner can read, and that appears whole at commit() or not at all. A pipe or
/// a device is simply written to.
class PrivateOutput {
 public:
  explicit PrivateOutput(const std::string& path);
  ~PrivateOutput();
  PrivateOutput(const PrivateOutput&) = delete;
  PrivateOutput& operator=(const PrivateOutput&) = delete;

  [[nodiscard]] bool is_terminal() const;
  [[nodiscard]] bool is_standard_output() const;
  void write(std::string_view bytes);
  void commit();

 private:
  std::string name_;
  std::filesystem::path target_;
  /// Empty if there is none, or no more.
  std::string draft_;
  int descriptor_ = -1;
};

}  // namespace bloomgate::cli
