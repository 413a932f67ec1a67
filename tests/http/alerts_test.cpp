#include "service/monitor/alerts.h"

#include <cstdlib>
#include <filesystem>

#include <gmock/gmock.h>

namespace bloomgate::monitor {
namespace {

using config::WhenFull;
using testing::ElementsAre;
using testing::IsEmpty;

class AlertsOverTime : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(::mkdtemp(path.data()), nullptr);
    folder = storage::open_folder(path, storage::OpenMode::kReadWrite);
    engine.load(*folder);
  }
  void TearDown() override { std::filesystem::remove_all(path); }

  // The rate is so low that every key counts as an item.
  void create(const std::string& name, WhenFull when_full) {
    engine.create(name, {.capacity = 100, .fpr = 1e-12, .when_full = when_full});
  }

  void add(const std::string& name, int count) {
    engine::KeyBatch batch;
    ASSERT_TRUE(engine.open(name, batch));
    for (int i = 0; i < count; ++i) batch.push(std::to_string(next_key++));
    engine.edit(batch);
  }

  // Evaluates once a second, and returns what the listener heard meanwhile.
  std::vector<std::string> pass(int seconds) {
    for (int i = 0; i < seconds; ++i) alerts.evaluate(now += std::chrono::seconds(1));
    return std::exchange(events, {});
  }

  std::string path = std::filesystem::temp_directory_path() / "bloomgate-XXXXXX";
  std::unique_ptr<storage::Folder> folder;
  engine::Engine engine{{}};
  int next_key = 0;
  Alerts::Clock::time_point now;
  std::vector<std::string> events;
  Alerts alerts{engine, [this](const Alert& alert, bool is_firing) {
                  events.push_back((is_firing ? "+" : "-") + alert.name + " " + alert.filter);
                }};
};

TEST_F(AlertsOverTime, EachFiresOnceAtItsThreshold) {
  create("a", WhenFull::kReject);
  add("a", 89);
  EXPECT_THAT(pass(10), IsEmpty());
  add("a", 1);
  EXPECT_THAT(pass(1), ElementsAre("+NearCapacity a"));
  const auto since = alerts.firing().at(0).since;
  add("a", 9);
  EXPECT_THAT(pass(100), IsEmpty());
  EXPECT_EQ(alerts.firing().at(0).since, since);
  EXPECT_THAT(alerts.firing().at(0).detail, testing::HasSubstr("99 of 100"));
  add("a", 1);
  EXPECT_THAT(pass(100), ElementsAre("+FilterFull a"));
}

TEST_F(AlertsOverTime, OneResolvesAfterThreeQuietSecondsAndCanFireAgain) {
  create("a", WhenFull::kReject);
  add("a", 95);
  pass(1);
  engine.clear("a");
  EXPECT_THAT(pass(2), IsEmpty());
  EXPECT_EQ(alerts.firing().size(), 1U);
  EXPECT_THAT(pass(1), ElementsAre("-NearCapacity a"));
  EXPECT_THAT(alerts.firing(), IsEmpty());
  add("a", 95);
  EXPECT_THAT(pass(1), ElementsAre("+NearCapacity a"));
}

TEST_F(AlertsOverTime, AConditionThatComesAndGoesDoesNotFlap) {
  create("a", WhenFull::kReject);
  add("a", 95);
  EXPECT_THAT(pass(1), ElementsAre("+NearCapacity a"));
  for (int round = 0; round < 10; ++round) {
    engine.clear("a");
    EXPECT_THAT(pass(2), IsEmpty());
    add("a", 95);
    EXPECT_THAT(pass(1), IsEmpty());
  }
}

TEST_F(AlertsOverTime, ARefusedBatchMakesAFilterFullUntilItGetsRoom) {
  create("a", WhenFull::kReject);
  add("a", 95);
  EXPECT_THROW(add("a", 10), engine::Error);
  EXPECT_THAT(pass(10), ElementsAre("+NearCapacity a", "+FilterFull a"));
  engine.patch("a", {.settings = {.capacity = 1000}});
  EXPECT_THAT(pass(10), ElementsAre("-FilterFull a", "-NearCapacity a"));
}

TEST_F(AlertsOverTime, AnIdleEngineIsScannedOnceAMinuteAndAfterEachChange) {
  create("logged", WhenFull::kReject);
  create("unlogged", WhenFull::kReject);
  pass(2);
  // Bypasses the engine, so only a scan finds it.
  engine::KeyBatch batch;
  ASSERT_TRUE(engine.open("unlogged", batch));
  for (int i = 0; i < 95; ++i) batch.push(std::to_string(i));
  std::vector<std::uint8_t> answers(batch.size());
  batch.state().filter.layers()[0]->edit(filter::Edit::kInsert, batch.digests(), answers);
  EXPECT_THAT(pass(59), IsEmpty());
  EXPECT_THAT(pass(1), ElementsAre("+NearCapacity unlogged"));
  add("logged", 95);
  EXPECT_THAT(pass(1), ElementsAre("+NearCapacity logged"));

  // A rejected add is not logged.
  pass(5);
  EXPECT_THROW(add("logged", 10), engine::Error);
  EXPECT_THAT(pass(1), ElementsAre("+FilterFull logged"));
}

TEST_F(AlertsOverTime, AFilterIsNearCapacityWhileAReservationKeepsItFromGrowing) {
  create("a", WhenFull::kGrow);
  add("a", 95);
  EXPECT_THAT(pass(5), IsEmpty());
  engine::Reservation reservation(engine.applier().budget);
  reservation.resize(engine.memory().available());
  EXPECT_THAT(pass(1), ElementsAre("+NearCapacity a"));
  reservation.resize(0);
  EXPECT_THAT(pass(3), ElementsAre("-NearCapacity a"));
}

TEST_F(AlertsOverTime, AFilterThatGrowsIsQuietAndOneThatDegradesIsNeverFull) {
  create("grows", WhenFull::kGrow);
  create("degrades", WhenFull::kDegrade);
  add("grows", 100);
  add("degrades", 100);
  EXPECT_THAT(pass(10), ElementsAre("+NearCapacity degrades"));
  add("grows", 400);
  add("degrades", 400);
  EXPECT_THAT(pass(10), ElementsAre("+FprAboveTarget degrades"));
  engine.erase("degrades");
  EXPECT_THAT(pass(10), ElementsAre("-FprAboveTarget degrades", "-NearCapacity degrades"));
}

}  // namespace
}  // namespace bloomgate::monitor
