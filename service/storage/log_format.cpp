#include "service/storage/log_format.h"

#include <cstddef>

#include "filter/bytes.h"
#include "filter/digest.h"

namespace bloomgate::storage {
namespace {

constexpr std::string_view kMagic = "BGLOGSEG";

}  // namespace

std::uint64_t Record::stored_bytes() const {
  return sizeof(RecordHeader) + fields.size() + data.size();
}

std::uint64_t RecordHeader::expected_checksum(std::uint64_t store_id) const {
  return filter::checksum(
      filter::bytes_of(*this).substr(0, offsetof(RecordHeader, header_checksum)), store_id);
}

std::uint64_t body_checksum(std::string_view fields, std::string_view data) {
  return filter::checksum(fields, filter::checksum(data));
}

std::string encode_segment_header(const SegmentHeader& header) {
  std::string body(filter::bytes_of(header));
  body.resize(kSegmentHeaderBytes - kSealBytes);
  return seal(kMagic, body);
}

std::optional<SegmentHeader> decode_segment_header(std::string_view bytes, std::string_view path) {
  const auto body = unseal(kMagic, bytes, path);
  if (!body) return std::nullopt;
  return filter::ByteReader(*body).get<SegmentHeader>();
}

}  // namespace bloomgate::storage
