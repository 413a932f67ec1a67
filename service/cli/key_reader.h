#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/cli/arguments.h"
#include "service/cli/decoder.h"
#include "service/cli/files.h"

namespace bloomgate::cli {

/// Keys that go to a filter together.
struct KeyLines {
  [[nodiscard]] std::size_t size() const { return ends.size(); }
  /// With its line feed.
  [[nodiscard]] std::string_view line(std::size_t index) const {
    const std::uint32_t start = index == 0 ? 0 : ends[index - 1];
    return {text.data() + start, ends[index] - start};
  }

  /// Each key and a line feed: the body of a request.
  std::string text;
  std::vector<std::uint32_t> ends;
  /// The lines of the input that they came from, counted from 1.
  std::uint64_t first_line = 0;
  std::uint64_t last_line = 0;
};

/// The one place that reads keys: from arguments, --file or standard input, in constant memory.
///
/// A line ends in LF, CRLF or CR, or with the input. Byte-order marks and, without --exact, spaces
/// around a key are dropped, and then empty lines are skipped.
class KeyReader {
 public:
  /// Throws for a file that cannot be opened, and for flags or `keys` that are wrong.
  KeyReader(const Arguments& arguments, const std::vector<std::string>& keys);

  /// Replaces `batch` with up to about 1 MiB of keys. It waits only while it has none, and then
  /// for `patience` at most. False if it got none.
  bool read(KeyLines& batch, std::chrono::milliseconds patience);

  /// At the end of the input, or at a line that cannot be read. All keys before it were given out.
  [[nodiscard]] bool is_done() const { return is_done_; }
  /// Names that line and the remedy; empty if there was none.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  [[nodiscard]] bool is_typed() const { return file_ && file_->is_terminal(); }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }
  /// These two are known for a regular file. Ask before reading.
  [[nodiscard]] std::optional<std::uint64_t> total_bytes() const;
  [[nodiscard]] std::optional<std::uint64_t> estimate_lines();

 private:
  void take_arguments(const std::vector<std::string>& keys);
  void fill();
  void take_lines(KeyLines& batch);
  void take_line(std::string_view line, bool is_known_text, KeyLines& batch);
  void refuse_line(std::string_view reason);

  bool is_exact_;
  std::string encoding_;
  std::optional<InputFile> file_;
  std::optional<Decoder> decoder_;
  std::vector<char> buffer_;

  /// UTF-8 that was read and is not yet given out.
  std::string pending_;
  /// A line feed that comes next belongs to the last line.
  bool is_after_cr_ = false;
  bool is_at_end_ = false;
  bool is_done_ = false;
  std::string problem_;
  std::uint64_t lines_ = 0;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace bloomgate::cli
