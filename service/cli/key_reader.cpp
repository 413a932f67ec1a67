#include "service/cli/key_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "service/engine/key_batch.h"

namespace bloomgate::cli {
namespace {

using namespace std::chrono_literals;
using config::SettingError;

constexpr std::size_t kReadBytes = std::size_t{128} << 10;
// Long enough to hide a round trip, and short enough to stay in the processor's cache.
constexpr std::size_t kBatchBytes = (std::size_t{1} << 20) - kReadBytes;
// The server needs memory for each key, however short.
constexpr std::size_t kBatchKeys = 65'536;

constexpr std::string_view kByteOrderMark = "\ufeff";
// With the no-break, zero-width and ideographic ones that come along with pasted text.
constexpr auto kSpaces = std::to_array<std::string_view>(
    {" ", "\t", "\v", "\f", "\u00a0", "\u202f", "\u200b", "\u3000", kByteOrderMark});

// UTF-16 without a byte-order mark can be valid UTF-8, but is full of zero bytes.
bool is_text(std::string_view bytes) {
  return config::is_utf8(bytes) && bytes.find('\0') == std::string_view::npos;
}

bool is_full(const KeyLines& batch) {
  return batch.text.size() >= kBatchBytes || batch.size() >= kBatchKeys;
}

std::string_view trim(std::string_view key) {
  const auto is_graphic = [](char c) { return c > ' ' && c <= '~'; };
  for (std::size_t before = 0; before != key.size() && !key.empty();) {
    if (is_graphic(key.front()) && is_graphic(key.back())) break;
    before = key.size();
    for (const std::string_view space : kSpaces) {
      if (key.starts_with(space)) key.remove_prefix(space.size());
      if (key.ends_with(space)) key.remove_suffix(space.size());
    }
  }
  return key;
}

}  // namespace

KeyReader::KeyReader(const Arguments& arguments, const std::vector<std::string>& keys)
    : is_exact_(arguments.has("--exact")), encoding_(arguments.text("--encoding")) {
  if (keys.empty()) {
    if (!encoding_.empty()) decoder_.emplace(encoding_);
    file_.emplace(arguments.has("--file") ? arguments.text("--file") : "-");
    buffer_.resize(kReadBytes);
  } else if (arguments.has("--file") || arguments.has("--encoding")) {
    throw SettingError("--file and --encoding do not go with keys as arguments");
  } else {
    take_arguments(keys);
  }
}

void KeyReader::take_arguments(const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    if ((is_exact_ ? key : trim(key)).empty() || !is_text(key) ||
        key.find_first_of("\r\n") != std::string::npos) {
      config::Value{"a key", key}.refuse("one line of UTF-8 text");
    }
    pending_.append(key).push_back('\n');
  }
  is_at_end_ = true;
}

std::optional<std::uint64_t> KeyReader::total_bytes() const {
  return file_ ? file_->size() : std::nullopt;
}

std::optional<std::uint64_t> KeyReader::estimate_lines() {
  if (!total_bytes()) return std::nullopt;
  const std::string_view sample = file_->peek(buffer_);
  const auto lines = static_cast<std::uint64_t>(std::ranges::count(sample, '\n'));
  return sample.empty() ? 0 : *total_bytes() * lines / sample.size();
}

bool KeyReader::read(KeyLines& batch, std::chrono::milliseconds patience) {
  batch.text.clear();
  batch.ends.clear();
  // Counted, or endless blank lines would keep the caller from its other work.
  for (std::size_t reads = 0; !is_done_; ++reads) {
    take_lines(batch);
    if (is_done_ || is_full(batch) || reads == kBatchKeys / 64) break;
    if (!file_->wait(batch.size() == 0 ? patience : 0ms)) break;
    fill();
  }
  return batch.size() > 0;
}

void KeyReader::fill() {
  try {
    const std::string_view piece = file_->read(buffer_);
    bytes_read_ += piece.size();
    is_at_end_ = piece.empty();
    if (!decoder_) {
      pending_ += piece;
    } else if (!decoder_->decode(piece, pending_)) {
      // No UTF-8 has this byte, so its line is refused in its turn.
      pending_ += '\xff';
      is_at_end_ = true;
    }
    if (is_at_end_) pending_ += '\n';
  } catch (const std::system_error& error) {
    problem_ = error.what();
    is_done_ = true;
  }
}

void KeyReader::take_lines(KeyLines& batch) {
  const std::string_view all = pending_;
  // One test for all whole lines is much quicker than one for each.
  const bool is_known_text = is_text(all.substr(0, all.rfind('\n') + 1)) &&
                             all.find('\r', all.rfind('\n') + 1) == std::string_view::npos;
  std::size_t start = 0;
  for (std::size_t lf = all.find('\n'), cr = all.find('\r'); !is_done_ && !is_full(batch);) {
    if (lf < start) lf = all.find('\n', start);
    if (cr < start) cr = all.find('\r', start);
    const std::size_t end = std::min(lf, cr);
    if (end == std::string_view::npos) {
      if (all.size() - start > kBatchBytes) take_line(all.substr(start), true, batch);
      is_done_ = is_done_ || is_at_end_;
      break;
    }
    const bool completes_crlf = std::exchange(is_after_cr_, end == cr) && lf == start;
    if (!completes_crlf) take_line(all.substr(start, end - start), is_known_text, batch);
    start = end + 1;
  }
  pending_.erase(0, start);
}

void KeyReader::take_line(std::string_view line, bool is_known_text, KeyLines& batch) {
  ++lines_;
  if (!is_known_text && !is_text(line)) {
    if (config::is_utf8(line)) {
      return refuse_line(
          "this has a zero byte; remove it, or if the file is UTF-16, use --encoding utf-16");
    }
    return refuse_line(
        fmt::format("this is not {} text; name the encoding, as in --encoding windows-1252 or "
                    "--encoding utf-16",
                    encoding_.empty() ? "UTF-8" : encoding_));
  }
  // On any line, since files get concatenated.
  std::string_view key = line;
  while (key.starts_with(kByteOrderMark)) key.remove_prefix(kByteOrderMark.size());
  if (!is_exact_) key = trim(key);
  if (key.size() > engine::kMaxKeyBytes || line.size() > kBatchBytes) {
    return refuse_line("a key may have at most " + config::format_size(engine::kMaxKeyBytes));
  }
  if (key.empty()) return;
  if (batch.size() == 0) batch.first_line = lines_;
  batch.last_line = lines_;
  batch.text.append(key).push_back('\n');
  batch.ends.push_back(static_cast<std::uint32_t>(batch.text.size()));
}

void KeyReader::refuse_line(std::string_view reason) {
  problem_ = file_ ? fmt::format("{}, line {}: {}", file_->name(), lines_, reason)
                   : fmt::format("key {}: {}", lines_, reason);
  is_done_ = true;
}

}  // namespace bloomgate::cli
