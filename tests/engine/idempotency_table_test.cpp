// Idempotency records that exceed their memory go to disk, and none is lost before it expires.
#include <map>
#include <random>
#include <thread>

#include <gmock/gmock.h>

#include "service/engine/salvage.h"
#include "service/storage/file_names.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using engine::Code;
using storage::Receipt;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::uint64_t kMemoryBytes = 40'000;

Keys list_runs(const SimDisk& disk) {
  Keys names;
  for (const auto& [name, contents] : disk.files()) {
    if (storage::parse_run_name(name)) names.push_back(name);
  }
  return names;
}

Receipt make_record(std::uint64_t number, storage::Time time, std::string results = "r") {
  return {filter::digest_of(std::to_string(number), {}), number, time, std::move(results)};
}

class IdempotencyTable : public testing::Test {
 protected:
  void insert(const Receipt& record) { table->insert(table->prepare(record)); }
  std::optional<Receipt> find(std::uint64_t number) {
    return table->find(make_record(number, now).id);
  }

  void checkpoint_and_reopen() {
    storage::Manifest manifest;
    table->begin_checkpoint(manifest);
    disk.sync();
    table->finish_checkpoint(manifest);
    disk.cut_power();
    table.emplace(disk, kMemoryBytes);
    table->load(manifest);
    table->remove_unknown_files();
    table->expire(now);
  }

  SimDisk disk;
  storage::Time now{1000h};
  std::optional<engine::Receipts> table{std::in_place, disk, kMemoryBytes};
};

TEST_F(IdempotencyTable, MatchesAMapThroughFlushesMergesExpiryAndRestarts) {
  std::mt19937_64 random(1);
  std::map<std::uint64_t, Receipt> model;
  for (std::size_t step = 0; step < scaled(30'000); ++step) {
    const std::uint64_t number = random() % scaled(20'000);
    const auto expected = model.find(number);
    const auto found = find(number);
    ASSERT_EQ(found.has_value(), expected != model.end() && expected->second.made_at + 1h >= now);
    if (found) {
      ASSERT_EQ(found->answer_bits, expected->second.answer_bits);
      ASSERT_EQ(found->fingerprint, number);
    }
    const std::size_t result_bytes = random() % (step % 100 == 0 ? 5000 : 4);
    insert(model[number] =
               make_record(number, now, std::string(result_bytes, static_cast<char>(step))));
    ASSERT_LE(table->get_memory_bytes(), kMemoryBytes + 6000);
    if (step % 50 == 0) table->compact({});
    if (step % scaled(200) == 0) table->expire(now += 1min);
    if (step % 1500 == 0) checkpoint_and_reopen();
  }
}

TEST_F(IdempotencyTable, MergesKeepTheNumberOfRunsLogarithmic) {
  for (std::uint64_t number = 0; number < scaled(50'000); ++number) {
    insert(make_record(number, now));
    if (number % 100 == 0) table->compact({});
  }
  EXPECT_LE(list_runs(disk).size(), 12U);
  EXPECT_LE(table->get_disk_bytes(), scaled(50'000) * 31);
}

TEST_F(IdempotencyTable, ReplayStaysWithinTheMemoryLimitAndBoundsTheOpenRuns) {
  for (std::uint64_t number = 0; number < 400; ++number) {
    table->replay(make_record(number, now, std::string(10'000, 'r')));
    ASSERT_LE(table->get_memory_bytes(), kMemoryBytes + 11'000);
  }
  EXPECT_LE(list_runs(disk).size(), 48U);
  EXPECT_TRUE(find(0));
}

TEST_F(IdempotencyTable, AcceptsTheRecordsOfAClusterPastItsDiskQuota) {
  for (std::uint64_t number = 0; number < 3000; ++number) insert(make_record(number, now));
  disk.capacity = disk.used_bytes() + 20'000;
  for (std::uint64_t sequence = 1; sequence <= 300; ++sequence) {
    Receipt record = make_record(3000 + sequence, now);
    record.sequence = sequence;
    insert(record);
  }
  EXPECT_EQ(code_of([&] { table->require_disk_space(); }), Code::kDiskFull);
  disk.capacity = UINT64_MAX;
  EXPECT_EQ(code_of([&] { table->require_disk_space(); }), std::nullopt);
}

TEST_F(IdempotencyTable, RarelyReadsTheDiskForAnUnknownId) {
  for (std::uint64_t number = 0; number < 2000; ++number) insert(make_record(number, now));
  table->compact({});
  int read_count = 0;
  disk.before_call = [&](std::string_view verb, const std::string& /*name*/) {
    read_count += verb == "read" ? 1 : 0;
  };
  for (std::uint64_t number = 2000; number < 4000; ++number) ASSERT_FALSE(find(number));
  EXPECT_LT(read_count, 20);
  ASSERT_TRUE(find(0));
  EXPECT_GT(read_count, 0);
}

// Otherwise nodes with different clocks would disagree on whether a racing request is a retry.
TEST_F(IdempotencyTable, KeepsTheLatestRecordsOfAClusterAfterTheyExpire) {
  const auto insert_message = [&](std::uint64_t sequence) {
    Receipt record = make_record(sequence, now);
    record.sequence = sequence;
    insert(record);
  };
  for (std::uint64_t sequence = 1; sequence <= 400; ++sequence) insert_message(sequence);
  now += 2h;
  checkpoint_and_reopen();
  for (const std::uint64_t sequence : {1U, 400U}) {
    EXPECT_FALSE(find(sequence));
    EXPECT_TRUE(table->has_record_after(make_record(sequence, now).id, sequence - 1));
    EXPECT_FALSE(table->has_record_after(make_record(sequence, now).id, sequence));
  }
  insert_message(399 + engine::Receipts::kSharedSpan);
  table->expire(now);
  EXPECT_FALSE(table->has_record_after(make_record(399, now).id, 0));
  EXPECT_TRUE(table->has_record_after(make_record(400, now).id, 0));
  EXPECT_EQ(table->get_disk_bytes(), 0U);
}

using ConcurrentIdempotencyTable = IdempotencyTable;

TEST_F(ConcurrentIdempotencyTable, FindsEveryRecordDuringMergesAndCheckpoints) {
  const std::jthread merger([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) table->compact(stop);
  });
  const std::jthread checkpointer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(3ms)) {
      storage::Manifest manifest;
      table->begin_checkpoint(manifest);
      for (const auto& run : manifest.idempotency_runs) {
        EXPECT_TRUE(disk.open(storage::make_run_name(run.number)));
      }
      table->finish_checkpoint(manifest);
      table->expire(now);
    }
  });
  for (std::uint64_t number = 0; number < 3000; ++number) {
    insert(make_record(number, now));
    ASSERT_TRUE(find(number / 2)) << number;
  }
}

// The same through the engine, with the smallest memtable: 128 records.
class SpilledRetries : public Filters {
 protected:
  SpilledRetries() {
    options.max_receipt_bytes = 1;
    options.defaults.capacity = 1000;
    restart();
  }

  // True the first time and for each retry.
  bool add_once(const std::string& key) {
    return server->add("a", {key}, {.idempotency_key = key})[0] == 1;
  }
  void add_all_once(const Keys& keys) {
    for (const std::string& key : keys) ASSERT_TRUE(add_once(key)) << key;
  }
};

TEST_F(SpilledRetries, GetTheFirstResultWhicheverCallFails) {
  // Three runs in the manifest, and a memtable that is nearly full.
  const Keys old_keys = make_keys(510, "old");
  const Keys new_keys = make_keys(4, "new");
  add_all_once(old_keys);
  server->snapshot_all();
  ASSERT_EQ(list_runs(disk).size(), 3U);
  const Files files = disk.files();
  for (const Fault::Kind kind : {Fault::kFailOnce, Fault::kKill, Fault::kPowerCut}) {
    bool has_struck = true;
    for (std::uint64_t call = 0; has_struck && !HasFailure(); ++call) {
      SCOPED_TRACE(testing::Message() << "fault " << int{kind} << ", call " << call);
      SimDisk failing(files, call);
      server.emplace(failing, options);
      failing.inject(Fault{kind, call});
      try {
        add_all_once(new_keys);
        server->store().receipts().compact({});
        server->snapshot_all();
        EXPECT_EQ(list_runs(failing).size(), 1U);
      } catch (const Crash&) {             // NOLINT(bugprone-empty-catch)
      } catch (const storage::IoError&) {  // NOLINT(bugprone-empty-catch)
      }
      has_struck = failing.fault_has_struck();
      failing.inject({});
      server.emplace(failing, options);
      add_all_once(new_keys);
      for (std::size_t index = 0; index < old_keys.size(); index += 50) {
        EXPECT_TRUE(add_once(old_keys[index]));
      }
      EXPECT_EQ(server->info("a")->items(), old_keys.size() + new_keys.size());
      server.reset();
      EXPECT_FALSE(engine::verify(failing).found_damage);
    }
  }
}

TEST_F(SpilledRetries, AreDeletedFromTheDiskAfterAnHourOfIdleness) {
  add_all_once(make_keys(300));
  server->snapshot_all();
  now += 1h;
  restart();
  EXPECT_TRUE(add_once("key0"));
  server->store().receipts().expire(now += 1s);
  server->snapshot_all();
  EXPECT_THAT(list_runs(disk), testing::IsEmpty());
  restart();
  EXPECT_FALSE(add_once("key0"));
}

TEST_F(SpilledRetries, AreRejectedBeforeTheyFillTheDisk) {
  disk.capacity = 150'000;
  std::size_t accepted_count = 0;
  const auto error = refusal_of([&] {
    for (;; ++accepted_count) {
      server->add("a", {"key"}, {.idempotency_key = std::to_string(accepted_count)});
      if (accepted_count % 50 == 0) server->snapshot_all();
    }
  });
  EXPECT_EQ(error->code(), Code::kDiskFull);
  EXPECT_THAT(error->what(), HasSubstr("idempotency records"));
  EXPECT_THAT(server->add("a", {"key"}, {.idempotency_key = "0"}), ElementsAre(1));
  EXPECT_THAT(server->add("a", {"other"}), ElementsAre(1));
  server->store().receipts().expire(now += 2h);
  server->snapshot_all();
  EXPECT_TRUE(add_once("new"));
}

TEST_F(SpilledRetries, GetAnErrorOrTheFirstResultFromACorruptRun) {
  const Keys keys = make_keys(200);
  add_all_once(keys);
  server->snapshot_all();
  const std::string run = list_runs(disk).at(0);
  const std::size_t size = disk.files()[run].size();
  // An offset of `size` stands for a missing file.
  for (const std::size_t offset : {std::size_t{0}, std::size_t{50}, size / 2, size - 1, size}) {
    Files files = disk.files();
    offset == size ? void(files.erase(run)) : void(files[run][offset] ^= 1);
    SimDisk corrupt(files);
    server.emplace(corrupt, options);
    int error_count = 0;
    for (const std::string& key : keys) {
      const auto code = code_of([&] { EXPECT_TRUE(add_once(key)); });
      EXPECT_TRUE(!code || code == Code::kDamaged);
      error_count += code ? 1 : 0;
    }
    EXPECT_GT(error_count, 0) << offset;
    EXPECT_THAT(server->add("a", {"without an idempotency key"}), ElementsAre(1));
    server.reset();
    EXPECT_THAT(engine::verify(corrupt).lines.at(0), HasSubstr(run));
    engine::salvage(corrupt);
    EXPECT_FALSE(engine::verify(corrupt).found_damage);
    server.emplace(corrupt, options);
    EXPECT_TRUE(add_once(keys.back()));
    server.reset();
  }
}

}  // namespace
}  // namespace bloomgate::test
