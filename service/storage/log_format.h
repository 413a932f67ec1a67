#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "service/storage/sealed.h"

// The framing of the log (docs/formats/log.md). What records mean is in change.h.
namespace bloomgate::storage {

struct Record {
  /// Counts up from 1, without gaps, over all filters.
  std::uint64_t number = 0;
  std::uint64_t filter_id = 0;
  /// Both are a multiple of kRecordAlignment long. They are apart so that digests need no copy.
  std::string_view fields;
  std::string_view data;

  [[nodiscard]] std::uint64_t stored_bytes() const;
};

inline constexpr std::size_t kRecordAlignment = 8;

struct RecordHeader {
  std::uint64_t number;
  std::uint64_t filter_id;
  std::uint32_t fields_bytes;
  std::uint32_t data_bytes;
  std::uint64_t body_checksum;
  std::uint64_t header_checksum;

  /// Seeded with the store's ID, so that neither another folder's records nor users' text inside
  /// a record can pass for a record.
  [[nodiscard]] std::uint64_t expected_checksum(std::uint64_t store_id) const;
};

std::uint64_t body_checksum(std::string_view fields, std::string_view data);

struct SegmentHeader {
  std::uint64_t store_id = 0;
  std::uint64_t index = 0;

  friend bool operator==(const SegmentHeader&, const SegmentHeader&) = default;
};

inline constexpr std::size_t kSegmentHeaderBytes = kSealBytes + 20;
static_assert(kSegmentHeaderBytes % kRecordAlignment == 0);

std::string encode_segment_header(const SegmentHeader& header);
/// Nothing if it is damaged. Throws filter::VersionError, naming `path`.
std::optional<SegmentHeader> decode_segment_header(std::string_view bytes, std::string_view path);

}  // namespace bloomgate::storage
