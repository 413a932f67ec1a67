#include "service/engine/copies.h"

#include <fmt/format.h>

namespace bloomgate::engine {

using config::quote;

Copies::Copies(std::span<const config::Declaration> declarations) {
  for (const config::Declaration& one : declarations) {
    if (one.follow) copies_[one.name].max_staleness = one.follow->max_staleness;
  }
}

void Copies::confirm(const std::string& name, Clock::time_point time) {
  copies_.at(name).confirmed = time;
}

void Copies::require_local(std::string_view name) const {
  if (!contains(name)) return;
  throw Error(
      Code::kConflict,
      fmt::format("filter {} follows a central server; make the change there", quote(name)));
}

void Copies::require_fresh(std::string_view name) const {
  const auto found = copies_.find(name);
  if (found == copies_.end()) return;
  const Clock::time_point confirmed = found->second.confirmed;
  if (confirmed == kNever) throw unfetched(name);
  const Clock::duration age = Clock::now() - confirmed;
  if (age <= found->second.max_staleness) return;
  throw Error(Code::kLoading,
              fmt::format("filter {} was last in step with the central server {:.1f} s ago, which "
                          "is past its max_staleness; this server's log says why",
                          quote(name), std::chrono::duration<double>(age).count()));
}

void Copies::require_all_fresh() const {
  for (const auto& [name, copy] : copies_) require_fresh(name);
}

std::vector<Copies::Status> Copies::statuses() const {
  std::vector<Status> all;
  all.reserve(copies_.size());
  for (const auto& [name, copy] : copies_) {
    const Clock::time_point confirmed = copy.confirmed;
    const Clock::duration age = Clock::now() - (confirmed == kNever ? start_ : confirmed);
    all.push_back({name, age, confirmed != kNever && age <= copy.max_staleness});
  }
  return all;
}

Error Copies::unfetched(std::string_view name) {
  return {
      Code::kLoading,
      fmt::format("filter {} has not been fetched from the central server yet; try again shortly",
                  quote(name))};
}

}  // namespace bloomgate::engine
