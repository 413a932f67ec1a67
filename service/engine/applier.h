#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "service/engine/catalog.h"
#include "service/engine/log.h"
#include "service/engine/placement.h"
#include "service/engine/store.h"

namespace bloomgate::engine {

inline constexpr std::size_t kMaxFilters = 250'000;

/// All that an edit depends on besides its keys and its filter.
struct Terms {
  KeyEdit edit;
  storage::Time now;
  /// For a request with an idempotency key: its receipt, still without answers.
  std::optional<storage::Receipt> receipt;
};

/// Lets the caller of Applier::edit_alone() allocate and populate a large new layer without holding
/// the filter's gate. Adding even a few keys to an unpopulated layer can fault in all its pages.
struct DeferredGrowth {
  /// Set by the applier, which has then changed nothing: the growth that the edit needs.
  storage::Change change;
  /// Set by the caller for its next call: the layer of `change`.
  std::shared_ptr<filter::Layer> layer;
};

/// Throws unless the filter can do this edit.
void check_edit(const FilterState& state, const KeyEdit& edit);
Terms terms_of(const KeyBatch& batch, const KeyEdit& edit, storage::Time now);
/// Probes the batch, and selects the keys that a Bloom add has to store.
std::span<const filter::Digest> select_for_bloom(KeyBatch& batch, const FilterState& state,
                                                 const KeyEdit& edit, storage::Time now);
/// Gives the batch the answers of an earlier request, if that asked for the same.
void answer_from(const storage::Receipt& first, const Terms& terms, KeyBatch& batch);

/// One process's filters, and the only code that changes them, whichever Log has ordered the
/// change. Each call admits a change, writes it to the store and applies it, or throws and has
/// changed nothing. It allocates all that it needs before the write.
///
/// A change with a `position` comes from a cluster's log, where every node must reach the same
/// result. So it is not held against this node's memory budget, and no layer is planned for it.
class Applier {
 public:
  Applier(Budget& memory, std::function<storage::Time()> time)
      : budget(memory), clock(std::move(time)) {}

  // Whole filters.

  /// Needs the decision's locks.
  void enact(Decision& decision);
  /// Reserves the decision's `memory`, or throws what enact() would for the lack of it.
  void admit(Decision& decision) const;
  /// A filter that no other thread knows, with its memory reserved, for `creation` to be applied
  /// to. Needs `names_mutex`.
  FilterPtr draft(const storage::Change& creation);
  /// Calls `fill` with `batch` opened on a filter that has the settings and the secret of
  /// `creation`, but no ID and no layers. Needs no lock.
  KeyEdit fill_before_creation(const storage::Change& creation, KeyBatch& batch,
                               const std::function<KeyEdit()>& fill) const;
  /// Takes the page faults of new layers, which for large ones is slow, so the caller should hold
  /// no lock. No change does this itself.
  StatePtr populated(StatePtr state) const;

  // Keys.

  /// Does the leading batches that are Bloom adds and fit their open layers, all with one write to
  /// the store, and returns how many. It takes their gates, and may wait only if there is one.
  std::size_t add_to_open_layers(std::span<KeyBatch> batches, const KeyEdit& edit, bool may_wait);
  /// Any edit. Needs the filter's gate, exclusively. `change` has no keys yet; it may create the
  /// filter in the state that the batch was opened with. False if growth is needed and forbidden,
  /// or is left to the caller through `deferred`.
  bool edit_alone(KeyBatch& batch, const Terms& terms, storage::Change change, bool may_grow,
                  DeferredGrowth* deferred = nullptr);
  /// Throws if a cuckoo filter, after growing by `growth_bytes`, could not count the probed keys.
  void admit_copies(KeyBatch& batch, const FilterState& state, const KeyEdit& edit,
                    std::uint64_t growth_bytes) const;
  /// Only windows pay for reading the clock.
  [[nodiscard]] storage::Time time_for(const FilterState& state) const {
    return state.window() ? clock() : storage::Time();
  }

  Budget& budget;
  std::function<storage::Time()> clock;
  Catalog catalog;
  /// Null in a rehearsal.
  std::unique_ptr<Store> store;
  /// Rises by one when any filter is created, changed, grown, cleared or deleted.
  std::atomic<std::uint64_t> version{0};
  /// Held while a name is given, changed or taken, from the check to the catalog. It comes before
  /// any filter's gate, and guards `next_filter_id`.
  std::mutex names_mutex;
  std::uint64_t next_filter_id = 1;

 private:
  bool add_to_any_layer(KeyBatch& batch, const Terms& terms, storage::Change& change, bool may_grow,
                        DeferredGrowth* deferred);
  bool edit_in_order(KeyBatch& batch, const Terms& terms, storage::Change& change, bool may_grow,
                     DeferredGrowth* deferred);
  void commit_keys(KeyBatch& batch, const Terms& terms, storage::Change& change);
  /// `batch` is the source of the change's keys, and gets the results in selected_answers().
  void commit(NamedFilter& filter, const storage::Change& change, KeyBatch* batch = nullptr);
  void log_and_apply(NamedFilter& filter, const storage::Change& change, KeyBatch* batch);
  void retire_layers(const FilterState& state, std::size_t layer_count = filter::kMaxLayers) const;
  void reserve(Reservation& memory, std::uint64_t bytes, const FilterState& state) const;
};

}  // namespace bloomgate::engine
