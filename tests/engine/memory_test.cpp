// When layers are allocated, populated and freed, and which locks are held meanwhile.
#include <malloc.h>

#include <future>
#include <shared_mutex>

#include <gmock/gmock.h>

#include "service/engine/memory_reclaimer.h"
#include "service/engine/prefaulter.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using engine::Code;

// Only a failing test waits this long.
constexpr auto kTimeout = 30s;

using ConcurrentCreation = Filters;

TEST_F(ConcurrentCreation, ProceedsWhileAnAutoCreationParsesItsKeys) {
  for (const char* other_name : {"other", "a"}) {
    std::future<void> other_creation;
    engine::KeyBatch batch;
    server->edit_by_name("a", batch, true, [&] {
      batch.push("key");
      if (other_creation.valid()) return engine::KeyEdit();
      other_creation = std::async(std::launch::async, [&] { server->create(other_name, {}); });
      EXPECT_EQ(other_creation.wait_for(kTimeout), std::future_status::ready);
      return engine::KeyEdit();
    });
    other_creation.get();
    restart();
    EXPECT_EQ(server->difference({{"other", {}}, {"a", {"key"}}}), "");
    server->erase("a");
  }
}

// The reclaim hook is called with 0 bytes directly before layers are populated.
TEST_F(Filters, ArePopulatedAfterTheirLocksAreReleased) {
  server->create("a", {.capacity = 10'000});
  const engine::FilterPtr filter = server->list().front();
  int populate_count = 0;
  server->applier().budget.set_reclaim_hook([&](std::uint64_t bytes) {
    if (bytes > 0) return true;
    ++populate_count;
    EXPECT_TRUE(std::shared_lock(filter->gate, std::try_to_lock));
    EXPECT_TRUE(std::unique_lock(server->applier().names_mutex, std::try_to_lock));
    return true;
  });
  EXPECT_EQ(count_ones(server->add("a", make_keys(10'001))), 10'001U);
  EXPECT_EQ(populate_count, 1);
  server->patch("a", {.settings = {.capacity = 100'000}});
  EXPECT_EQ(populate_count, 2);
  server->clear("a");
  EXPECT_EQ(populate_count, 3);
  EXPECT_TRUE(filter->pin()->filter.is_populated());
}

TEST_F(Filters, PopulateALargeLayerBeforeTheyGrowByIt) {
  for (const filter::Kind kind : {filter::Kind::kBloom, filter::Kind::kCuckoo}) {
    server->create("a", {.capacity = 40, .kind = kind, .expansion = 32'768});
    const engine::FilterPtr filter = server->list().front();
    const filter::LineMemory before = filter::get_line_memory();
    bool was_gate_released = false;
    server->applier().budget.set_reclaim_hook([&](std::uint64_t /*bytes*/) {
      if (filter::get_line_memory().mapped_bytes == before.mapped_bytes &&
          std::shared_lock(filter->gate, std::try_to_lock)) {
        was_gate_released = true;
      }
      return true;
    });
    filter::LineMemory at_wal_write;
    disk.before_call = [&](auto&&...) { at_wal_write = filter::get_line_memory(); };
    const Keys keys = make_keys(100);
    EXPECT_EQ(count_ones(server->add("a", keys, {.idempotency_key = "k"})), keys.size());
    disk.before_call = {};
    EXPECT_TRUE(was_gate_released);
    EXPECT_EQ(at_wal_write.mapped_bytes - before.mapped_bytes,
              filter->pin()->filter.layers().back()->shape().bytes());
    EXPECT_EQ(at_wal_write.unpopulated_bytes, before.unpopulated_bytes);
    server->applier().budget.set_reclaim_hook({});
    EXPECT_EQ(server->difference("a", {keys.begin(), keys.end()}), "");
    server->erase("a");
  }
}

using ConcurrentLargeGrowth = Filters;

TEST_F(ConcurrentLargeGrowth, AddsOneLayerAndReportsEachKeyAsNewOnce) {
  server->create("a", {.capacity = 40, .expansion = 32'768});
  const Keys keys = make_keys(100);
  std::vector<std::future<std::size_t>> new_counts(4);
  for (auto& count : new_counts) {
    count = std::async(std::launch::async, [&] { return count_ones(server->add("a", keys)); });
  }
  std::size_t total = 0;
  for (auto& count : new_counts) total += count.get();
  EXPECT_EQ(total, keys.size());
  restart();
  EXPECT_EQ(server->info("a")->layer_count(), 2U);
  EXPECT_EQ(server->difference("a", {keys.begin(), keys.end()}), "");
}

TEST_F(Filters, CancelAStalledExportWhenAClearNeedsItsMemory) {
  options.max_memory = 16 << 20;
  restart();
  server->create("a", {.capacity = 10'000'000, .fpr = 0.01});
  const std::uint64_t mapped_bytes = filter::get_line_memory().mapped_bytes;
  const auto stalled_export = server->begin_export("a");
  server->clear("a");
  EXPECT_EQ(filter::get_line_memory().mapped_bytes, mapped_bytes);
  EXPECT_EQ(code_of([&] { stalled_export->next(); }), Code::kOutOfMemory);
}

using ConcurrentPrefaulter = Filters;

TEST_F(ConcurrentPrefaulter, PopulatesOnItsOwnThread) {
  engine::Budget& budget = server->applier().budget;
  budget.set_reclaim_hook([](std::uint64_t bytes) { return bytes > 0; });
  server->create("a", {.capacity = 100'000});
  const engine::FilterPtr filter = server->list().front();
  ASSERT_FALSE(filter->pin()->filter.is_populated());
  std::promise<std::thread::id> thread_id;
  budget.set_reclaim_hook([&](std::uint64_t /*bytes*/) {
    thread_id.set_value(std::this_thread::get_id());
    return true;
  });
  {
    engine::Prefaulter prefaulter(server->applier());
    prefaulter.submit(engine::Prefaulter::make_task(), filter);
    EXPECT_NE(thread_id.get_future().get(), std::this_thread::get_id());
  }
  EXPECT_TRUE(filter->pin()->filter.is_populated());
}

TEST_F(Filters, DoNotReuseTheBudgetOfLayersThatAnExportStillHolds) {
  options.max_memory = 16 << 20;
  restart();
  const engine::MemoryReclaimer reclaimer(server->applier().budget);
  const config::NamedSettings settings{.capacity = 10'000'000, .fpr = 0.01};
  server->create("a", settings);
  auto stalled_export = server->begin_export("a");
  server->erase("a");
  EXPECT_THAT(expect_refused(Code::kOutOfMemory, [&] { server->create("b", settings); }),
              testing::HasSubstr("export"));
  stalled_export.reset();
  server->create("b", settings);
}

// The checkpoint saves "a" while it is large, and "b" after it has grown into the memory of "a".
TEST_F(Filters, NeedNoMoreMemoryInReplayThanWhileServing) {
  const config::NamedSettings large{.capacity = 2'000'000, .fpr = 0.01};
  const std::uint64_t large_bytes = server->create("a", large).state->filter.bytes();
  server->create("small", {});
  server->create("b", {.fpr = 0.01});
  const auto filter_id = std::to_string(server->list().back()->id());
  bool has_changed = false;
  disk.before_call = [&](std::string_view verb, const std::string& name) {
    if (verb != "create" || has_changed) return;
    if (!name.starts_with("filter-" + filter_id + "-")) return;
    has_changed = true;
    server->erase("a");
    server->patch("b", {.settings = {.capacity = large.capacity}});
  };
  server->snapshot_all();
  ASSERT_TRUE(has_changed);
  std::uint64_t peak_bytes = 0;
  disk.before_call = [&](auto&&...) {
    peak_bytes = std::max(peak_bytes, filter::get_line_memory().mapped_bytes);
  };
  restart();
  disk.before_call = {};
  EXPECT_GT(peak_bytes, large_bytes);
  EXPECT_LE(peak_bytes, server->memory().used());
}

struct OverheadCase {
  std::string name;
  config::NamedSettings settings;
  std::size_t name_length = 10;
  std::uint64_t layer_count = 1;
};

class FilterOverhead : public Filters, public testing::WithParamInterface<OverheadCase> {};

TEST_P(FilterOverhead, CoversTheHeapMemoryOfAFilter) {
  if (BLOOMGATE_SANITIZED) GTEST_SKIP() << "the sanitizer has its own allocator";
  constexpr std::size_t kFilterCount = 60;
  config::NamedSettings settings = GetParam().settings;
  settings.fpr = 0.25;
  for (std::string name : make_keys(kFilterCount)) {
    name.resize(GetParam().name_length, 'x');
    server->create(name, settings);
    server->add(name, {"key", "key"});
    while (server->info(name)->layer_count() < GetParam().layer_count) {
      server->patch(name, {.settings = {.capacity = 2 * server->info(name)->capacity()}});
    }
  }
  server->snapshot_all();
  const std::uint64_t counted_bytes = server->memory().used();
  const std::uint64_t allocated_bytes = ::mallinfo2().uordblks;
  server.reset();
  const std::uint64_t freed_bytes = allocated_bytes - ::mallinfo2().uordblks;
  RecordProperty("heap_bytes", std::to_string(freed_bytes / kFilterCount));
  RecordProperty("counted_bytes", std::to_string(counted_bytes / kFilterCount));
  EXPECT_LE(freed_bytes, counted_bytes);
  EXPECT_GE(freed_bytes, counted_bytes / 4);
}

INSTANTIATE_TEST_SUITE_P(
    , FilterOverhead,
    testing::Values(
        OverheadCase{"Bloom"}, OverheadCase{"Counting", {.kind = filter::Kind::kCounting}},
        OverheadCase{"Cuckoo", {.kind = filter::Kind::kCuckoo}}, OverheadCase{"LongName", {}, 512},
        OverheadCase{"DropParams",
                     {.normalize = filter::Normalize::kUrl, .drop_params = std::string(4000, 'p')}},
        OverheadCase{"BloomLayers", {}, 10, 6},
        OverheadCase{"CuckooLayers", {.kind = filter::Kind::kCuckoo}, 10, 6}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace bloomgate::test
