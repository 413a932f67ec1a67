// Messages that pass their checksums but hold values from a newer release.
#include <gmock/gmock.h>

#include "service/cluster/message.h"
#include "service/cluster/proposal.h"

namespace bloomgate::cluster {
namespace {

auto throws_version_error(const std::string& value) {
  return testing::ThrowsMessage<filter::VersionError>(
      testing::EndsWith(value + "; it needs a newer bloomgate"));
}

TEST(NewerMessage, WithAnUnknownTypeGivesAVersionError) {
  const std::string bytes = Message{.type = MessageType{100}}.encode();
  EXPECT_THAT([&] { Message::decode(bytes); }, throws_version_error("type=100"));
}

TEST(NewerMessage, WithAnUnknownKindGivesAVersionError) {
  const storage::Description description{"f", {.kind = filter::Kind{100}}};
  const std::string bytes = Proposal{.name = "f", .change = {.description = description}}.encode();
  EXPECT_THAT([&] { Proposal::decode(bytes); }, throws_version_error("kind=100"));
}

TEST(NewerMessage, WithAnUnknownTagGivesAVersionError) {
  std::string bytes = Proposal{.name = "f"}.encode();
  bytes.back() = 3;
  EXPECT_THAT([&] { Proposal::decode(bytes); }, throws_version_error("renew=3"));
  bytes[bytes.size() - 18] = 2;
  EXPECT_THAT([&] { Proposal::decode(bytes); }, throws_version_error("has_shape=2"));
}

}  // namespace
}  // namespace bloomgate::cluster
