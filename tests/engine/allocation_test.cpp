// Fails each allocation of each operation in turn: the operation must change nothing.
#include <fmt/format.h>

#include "tests/engine/allocation_fault.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using filter::Edit;

// Each edit of keys is tested with each of these. The empty one stands for none.
constexpr auto kIdempotencyKeys = std::to_array<std::string_view>({"", "request"});

// Too long for the inline buffer of a std::string, so that each copy allocates.
const std::string kTarget = "target with a long name";
const std::string kSibling = "sibling with a long name";
const std::string kUnusedName = "unused and long name";

constexpr std::size_t kCapacity = 40;
constexpr std::size_t kStoredCount = 8;

// Keys from index `first` on, each `copy_count` times.
Keys make_key_range(std::size_t first, std::size_t count, std::size_t copy_count = 1) {
  Keys keys(count * copy_count);
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = "key" + std::to_string(first + i % count);
  return keys;
}

// All that a failed operation must leave as it was.
std::string describe_state(Server& server) {
  std::string text = fmt::format("{} bytes, {} IDs", server.memory().used(),
                                 server.list_by_id(0, SIZE_MAX).size());
  for (const std::string& name : {kTarget, kSibling, kUnusedName}) {
    engine::KeyBatch batch;
    if (!server.open(name, batch)) continue;
    const filter::Filter& filter = batch.state().filter;
    text += fmt::format("\n{}: {} layers, {} items, {} duplicates, counts ", name,
                        filter.layers().size(), filter.items(), filter.further_copies());
    for (const std::string& key : make_keys(2 * kCapacity)) batch.push(key);
    for (const filter::Digest& digest : batch.digests()) {
      text += std::to_string(filter.copies_of(digest));
    }
  }
  for (const engine::FilterPtr& filter : server.list()) text += "\n" + filter->pin()->name();
  return text;
}

class AllocationFaults : public testing::TestWithParam<Variant> {
 protected:
  using Operation = std::function<void(Server&)>;

  void SetUp() override {
    if (!kCanFailAllocations) GTEST_SKIP() << "the sanitizer has its own operator new";
    options = GetParam().options(kCapacity, 1e-9);
    options.clock = [this] { return now; };
    UncountedDisk disk;
    Server server(disk, options);
    server.add(kTarget, make_key_range(0, kStoredCount, 2));
    server.snapshot_all();
    server.create(kSibling, {.like = kTarget});
    server.add(kSibling, make_key_range(kStoredCount, 2, 2));
    if (GetParam().can_remove()) server.remove(kSibling, make_key_range(kStoredCount, 1));
    exported_file = server.export_file(kSibling);
    files = disk.get_files();
  }

  std::string describe_after_restart(const UncountedDisk& disk) {
    SimDisk copy(disk.get_files());
    Server server(copy, options);
    return describe_state(server);
  }

  // The clock advances by `delay` between the start and the operation.
  void test_operation(const Operation& operation, std::chrono::milliseconds delay = {}) {
    for (std::uint64_t index = 0;; ++index) {
      SCOPED_TRACE(fmt::format("allocation {} fails", index));
      UncountedDisk disk(files);
      Server server(disk, options);
      const std::string before = describe_state(server);
      now += delay;
      const AllocationReport report = run_with_allocation_fault(index, [&] { operation(server); });
      now -= delay;
      const std::string after = describe_state(server);
      ASSERT_TRUE(report.count_after_wal_write == 0 || logs_correction);
      ASSERT_EQ(after == before, report.has_thrown) << before << "\nbecame\n" << after;
      ASSERT_EQ(describe_after_restart(disk), after);
      if (report.allocation_count <= index) return;
      if (!report.has_thrown) continue;
      // The failure must leave no trace in what follows.
      now += delay;
      operation(server);
      now -= delay;
      ASSERT_EQ(describe_after_restart(disk), describe_state(server));
    }
  }

  void test_edit(const std::string& name, Edit edit, const Keys& keys,
                 std::chrono::milliseconds delay = {}) {
    for (const std::string_view idempotency_key : kIdempotencyKeys) {
      logs_correction = edit == Edit::kRemove && !idempotency_key.empty();
      test_operation(
          [&](Server& server) {
            engine::KeyBatch batch;
            server.edit_by_name(name, batch, true, [&] {
              for (const std::string& key : keys) batch.push(key);
              return engine::KeyEdit{.edit = edit, .idempotency_key = idempotency_key};
            });
          },
          delay);
    }
  }

  /// The operation removes a key more often than it is stored, and so corrects its idempotency
  /// record with a second WAL write. That write may allocate, because it is allowed to fail.
  bool logs_correction = false;
  storage::Time now{1000h};
  engine::EngineOptions options;
  Files files;
  std::string exported_file;
};

TEST_P(AllocationFaults, InCreateAndDelete) {
  test_operation([](Server& server) { server.create(kUnusedName, {}); });
  test_operation([](Server& server) { server.erase(kTarget); });
}

TEST_P(AllocationFaults, InAutoCreation) {
  test_edit(kUnusedName, Edit::kInsert, make_key_range(0, 10, 2));
  if (!GetParam().can_grow()) return;
  test_edit(kUnusedName, Edit::kInsert, make_key_range(0, 2 * kCapacity));
}

TEST_P(AllocationFaults, InRename) {
  test_operation([](Server& server) { server.patch(kTarget, {.name = kUnusedName}); });
  test_operation(
      [](Server& server) { server.patch(kTarget, {.name = kSibling, .may_replace = true}); });
}

TEST_P(AllocationFaults, InImport) {
  test_operation([&](Server& server) { server.import_file(kUnusedName, exported_file); });
  test_operation([&](Server& server) { server.import_file(kTarget, exported_file, true); });
}

TEST_P(AllocationFaults, InClearAndMerge) {
  test_operation([](Server& server) { server.clear(kTarget); });
  if (GetParam().name != "Bloom") return;
  test_operation([](Server& server) { server.merge(kTarget, kSibling); });
}

TEST_P(AllocationFaults, InAddAndRemove) {
  test_edit(kSibling, Edit::kInsert, make_key_range(0, 12, 2));
  test_edit(kTarget, Edit::kInsertIfAbsent, make_key_range(6, 4, 2));
  if (!GetParam().can_remove()) return;
  // A cuckoo filter's table of duplicates shrinks, and each third remove finds no key.
  test_edit(kTarget, Edit::kRemove, make_key_range(0, kStoredCount - 1, 3));
}

TEST_P(AllocationFaults, InGrowth) {
  if (!GetParam().can_grow()) return;
  test_edit(kTarget, Edit::kInsert, make_key_range(0, 2 * kCapacity, 2));
  // A window also drops its expired layer.
  if (GetParam().settings.window) test_edit(kTarget, Edit::kInsert, {"key20"}, 2 * kWindow);
}

TEST_P(AllocationFaults, InReplay) {
  const std::string expected = describe_after_restart(UncountedDisk(files));
  for (std::uint64_t index = 0;; ++index) {
    UncountedDisk disk(files);
    std::optional<Server> server;
    const auto report = run_with_allocation_fault(index, [&] { server.emplace(disk, options); });
    ASSERT_EQ(server ? describe_state(*server) : describe_after_restart(disk), expected) << index;
    if (report.allocation_count <= index) return;
  }
}

TEST_P(AllocationFaults, AutoCreationAllocatesEachLayerOnce) {
  UncountedDisk disk;
  Server server(disk, options);
  const AllocationReport separate = count_allocations([&] {
    server.create(kTarget, {});
    server.add(kTarget, {"key"});
  });
  const AllocationReport combined = count_allocations([&] { server.add(kSibling, {"key"}); });
  EXPECT_GT(separate.aligned_count, 0U);
  EXPECT_EQ(combined.aligned_count, separate.aligned_count);
}

// Renewal allocates like any other add to a window.
std::vector<Variant> list_distinct_variants() {
  std::vector<Variant> distinct = variants();
  std::erase_if(distinct,
                [](const Variant& variant) { return variant.settings.renew.has_value(); });
  return distinct;
}

INSTANTIATE_TEST_SUITE_P(, AllocationFaults, testing::ValuesIn(list_distinct_variants()),
                         variant_name);

// The table is overfilled and its fingerprints are short, so that entries are stashed and collide.
TEST(CuckooReservation, CoversTheStashAndDuplicatesAndChangesNoResult) {
  filter::Filter reserved(0.05, filter::Kind::kCuckoo);
  filter::Filter unreserved = reserved;
  const filter::LayerShape shape = reserved.plan_first_layer(100, false);
  filter::Layer& layer = reserved.append(shape);
  filter::Layer& reference = unreserved.append(shape);
  std::mt19937_64 random(1);
  std::vector<filter::Digest> universe(130);
  for (filter::Digest& digest : universe) digest = {random(), random()};
  std::uint64_t max_items = 0;
  for (int round = 0; round < 200; ++round) {
    const auto edit = round % 40 < 30 ? static_cast<Edit>(random() % 3) : Edit::kRemove;
    std::vector<filter::Digest> digests(1 + random() % 200);
    for (filter::Digest& digest : digests) digest = universe[random() % universe.size()];
    std::vector<std::uint8_t> answers(digests.size());
    reserved.find(digests, answers);
    layer.reserve_edit(edit, digests, answers);
    const bool is_cancelled = random() % 4 == 0;
    const AllocationReport report = count_allocations([&] {
      if (!is_cancelled) layer.edit(edit, digests, answers);
      layer.release_edit(digests);
    });
    ASSERT_EQ(report.allocation_count, 0U) << round;
    if (is_cancelled) continue;
    std::vector<std::uint8_t> expected(digests.size());
    reference.edit(edit, digests, expected);
    ASSERT_EQ(answers, expected) << round;
    ASSERT_EQ(layer.extra_bytes(), reference.extra_bytes()) << round;
    for (const filter::Digest& digest : universe) {
      ASSERT_EQ(reserved.copies_of(digest), unreserved.copies_of(digest)) << round;
    }
    max_items = std::max(max_items, layer.items());
  }
  EXPECT_GT(max_items, shape.cuckoo.buckets() * 4) << "no entry was stashed";
}

}  // namespace
}  // namespace bloomgate::test
