// The schedule of expiry, driven as the Housekeeper does, by a clock that the test sets.
#include <gmock/gmock.h>

#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using namespace std::chrono_literals;

class Expiry : public Filters {
 protected:
  storage::Time run_after(std::chrono::milliseconds time, std::size_t max_filters = SIZE_MAX) {
    now += time;
    return server->expire_due_filters(max_filters);
  }
  bool exists(const std::string& name) { return server->applier().catalog.find(name) != nullptr; }

  // Bypasses Applier::version, so only a scan of the catalog finds the new deadline.
  void set_untracked_deadline(const std::string& name) {
    const engine::FilterPtr filter = server->applier().catalog.find(name);
    storage::Change change{.description = filter->pin()->description};
    change.description->expires_at = now;
    filter->apply(change, state_after(filter->pin(), change), {});
  }
};

TEST_F(Expiry, DoesNotScanTheCatalogWhileFiltersAndWindowsExpireInSequence) {
  constexpr int kCount = 20;
  for (int index = 1; index <= kCount; ++index) {
    const std::string suffix = std::to_string(index);
    server->create("ttl" + suffix, {.ttl = index * 2s});
    server->create("window" + suffix, {.window = index * 1600ms});
    server->add("window" + suffix, {"key"});
  }
  server->create("untracked", {});
  run_after(1s);
  set_untracked_deadline("untracked");
  const std::uint64_t activity_count = server->get_activity_count();
  for (int index = 1; index <= kCount; ++index) {
    const std::string suffix = std::to_string(index);
    const storage::Time next = run_after(0s);
    EXPECT_EQ(next, now + 1s);
    EXPECT_TRUE(exists("ttl" + suffix));
    EXPECT_EQ(server->info("window" + suffix)->layer_count(), 1U);
    run_after(1s);
    EXPECT_FALSE(exists("ttl" + suffix));
    EXPECT_EQ(server->info("window" + suffix)->layer_count(), 0U);
    now += 1s;
  }
  EXPECT_EQ(server->get_activity_count(), activity_count);
  EXPECT_TRUE(exists("untracked"));
  run_after(engine::Expirer::kMaxScanInterval);
  EXPECT_FALSE(exists("untracked"));
}

TEST_F(Expiry, MeetsDeadlinesThatChangeAfterAScan) {
  options.defaults.ttl = 1s;
  restart();
  for (const char* name : {"extended", "removed"}) server->create(name, {});
  server->create("shortened", {.ttl = 1h});
  server->create("window", {.ttl = 0s, .window = 1s});
  run_after(1ms);
  server->patch("extended", {.settings = {.ttl = 2s}});
  server->patch("removed", {.settings = {.ttl = 0s}});
  server->patch("shortened", {"renamed", {.ttl = 1s}});
  server->add("auto-created", {"key"});
  server->add("window", {"key"});
  run_after(999ms);
  EXPECT_EQ(server->list().size(), 5U);
  run_after(1ms);
  EXPECT_EQ(server->difference({{"extended", {}}, {"removed", {}}, {"window", {"key"}}}), "");
  run_after(1s);
  EXPECT_EQ(server->difference({{"removed", {}}, {"window", {}}}), "");
}

TEST_F(Expiry, HandlesNoMoreThanMaxFiltersInOneRun) {
  for (const std::string& name : make_keys(5)) server->create(name, {.ttl = 1s});
  const storage::Time next = run_after(1s, 3);
  EXPECT_LE(next, now);
  EXPECT_EQ(server->list().size(), 2U);
}

TEST_F(Expiry, GoesOnAfterAFailureAndRetriesIt) {
  server->create("failing", {.ttl = 1s});
  server->create("other", {.ttl = 2s});
  disk.inject(Fault{});
  EXPECT_THROW(run_after(2s), storage::IoError);
  EXPECT_EQ(server->difference({{"failing", {}}}), "");
  run_after(0s);
  EXPECT_EQ(server->difference({}), "");
}

TEST_F(Expiry, TriesOtherFiltersBeforeThoseThatFailed) {
  for (const std::string& name : make_keys(4)) server->create(name, {.ttl = 1s});
  server->create("last", {.ttl = 2s});
  disk.before_call = [](std::string_view verb, const std::string& /*name*/) {
    if (verb == "write") throw storage::IoError(EIO, "injected");
  };
  EXPECT_THROW(run_after(3s), storage::IoError);
  disk.before_call = nullptr;
  server->create("causes a scan", {});
  run_after(1s, 1);
  EXPECT_FALSE(exists("last"));
}

}  // namespace
}  // namespace bloomgate::test
