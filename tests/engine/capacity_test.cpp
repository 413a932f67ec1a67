// Repeated raises of a filter's capacity.
#include <gmock/gmock.h>

#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

using config::WhenFull;
using engine::Code;
using filter::Kind;

constexpr std::uint64_t kStep = 20;

class CapacityRaises : public Filters {
 protected:
  engine::StatePtr raise_capacity(const std::string& name) {
    const std::uint64_t capacity = server->info(name)->settings().capacity + kStep;
    return server->patch(name, {.settings = {.capacity = capacity}});
  }

  // Logs the records that version 0.1.0 wrote for raises by kStep: one layer for each.
  void append_exact_layers(const std::string& name, std::size_t layer_count) {
    while (server->info(name)->layer_count() < layer_count) {
      engine::Decision decision;
      decision.aim_at(server->applier().catalog.find(name));
      const engine::StatePtr state = decision.filter->state();
      decision.change = {.description = state->description,
                         .new_layers = {state->filter.plan_next_layer(kStep)}};
      decision.change->description->settings.capacity += kStep;
      server->applier().enact(decision);
    }
  }

  void expect_rate_planned_within_target(const std::string& name) {
    const engine::StatePtr state = server->info(name);
    double rate = 0;
    for (const auto& layer : state->filter.layers()) rate += layer->shape().rate;
    EXPECT_LE(rate, state->settings().fpr);
  }
};

TEST_F(CapacityRaises, TakeFewLayersAndMakeRoomForEveryKindAndWhenFull) {
  const std::vector<config::NamedSettings> cases{
      {.when_full = WhenFull::kGrow},
      {.when_full = WhenFull::kReject},
      {.when_full = WhenFull::kDegrade},
      {.when_full = WhenFull::kGrow, .kind = Kind::kCuckoo},
      {.when_full = WhenFull::kReject, .kind = Kind::kCuckoo},
      {.when_full = WhenFull::kGrow, .window = kWindow},
      {.when_full = WhenFull::kReject, .window = kWindow},
      {.when_full = WhenFull::kDegrade, .window = kWindow}};
  for (std::size_t index = 0; config::NamedSettings settings : cases) {
    const std::string name = std::to_string(index++);
    SCOPED_TRACE(name);
    settings.capacity = kStep;
    server->create(name, settings);
    const Keys keys = make_keys(100 * kStep);
    for (std::uint64_t count = 0; const std::string& key : keys) {
      ASSERT_EQ(count_ones(server->add(name, {key})), 1U);
      if (++count % kStep == 0) raise_capacity(name);
    }
    restart();
    const engine::StatePtr state = server->info(name);
    EXPECT_EQ(count_ones(server->check(name, keys)), keys.size());
    EXPECT_LE(state->layer_count(), 12U);
    EXPECT_FALSE(state->is_overfilled());
    expect_rate_planned_within_target(name);
    if (settings.when_full == WhenFull::kReject) {
      expect_refused(Code::kFilterFull, [&] { server->add(name, make_keys(4 * keys.size())); });
    }
  }
}

TEST_F(CapacityRaises, TakeASmallerStepWhereMemoryIsShort) {
  server->create("a", {.capacity = kStep});
  server->patch("a", {.settings = {.capacity = 100'000}});
  append_exact_layers("a", 8);
  const std::uint64_t max_memory = server->info("a")->bytes() + 50'000;
  server->patch("a", {.settings = {.max_memory = max_memory}});
  for (int count = 0; count < 80; ++count) raise_capacity("a");
  EXPECT_EQ(server->info("a")->layer_count(), 9U);
  EXPECT_LE(server->info("a")->bytes(), max_memory);
}

TEST_F(CapacityRaises, LeaveHalfOfTheLayersToGrowthEvenWhereMemoryIsShort) {
  server->create("a", {.capacity = kStep});
  append_exact_layers("a", filter::kMaxLayers / 2);
  server->patch("a", {.settings = {.max_memory = server->info("a")->bytes() + 2000}});
  expect_refused(Code::kOutOfMemory, [&] { raise_capacity("a"); });
}

TEST_F(CapacityRaises, KeepAFilterMergeableWithItsLikesThroughAClear) {
  server->create("a", {.capacity = kStep});
  for (int count = 0; count < 100; ++count) raise_capacity("a");
  server->create("b", {.like = "a"});
  server->clear("a");
  server->add("b", make_keys(2000));
  server->merge("a", "b");
  EXPECT_EQ(count_ones(server->check("a", make_keys(2000))), 2000U);
}

TEST_F(CapacityRaises, ThatUsedUpAllLayersAreUndoneByClear) {
  for (const Kind kind : {Kind::kBloom, Kind::kCuckoo}) {
    server->create("a", {.capacity = kStep, .fpr = 1e-9, .kind = kind});
    append_exact_layers("a", filter::kMaxLayers);
    restart();
    const Keys keys = make_keys(5000);
    expect_refused(Code::kFilterFull, [&] { server->add("a", keys); });
    EXPECT_EQ(server->create("b", {.like = "a"}).state->layer_count(), 1U);
    const engine::StatePtr cleared = server->clear("a");
    EXPECT_EQ(cleared->layer_count(), 1U);
    EXPECT_EQ(cleared->capacity(), filter::kMaxLayers * kStep);
    server->add(kind == Kind::kBloom ? "b" : "a", keys);
    if (kind == Kind::kBloom) server->merge("a", "b");
    EXPECT_EQ(count_ones(server->check("a", keys)), keys.size());
    expect_rate_planned_within_target("a");
    for (const char* name : {"a", "b"}) server->erase(name);
  }
}

TEST_F(CapacityRaises, ThatUsedUpAllLayersAreUndoneWithinMaxMemory) {
  server->create("a", {.capacity = 1'000'000, .fpr = 0.01, .when_full = WhenFull::kReject});
  append_exact_layers("a", filter::kMaxLayers);
  const std::uint64_t max_memory = server->info("a")->bytes();
  server->patch("a", {.settings = {.when_full = WhenFull::kGrow, .max_memory = max_memory}});
  EXPECT_EQ(server->clear("a")->layer_count(), 1U);
}

}  // namespace
}  // namespace bloomgate::test
