// The snapshots of many small filters share files.
#include <random>

#include <gmock/gmock.h>

#include "service/engine/salvage.h"
#include "service/storage/file_names.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using engine::Code;

class SnapshotPacks : public Filters {
 protected:
  // One more filter than gets a file each, of every kind in turn.
  SnapshotPacks() {
    for (std::size_t index = 0; index < 65; ++index) {
      config::NamedSettings settings = variants()[index % variants().size()].settings;
      settings.capacity = 50;
      server->create(get_name(index), settings);
      add(index, "first");
    }
  }

  static std::string get_name(std::size_t index) { return "f" + std::to_string(index); }
  void add(std::size_t index, const std::string& key) {
    server->add(get_name(index), {key});
    model[get_name(index)].insert(key);
  }
  Keys list_files(std::string_view prefix) {
    Keys names = disk.list();
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
    return names;
  }

  Model model;
};

TEST_F(SnapshotPacks, TakeTheSmallFiltersAndLeaveALargeOneItsOwnFile) {
  server->create("large", {.capacity = 100'000});
  model["large"] = {};
  EXPECT_EQ(server->snapshot_all(), 66U);
  EXPECT_THAT(list_files("filter-"), testing::ElementsAre("filter-66-1", "filter-pack-1"));
  disk.cut_power();
  restart();
  EXPECT_EQ(server->difference(model), "");
}

TEST_F(SnapshotPacks, DoNotAccumulateSupersededSnapshots) {
  for (std::size_t index = 65; index < 125; ++index) {
    server->create(get_name(index), {.capacity = 15'000});
    model[get_name(index)] = {};
  }
  server->snapshot_all();
  const std::uint64_t initial_bytes = disk.used_bytes();
  std::mt19937_64 random(1);
  for (int round = 0; round < 25; ++round) {
    for (int count = 0; count < 4; ++count) add(random() % 125, std::to_string(round));
    EXPECT_LE(server->snapshot_all(), 4U);
    EXPECT_LT(disk.used_bytes(), initial_bytes * 4 / 3 + 20'000);
    EXPECT_LE(list_files("filter-").size(), 8U);
    if (round % 10 == 0) restart();
  }
  restart();
  EXPECT_EQ(server->difference(model), "");
  for (const auto& [name, keys] : model) server->erase(name);
  server->snapshot_all();
  EXPECT_THAT(list_files("filter-"), testing::IsEmpty());
}

TEST_F(SnapshotPacks, LoseNothingWhicheverCallFails) {
  server->snapshot_all();
  for (std::size_t index = 0; index < 10; ++index) add(index, "second");
  const Files files = disk.files();
  for (const Fault::Kind kind : {Fault::kFailOnce, Fault::kKill, Fault::kPowerCut}) {
    bool has_struck = true;
    for (std::uint64_t call = 0; has_struck && !HasFailure(); ++call) {
      SCOPED_TRACE(testing::Message() << "fault " << int{kind} << ", call " << call);
      SimDisk failing(files, call);
      server.emplace(failing, options);
      failing.inject(Fault{kind, call});
      try {
        code_of([&] { server->snapshot_all(); });
      } catch (const Crash&) {  // NOLINT(bugprone-empty-catch)
      }
      has_struck = failing.fault_has_struck();
      failing.inject({});
      server.emplace(failing, options);
      EXPECT_EQ(server->difference(model), "");
      server.reset();
    }
  }
}

TEST_F(SnapshotPacks, ConfineAFlippedByteToOneFilter) {
  server->snapshot_all();
  Files files = disk.files();
  files["filter-pack-1"].back() ^= 1;
  SimDisk corrupt(files);
  server.emplace(corrupt, options);
  EXPECT_EQ(code_of([&] { server->check("f9", {"first"}); }), Code::kDamaged);
  // The pack is rewritten without the corrupt snapshot, which has to stay for salvage.
  add(0, "second");
  server->snapshot_all();
  server.emplace(corrupt, options);
  EXPECT_EQ(code_of([&] { server->check("f9", {"first"}); }), Code::kDamaged);
  for (const auto& [name, keys] : model) {
    if (name == "f9") continue;
    EXPECT_EQ(server->difference(name, keys), "");
  }
  server.reset();
  EXPECT_TRUE(engine::salvage(corrupt).found_damage);
  EXPECT_TRUE(corrupt.open("filter-pack-1.damaged"));
  EXPECT_EQ(Server(corrupt, options).difference(model), "");
}

TEST_F(SnapshotPacks, AreSalvagedWithoutAManifest) {
  server->snapshot_all();
  const std::string old_pack = disk.files()["filter-pack-1"];
  add(3, "second");
  server->snapshot_all();
  add(4, "third");
  Files files = disk.files();
  files.erase("manifest");
  files["filter-pack-1"] = old_pack;
  SimDisk corrupt(files);
  engine::salvage(corrupt);
  EXPECT_EQ(Server(corrupt, options).difference(model), "");
}

// Together, the snapshots of one manifest can exceed the memory that the server ever had.
TEST_F(SnapshotPacks, AreNotReadForAFilterThatTheWalDeletes) {
  server->create("large", {.capacity = 100'000});
  server->snapshot_all();
  server->erase("large");
  int read_count = 0;
  disk.before_call = [&](std::string_view verb, const std::string& name) {
    if (verb == "read" && name == "filter-66-1") ++read_count;
  };
  engine::Budget budget(UINT64_MAX);
  engine::recover_from(*storage::read_manifest(disk), disk, engine::RecoveryMode::kStrict, budget);
  EXPECT_EQ(read_count, 0);
}

}  // namespace
}  // namespace bloomgate::test
