#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "service/storage/change.h"
#include "service/storage/finding.h"
#include "service/storage/manifest.h"

// An idempotency run is an immutable file of idempotency records, sorted by ID and divided into
// buckets (docs/formats/idempotency.md). The file starts with one index block for each bucket. The
// block contains a Bloom filter, so a lookup of an unknown ID rarely reads anything else.
namespace bloomgate::storage {

/// The sort order of a run. It compares only the 96 bits of an ID that a run stores.
struct IdempotencyIdLess {
  bool operator()(const filter::Digest& a, const filter::Digest& b) const {
    if (a.high != b.high) return a.high < b.high;
    return static_cast<std::uint32_t>(a.low) < static_cast<std::uint32_t>(b.low);
  }
};

/// A run's file is missing or fails a checksum.
class CorruptRunError : public std::runtime_error {
 public:
  explicit CorruptRunError(Finding corruption)
      : std::runtime_error(corruption.to_string()), finding(std::move(corruption)) {}

  Finding finding;
};

/// Reads one run. Thread-safe. Calls throw IoError or CorruptRunError. Records that are read have
/// their `made_at` rounded up to a second.
class IdempotencyRun {
 public:
  /// A missing file is reported by the calls that read it, not by the constructor.
  IdempotencyRun(Folder& folder, const IdempotencyRunInfo& info);

  [[nodiscard]] const IdempotencyRunInfo& get_info() const { return info_; }
  /// Checks that the file exists and has the expected size.
  void verify_size() const;
  /// Reads the complete file and checks every checksum.
  void verify_contents() const;
  /// Throws SyncError.
  void sync() const;

  [[nodiscard]] std::string read_index() const;
  /// `cached_index` is either empty or the result of read_index(), which saves a read.
  [[nodiscard]] std::optional<Receipt> find(const filter::Digest& id,
                                            std::string_view cached_index) const;

  /// Iterates over the records in ID order, with one bucket in memory.
  class Cursor {
   public:
    explicit Cursor(const IdempotencyRun& run) : run_(&run) {}
    /// Returns nothing after the last record.
    std::optional<Receipt> read_next();

   private:
    const IdempotencyRun* run_;
    std::uint64_t next_bucket_ = 0;
    std::string bucket_;
    std::size_t offset_ = 0;
  };

 private:
  friend class IdempotencyRunWriter;

  struct IndexBlock {
    std::uint64_t data_offset;
    std::uint32_t data_bytes;
    std::uint32_t data_checksum;
    std::array<std::uint8_t, 108> bloom_bits;
    std::uint32_t block_checksum;
  };

  [[nodiscard]] std::string read_exactly(std::uint64_t offset, std::size_t size) const;
  [[nodiscard]] IndexBlock read_block(std::uint64_t bucket, std::string_view cached_index) const;
  [[nodiscard]] std::string read_bucket(const IndexBlock& block) const;

  IdempotencyRunInfo info_;
  std::string path_;
  std::unique_ptr<File> file_;
};

/// Writes one run with constant memory. Calls throw IoError. The file is not synced.
class IdempotencyRunWriter {
 public:
  /// The two estimates choose the number of buckets; too high an estimate only wastes space.
  IdempotencyRunWriter(Folder& folder, std::uint64_t number, std::uint64_t estimated_records,
                       std::uint64_t estimated_bytes);

  /// Records must come in ascending order of IdempotencyIdLess. Can throw SyncError once the file
  /// is larger than 8 MiB, because it then limits its dirty pages.
  void append(const Receipt& record);
  IdempotencyRunInfo finish();

 private:
  void finish_buckets_before(std::uint64_t bucket);
  void flush_buffers();

  std::unique_ptr<File> file_;
  IdempotencyRunInfo info_;
  std::uint64_t bucket_ = 0;
  IdempotencyRun::IndexBlock block_{};
  std::string bucket_data_;
  std::string index_buffer_;
  std::string data_buffer_;
  std::uint64_t evicted_offset_ = 0;
};

/// Writes the run `number` with the records of `inputs`, which are ordered newest first. Of records
/// with the same ID, the newest is kept. Returns nothing if `stop` is requested. The caller deletes
/// the file in that case and after an exception.
std::optional<IdempotencyRunInfo> merge_runs(
    Folder& folder, std::span<const std::shared_ptr<const IdempotencyRun>> inputs,
    std::uint64_t number, const std::stop_token& stop);

}  // namespace bloomgate::storage
