// A request with an idempotency key is applied once, and its repeats get the first answers.
#include <barrier>
#include <thread>

#include <gmock/gmock.h>

#include "service/storage/file_names.h"
#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;
using engine::Code;
using engine::KeyEdit;
using filter::Edit;
using testing::ElementsAre;
using Answers = std::vector<std::uint8_t>;

KeyEdit once(std::string_view key, Edit edit = Edit::kInsert) {
  return {.edit = edit, .idempotency_key = key};
}

class Retries : public Filters, public testing::WithParamInterface<Variant> {
 protected:
  Retries() { start(100, kExact); }

  void start(std::uint64_t capacity, double fpr) {
    options.defaults = GetParam().options(capacity, fpr).defaults;
    restart();
  }

  // At once, from the log, and from the manifest.
  void expect_repeats(const Keys& keys, const KeyEdit& how, const Answers& first) {
    for (int stage = 0; stage < 3; ++stage) {
      if (stage == 2) server->snapshot_all();
      if (stage > 0) restart();
      const Files files = disk.files();
      EXPECT_EQ(server->add("a", keys, how), first) << "stage " << stage;
      EXPECT_EQ(disk.files(), files);
    }
    EXPECT_EQ(server->store().status().log_bytes, storage::kSegmentHeaderBytes);
  }
};

TEST_P(Retries, GetTheFirstAnswersAndChangeNothing) {
  EXPECT_THAT(server->add("a", {"old"}, once("creates")), ElementsAre(1));
  expect_repeats({"old"}, once("creates"), {1});
  const Keys keys{"1", "old", "2", "1", "3", "4", "5", "6", "old", "7"};
  const Answers first{1, 0, 1, 0, 1, 1, 1, 1, 0, 1};
  EXPECT_EQ(server->add("a", keys, once("adds")), first);
  expect_repeats(keys, once("adds"), first);
  if (!GetParam().can_remove()) return;
  const Keys doomed{"1", "2", "2", "never"};
  EXPECT_THAT(server->add("a", doomed, once("removes", Edit::kRemove)), ElementsAre(1, 1, 0, 0));
  expect_repeats(doomed, once("removes", Edit::kRemove), {1, 1, 0, 0});
  EXPECT_THAT(server->remove("a", {"1", "1", "3", "3"}), ElementsAre(1, 0, 1, 0));
}

TEST_P(Retries, OfARequestThatStoredNothingStillStoreNothing) {
  server->add("a", {"1"});
  EXPECT_THAT(server->add("a", {"1"}, once("k", Edit::kInsertIfAbsent)), ElementsAre(0));
  server->clear("a");
  expect_repeats({"1"}, once("k", Edit::kInsertIfAbsent), {0});
}

TEST_P(Retries, GetTheFirstAnswersThoughKeysOfTheBatchCollide) {
  start(5000, 0.5);
  const Keys keys = make_keys(4000);
  const Answers first = server->add("a", keys, once("k"));
  ASSERT_LT(count_ones(first), keys.size());
  expect_repeats(keys, once("k"), first);
}

TEST_P(Retries, GetTheFirstAnswersThoughTheirCorrectionCouldNotBeLogged) {
  start(5000, 0.5);
  server->create("a", {});
  const Keys keys = make_keys(4000);
  disk.before_call = [&](std::string_view /*verb*/, const std::string& /*name*/) {
    if (server->store().receipts().oldest() && !disk.fault_has_struck())
      disk.inject(Fault{Fault::kFailOnce});
  };
  const Answers first = server->add("a", keys, once("k"));
  disk.before_call = nullptr;
  ASSERT_TRUE(disk.fault_has_struck());
  EXPECT_EQ(count_ones(first), keys.size());
  expect_repeats(keys, once("k"), first);
}

TEST_P(Retries, WithAnotherRequestAreRefused) {
  server->add("a", {"1", "2"}, once("k"));
  restart();
  for (const Keys& keys : {Keys{"1"}, {"2", "1"}, {"1", "3"}, {"1", "2", "3"}, {}}) {
    expect_refused(Code::kKeyReused, [&] { server->add("a", keys, once("k")); });
  }
  std::vector<KeyEdit> others{once("k", Edit::kInsertIfAbsent),
                              {.renew = false, .idempotency_key = "k"}};
  if (GetParam().can_remove()) others.push_back(once("k", Edit::kRemove));
  for (const KeyEdit& how : others) {
    expect_refused(Code::kKeyReused, [&] { server->add("a", {"1", "2"}, how); });
  }
  EXPECT_THAT(server->add("a", {"1", "2"}, once("k")), ElementsAre(1, 1));
}

TEST_P(Retries, OfARefusedRequestAreTriedAfresh) {
  server->create("a", {.when_full = config::WhenFull::kReject});
  expect_refused(Code::kFilterFull, [&] { server->add("a", make_keys(1000), once("k")); });
  disk.capacity = disk.used_bytes();
  EXPECT_EQ(code_of([&] { server->add("a", {"1"}, once("k")); }), Code::kDiskFull);
  disk.capacity = UINT64_MAX;
  EXPECT_EQ(server->store().receipts().oldest(), std::nullopt);
  EXPECT_THAT(server->add("a", {"1"}, once("k")), ElementsAre(1));
  EXPECT_EQ(server->difference("a", {"1"}), "");
}

void expect_each_applied_once(Server& server, bool can_remove) {
  std::set<std::string> kept{"x1", "x2", "y1", "y2", "z1", "z2"};
  if (!can_remove) kept.insert({"x3", "y3", "z3"});
  EXPECT_EQ(server.difference("a", kept), "");
  if (!can_remove) return;
  server.remove("a", {kept.begin(), kept.end()});
  EXPECT_EQ(server.difference("a", {}), "");
}

// A client that sends each request until it is answered, while the server dies at one file call.
TEST_P(Retries, AreAppliedOnceWhicheverCallTheServerDiesAt) {
  start(GetParam().can_grow() ? 4 : 100, kExact);
  for (const Fault::Kind kind : {Fault::kKill, Fault::kPowerCut}) {
    bool has_struck = true;
    for (std::uint64_t call = 0; has_struck && !HasFailure(); ++call) {
      SCOPED_TRACE(testing::Message() << "fault " << int{kind} << ", call " << call);
      SimDisk dying({}, call);
      std::optional<Server> living(std::in_place, dying, options);
      dying.inject(Fault{kind, call});
      has_struck = false;
      const auto persist = [&](const std::function<void()>& request) {
        try {
          request();
        } catch (const Crash&) {
          has_struck = true;
          dying.inject({});
          living.emplace(dying, options);
          request();
        }
      };
      const auto send_all = [&] {
        for (const std::string name : {"x", "y", "z"}) {
          const auto send = [&](const Keys& keys, const KeyEdit& how, const Answers& expected) {
            persist([&] {
              EXPECT_EQ(living->add("a", keys, how), expected);
              living->store().sync();
            });
          };
          send({name + "1", name + "2", name + "1", name + "3"}, once(name), {1, 1, 0, 1});
          if (GetParam().can_remove())
            send({name + "1", name + "3"}, once(name + "-", Edit::kRemove), {1, 1});
          if (name != "z") persist([&] { living->snapshot_all(); });
        }
      };
      send_all();
      dying.inject({});
      living.emplace(dying, options);
      send_all();
      expect_each_applied_once(*living, GetParam().can_remove());
    }
  }
}

using ConcurrentRetries = Retries;

TEST_P(ConcurrentRetries, ThatOvertakeTheFirstGetItsAnswers) {
  constexpr int kThreads = 3;
  const std::size_t requests = scaled(300);
  start(GetParam().can_grow() ? 4 : 2 * requests, kExact);
  std::barrier together(kThreads);
  const auto client = [&](bool takes_snapshots) {
    for (const std::string& id : make_keys(requests)) {
      together.arrive_and_wait();
      EXPECT_THAT(server->add("a", {id, id, id + "+"}, once(id)), ElementsAre(1, 0, 1));
      if (takes_snapshots && id.ends_with("7")) server->snapshot_all();
      if (!GetParam().can_remove()) continue;
      EXPECT_THAT(server->add("a", {id, id + "+"}, once(id + "-", Edit::kRemove)),
                  ElementsAre(1, 1));
    }
  };
  {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) thread = std::jthread(client, &thread == threads.data());
  }
  restart();
  for (const std::string& id : make_keys(requests)) {
    ASSERT_THAT(server->add("a", {id, id, id + "+"}, once(id)), ElementsAre(1, 0, 1));
  }
  EXPECT_EQ(server->info("a")->filter.items(), requests * (GetParam().can_remove() ? 1 : 2));
}

INSTANTIATE_TEST_SUITE_P(, Retries, testing::ValuesIn(variants()), variant_name);
INSTANTIATE_TEST_SUITE_P(, ConcurrentRetries, testing::ValuesIn(variants()), variant_name);

class Receipts : public Filters {
 protected:
  // True the first time, and then for as long as the receipt is kept.
  bool hears_new(const std::string& key) { return server->add("a", {key}, once(key))[0] == 1; }
};

TEST_F(Receipts, BelongToOneFilterAndFollowItsRename) {
  EXPECT_TRUE(hears_new("1"));
  server->create("twin", {.like = "a"});
  server->add("twin", {"1"}, once("1"));
  EXPECT_EQ(server->difference("twin", {"1"}), "");
  server->patch("a", {.name = "b"});
  EXPECT_THAT(server->add("b", {"1"}, once("1")), ElementsAre(1));
  server->import_file("b", server->export_file("b"), true);
  EXPECT_THAT(server->add("b", {"1"}, once("1")), ElementsAre(0));
}

TEST_F(Receipts, AreKeptForAnHourFromTheFirstRequest) {
  hears_new("early");
  server->snapshot_all();
  now += 30min;
  hears_new("late");
  now += 30min;
  restart();
  EXPECT_TRUE(hears_new("early"));
  now += 1ms;
  server->expire();
  EXPECT_FALSE(hears_new("early"));
  EXPECT_TRUE(hears_new("late"));
  now += 30min;
  restart();
  EXPECT_FALSE(hears_new("late"));
}

TEST_F(Receipts, OfAKeyThatIsUsedAgainAreYoungAfterARestart) {
  hears_new("reused");
  hears_new("stale");
  now += 2h;
  server->expire();
  server->add("a", {"other"}, once("reused"));
  restart();
  EXPECT_FALSE(hears_new("stale"));
  EXPECT_THAT(server->add("a", {"other"}, once("reused")), ElementsAre(1));
}

TEST_F(Receipts, OutliveTheirMemoryLimit) {
  options.max_receipt_bytes = 1;
  restart();
  const Keys keys = make_keys(700);
  for (const std::string& key : keys) {
    hears_new(key);
    if (key == "key400") server->snapshot_all();
  }
  for (const bool restarts : {false, true}) {
    if (restarts) restart();
    server->store().receipts().compact({});
    for (const std::string& key : keys) ASSERT_TRUE(hears_new(key)) << key;
    EXPECT_GT(server->store().receipts().get_disk_bytes(), 0U);
  }
  expect_refused(Code::kKeyReused, [&] { server->add("a", {"other"}, once("key0")); });
}

TEST_F(Receipts, HoldNeitherKeysNorIdempotencyKeys) {
  for (const char* key : {"confidential 1", "confidential 2"}) {
    server->snapshot_all();
    hears_new(key);
  }
  for (const auto& [name, bytes] : disk.files()) {
    EXPECT_EQ(bytes.find("confidential"), std::string::npos) << name;
  }
}

}  // namespace
}  // namespace bloomgate::test
