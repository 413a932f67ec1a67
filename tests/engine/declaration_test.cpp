// Declared filters that are changed through the API.
#include <gmock/gmock.h>

#include "tests/engine/support.h"

namespace bloomgate::test {
namespace {

class Declared : public Filters {
 protected:
  Declared() {
    declare({.capacity = 100, .normalize = filter::Normalize::kText});
    server->add("a", {"1"});
  }

  void declare(const config::NamedSettings& settings) {
    options.declarations = {{"a", settings}};
    restart();
  }

  // From the log, and from a snapshot.
  void expect_starts_unchanged() {
    const config::FilterSettings settings = server->info("a")->settings();
    for (int life = 0; life < 2; ++life) {
      engine::Engine::rehearse(options, &disk);
      restart();
      EXPECT_EQ(server->info("a")->settings(), settings);
      EXPECT_EQ(server->difference("a", {"1"}), "");
      server->snapshot_all();
    }
  }
};

TEST_F(Declared, FilterKeepsARaisedCapacityUntilTheDeclarationChanges) {
  server->patch("a", {.settings = {.capacity = 500}});
  expect_starts_unchanged();
  EXPECT_THROW(declare({.capacity = 200}), config::SettingError);
  declare({.capacity = 600});
  EXPECT_EQ(server->info("a")->settings().capacity, 600U);
}

TEST_F(Declared, FilterStaysAsAnImportReplacedItUntilTheDeclarationChanges) {
  server->create("other", {.kind = filter::Kind::kCuckoo});
  server->add("other", {"1"});
  server->import_file("a", server->export_file("other"), true);
  expect_starts_unchanged();
  EXPECT_THROW(declare({.capacity = 100, .normalize = filter::Normalize::kUrl}),
               config::SettingError);
}

TEST_F(Declared, FilterStaysAsARenameReplacedIt) {
  server->add("other", {"1"});
  server->patch("other", {.name = "a", .may_replace = true});
  EXPECT_EQ(server->list().size(), 1U);
  expect_starts_unchanged();
}

TEST_F(Declared, FilterThatWasDeletedComesBackAsDeclaredWithAnAdd) {
  const config::FilterSettings declared = server->info("a")->settings();
  server->erase("a");
  EXPECT_THAT(server->add("a", {"1", " 1"}), testing::ElementsAre(1, 0));
  EXPECT_EQ(server->info("a")->settings(), declared);
  expect_starts_unchanged();
}

}  // namespace
}  // namespace bloomgate::test
