// Files that pass their checksums but hold values from a newer release.
#include <gmock/gmock.h>

#include "service/engine/salvage.h"
#include "service/storage/file_names.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using filter::ByteReader;
using filter::bytes_of;
using testing::HasSubstr;

struct UnknownValue {
  std::size_t offset;
  std::uint8_t byte;
  std::string message;
};

const std::string kName = "the filter's name";

// The enumerators and flags of a description (docs/formats/snapshot.md), and the kind of the layer
// that follows it in a log record.
std::vector<UnknownValue> list_unknown_values(std::string_view bytes, bool is_log_record) {
  const std::size_t name_end = bytes.find(kName) + kName.size();
  std::vector<UnknownValue> values = {{name_end + 16, 100, "when_full=100"},
                                      {name_end + 33, 101, "kind=101"},
                                      {name_end + 42, 128, "switches=128"},
                                      {name_end + 43, 102, "normalize=102"},
                                      {name_end + 44, 2, "sort_query=2"}};
  if (is_log_record) values.push_back({name_end + 73, 103, "kind=103"});
  return values;
}

std::string patch_image(std::string image, const UnknownValue& value) {
  image.at(value.offset) = static_cast<char>(value.byte);
  const std::size_t size = 16 + ByteReader(std::string_view(image).substr(12)).get_count();
  return image.replace(size, 8, bytes_of(filter::checksum(image.substr(0, size))));
}

// `value` must lie in the segment's first record.
std::string patch_segment(std::string segment, const UnknownValue& value) {
  segment.at(value.offset) = static_cast<char>(value.byte);
  ByteReader in(segment);
  const auto store_id =
      storage::decode_segment_header(in.take(storage::kSegmentHeaderBytes), "").value().store_id;
  auto header = in.get<storage::RecordHeader>();
  const std::string_view fields = in.take(header.fields_bytes);
  header.body_checksum = storage::body_checksum(fields, in.take(header.data_bytes));
  header.header_checksum = header.expected_checksum(store_id);
  return segment.replace(storage::kSegmentHeaderBytes, sizeof header, bytes_of(header));
}

std::string format_error(const std::string& subject, const UnknownValue& value) {
  return subject + " has an unknown value " + value.message + "; it needs a newer bloomgate";
}

class NewerData : public Filters {
 protected:
  NewerData() { server->add(kName, {"1"}); }

  void expect_version_error(const std::string& file, const std::string& bytes,
                            const std::string& message) {
    Files files = disk.files();
    files.at(file) = bytes;
    SimDisk newer(files);
    const auto throws_version_error =
        testing::ThrowsMessage<filter::VersionError>(HasSubstr(message));
    EXPECT_THAT([&] { const Server starting(newer); }, throws_version_error);
    EXPECT_THAT([&] { engine::verify(newer); }, throws_version_error);
    EXPECT_THAT([&] { engine::salvage(newer); }, throws_version_error);
    EXPECT_EQ(newer.files(), files);
  }

  static std::vector<UnknownValue> list_image_values(std::string_view image) {
    std::vector<UnknownValue> values = list_unknown_values(image, false);
    constexpr std::size_t kKindOffset = 16 + sizeof(filter::Secret) + sizeof(double);
    values.push_back({kKindOffset, 104, "kind=104"});
    return values;
  }

  void expect_version_errors_from_image(const std::string& file) {
    const std::string image = disk.files().at(file);
    for (const UnknownValue& value : list_image_values(image)) {
      expect_version_error(file, patch_image(image, value), format_error(file, value));
    }
  }
};

TEST_F(NewerData, InASnapshotStopsStartAndSalvage) {
  server->snapshot_all();
  expect_version_errors_from_image(storage::snapshot_name({1, 1}));
}

TEST_F(NewerData, InAnAttachmentStopsStartAndSalvage) {
  server->import_file("copy", server->export_file(kName));
  ASSERT_EQ(count_attachments(disk.files()), 1U);
  for (const std::string& file : disk.list()) {
    if (storage::parse_attachment_name(file)) expect_version_errors_from_image(file);
  }
}

TEST_F(NewerData, InALogRecordStopsStartAndSalvage) {
  const std::string file = storage::segment_name(1);
  const std::string segment = disk.files().at(file);
  for (const UnknownValue& value : list_unknown_values(segment, true)) {
    expect_version_error(file, patch_segment(segment, value), format_error("the filter", value));
  }
  // The parts are a u32, whose low byte is 11 here: secret, description and new layers.
  constexpr std::size_t kPartsOffset = storage::kSegmentHeaderBytes + sizeof(storage::RecordHeader);
  for (const UnknownValue& value :
       {UnknownValue{kPartsOffset + 1, 16, "parts=4107"}, {kPartsOffset + 1, 6, "edit=3"}}) {
    expect_version_error(file, patch_segment(segment, value), format_error("a log record", value));
  }
}

TEST_F(NewerData, InAnImportIsRejected) {
  const std::string image = server->export_file(kName);
  for (const UnknownValue& value : list_image_values(image)) {
    const engine::Error error =
        refusal_of([&] { server->import_file("copy", patch_image(image, value)); }).value();
    EXPECT_EQ(error.code(), engine::Code::kInvalid);
    EXPECT_EQ(error.what(), format_error("the body", value));
  }
}

}  // namespace
}  // namespace bloomgate::test
