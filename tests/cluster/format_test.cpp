// The bytes here follow docs/formats/cluster.md. Streams that hold them exist, so they may not
// change.
#include <array>
#include <random>

#include <gtest/gtest.h>

#include "service/cluster/message.h"
#include "service/cluster/partition_call.h"
#include "service/cluster/proposal.h"
#include "service/cluster/witnesses.h"

namespace bloomgate::cluster {
namespace {

std::string little_endian(std::uint64_t value, std::size_t bytes) {
  std::string out;
  for (; out.size() < bytes; value >>= 8) out += static_cast<char>(value & 0xff);
  return out;
}
std::string u8(std::uint64_t value) { return little_endian(value, 1); }
std::string u32(std::uint64_t value) { return little_endian(value, 4); }
std::string u64(std::uint64_t value) { return little_endian(value, 8); }
std::string text(const std::string& bytes) { return u32(bytes.size()) + bytes; }
std::string summed(const std::string& bytes) { return bytes + u64(filter::checksum(bytes)); }

std::string message_bytes(std::uint32_t version = 1) {
  return summed(u32(version) + u32(2) + u64(7) + u64(8) + u64(9) + text("body"));
}

// Removes one key from the filter "f".
std::string edit_bytes() {
  return u32(16) + u32(16) + u32(1024) + u32(1) + u32(0) + u32(1) + u64(3) + u64(4) + text("f") +
         u64(5) + u8(0) + u64(6) + u64(7000) + u8(1);
}

TEST(ClusterFormat, AMessageHasTheDocumentedBytes) {
  EXPECT_EQ((Message{MessageType::kProposal, 7, 8, 9, "body"}.encode()), message_bytes());
  const std::string bytes = message_bytes();
  const Message message = Message::decode(bytes);
  EXPECT_EQ(message.encode(), bytes);
  EXPECT_EQ(u64(message.id), bytes.substr(bytes.size() - 8));
}

TEST(ClusterFormat, ADamagedOrNewerMessageIsRefused) {
  const std::string bytes = message_bytes();
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1;
    EXPECT_THROW(Message::decode(damaged), filter::FormatError) << at;
    EXPECT_THROW(Message::decode(bytes.substr(0, at)), filter::FormatError) << at;
  }
  EXPECT_THROW(Message::decode(message_bytes(2)), filter::VersionError);
}

TEST(ClusterFormat, AnEditHasTheDocumentedBytes) {
  const std::string bytes = edit_bytes();
  const Proposal proposal = Proposal::decode(bytes);
  EXPECT_EQ(proposal.name, "f");
  EXPECT_EQ(proposal.filter_id, 5U);
  EXPECT_EQ(proposal.shape, std::nullopt);
  EXPECT_EQ(proposal.based_on, 6U);
  EXPECT_EQ(proposal.now.time_since_epoch().count(), 7000);
  EXPECT_EQ(proposal.renew, std::optional(false));
  EXPECT_EQ(proposal.change.edit, filter::Edit::kRemove);
  ASSERT_EQ(proposal.change.digests.size(), 1U);
  EXPECT_EQ(proposal.change.digests[0], (filter::Digest{3, 4}));
  EXPECT_EQ(proposal.encode(), bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(Proposal::decode(std::string_view(bytes).substr(0, size)), filter::FormatError);
  }
}

TEST(ClusterFormat, ADeletionAndAnEnvelopeHaveTheDocumentedBytes) {
  const Proposal deletion{
      .name = "f", .filter_id = 5, .shape = 6, .change = {.deletes_filter = true}};
  EXPECT_EQ(deletion.encode(), u32(8) + u32(0) + u32(16) + u32(0) + text("f") + u64(5) + u8(1) +
                                   u64(6) + u64(0) + u8(0));
  EXPECT_EQ((Envelope{"p", {1, 2, 3, 4}, {5, 6, 7, 8}}.encode()),
            u64(1) + u64(2) + u64(3) + u64(4) + u64(5) + u64(6) + u64(7) + u64(8) + text("p"));
}

TEST(ClusterFormat, ARecordEndsInItsPosition) {
  std::string fields;
  storage::Change{.position = storage::Position{1, 2, 3, 4, 5, 6}}.encode(fields);
  EXPECT_EQ(fields, u32(2048) + u32(0) + u64(1) + u64(2) + u64(3) + u64(4) + u64(5) + u64(6));
}

// For the key "apple" of docs/formats/positions.md, worked out from the formula.
TEST(ClusterFormat, AKeyStaysInItsPartition) {
  const filter::Digest apple{0x8e2cbccb972cfc8f, 0x7c4734ffcc26261d};
  EXPECT_EQ(partition_of(apple, 7), 0U);
  EXPECT_EQ(partition_of(apple, 256), 32U);
}

TEST(Partitions, NoPartIsFullBeforeItsFilter) {
  std::mt19937_64 random(1);
  for (const std::uint32_t partitions : {1U, 3U, 256U}) {
    for (const std::uint64_t capacity : {1U, 100U, 100'000U}) {
      std::vector<std::uint64_t> keys(partitions);
      for (std::uint64_t key = 0; key < capacity; ++key)
        ++keys[partition_of({random(), random()}, partitions)];
      EXPECT_LE(std::ranges::max(keys),
                part_settings({.capacity = capacity, .partitions = partitions}).capacity);
    }
  }
}

TEST(Witnesses, DoubtOnlyWhatWasFetchedAndNotConfirmed) {
  const auto takes_a_contradiction = [](bool is_fetched, Testimony earlier) {
    Witnesses witnesses;
    EXPECT_TRUE(witnesses.admit({.sequence = 1, .history = 11}, is_fetched, {}));
    EXPECT_TRUE(witnesses.admit({.sequence = 2, .history = 22}, false, earlier));
    return witnesses.admit({.sequence = 3, .history = 33}, false, {2, 99});
  };
  EXPECT_FALSE(takes_a_contradiction(true, {}));
  EXPECT_TRUE(takes_a_contradiction(true, {1, 11}));
  EXPECT_TRUE(takes_a_contradiction(false, {}));
}

}  // namespace
}  // namespace bloomgate::cluster
