#include "service/storage/log_reader.h"

#include <algorithm>

#include <fmt/format.h>

#include "filter/bytes.h"
#include "service/storage/file_names.h"
#include "service/storage/sync_mark.h"

namespace bloomgate::storage {
namespace {

// Far above the largest record; it bounds what a header that is wrong by chance could allocate.
constexpr std::uint64_t kMaxRecordBytes = std::uint64_t{1} << 28;

// A window that slides forward over one segment.
class SegmentWindow {
 public:
  explicit SegmentWindow(File& file) : file_(&file) {}

  /// Shorter than `size` at the end of the file. Valid until the next call.
  std::string_view view(std::uint64_t offset, std::size_t size) {
    if (offset + size > start_ + filled_) {
      buffer_.resize(std::max({buffer_.size(), size, kReadAhead}));
      start_ = offset;
      filled_ = file_->read(offset, buffer_);
    }
    return std::string_view(buffer_.data(), filled_).substr(offset - start_, size);
  }

  std::optional<Record> record_at(std::uint64_t offset, std::uint64_t store_id) {
    const std::string_view head = view(offset, sizeof(RecordHeader));
    if (head.size() < sizeof(RecordHeader)) return std::nullopt;
    const auto header = filter::ByteReader(head).get<RecordHeader>();
    const std::uint64_t size = sizeof header + header.fields_bytes + header.data_bytes;
    if (header.header_checksum != header.expected_checksum(store_id) || size > kMaxRecordBytes ||
        (header.fields_bytes | header.data_bytes) % kRecordAlignment != 0) {
      return std::nullopt;
    }
    const std::string_view whole = view(offset, size);
    if (whole.size() < size) return std::nullopt;
    const Record record{.number = header.number,
                        .filter_id = header.filter_id,
                        .fields = whole.substr(sizeof header, header.fields_bytes),
                        .data = whole.substr(sizeof header + header.fields_bytes)};
    if (header.body_checksum != body_checksum(record.fields, record.data)) return std::nullopt;
    return record;
  }

 private:
  static constexpr std::size_t kReadAhead = std::size_t{256} << 10;

  File* file_;
  std::vector<char> buffer_;
  std::uint64_t start_ = 0;
  std::size_t filled_ = 0;
};

// How surely something that the reader saw is damage.
enum class Sign : std::uint8_t {
  /// Only if records turn out to be missing: every segment ends somewhere.
  kEnd,
  /// A crash or a refused write leaves the same.
  kTorn,
  kCertain,
};

class LogReader {
 public:
  LogReader(Folder& folder, const Manifest& manifest, LogVisitor& visitor)
      : folder_(&folder), manifest_(&manifest), visitor_(&visitor) {}

  LogEnd read() {
    const std::optional<SyncMark> stored = read_sync_mark(*folder_, manifest_->store_id);
    mark_ = {std::max(stored.value_or(SyncMark()).segment, manifest_->log_start.segment),
             std::max(stored.value_or(SyncMark()).record, manifest_->synced_through)};
    end_.last_record = manifest_->log_start.record - 1;
    end_.first_unsynced_segment = std::max(mark_.segment - 1, manifest_->log_start.segment);

    std::uint64_t last_segment = mark_.segment;
    for (const std::string& name : folder_->list()) {
      last_segment = std::max(last_segment, parse_segment_name(name).value_or(0));
    }
    for (std::uint64_t index = manifest_->log_start.segment; index <= last_segment; ++index) {
      read_segment(index);
    }

    if (!stored) {
      suspect(kSyncMarkName, 0, "it is missing, unreadable or another folder's", Sign::kCertain);
    }
    if (trouble_is_damage()) {
      report_loss(std::max(mark_.record, end_.last_record + 1));
      end_.is_damaged = true;
    }
    return std::move(end_);
  }

 private:
  struct Trouble {
    Finding finding;
    Sign sign;
    std::uint64_t segment;
  };

  void read_segment(std::uint64_t index) {
    const std::string name = segment_name(index);
    end_.segments.push_back({.index = index, .first_record = end_.last_record + 1, .bytes = 0});
    const auto file = folder_->open(name);
    const Sign incomplete = index <= mark_.segment ? Sign::kCertain : Sign::kEnd;
    if (!file) return suspect(name, 0, "it is missing", incomplete);
    // After a failed sync, the page cache can show bytes that never reached the disk.
    if (index >= end_.first_unsynced_segment) file->evict(0, 0);

    SegmentWindow window(*file);
    const std::string_view header_bytes = window.view(0, kSegmentHeaderBytes);
    if (header_bytes.size() < kSegmentHeaderBytes) {
      return suspect(name, header_bytes.size(), "it ends in its header", incomplete);
    }
    const auto header = decode_segment_header(header_bytes, folder_->path_of(name));
    if (header && *header != SegmentHeader{manifest_->store_id, index}) {
      return suspect(name, 0, "it belongs to another data folder or another place in the log",
                     Sign::kCertain);
    }
    // Records vouch for themselves, so those behind a damaged header still count.
    if (!header && index <= mark_.segment) {
      visitor_->on_damage({folder_->path_of(name), 0, "its header fails its checksum"}, {});
    }
    if (header || index <= mark_.segment) end_.segments.back().bytes = kSegmentHeaderBytes;
    read_records(name, window);
  }

  void read_records(const std::string& name, SegmentWindow& window) {
    std::uint64_t offset = kSegmentHeaderBytes;
    while (!at_tail_ && !window.view(offset, 1).empty()) {
      if (const std::optional<Record> record = window.record_at(offset, manifest_->store_id)) {
        if (!accept(*record, name, offset)) return;
        offset += record->stored_bytes();
        end_.segments.back().bytes = offset;
        continue;
      }
      // It may be what a refused write left behind. Then the next segment has the next record.
      suspect(name, offset, "a record is cut short or fails its checksum", Sign::kTorn);
      if (!trouble_is_damage()) return;
      offset += kRecordAlignment;
    }
    suspect(name, offset, "it ends early", Sign::kEnd);
  }

  bool accept(const Record& record, const std::string& name, std::uint64_t offset) {
    if (record.number <= end_.last_record) {
      suspect(name, offset, "records are out of order", Sign::kCertain);
      at_tail_ = true;
      return false;
    }
    if (record.number > end_.last_record + 1) {
      if (!trouble_) suspect(name, offset, "records are missing before this one", Sign::kTorn);
      at_tail_ = !trouble_is_damage();
      if (at_tail_) return false;
      report_loss(record.number - 1);
    } else if (trouble_ && trouble_->sign == Sign::kCertain) {
      visitor_->on_damage(trouble_->finding, {});
    }
    trouble_.reset();
    end_.last_record = record.number;
    visitor_->on_record(record);
    return true;
  }

  // Notes the surest sign of damage since the last record, and of equal ones the first.
  void suspect(const std::string& name, std::uint64_t offset, const char* what, Sign sign) {
    const std::uint64_t segment = end_.segments.back().index;
    if (!trouble_ || sign > trouble_->sign) {
      trouble_ = {{folder_->path_of(name), offset, what}, sign, segment};
    } else if (sign == trouble_->sign && sign != Sign::kCertain &&
               segment == trouble_->segment + 1 && offset == kSegmentHeaderBytes) {
      // Nothing says whether the missing records ended one segment or began the next.
      trouble_->finding.what += fmt::format(" (or else the start of {} is damaged)", name);
    }
  }

  [[nodiscard]] bool trouble_is_damage() const {
    return (trouble_ && trouble_->sign == Sign::kCertain) || end_.last_record < mark_.record;
  }

  void report_loss(std::uint64_t last_lost) {
    Finding finding = trouble_->finding;
    finding.what +=
        fmt::format(", so log records {} to {} may be lost", end_.last_record + 1, last_lost);
    visitor_->on_damage(finding, last_lost);
    end_.last_record = last_lost;
    // Keeps the damaged segment from being trimmed while a filter needs the lost records, and
    // from being cut back like an unsynced tail.
    for (Segment& segment : end_.segments) {
      if (segment.index > trouble_->segment) segment.first_record = last_lost + 1;
    }
    end_.first_unsynced_segment = std::max(end_.first_unsynced_segment, end_.segments.back().index);
  }

  Folder* folder_;
  const Manifest* manifest_;
  LogVisitor* visitor_;
  SyncMark mark_;
  LogEnd end_;
  std::optional<Trouble> trouble_;
  bool at_tail_ = false;
};

}  // namespace

LogEnd read_log(Folder& folder, const Manifest& manifest, LogVisitor& visitor) {
  return LogReader(folder, manifest, visitor).read();
}

}  // namespace bloomgate::storage
