// The write path: probe, admit, log, apply, answer.
#include <algorithm>
#include <shared_mutex>
#include <utility>

#include <boost/container/static_vector.hpp>
#include <fmt/format.h>

#include "service/engine/applier.h"

namespace bloomgate::engine {
namespace {

using filter::Edit;

// A Bloom add that has been admitted to its filter's open layer, until it is applied.
class OpenAdd {
 public:
  OpenAdd(KeyBatch& keys, std::shared_lock<filter::Gate> gate)
      : batch(&keys), gate_(std::move(gate)) {}
  ~OpenAdd() {
    if (placement_.count > 0) batch->filter().release(placement_.count);
  }
  OpenAdd(const OpenAdd&) = delete;
  OpenAdd& operator=(const OpenAdd&) = delete;

  [[nodiscard]] bool try_claim(std::span<const filter::Digest> digests) {
    if (!batch->filter().try_claim(digests.size())) return false;
    placement_ = {batch->filter().open_layer(), static_cast<std::uint32_t>(digests.size())};
    change.placements = std::span(&placement_, 1);
    change.digests = digests;
    is_new = batch->selected_answers();
    return true;
  }

  KeyBatch* batch;
  storage::Change change;
  filter::Answers is_new;

 private:
  std::shared_lock<filter::Gate> gate_;
  storage::Placement placement_{};
};

// A smaller layer is populated in about a millisecond.
constexpr std::uint64_t kMinDeferredLayerBytes = std::uint64_t{4} << 20;

// False if the plan's layer has to be allocated by the caller first.
bool take_plan(const AddPlan& plan, storage::Change& change, DeferredGrowth* deferred) {
  change.expired_layers = plan.expired_layers;
  if (!plan.new_layer) return true;
  change.new_layers.push_back(*plan.new_layer);
  if (deferred == nullptr) return true;
  if (deferred->layer) {
    // A concurrent change can have led to another plan. That one is not deferred again.
    if (deferred->layer->shape() != *plan.new_layer) deferred->layer.reset();
    change.spare_layer = deferred->layer;
    return true;
  }
  if (plan.new_layer->bytes() < kMinDeferredLayerBytes) return true;
  deferred->change = {.expired_layers = plan.expired_layers, .new_layers = change.new_layers};
  return false;
}

}  // namespace

void check_edit(const FilterState& state, const KeyEdit& edit) {
  if (edit.edit == Edit::kRemove && !state.can_remove()) {
    throw Error(Code::kConflict,
                fmt::format("filter {} is a Bloom filter, which cannot remove keys; the kinds "
                            "counting and cuckoo can",
                            config::quote(state.name())));
  }
  if (edit.renew.value_or(false) && !state.window()) {
    throw Error(Code::kConflict,
                fmt::format("filter {} has no window, so there is nothing to renew",
                            config::quote(state.name())));
  }
}

// A present key ends here: its bits were set after their
// record was written, so "seen" is already safe. Renewing stores all that only older generations
// hold.
std::span<const filter::Digest> select_for_bloom(KeyBatch& batch, const FilterState& state,
                                                 const KeyEdit& edit, storage::Time now) {
  batch.probe(state.filter, now);
  const bool renews = edit.edit == Edit::kInsert && edit.renew.value_or(state.settings().renew);
  return batch.select_absent(renews ? state.first_open_layer(now) : 0);
}

Terms terms_of(const KeyBatch& batch, const KeyEdit& edit, storage::Time now) {
  if (edit.idempotency_key.empty()) return {edit, now};
  const NamedFilter& filter = batch.filter();
  // With the filter's ID, since filters made with `like` or by import share a secret.
  std::string scoped_key(filter::bytes_of(filter.id()));
  scoped_key += edit.idempotency_key;
  const std::uint64_t options =
      static_cast<std::uint64_t>(edit.edit) * 4 + (edit.renew ? 2U + *edit.renew : 0U);
  return {
      edit, now,
      storage::Receipt{.id = filter::digest_of(scoped_key, filter.secret()),
                       .fingerprint = filter::checksum(filter::bytes_of(batch.digests()), options),
                       .made_at = now}};
}

void answer_from(const storage::Receipt& first, const Terms& terms, KeyBatch& batch) {
  if (first.fingerprint != terms.receipt.value().fingerprint) {
    throw Error(Code::kKeyReused,
                "this Idempotency-Key came before with another body; use a new one for each "
                "request, and the same only for its retries");
  }
  batch.unpack_answers(first.answer_bits);
}

std::size_t Applier::add_to_open_layers(std::span<KeyBatch> batches, const KeyEdit& edit,
                                        bool may_wait) {
  // ThreadSanitizer can follow no more than 64 locks in one thread.
  constexpr std::size_t kMostAtOnce = 32;
  boost::container::static_vector<OpenAdd, kMostAtOnce> adds;
  boost::container::static_vector<Store::Entry, kMostAtOnce> entries;
  std::size_t done = 0;
  for (KeyBatch& batch : batches.first(std::min(batches.size(), kMostAtOnce))) {
    if (batch.state().can_remove()) break;
    check_edit(batch.state(), edit);
    NamedFilter& filter = batch.filter();
    std::shared_lock gate(filter.gate, std::try_to_lock);
    if (!gate && !may_wait) break;
    if (!gate) gate.lock();
    const FilterState& state = *filter.state();
    const storage::Time now = time_for(state);
    if (const auto absent = select_for_bloom(batch, state, edit, now); !absent.empty()) {
      if (state.first_open_layer(now) == state.filter.layers().size()) break;
      OpenAdd& add = adds.emplace_back(batch, std::move(gate));
      if (!add.try_claim(absent)) break;
      entries.push_back({&filter, &add.change});
    }
    ++done;
  }
  if (entries.empty()) return done;
  store->log({entries.data(), entries.size()});
  for (const OpenAdd& add : std::span(adds.data(), entries.size())) {
    add.batch->filter().apply(add.change, add.batch->filter().state(), add.is_new);
    add.batch->take_answers(Edit::kInsert);
  }
  return done;
}

bool Applier::edit_alone(KeyBatch& batch, const Terms& terms, storage::Change change, bool may_grow,
                         DeferredGrowth* deferred) {
  return batch.state().can_remove() ? edit_in_order(batch, terms, change, may_grow, deferred)
                                    : add_to_any_layer(batch, terms, change, may_grow, deferred);
}

bool Applier::add_to_any_layer(KeyBatch& batch, const Terms& terms, storage::Change& change,
                               bool may_grow, DeferredGrowth* deferred) {
  NamedFilter& filter = batch.filter();
  const FilterState& state = change.secret ? batch.state() : *filter.state();
  select_for_bloom(batch, state, terms.edit, terms.now);
  // A repeated key must not be refused twice over, nor be new once in each of two layers.
  change.digests = batch.drop_repeats();
  const std::size_t count = change.digests.size();
  const std::optional<AddPlan> plan = may_grow
                                          ? plan_add(state, count, budget.available(), terms.now)
                                          : plan_without_growth(state, count, terms.now);
  if (!plan || !take_plan(*plan, change, deferred)) return false;
  change.placements = plan->placements;
  commit_keys(batch, terms, change);
  filter.choose_open_layer();
  return true;
}

// For kinds that can remove. Their edits do not commute, so the gate is held alone from the probe
// to the answer, and they apply in the order of the log.
bool Applier::edit_in_order(KeyBatch& batch, const Terms& terms, storage::Change& change,
                            bool may_grow, DeferredGrowth* deferred) {
  const FilterState& state = change.secret ? batch.state() : *batch.filter().state();
  change.edit = terms.edit.edit;
  batch.probe(state.filter, {});
  std::optional<std::uint32_t> layer_for_absent;
  std::uint64_t growth_bytes = 0;
  if (const std::size_t absent = change.edit == Edit::kRemove ? 0 : batch.select_absent().size()) {
    layer_for_absent = state.layer_with_room(absent);
    if (!layer_for_absent) {
      const std::size_t count = batch.drop_repeats().size();
      const std::optional<AddPlan> plan = may_grow ? plan_add(state, count, budget.available(), {})
                                                   : plan_without_growth(state, count, {});
      if (!plan || !take_plan(*plan, change, deferred)) return false;
      layer_for_absent = plan->placements.front().layer;
      if (plan->new_layer) growth_bytes = plan->new_layer->memory_bytes();
    }
  }
  if (!change.position) admit_copies(batch, state, terms.edit, growth_bytes);
  change.digests = batch.select_by_layer(change.edit != Edit::kInsertIfAbsent, layer_for_absent);
  change.placements = batch.placements();
  commit_keys(batch, terms, change);
  return true;
}

void Applier::commit_keys(KeyBatch& batch, const Terms& terms, storage::Change& change) {
  // With the gate held alone, the probe has all but settled the answers before they are logged.
  storage::Change correction;
  if (terms.receipt) {
    batch.foresee_answers(change.edit);
    change.receipt = terms.receipt;
    if (change.position) change.receipt->sequence = change.position->sequence;
    batch.pack_answers(change.receipt->answer_bits);
    correction.position = change.position;
    correction.receipt = change.receipt;
  }
  if (change.digests.empty() && !change.secret && !change.receipt) return;
  commit(batch.filter(), change, &batch);
  if (change.reshapes()) ++version;
  batch.take_answers(change.edit);
  if (change.edit == Edit::kRemove) {
    batch.filter().removed_keys +=
        static_cast<std::uint64_t>(std::ranges::count(batch.answers(), 1));
  }
  if (!change.receipt) return;

  // Keys of one batch can collide. The foreseen answers are right too, and stand if the actual ones
  // cannot be logged.
  batch.pack_answers(correction.receipt->answer_bits);
  if (correction.receipt->answer_bits == change.receipt->answer_bits) return;
  try {
    store->log(batch.filter(), correction);
  } catch (const std::exception&) {
    batch.unpack_answers(change.receipt->answer_bits);
  }
}

void Applier::admit_copies(KeyBatch& batch, const FilterState& state, const KeyEdit& edit,
                           std::uint64_t growth_bytes) const {
  if (edit.edit != Edit::kInsert || state.settings().kind != filter::Kind::kCuckoo) return;
  std::uint64_t allowance =
      memory_allowance(state, budget.available()) + state.filter.spare_bytes();
  allowance -= std::min(allowance, growth_bytes);
  if (batch.size() * filter::kMostBytesPerCopy <= allowance) return;
  if (batch.bytes_for_copies(state.filter) <= allowance) return;
  throw Error(Code::kOutOfMemory,
              fmt::format("filter {} has no memory left to count further copies of its keys; add "
                          "with \"if_absent\", or raise its max_memory or --max-memory",
                          config::quote(state.name())));
}

}  // namespace bloomgate::engine
