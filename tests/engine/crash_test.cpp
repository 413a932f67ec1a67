// Crashes, failing calls and full disks. None of them is damage: the server starts by itself.
#include <gmock/gmock.h>

#include "service/storage/file_names.h"
#include "tests/engine/workload.h"

namespace bloomgate::test {
namespace {

using engine::Code;
using testing::HasSubstr;

// With the fault gone, the server must start, work, and survive a power cut.
void expect_full_recovery(SimDisk& disk, Workload& workload) {
  disk.inject({});
  disk.capacity = UINT64_MAX;
  EXPECT_TRUE(workload.live(2));
  disk.cut_power();
  EXPECT_TRUE(workload.live(0));
}

// There is one for each variant, and a last one that merges Bloom filters.
constexpr std::size_t kWorkloads = 6;

Workload make_workload(std::size_t index, SimDisk& disk, std::uint64_t seed, Fsync fsync) {
  const bool merges = index == variants().size();
  const Variant& variant = variants().at(merges ? 0 : index);
  const std::uint64_t capacity = variant.can_grow() && !merges ? 4 : 100;
  return {disk, seed, fsync, variant.options(capacity, kExact), merges};
}

class EveryCall : public testing::TestWithParam<std::tuple<Fault::Kind, Fsync, std::size_t>> {};

// The calls include those of the first start, and of recovery from a kill and from a power cut.
TEST_P(EveryCall, MayBeTheOneThatFails) {
  const auto [kind, fsync, variant] = GetParam();
  for (std::uint64_t round = 0; round < rounds(variant == 0 ? 2 : 1); ++round) {
    const std::uint64_t seed = round * 100 + variant;
    bool has_struck = true;
    for (std::uint64_t call = 0; has_struck && !HasFailure(); ++call) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", call " << call);
      SimDisk disk({}, seed * 1000 + call);
      Workload workload = make_workload(variant, disk, seed, fsync);
      disk.inject(Fault{kind, call});
      workload.live(12);
      workload.live(6);
      disk.cut_power();
      workload.live(3);
      has_struck = disk.fault_has_struck();
      expect_full_recovery(disk, workload);
    }
  }
}

std::string name_of(const testing::TestParamInfo<EveryCall::ParamType>& info) {
  const auto [kind, fsync, variant] = info.param;
  return std::string(std::array{"FailOnce", "FailForGood", "Kill", "PowerCut"}.at(kind)) +
         (fsync == Fsync::kAlways ? "Always" : "Everysec") +
         (variant < variants().size() ? variants()[variant].name : "Merge");
}

INSTANTIATE_TEST_SUITE_P(Faults, EveryCall,
                         testing::Combine(testing::Values(Fault::kFailOnce, Fault::kFailForGood,
                                                          Fault::kKill, Fault::kPowerCut),
                                          testing::Values(Fsync::kAlways, Fsync::kNowAndThen),
                                          testing::Range<std::size_t>(0, kWorkloads)),
                         name_of);

class Workloads : public testing::TestWithParam<std::size_t> {};
INSTANTIATE_TEST_SUITE_P(, Workloads, testing::Range<std::size_t>(0, kWorkloads));

TEST_P(Workloads, SurviveOneFaultAfterAnother) {
  for (std::uint64_t seed = 0; seed < rounds(1) * scaled(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    SimDisk disk({}, seed);
    Workload workload =
        make_workload(GetParam(), disk, seed, seed % 4 == 0 ? Fsync::kAlways : Fsync::kNowAndThen);
    for (int life = 0; life < 30 && !HasFailure(); ++life) {
      disk.inject(Fault{static_cast<Fault::Kind>(random() % 4), random() % 90});
      workload.live(15);
      if (random() % 3 == 0) disk.cut_power();
    }
    expect_full_recovery(disk, workload);
  }
}

TEST(Crashes, ALogCutAtAnyByteOfItsUnsyncedTailKeepsTheWholeRecords) {
  const std::string log = storage::segment_name(1);
  SimDisk disk;
  Server server(disk);
  std::map<std::size_t, Model> by_size;
  const auto note = [&](const Model& model) { by_size[disk.files()[log].size()] = model; };
  server.add("a", {"1"});
  server.store().sync();
  note({{"a", {"1"}}});
  server.add("a", {"2", "3", "4", "5"});
  note({{"a", {"1", "2", "3", "4", "5"}}});
  server.clear("a");
  note({{"a", {}}});
  server.add("b", {"6"});
  note({{"a", {}}, {"b", {"6"}}});
  server.erase("a");
  note({{"b", {"6"}}});

  for (std::size_t size = by_size.begin()->first; size <= by_size.rbegin()->first; ++size) {
    Files files = disk.files();
    files[log].resize(size);
    SimDisk cut(files);
    Model model = std::prev(by_size.upper_bound(size))->second;
    const std::string name = model.begin()->first;
    Server(cut).add(name, {"after"});
    model[name].insert("after");
    ASSERT_EQ(Server(cut).difference(model), "") << "cut at " << size;
  }
}

TEST(FailedWrites, TheRemainsOfTwoDoNotAddUpToARecord) {
  for (std::size_t written = 0; written < 64; ++written) {
    SimDisk disk;
    Server server(disk);
    server.add("a", {"1"});
    disk.inject(Fault{.kind = Fault::kFailOnce, .written = 100});
    ASSERT_EQ(code_of([&] { server.create("b", {}); }), Code::kStorageFailed);
    disk.before_call = [&](std::string_view verb, const std::string& /*name*/) {
      if (verb == "write") disk.inject(Fault{.kind = Fault::kFailOnce, .written = written});
    };
    ASSERT_EQ(code_of([&] { server.erase("a"); }), Code::kStorageFailed);
    SimDisk copy(disk.files());
    ASSERT_EQ(Server(copy).difference({{"a", {"1"}}}), "") << written << " bytes written";
  }
}

TEST(FailedSyncs, AnyOneHaltsTheStoreAndIsNotTrustedAfterARestart) {
  for (int failing = 0;; ++failing) {
    SCOPED_TRACE(testing::Message() << "sync " << failing);
    SimDisk disk;
    int halts = 0;
    engine::EngineOptions options = small_options();
    options.on_halt = [&](const storage::SyncError&) { ++halts; };
    std::optional<Server> server(std::in_place, disk, options);
    disk.before_call = [&, seen = 0](std::string_view verb, const std::string& /*name*/) mutable {
      if (verb == "sync" && seen++ == failing) disk.inject(Fault{Fault::kFailOnce});
    };
    const auto refusal = refusal_of([&] {
      server->add("a", {"1"});
      server->store().sync();
      server->store().sync_mark();
      server->add("a", {"2"});
      server->snapshot_all();
    });
    ASSERT_EQ(refusal.has_value(), disk.fault_has_struck());
    if (!refusal) break;
    EXPECT_EQ(halts, 1);
    EXPECT_THROW(server->add("a", {"3"}), storage::SyncError);
    EXPECT_THROW(server->erase("a"), storage::SyncError);
    EXPECT_THROW(server->store().sync(), storage::SyncError);
    EXPECT_THROW(server->snapshot_all(), storage::SyncError);

    // The page cache still shows what the failed sync dropped.
    server.emplace(disk);
    server->add("a", {"1", "2"});
    server->store().sync();
    server->store().sync_mark();
    disk.cut_power();
    EXPECT_EQ(Server(disk).difference({{"a", {"1", "2"}}}), "");
  }
}

TEST_P(Workloads, LoseNothingOnAFullDiskOfAnySize) {
  for (std::uint64_t seed = 0; seed < rounds(1) * scaled(150) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    SimDisk disk({}, seed);
    Workload workload = make_workload(GetParam(), disk, seed, Fsync::kNowAndThen);
    ASSERT_TRUE(workload.live(5));
    disk.capacity = disk.used_bytes() + seed * 17 % 2500;
    EXPECT_TRUE(workload.live(30));
    EXPECT_TRUE(workload.live(5));
    expect_full_recovery(disk, workload);
  }
}

TEST(FullDisk, RefusesAddsServesChecksAndResumes) {
  SimDisk disk;
  Server server(disk);
  server.add("a", {"1"});
  disk.capacity = disk.used_bytes() + 10;
  EXPECT_EQ(code_of([&] { server.add("a", {"1", "2"}); }), Code::kDiskFull);
  EXPECT_EQ(code_of([&] { server.add("b", {"2"}); }), Code::kDiskFull);
  EXPECT_EQ(server.difference({{"a", {"1"}}}), "");
  server.store().probe();
  EXPECT_THAT(server.store().status().trouble, HasSubstr("No space"));

  disk.capacity = UINT64_MAX;
  server.store().probe();
  EXPECT_EQ(server.store().status().trouble, "");
  EXPECT_THAT(server.add("a", {"1", "2"}), testing::ElementsAre(0, 1));
}

TEST(FullDisk, ASnapshotThatCannotFitLeavesTheRoomToTheLog) {
  SimDisk disk;
  Server server(disk);
  server.create("a", {.capacity = 10'000});
  disk.capacity = disk.used_bytes() + 1000;
  EXPECT_EQ(code_of([&] { server.snapshot_all(); }), Code::kDiskFull);
  EXPECT_TRUE(server.store().status().last_round_failed);
  server.add("a", make_keys(40));

  disk.capacity = UINT64_MAX;
  EXPECT_EQ(server.snapshot_all(), 1U);
  EXPECT_EQ(server.store().status().trouble, "");
}

}  // namespace
}  // namespace bloomgate::test
