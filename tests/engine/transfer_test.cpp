// Merge, export and import, and the attachments that they leave in the data folder.
#include <atomic>
#include <sstream>
#include <thread>

#include <gmock/gmock.h>

#include "filter/local_filter.h"
#include "service/engine/salvage.h"
#include "service/storage/snapshot.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using config::WhenFull;
using engine::Code;
using testing::Contains;
using testing::HasSubstr;

class Transfer : public Filters {
 protected:
  // A refused merge or import may leave a file, which upkeep removes.
  std::string refused(Code code, const std::function<void()>& request) {
    server->store().attachments().remove_unused();
    return expect_refused(code, [&] {
      const auto refusal = refusal_of(request);
      server->store().attachments().remove_unused();
      if (refusal) throw engine::Error(*refusal);
    });
  }

  std::string file_with(const Keys& keys) {
    server->add("source", keys);
    const std::string file = server->export_file("source");
    server->erase("source");
    return file;
  }

  std::size_t present(const std::string& name, const Keys& keys) {
    return count_ones(server->check(name, keys));
  }
  double items(const std::string& name) {
    return static_cast<double>(server->info(name)->filter.items());
  }
};

using Merge = Transfer;

TEST_F(Merge, UnitesTheKeysAndCountsTheSharedOnesOnce) {
  server->create("a", {.capacity = 500'000, .fpr = 0.01});
  server->create("b", {.like = "a"});
  const std::vector<Keys> parts{make_keys(20'000, "a"), make_keys(30'000, "b"),
                                make_keys(10'000, "both")};
  for (const std::size_t part : {0U, 2U}) server->add("a", parts[part]);
  for (const std::size_t part : {1U, 2U}) server->add("b", parts[part]);
  server->merge("a", "b");
  const double united = items("a");
  EXPECT_NEAR(united, 60'000, 600);
  EXPECT_LT(present("b", parts[0]), 10U);
  for (const char* source : {"a", "b"}) server->merge("a", source);
  server->clear("b");
  restart();
  EXPECT_EQ(items("a"), united);
  for (const Keys& part : parts) EXPECT_EQ(present("a", part), part.size());
}

TEST_F(Merge, PastTheRateIsRefusedUnlessTheTargetDegrades) {
  server->create("a", {.capacity = 10'000, .fpr = 0.01});
  server->create("b", {.like = "a"});
  server->add("a", make_keys(9000, "a"));
  server->add("b", make_keys(9000, "b"));
  EXPECT_THAT(refused(Code::kFilterFull, [&] { server->merge("a", "b"); }),
              HasSubstr("past its target of 0.01"));
  server->patch("a", {.settings = {.when_full = WhenFull::kDegrade}});
  EXPECT_GT(server->merge("a", "b")->filter.estimated_rate(), 0.01);
  EXPECT_EQ(present("a", make_keys(9000, "b")), 9000U);
}

TEST_F(Merge, ThatIsOnlyJustAllowedLeavesTheRateKeptThroughLaterGrowth) {
  server->create("a", {.capacity = 100'000, .fpr = 0.01});
  server->create("b", {.like = "a"});
  server->add("a", make_keys(95'000, "a"));
  int batch = 0;
  do {
    server->add("b", make_keys(500, std::to_string(++batch) + "-"));
  } while (!code_of([&] { server->merge("a", "b"); }));
  ASSERT_TRUE(server->info("a")->filter.is_overfilled());
  server->add("a", make_keys(290'000, "later"));
  EXPECT_LE(server->info("a")->filter.estimated_rate(), 0.01 * 1.002);
}

TEST_F(Merge, TakesTheLayersOfASourceThatGrew) {
  server->create("a", {.capacity = 100});
  for (const char* name : {"b", "limited"}) server->create(name, {.like = "a"});
  server->add("b", make_keys(1000));
  server->add("b", make_keys(3000));
  EXPECT_EQ(server->merge("a", "b")->filter.layers().size(), 3U);
  EXPECT_EQ(count_ones(server->add("a", make_keys(9000))), 6000U);
  restart();
  EXPECT_EQ(present("a", make_keys(10'000)), 9000U);
  server->patch("limited", {.settings = {.max_memory = 5000}});
  refused(Code::kOutOfMemory, [&] { server->merge("limited", "b"); });
}

TEST_F(Merge, SaysWhyFiltersDoNotGoTogether) {
  server->add("a", make_keys(100));
  server->create("stranger", {});
  server->create("larger", {.capacity = 5000, .like = "a"});
  server->create("cuckoo", {.kind = filter::Kind::kCuckoo, .like = "a"});
  server->create("window", {.window = kWindow, .like = "a"});
  server->create("grown", {.like = "a"});
  server->add("grown", make_keys(500));
  const std::map<std::string, std::string> reasons{{"stranger", "\"like\""},
                                                   {"larger", "another capacity"},
                                                   {"cuckoo", "its kind is cuckoo"},
                                                   {"window", "with a window"},
                                                   {"grown", "other steps"}};
  for (const auto& reason : reasons) {
    EXPECT_THAT(refused(Code::kConflict, [&] { server->merge("a", reason.first); }),
                HasSubstr(reason.second));
    EXPECT_THAT(refused(Code::kConflict, [&] { server->merge(reason.first, "a"); }),
                HasSubstr(reason.second));
  }
  refused(Code::kNotFound, [&] { server->merge("a", "missing"); });
}

using Export = Transfer;

TEST_F(Export, HoldsWhatCameBeforeItThoughAddsGrowthAndAClearGoOn) {
  server->create("a", {.capacity = 100'000});
  const Keys before = make_keys(1000);
  server->add("a", before);
  const auto source = server->begin_export("a");
  std::stringstream file;
  int pieces = 0;
  for (auto piece = source->next(); !piece.empty(); piece = source->next()) {
    EXPECT_LT(piece.size(), 4U << 20);
    file << piece;
    server->add("a", make_keys(110'000, std::to_string(++pieces) + "-"));
    if (pieces == 1) server->clear("a");
  }
  const LocalFilter local(file);
  for (const std::string& key : before) ASSERT_TRUE(local.may_contain(key));
  EXPECT_FALSE(local.may_contain("never added"));
}

TEST_F(Export, HasANewVersionAfterEachChangeAndOnlyThen) {
  std::set<std::string> versions;
  const auto is_new = [&] { return versions.insert(server->begin_export("a")->version()).second; };
  server->create("a", {.kind = filter::Kind::kCuckoo});
  EXPECT_TRUE(is_new());
  server->add("other", {"1"});
  server->remove("a", {"absent"});
  server->snapshot_all();
  EXPECT_FALSE(is_new());
  server->add("a", {"1"});
  EXPECT_TRUE(is_new());
  server->remove("a", {"1"});
  EXPECT_TRUE(is_new());
  server->import_file("a", server->export_file("other"), true);
  EXPECT_TRUE(is_new());
}

using Import = Transfer;

TEST_F(Import, ReplacesAFilterOnlyWhenAsked) {
  const std::string file = file_with({"new"});
  server->add("a", {"old"});
  const std::uint64_t memory = server->memory().used();
  EXPECT_THAT(refused(Code::kConflict, [&] { server->import_file("a", file); }),
              HasSubstr("replace=true"));
  EXPECT_FALSE(server->import_file("a", file, true).is_new);
  EXPECT_EQ(server->memory().used(), memory);

  // The name may be taken while the file is on its way.
  const auto upload = server->begin_import("b", false, 0);
  upload->append(file);
  server->add("b", {"first"});
  EXPECT_EQ(code_of([&] { server->import("b", false, *upload); }), Code::kConflict);
  restart();
  EXPECT_EQ(server->difference({{"a", {"new"}}, {"b", {"first"}}}), "");
  EXPECT_EQ(present("a", {"old"}), 0U);
}

TEST_F(Import, OfAFileThatIsCutOrFlippedAnywhereChangesNothing) {
  const std::string file = file_with(make_keys(10));
  server->add("a", {"old"});
  for (std::size_t at = 0; at < file.size(); at += 3) {
    std::string flipped = file;
    flipped[at] = static_cast<char>(flipped[at] ^ 1);
    for (const std::string& bad : {file.substr(0, at), flipped}) {
      refused(Code::kInvalid, [&] { server->import_file("a", bad, true); });
    }
  }
  EXPECT_EQ(server->difference({{"a", {"old"}}}), "");
}

TEST_F(Import, OfAFileWhoseSettingsBelieItsLayersIsRefusedThoughItsSumsAreRight) {
  const auto state = server->create("a", {}).state;
  std::vector<storage::Snapshot> crafted(
      7, {.description = state->description, .filter = state->filter});
  crafted[0].description.settings.kind = filter::Kind::kCuckoo;
  crafted[1].description.settings.window = kWindow;
  crafted[2].description.settings.fpr = 0.5;
  crafted[3].description.settings.capacity = 0;
  crafted[4].description.settings.when_full = WhenFull{3};
  crafted[5].description.settings.ttl = std::chrono::milliseconds::max();
  crafted[6].filter = state->filter.without_oldest(1);
  for (const storage::Snapshot& snapshot : crafted) {
    SimDisk scratch;
    storage::write_snapshot(scratch, "file", snapshot);
    refused(Code::kInvalid, [&] { server->import_file("b", scratch.files()["file"]); });
  }
}

TEST_F(Import, StaysWithinTheMemoryBudget) {
  const std::string file = file_with(make_keys(5000));
  options.max_memory = file.size() * 3 / 2;
  restart();
  server->import_file("a", file);
  refused(Code::kOutOfMemory, [&] { server->import_file("b", file); });
  refused(Code::kOutOfMemory, [&] { server->begin_import("b", false, 0)->append(file); });
}

using ConcurrentImports = Transfer;

TEST_F(ConcurrentImports, ReplaceAFilterWithNoGap) {
  const std::array files{file_with({"both", "0"}), file_with({"both", "1"})};
  server->import_file("a", files[0]);
  std::atomic<bool> is_done = false;
  const std::jthread importer([&] {
    for (std::size_t i = 0; i < scaled(2000); ++i) server->import_file("a", files[i % 2], true);
    is_done = true;
  });
  while (!is_done) ASSERT_EQ(present("a", {"both", "0", "1"}), 2U);
}

// "imported" and "merged" each rest on an attachment.
class Attachments : public Transfer {
 protected:
  Attachments() {
    server->import_file("imported", file_with({"1"}));
    of_import = disk.files().begin()->first;
    server->create("merged", {.like = "imported"});
    server->merge("merged", "imported");
    server->add("merged", {"2"});
    server->store().sync();
    for (const auto& file : disk.files()) {
      if (file.first.starts_with("attachment-") && file.first != of_import) of_merge = file.first;
    }
  }

  const Model model{{"imported", {"1"}}, {"merged", {"1", "2"}}};
  std::string of_import;
  std::string of_merge;
};

TEST_F(Attachments, GoOnceASnapshotHasWhatTheyHeld) {
  server->begin_import("abandoned", false, 0)->append("half a file");
  EXPECT_EQ(count_attachments(disk.files()), 3U);
  restart();
  EXPECT_EQ(count_attachments(disk.files()), 2U);
  server->import_file("deleted", server->export_file("merged"));
  server->erase("deleted");
  server->snapshot_all();
  EXPECT_EQ(count_attachments(disk.files()), 0U);
  disk.cut_power();
  restart();
  EXPECT_EQ(server->difference(model), "");
}

TEST_F(Attachments, ThatAreDamagedMissingOrAnotherFiltersFailJustTheirFilter) {
  const std::string foreign = file_with({"other"});
  for (const bool is_import : {true, false}) {
    const std::string file = is_import ? of_import : of_merge;
    const std::string failed = is_import ? "imported" : "merged";
    const std::string sound = is_import ? "merged" : "imported";
    std::vector<Files> cases(3, disk.files());
    cases[0].erase(file);
    cases[1][file].back() ^= 1;
    cases[2][file] = foreign;
    for (const Files& files : cases) {
      SimDisk damaged(files);
      for (int start = 0; start < 2; ++start) {
        Server strict(damaged);
        const auto refusal = refusal_of([&] { strict.check(failed, {"1"}); });
        ASSERT_TRUE(refusal);
        EXPECT_THAT(refusal->what(), HasSubstr(file + " is damaged"));
        EXPECT_EQ(strict.difference(sound, model.at(sound)), "");
        strict.snapshot_all();
      }
      EXPECT_THAT(engine::salvage(damaged).lines,
                  Contains(AllOf(HasSubstr(failed), HasSubstr("lost"))));
      EXPECT_FALSE(engine::verify(damaged).found_damage);
      if (is_import) continue;
      EXPECT_THAT(Server(damaged).check("merged", {"2"}), testing::ElementsAre(1));
    }
  }
}

TEST_F(Attachments, ThatAreGoneAreNotMissedBySalvageWithoutAManifest) {
  // Too large for a snapshot to be worth it, so it keeps the whole log.
  server->create("large", {.capacity = 700'000});
  server->snapshot(engine::SnapshotScope::kWorthwhile);
  Files files = disk.files();
  ASSERT_EQ(count_attachments(files), 0U);
  ASSERT_TRUE(files.contains(storage::segment_name(1)));
  files.erase("manifest");
  SimDisk damaged(files);
  engine::salvage(damaged);
  Model expected = model;
  expected["large"];
  EXPECT_EQ(Server(damaged).difference(expected), "");
}

}  // namespace
}  // namespace bloomgate::test
