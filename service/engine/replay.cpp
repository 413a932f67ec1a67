#include "service/engine/replay.h"

#include <algorithm>
#include <utility>

#include "service/engine/placement.h"

namespace bloomgate::engine {
namespace {

using storage::Change;

// A change's keys, rewritten.
struct Keys {
  std::vector<storage::Placement> placements;
  std::vector<filter::Digest> digests;

  void put_into(Change& change) const {
    change.placements = placements;
    change.digests = digests;
  }
};

bool fits(const Change& change, const FilterState& next) {
  const auto layers = next.filter.layers();
  const auto has_layer = [&](const auto& placement) { return placement.layer < layers.size(); };
  const bool merges = change.attached != nullptr && !change.secret;
  const auto same_shape = [](const auto& a, const auto& b) { return a->shape() == b->shape(); };
  return layers.size() <= filter::kMaxLayers && std::ranges::all_of(change.placements, has_layer) &&
         (!merges || std::ranges::mismatch(change.attached->layers(), layers, same_shape).in1 ==
                         change.attached->layers().end());
}

Keys without_stamped(const Change& change, const FilterState& state, std::uint64_t record,
                     const std::vector<std::vector<std::uint64_t>>& stamps) {
  Keys kept;
  auto rest = change.digests;
  for (const auto [layer, count] : change.placements) {
    kept.placements.push_back({layer, 0});
    for (const filter::Digest& digest : rest.first(count)) {
      const std::uint64_t shard = state.filter.layers()[layer]->shard_of(digest);
      if (layer < stamps.size() && stamps[layer][shard] >= record) continue;
      kept.digests.push_back(digest);
      ++kept.placements.back().count;
    }
    rest = rest.subspan(count);
  }
  return kept;
}

// Whether a change can name its layers though earlier records are missing. The layers of a window
// or a cuckoo filter each follow from the one before, and a cuckoo table must not overfill.
bool survives_loss(const Change& change, const FilterState& state) {
  return change.secret || change.clears ||
         (!state.window() && state.settings().kind != filter::Kind::kCuckoo);
}

// Replaces what the change says of layers with a plan for its keys in the layers that there are.
Keys place_anew(const FilterState& state, Change& change) {
  change.new_layers.clear();
  change.expired_layers = 0;
  if (change.digests.empty()) return {};
  FilterState growing = state;
  growing.description.settings.when_full = config::WhenFull::kGrow;
  growing.description.settings.max_memory = 0;
  // When the keys came is not known, so a window keeps them from now on.
  const AddPlan plan =
      plan_add(growing, change.digests.size(), UINT64_MAX / 2, filter::system_time());
  change.expired_layers = plan.expired_layers;
  if (plan.new_layer) change.new_layers = {*plan.new_layer};
  return {plan.placements, {change.digests.begin(), change.digests.end()}};
}

}  // namespace

Replayer::Replayer(std::vector<std::vector<std::uint64_t>> stamps) : stamps_(std::move(stamps)) {
  for (const auto& layer : stamps_) last_stamp_ = std::max(last_stamp_, std::ranges::max(layer));
}

void Replayer::apply(NamedFilter& filter, std::uint64_t record, Change change, bool follows_loss) {
  // The add that a remove undoes may be among the lost, and then it would take another key out.
  if (follows_loss && change.edit == filter::Edit::kRemove) return;
  if (change.clears) *this = Replayer();
  const bool keeps_plan = !follows_loss || survives_loss(change, *filter.state());
  const std::uint64_t new_bytes = change.get_new_layer_bytes();
  if (new_bytes > 0) filter.memory().budget().reclaim_memory(new_bytes);
  StatePtr next = keeps_plan ? state_after(filter.state(), change) : nullptr;
  Keys rewritten;
  if (!keeps_plan || !fits(change, *next)) {
    if (!follows_loss) throw filter::FormatError("a log record does not fit its filter");
    if (change.attached != nullptr) return;
    rewritten = place_anew(*filter.state(), change);
    rewritten.put_into(change);
    next = state_after(filter.state(), change);
  } else if (record <= last_stamp_) {
    rewritten = without_stamped(change, *next, record, stamps_);
    rewritten.put_into(change);
  }
  thread_local std::vector<std::uint8_t> answers;
  answers.resize(change.digests.size());
  // A failed allocation ends the recovery, so inserts need no reservation. Removes need one for the
  // tables of duplicates to shrink.
  std::optional<EditReservation> reservation;
  if (change.edit == filter::Edit::kRemove) reservation.emplace(*next, change, answers);
  filter.apply(change, next, answers);
}

}  // namespace bloomgate::engine
