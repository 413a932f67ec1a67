// Damage to what was synced, and what verify and salvage make of it.
#include <gmock/gmock.h>

#include "filter/digest.h"
#include "service/engine/salvage.h"
#include "service/storage/file_names.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using engine::Code;
using testing::Contains;
using testing::HasSubstr;
using Names = std::set<std::string>;

const std::string kOldLog = storage::segment_name(2);
const std::string kNewLog = storage::segment_name(3);
const std::string kAheadSnapshot = "filter-1-2";
const Names kAll{"ahead", "behind", "late"};

// The snapshot of "ahead" is past the old segment, that of "behind" is before it, and "late" is
// only in the new segment.
class Damage : public testing::Test {
 protected:
  Damage() {
    SimDisk disk;
    Server server(disk);
    const auto note_record = [&] {
      for (const std::string& log : {kOldLog, kNewLog}) {
        starts[log].insert({storage::kSegmentHeaderBytes, disk.files()[log].size()});
      }
    };
    const auto add = [&](const std::string& name, const Keys& keys) {
      server.add(name, keys);
      model[name].insert(keys.begin(), keys.end());
      note_record();
    };
    server.create("ahead", {});
    server.create("behind", {});
    server.snapshot_all();
    add("behind", {"1"});
    add("ahead", {"2"});
    add("behind", {"3"});
    // A filter that is cleared while it is being written keeps its previous snapshot.
    disk.before_call = [&](std::string_view verb, const std::string& name) {
      if (verb != "create" || name != "filter-2-2") return;
      server.clear("behind");
      model["behind"].clear();
      note_record();
    };
    server.snapshot_all();
    add("late", {"4"});
    add("behind", {"5"});
    add("ahead", {"6"});
    server.store().sync();
    server.store().sync_mark();
    files = disk.files();
  }

  Files flipped(const std::string& file, std::size_t offset) const {
    Files result = files;
    char& byte = result.at(file).at(offset);
    byte = static_cast<char>(byte ^ (1 << offset % 8));
    return result;
  }

  Files without(const std::string& file) const {
    Files result = files;
    EXPECT_EQ(result.erase(file), 1U);
    return result;
  }

  // Just the `failed` filters refuse, giving `reason`, and it stays so through snapshots and
  // restarts.
  void expect_refusals(const Files& damaged, const Names& failed, const std::string& reason) const {
    SimDisk disk(damaged);
    const engine::Report report = engine::verify(disk);
    ASSERT_TRUE(report.found_damage);
    ASSERT_THAT(report.lines, Contains(HasSubstr(reason)));
    ASSERT_EQ(disk.files(), damaged);
    Model expected = model;
    for (int start = 0; start < 3; ++start) {
      SCOPED_TRACE(testing::Message() << "start " << start);
      Server server(disk);
      for (auto& entry : expected) {
        const std::string& name = entry.first;
        if (failed.contains(name)) {
          const auto refusal = refusal_of([&] { server.check(name, {"1"}); });
          ASSERT_TRUE(refusal) << name;
          ASSERT_THAT(refusal->what(), HasSubstr(reason));
          ASSERT_EQ(code_of([&] { server.add(name, {"1"}); }), Code::kDamaged);
        } else {
          ASSERT_EQ(server.difference(name, entry.second), "");
          if (start == 0) continue;
          server.add(name, {"more"});
          entry.second.insert("more");
        }
      }
      ASSERT_EQ(code_of([&] { server.snapshot_all(); }).has_value(),
                !server.catalog_damage().empty());
      server.store().sync();
      disk.cut_power();
    }
  }

  // Every filter is whole after salvage, unless the report says otherwise.
  void expect_honest_salvage(const Files& damaged) const {
    SimDisk disk(damaged);
    const engine::Report report = engine::salvage(disk);
    ASSERT_TRUE(report.found_damage);
    const auto says = [&](const std::string& text) {
      return testing::Value(report.lines, Contains(HasSubstr(text)));
    };
    disk.cut_power();
    ASSERT_FALSE(engine::verify(disk).found_damage);
    Server server(disk);
    for (const auto& entry : model) {
      const std::string line = "filter " + config::quote(entry.first) + ": ";
      if (code_of([&] { server.check(entry.first, {}); }) == Code::kNotFound) {
        ASSERT_TRUE(says(line + "lost") || says("are not known"));
      } else if (!server.difference(entry.first, entry.second).empty()) {
        ASSERT_THAT(report.lines,
                    Contains(AllOf(HasSubstr(line), HasSubstr("may have been lost"))));
      }
    }
    server.add("new", {"1"});
  }

  std::size_t record_start(const std::string& log, std::size_t offset) const {
    return *std::prev(starts.at(log).upper_bound(offset));
  }

  // "late" is made by the second record of the new segment, and is spared by damage before that.
  Names failed_by(const std::string& log, std::size_t offset) const {
    if (log == kOldLog) return {"behind"};
    return record_start(log, offset) == storage::kSegmentHeaderBytes ? Names{"ahead", "behind"}
                                                                     : kAll;
  }

  static std::string at(const std::string& file, std::size_t offset) {
    return file + " is damaged at offset " + std::to_string(offset) + ":";
  }

  Files files;
  Model model;
  std::map<std::string, std::set<std::size_t>> starts;
};

TEST_F(Damage, NoneIsFoundInASoundFolder) {
  SimDisk disk(files);
  EXPECT_FALSE(engine::verify(disk).found_damage);
  EXPECT_FALSE(engine::salvage(disk).found_damage);
  EXPECT_EQ(disk.files(), files);
  EXPECT_EQ(Server(disk).difference(model), "");
}

TEST_F(Damage, EachFlippedByteOfARecord) {
  for (const std::string& log : {kOldLog, kNewLog}) {
    for (std::size_t i = storage::kSegmentHeaderBytes; i < files[log].size(); ++i) {
      SCOPED_TRACE(at(log, i));
      ASSERT_NO_FATAL_FAILURE(
          expect_refusals(flipped(log, i), failed_by(log, i), at(log, record_start(log, i))));
    }
  }
}

TEST_F(Damage, EachFlippedByteOfASegmentHeaderIsReportedAndCostsNothing) {
  for (const std::string& log : {kOldLog, kNewLog}) {
    for (std::size_t i = 0; i < storage::kSegmentHeaderBytes; ++i) {
      ASSERT_NO_FATAL_FAILURE(expect_refusals(flipped(log, i), {}, at(log, 0))) << at(log, i);
    }
  }
}

TEST_F(Damage, EachFlippedByteOfASnapshot) {
  for (std::size_t i = 0; i < files[kAheadSnapshot].size(); ++i) {
    ASSERT_NO_FATAL_FAILURE(expect_refusals(flipped(kAheadSnapshot, i), {"ahead"},
                                            kAheadSnapshot + " is damaged at offset"))
        << i;
  }
}

TEST_F(Damage, EachFlippedByteOfTheManifestStopsTheStart) {
  for (std::size_t i = 0; i <= files["manifest"].size(); ++i) {
    const Files damaged =
        i < files["manifest"].size() ? flipped("manifest", i) : without("manifest");
    SimDisk disk(damaged);
    ASSERT_THROW(Server{disk}, engine::ManifestDamage);
    ASSERT_THAT(engine::verify(disk).lines, Contains(HasSubstr(at("manifest", 0))));
    ASSERT_EQ(disk.files(), damaged);
  }
}

TEST_F(Damage, ALogCutOnARecordBoundaryOrNextToOne) {
  for (const std::string& log : {kOldLog, kNewLog}) {
    for (const std::size_t start : starts[log]) {
      for (const std::size_t size : {start - 1, start, start + 1}) {
        if (size >= files[log].size()) continue;
        SCOPED_TRACE(at(log, size));
        Files damaged = files;
        damaged[log].resize(size);
        expect_refusals(damaged, log == kOldLog ? Names{"behind"} : kAll, log);
        expect_honest_salvage(damaged);
      }
    }
  }
}

TEST_F(Damage, AMissingForeignOrMisplacedFile) {
  struct Other : Damage {
    void TestBody() override {}
    using Damage::files;
  } other;
  const std::map<std::string, Names> failures{
      {kOldLog, {"behind"}}, {kNewLog, kAll}, {kAheadSnapshot, {"ahead"}}};
  for (const auto& [file, failed] : failures) {
    const std::string sibling = file == kOldLog   ? kNewLog
                                : file == kNewLog ? kOldLog
                                                  : "filter-2-1";
    std::vector<Files> cases{without(file), files, files};
    cases[1][file] = other.files.at(file);
    cases[2][file] = files.at(sibling);
    for (const Files& damaged : cases) {
      SCOPED_TRACE(file);
      expect_refusals(damaged, failed, at(file, 0));
      expect_honest_salvage(damaged);
    }
  }
}

TEST_F(Damage, WithoutTheSyncMarkNoFilterCanVouchForItself) {
  SimDisk disk(without("synced"));
  EXPECT_THAT(Server(disk).catalog_damage(), HasSubstr(at("synced", 0)));
  // From then on there is a mark again, and it lies past the end of the log.
  expect_refusals(disk.files(), kAll, "may be lost");
  engine::salvage(disk);
  EXPECT_EQ(Server(disk).difference(model), "");
}

TEST_F(Damage, OneSlotOfTheSyncMarkIsEnough) {
  for (const std::size_t offset : {20U, 4096U + 20U}) {
    SimDisk disk(flipped("synced", offset));
    EXPECT_EQ(Server(disk).difference(model), "");
  }
}

TEST_F(Damage, EndsWhenTheFailedFilterIsDeleted) {
  SimDisk disk(without(kOldLog));
  Server server(disk);
  server.erase("behind");
  server.snapshot_all();
  model.erase("behind");
  EXPECT_FALSE(engine::verify(disk).found_damage);
  EXPECT_EQ(Server(disk).difference(model), "");
}

TEST_F(Damage, ANewerFormatIsRefusedAndLeftAlone) {
  for (const std::string& file : {std::string("manifest"), kNewLog}) {
    Files newer = files;
    std::string& bytes = newer[file];
    const std::size_t sealed = (file == kNewLog ? storage::kSegmentHeaderBytes : bytes.size()) - 8;
    bytes[8] = 3;
    bytes.replace(sealed, 8, filter::bytes_of(filter::checksum(bytes.substr(0, sealed))));
    SimDisk disk(newer);
    const auto is_refused = testing::ThrowsMessage<filter::VersionError>(
        HasSubstr(file + " has format version 3; it needs a newer bloomgate"));
    EXPECT_THAT([&] { const Server server(disk); }, is_refused);
    EXPECT_THAT([&] { engine::salvage(disk); }, is_refused);
    EXPECT_EQ(disk.files(), newer);
  }
}

using Salvage = Damage;

TEST_F(Salvage, SaysWhatEachFlippedByteCost) {
  for (const std::string& file : {kOldLog, kNewLog, kAheadSnapshot}) {
    for (std::size_t i = 0; i < files[file].size(); i += 3) {
      ASSERT_NO_FATAL_FAILURE(expect_honest_salvage(flipped(file, i))) << at(file, i);
    }
  }
}

TEST_F(Salvage, SetsTheDamagedFileAside) {
  const Files damaged = flipped(kNewLog, storage::kSegmentHeaderBytes);
  SimDisk disk(damaged);
  engine::salvage(disk);
  EXPECT_EQ(disk.files()[kNewLog + ".damaged"], damaged.at(kNewLog));
}

TEST_F(Salvage, KeepsTheKeysThatFollowALostGrowth) {
  SimDisk disk;
  Server server(disk);
  server.add("a", make_keys(4, "before"));
  const std::size_t growth = disk.files()[storage::segment_name(1)].size();
  server.add("a", {"lost"});
  server.add("a", make_keys(5, "after"));
  server.add("a", make_keys(50, "grown again"));
  server.store().sync();
  files = disk.files();

  SimDisk damaged(flipped(storage::segment_name(1), growth));
  EXPECT_THAT(engine::salvage(damaged).lines, Contains(HasSubstr("59 items kept, but")));
  const Server salvaged(damaged);
  EXPECT_EQ(count_ones(salvaged.check("a", make_keys(4, "before"))), 4U);
  EXPECT_EQ(count_ones(salvaged.check("a", make_keys(5, "after"))), 5U);
  EXPECT_EQ(count_ones(salvaged.check("a", make_keys(50, "grown again"))), 50U);
}

// These kinds of damage cost no key, so neither may salvage, wherever it is interrupted.
TEST_F(Salvage, CanBeRunAgainAfterAFaultAtAnyCall) {
  for (const Files& damaged : {without("manifest"), without("synced"), flipped(kOldLog, 0)}) {
    for (const Fault::Kind kind : {Fault::kFailOnce, Fault::kKill, Fault::kPowerCut}) {
      bool has_struck = true;
      for (std::uint64_t call = 0; has_struck; ++call) {
        SCOPED_TRACE(testing::Message() << "fault " << int{kind} << " at call " << call);
        SimDisk disk(damaged, call);
        disk.inject(Fault{kind, call});
        try {
          refusal_of([&] { engine::salvage(disk); });
        } catch (const Crash&) {  // NOLINT(bugprone-empty-catch)
        }
        has_struck = disk.fault_has_struck();
        disk.inject({});
        engine::salvage(disk);
        disk.cut_power();
        ASSERT_EQ(Server(disk).difference(model), "");
      }
    }
  }
}

}  // namespace
}  // namespace bloomgate::test
