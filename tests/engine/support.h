#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "service/engine/engine.h"
#include "tests/engine/sim_disk.h"

namespace bloomgate::test {

using Keys = std::vector<std::string>;
/// The keys that each filter should hold.
using Model = std::map<std::string, std::set<std::string>>;

/// A rate at which no test meets a false positive, so that answers and counts are exact.
inline constexpr double kExact = 1e-12;

inline constexpr std::chrono::milliseconds kWindow = std::chrono::hours(4);

/// A sample size, which is smaller under a sanitizer.
constexpr std::size_t scaled(std::size_t size) { return BLOOMGATE_SANITIZED ? size / 10 : size; }

/// How many seeds to try: `usual`, or SOAK_ROUNDS from the environment.
std::uint64_t rounds(std::uint64_t usual);
Keys make_keys(std::size_t count, const std::string& prefix = "key");
std::size_t count_ones(const std::vector<std::uint8_t>& answers);
/// The refusal that `request` meets, if any.
std::optional<engine::Error> refusal_of(const std::function<void()>& request);
std::optional<engine::Code> code_of(const std::function<void()>& request);

/// Filters are tiny and exact by default.
engine::EngineOptions small_options();

/// One of the sorts of filter that promises are tested over.
struct Variant {
  std::string name;
  config::NamedSettings settings;

  [[nodiscard]] bool can_remove() const { return settings.kind.has_value(); }
  [[nodiscard]] bool can_grow() const { return settings.kind != filter::Kind::kCounting; }
  /// With this variant as the default.
  [[nodiscard]] engine::EngineOptions options(std::uint64_t capacity, double fpr) const;
};

inline std::ostream& operator<<(std::ostream& out, const Variant& variant) {
  return out << variant.name;
}

const std::vector<Variant>& variants();
inline std::string variant_name(const testing::TestParamInfo<Variant>& info) {
  return info.param.name;
}

std::size_t count_attachments(const Files& files);

/// A loaded engine. Destroying it is a kill: nothing is synced on the way out.
class Server : public engine::Engine {
 public:
  explicit Server(storage::Folder& folder, engine::EngineOptions options = small_options());

  std::vector<std::uint8_t> add(const std::string& name, const Keys& keys,
                                const engine::KeyEdit& how = {});
  std::vector<std::uint8_t> remove(const std::string& name, const Keys& keys);
  std::vector<std::uint8_t> check(const std::string& name, const Keys& keys) const;
  std::string export_file(const std::string& name);
  Created import_file(const std::string& name, std::string_view file, bool may_replace = false);
  std::size_t snapshot_all() { return snapshot(engine::SnapshotScope::kAllChanged); }

  /// How the filter differs from one with just `keys`; empty if it does not. Throws refusals.
  std::string difference(const std::string& name, const std::set<std::string>& keys) const;
  /// The same for all filters and their names.
  std::string difference(const Model& model) const;
};

/// One server after another on the same disk, with a clock that stands still.
class Filters : public testing::Test {
 protected:
  Filters();

  void restart() { server.emplace(disk, options); }
  /// The request must also change nothing. Returns the reason that it was given.
  std::string expect_refused(engine::Code code, const std::function<void()>& request);

  storage::Time now{std::chrono::hours(1000)};
  engine::EngineOptions options = small_options();
  SimDisk disk;
  std::optional<Server> server;
};

}  // namespace bloomgate::test
