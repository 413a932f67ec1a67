// Salvage of every kind of filter, and files that are intact but not for this folder or build.
#include "service/engine/salvage.h"

#include <gmock/gmock.h>

#include "service/storage/file_names.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

class SalvageOfKinds : public testing::TestWithParam<Variant> {
 protected:
  // Salvage goes by the real clock, so the keys come a little before that.
  void start(std::uint64_t capacity) {
    options = GetParam().options(capacity, kExact);
    options.clock = [this] { return now; };
    server.emplace(disk, options);
    server->create("a", {});
  }

  void expect_salvaged(Files files, const std::string& file, std::size_t offset, const Keys& kept) {
    files.at(file).at(offset) ^= 1;
    SimDisk damaged(files);
    ASSERT_THAT(engine::salvage(damaged).lines, Contains(HasSubstr("may have been lost")));
    const engine::Report report = engine::verify(damaged);
    ASSERT_FALSE(report.found_damage) << report.lines[0];
    Server salvaged(damaged, options);
    EXPECT_EQ(count_ones(salvaged.check("a", kept)), kept.size());
    EXPECT_FALSE(salvaged.info("a")->filter.is_overfilled() && GetParam().name == "Cuckoo");
  }

  storage::Time now = filter::system_time() - kWindow;
  engine::EngineOptions options;
  SimDisk disk;
  std::optional<Server> server;
  const std::string log = storage::segment_name(1);
};

TEST_P(SalvageOfKinds, CostsOnlyTheKeysOfTheLostRecord) {
  start(GetParam().can_grow() ? 4 : 2000);
  std::vector<Keys> batches;
  std::vector<std::size_t> starts;
  for (const std::size_t count : {3U, 100U, 1U, 5U, 700U, 2U, 300U, 40U, 600U, 1U}) {
    starts.push_back(disk.files()[log].size());
    server->add("a", batches.emplace_back(make_keys(count, std::to_string(starts.size()) + "-")));
    now += kWindow / 10;
  }
  server->store().sync();
  for (std::size_t lost = 0; lost < batches.size(); ++lost) {
    SCOPED_TRACE(lost);
    Keys kept;
    for (const Keys& batch : batches) {
      if (&batch != &batches[lost]) kept.insert(kept.end(), batch.begin(), batch.end());
    }
    expect_salvaged(disk.files(), log, starts[lost], kept);
  }
}

// Removes after a loss are not replayed, so the adds find less room than they did.
TEST_P(SalvageOfKinds, KeepsTheKeysOfLongChurnAfterALoss) {
  start(100);
  const std::size_t lost = disk.files()[log].size();
  Keys keys;
  for (int i = 0; i < 40; ++i) {
    if (GetParam().can_remove() && i > 0) server->remove("a", keys);
    keys = make_keys(90, std::to_string(i) + "-");
    server->add("a", keys);
  }
  server->store().sync();
  expect_salvaged(disk.files(), log, lost, keys);
}

TEST_P(SalvageOfKinds, KeepsAShardWhoseSumIsDamagedAndTheLogAfterIt) {
  start(100);
  server->add("a", make_keys(20));
  server->snapshot_all();
  server->add("a", make_keys(90));
  server->store().sync();
  const std::size_t extra = GetParam().name == "Counting" ? 16 : 0;
  expect_salvaged(disk.files(), "filter-1-1", disk.files()["filter-1-1"].size() - extra - 1,
                  make_keys(90));
}

INSTANTIATE_TEST_SUITE_P(, SalvageOfKinds, testing::ValuesIn(variants()), variant_name);

TEST_F(Filters, SurviveTheManifestOfAnotherFolder) {
  server->add("a", {"1"});
  server->snapshot_all();
  server->add("b", {"2"});
  SimDisk other;
  const Server other_server(other);
  Files files = disk.files();
  files["manifest"] = other.files()["manifest"];

  SimDisk mixed(files);
  EXPECT_THAT([&] { const Server refusing(mixed); },
              testing::ThrowsMessage<engine::ManifestDamage>(HasSubstr("another folder's")));
  EXPECT_EQ(mixed.files(), files);
  EXPECT_TRUE(engine::salvage(mixed).found_damage);
  EXPECT_EQ(Server(mixed).difference({{"a", {"1"}}, {"b", {"2"}}}), "");
}

TEST_F(Filters, InANewerFormatAreRefusedByTheNameOfTheirFile) {
  server->add("a", {"1"});
  server->snapshot_all();
  Files files = disk.files();
  std::string& bytes = files.at("filter-1-1");
  const std::size_t summed =
      16 + filter::ByteReader(std::string_view(bytes).substr(12)).get_count();
  bytes[8] = 2;
  bytes.replace(summed, 8, filter::bytes_of(filter::checksum(bytes.substr(0, summed))));

  SimDisk newer(files);
  const auto is_refused =
      testing::ThrowsMessage<filter::VersionError>(HasSubstr("filter-1-1 has format version 2"));
  EXPECT_THAT([&] { const Server refusing(newer); }, is_refused);
  EXPECT_THAT([&] { engine::salvage(newer); }, is_refused);
  EXPECT_EQ(newer.files(), files);
  EXPECT_THAT([&] { server->import_file("b", bytes); },
              testing::ThrowsMessage<engine::Error>(HasSubstr("the body has format version 2")));
}

}  // namespace
}  // namespace bloomgate::test
