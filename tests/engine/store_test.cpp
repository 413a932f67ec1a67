// When snapshots are taken, the threads that see to it, and data folders on a real disk.
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include <gmock/gmock.h>

#include "service/engine/housekeeper.h"
#include "service/engine/salvage.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using engine::SnapshotScope;
using storage::OpenMode;

TEST(Snapshots, KeepTheDiskBoundedUnderEndlessAdds) {
  SimDisk disk;
  Server server(disk);
  server.create("idle", {});
  server.create("a", {.when_full = config::WhenFull::kDegrade});
  server.snapshot_all();
  const std::uint64_t settled = disk.used_bytes();
  for (int round = 0; round < 20; ++round) {
    server.add("a", make_keys(3, std::to_string(round)));
    server.add("short-lived", {"1"});
    server.erase("short-lived");
    EXPECT_EQ(server.snapshot(SnapshotScope::kWorthwhile), 1U);
    EXPECT_EQ(disk.used_bytes(), settled);
    EXPECT_EQ(server.store().status().log_bytes, storage::kSegmentHeaderBytes);
  }
  const Files before = disk.files();
  EXPECT_EQ(server.snapshot_all(), 0U);
  EXPECT_EQ(disk.files(), before);
}

TEST(Snapshots, LeaveATrickleIntoALargeFilterToTheLog) {
  SimDisk disk;
  std::optional<Server> server(std::in_place, disk);
  const std::uint64_t bytes = server->create("large", {.capacity = 700'000}).state->filter.bytes();
  // Both before and after the filter's first snapshot.
  Model model;
  for (int round = 0; round < 4; ++round) {
    const std::string key = std::to_string(round);
    for (const char* name : {"large", "small"}) {
      server->add(name, {key});
      model[name].insert(key);
    }
    EXPECT_EQ(round == 1 ? server->snapshot_all() : server->snapshot(SnapshotScope::kWorthwhile),
              round == 1 ? 2U : 1U);
    disk.cut_power();
    server.emplace(disk);
    EXPECT_EQ(server->difference(model), "");
  }
  server->add("large", make_keys(bytes / 16 / sizeof(filter::Digest)));
  EXPECT_EQ(server->snapshot(SnapshotScope::kWorthwhile), 1U);
  server->clear("large");
  EXPECT_EQ(server->snapshot(SnapshotScope::kWorthwhile), 1U);
}

TEST(Snapshots, CountNoKeyTwiceThatCameBetweenTwoShards) {
  SimDisk disk;
  Server server(disk);
  const auto state = server.create("a", {.capacity = 500'000, .fpr = 0.01}).state;
  ASSERT_GT(state->filter.layers()[0]->shape().shards, 1U);
  Keys added;
  disk.before_call = [&](std::string_view verb, const std::string& name) {
    if (verb != "write" || !name.starts_with("filter-")) return;
    const Keys keys = make_keys(100, std::to_string(added.size()) + "-");
    server.add("a", keys);
    added.insert(added.end(), keys.begin(), keys.end());
  };
  server.snapshot_all();
  disk.cut_power();
  EXPECT_EQ(Server(disk).difference("a", {added.begin(), added.end()}), "");
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(5ms);
  }
  return true;
}

TEST(ConcurrentHousekeeper, SyncsTheLogAndItsMarkByItself) {
  SimDisk disk;
  {
    Server server(disk);
    std::atomic<bool> mark_is_synced = false;
    disk.before_call = [&](std::string_view verb, const std::string& name) {
      if (verb == "sync" && name == "synced") mark_is_synced = true;
    };
    const engine::Housekeeper housekeeper(server, 1h);
    server.add("a", {"1"});
    EXPECT_TRUE(eventually([&] { return mark_is_synced.load(); }));
  }
  disk.before_call = nullptr;
  disk.cut_power();
  EXPECT_EQ(Server(disk).difference({{"a", {"1"}}}), "");
}

TEST(ConcurrentHousekeeper, TakesSnapshotsByItself) {
  SimDisk disk;
  Server server(disk);
  server.add("a", {"1"});
  const engine::Housekeeper housekeeper(server, 10ms);
  EXPECT_TRUE(eventually([&] { return server.store().status().snapshots == 1; }));
}

TEST(ConcurrentHousekeeper, AfterSyncWaitsForASyncThatBeganAfterIt) {
  SimDisk disk;
  Server server(disk);
  std::atomic<int> begun = 0;
  std::atomic<int> allowed = 0;
  std::atomic<int> done = 0;
  disk.before_call = [&](std::string_view verb, const std::string& name) {
    if (verb != "sync" || !name.starts_with("log-")) return;
    eventually([&, turn = ++begun] { return allowed >= turn; });
  };
  engine::Housekeeper housekeeper(server, 1h);
  server.add("a", {"1"});
  EXPECT_TRUE(eventually([&] { return begun == 1; }));
  for (const char* key : {"2", "3"}) {
    server.add("a", {key});
    housekeeper.after_sync([&] { ++done; });
  }
  allowed = 1;
  EXPECT_TRUE(eventually([&] { return begun == 2; }));
  EXPECT_EQ(done, 0);
  allowed = 2;
  EXPECT_TRUE(eventually([&] { return done == 2; }));
  EXPECT_EQ(begun, 2);
}

TEST(ConcurrentHousekeeper, AcknowledgesNothingAfterAFailedSync) {
  SimDisk disk;
  std::atomic<int> halts = 0;
  std::atomic<int> done = 0;
  engine::EngineOptions options = small_options();
  options.on_halt = [&](const storage::SyncError&) { ++halts; };
  Server server(disk, options);
  server.add("a", {"1"});
  disk.inject(Fault{Fault::kFailOnce});
  {
    engine::Housekeeper housekeeper(server, 1h);
    for (int attempt = 1; attempt <= 3; ++attempt) {
      housekeeper.after_sync([&] { ++done; });
      EXPECT_TRUE(eventually([&] { return halts >= attempt; }));
    }
  }
  EXPECT_EQ(done, 0);
}

class RealFolder : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "bloomgate-XXXXXX";
    ASSERT_NE(::mkdtemp(pattern.data()), nullptr);
    path = fs::path(pattern) / "data";
  }
  void TearDown() override { fs::remove_all(path.parent_path()); }

  fs::path path;
};

TEST_F(RealFolder, IsPrivateAndHasOneUserAtATime) {
  const auto folder = storage::open_folder(path, OpenMode::kReadWrite);
  Server server(*folder);
  server.add("a", {"1"});
  server.snapshot_all();
  const auto is_private = [](const fs::path& file) {
    return (fs::status(file).permissions() & ~fs::perms::owner_all) == fs::perms::none;
  };
  EXPECT_TRUE(is_private(path));
  for (const auto& file : fs::directory_iterator(path)) EXPECT_TRUE(is_private(file)) << file;
  for (const OpenMode mode : {OpenMode::kReadWrite, OpenMode::kReadAlone}) {
    EXPECT_THAT([&] { storage::open_folder(path, mode); },
                testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("in use")));
  }
}

const fs::path kGolden = BLOOMGATE_SOURCE_DIR "/tests/engine/golden";
const storage::Time kGoldenTime{1'800'000'000'000ms};
const config::NamedSettings kGoldenSettings{.capacity = 30,
                                            .fpr = 0.001,
                                            .when_full = config::WhenFull::kReject,
                                            .max_memory = 1 << 20,
                                            .ttl = 1h};

const config::NamedSettings kGoldenUrls{.normalize = filter::Normalize::kUrl,
                                        .sort_query = true,
                                        .drop_params = "id,utm_*",
                                        .expansion = 3};

engine::EngineOptions golden_options() {
  engine::EngineOptions options = small_options();
  options.declarations = {{"declared", {.capacity = 4}}};
  options.clock = [] { return kGoldenTime; };
  options.max_receipt_bytes = 1;
  return options;
}

// Since version 2: enough filters for a pack, and enough idempotent requests for a run.
const Keys kGoldenPackedNames = make_keys(65, "packed");
const Keys kGoldenRequests = make_keys(200, "request");

class GoldenDirectory : public RealFolder, public testing::WithParamInterface<std::uint32_t> {};
INSTANTIATE_TEST_SUITE_P(, GoldenDirectory, testing::Range(1U, storage::kManifestVersion + 1));

TEST_P(GoldenDirectory, Opens) {
  fs::copy(kGolden / ("v" + std::to_string(GetParam())), path);
  const auto folder = storage::open_folder(path, OpenMode::kReadWrite);
  EXPECT_FALSE(engine::verify(*folder).found_damage);
  Server server(*folder, golden_options());
  const Keys keys = make_keys(20);
  Model model{{"renamed", {"in the snapshot", "in the log"}}, {"cleared", {"kept"}}};
  for (const char* name : {"grown", "merged", "imported"}) model[name] = {keys.begin(), keys.end()};
  for (const Variant& variant : variants()) model[variant.name] = model["grown"];
  model["urls"] = {"http://xn--bcher-kva.example/?a=1&b=2", "HTTP://a.example:80/./%7e?id=1#top"};
  model["words"] = {" Strasse"};
  model["declared"] = {};
  if (GetParam() >= 2) {
    for (const std::string& name : kGoldenPackedNames) model[name] = {name};
    model["retried"] = {kGoldenRequests.begin(), kGoldenRequests.end()};
    for (const std::string& key : kGoldenRequests) {
      EXPECT_THAT(server.add("retried", {key}, {.idempotency_key = key}), testing::ElementsAre(1));
    }
  }
  EXPECT_EQ(storage::read_manifest(*folder)->version, storage::kManifestVersion);
  EXPECT_EQ(server.difference(model), "");
  EXPECT_EQ(server.info("urls")->settings(), kGoldenUrls.applied_to(golden_options().defaults));
  EXPECT_EQ(server.info("declared")->settings().capacity, 8U);
  EXPECT_THAT(server.add("words", {"STRASSE", "strasse"}, {.idempotency_key = "in the manifest"}),
              testing::ElementsAre(1, 0));
  EXPECT_THAT(server.add("urls", {"http://a.example/~"}, {.idempotency_key = "in the log"}),
              testing::ElementsAre(1));
  EXPECT_EQ(count_ones(server.check("grown", make_keys(1000, "absent"))), 0U);
  EXPECT_EQ(server.info("grown")->filter.layers().size(), 3U);
  EXPECT_EQ(server.info("renamed")->settings(), kGoldenSettings.applied_to({}));
  EXPECT_EQ(server.info("renamed")->description.expires_at, kGoldenTime + 1h);
  EXPECT_TRUE(server.info("Renewing")->settings().renew);
  EXPECT_EQ(server.info("Window")->filter.layers()[0]->shape().expires_at, kGoldenTime + 5h);
  for (const char* name : {"Counting", "Cuckoo", "imported"}) {
    // Of these, the folder holds 2, 3, 2 and 1 copies.
    for (const std::size_t left : {4U, 3U, 1U, 0U}) {
      EXPECT_EQ(count_ones(server.remove(name, {"key0", "key2", "key9", "key19"})), left) << name;
    }
  }
}

// Run it, with --gtest_also_run_disabled_tests, when there is a new format version. The folder of
// a released version must never change.
TEST(Golden, DISABLED_WriteTheFolderOfThisFormatVersion) {
  const fs::path path = kGolden / ("v" + std::to_string(storage::kManifestVersion));
  fs::remove_all(path);
  const auto folder = storage::open_folder(path, OpenMode::kReadWrite);
  Server server(*folder, golden_options());
  server.add("grown", make_keys(6));
  server.create("old name", kGoldenSettings);
  server.add("old name", {"in the snapshot"});
  server.add("deleted", {"gone"});
  for (const Variant& variant : variants()) {
    config::NamedSettings settings = variant.settings;
    settings.capacity = variant.can_grow() ? 4 : 30;
    server.create(variant.name, settings);
    server.add(variant.name, {"key0", "key1", "key2"});
    server.add(variant.name, make_keys(10));
  }
  for (const std::string& key : kGoldenRequests) {
    server.add("retried", {key}, {.idempotency_key = key});
  }
  server.create("urls", kGoldenUrls);
  server.add("urls", {"http://Bücher.example?b=2&utm_source=x&a=1"});
  server.create("words", {.normalize = filter::Normalize::kText});
  server.add("words", {"Straße", "strasse"}, {.idempotency_key = "in the manifest"});
  server.patch("declared", {.settings = {.capacity = 8}});
  server.snapshot_all();
  for (const std::string& name : kGoldenPackedNames) server.add(name, {name});
  server.snapshot_all();
  server.add("urls", {"http://a.example/~"}, {.idempotency_key = "in the log"});
  server.add("grown", make_keys(20));
  server.patch("old name", {.name = "renamed"});
  server.add("renamed", {"in the log"});
  server.erase("deleted");
  server.add("cleared", {"gone"});
  server.clear("cleared");
  server.add("cleared", {"kept"});
  for (const Variant& variant : variants()) {
    server.add(variant.name, make_keys(20));
    if (variant.can_remove()) server.remove(variant.name, {"key0", "key1"});
  }
  server.import_file("imported", server.export_file("Cuckoo"));
  server.create("merged", {.like = "grown"});
  server.merge("merged", "grown");
  server.store().sync();
  folder->remove("lock");
}

}  // namespace
}  // namespace bloomgate::test
