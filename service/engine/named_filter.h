#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "filter/filter.h"
#include "filter/gate.h"
#include "filter/window.h"
#include "service/engine/budget.h"
#include "service/storage/change.h"

namespace bloomgate::engine {

/// Counted against the memory budget for each filter, besides its lines. Covers a short name and
/// the objects of one layer.
inline constexpr std::uint64_t kOverheadBytes = 2048;
/// The same for each further layer.
inline constexpr std::uint64_t kLayerOverheadBytes = 1024;

/// All that is counted for a filter besides its lines.
std::uint64_t get_overhead_bytes(const storage::Description& description, std::size_t layer_count);

/// The memory of a sliding window under an even flow of keys; zero without a window.
std::uint64_t full_window_bytes(const config::FilterSettings& settings);

/// How full a filter is.
struct Usage {
  std::uint64_t items = 0;
  std::uint64_t capacity = 0;
  std::uint64_t room = 0;
  std::uint64_t layers = 0;
  std::uint64_t bytes = 0;
  double estimated_rate = 0;
  bool is_overfilled = false;
  bool can_grow = false;
  bool has_refused = false;
};

/// A filter's description and layers at one moment. Only the bits in the layers change; anything
/// else makes a new state, so whoever holds this one is safe from growth, clear and delete.
struct FilterState {
  storage::Description description;
  filter::Filter filter;
  /// If not empty, why the filter cannot answer. It then has no layers.
  std::string damage;
  /// A partitioned filter has no layers of its own. In a report, this stands for them.
  std::optional<Usage> gathered;

  [[nodiscard]] const std::string& name() const { return description.name; }
  [[nodiscard]] const config::FilterSettings& settings() const { return description.settings; }
  /// Throws an Error that names the damage, if there is any.
  void require_sound() const;

  [[nodiscard]] bool is_partitioned() const { return settings().partitions > 0; }
  /// Throws an Error, saying that it cannot do `what`, if the filter is partitioned.
  void require_whole(std::string_view what) const;

  [[nodiscard]] std::uint64_t items() const { return gathered ? gathered->items : filter.items(); }
  [[nodiscard]] std::uint64_t bytes() const { return gathered ? gathered->bytes : filter.bytes(); }
  [[nodiscard]] std::uint64_t layer_count() const {
    return gathered ? gathered->layers : filter.layers().size();
  }
  [[nodiscard]] double estimated_rate() const {
    return gathered ? gathered->estimated_rate : filter.estimated_rate();
  }
  [[nodiscard]] bool is_overfilled() const {
    return gathered ? gathered->is_overfilled : filter.is_overfilled();
  }

  [[nodiscard]] bool can_remove() const { return settings().kind != filter::Kind::kBloom; }
  [[nodiscard]] std::optional<filter::Window> window() const {
    return settings().window.count() > 0 ? std::optional(filter::Window(settings().window))
                                         : std::nullopt;
  }
  /// With growth; for a window, the keys of one window.
  [[nodiscard]] std::uint64_t capacity() const;
  /// How much of that is not taken.
  [[nodiscard]] std::uint64_t room(storage::Time now) const;
  /// The layers before this one take no more keys.
  [[nodiscard]] std::size_t first_open_layer(storage::Time now) const;
  [[nodiscard]] std::optional<std::uint32_t> layer_with_room(std::uint64_t count) const;
  [[nodiscard]] std::uint64_t get_overhead_bytes() const {
    return engine::get_overhead_bytes(description, filter.layers().size());
  }
  /// Its part of the memory budget. A window holds on to what its coming generations need.
  [[nodiscard]] std::uint64_t reserved_bytes() const;
};

using StatePtr = std::shared_ptr<const FilterState>;

/// The state after `change`, with its new layers allocated. Throws std::bad_alloc. For a creation,
/// `allocated` may hold the first of `change.new_layers`, which are then not allocated again.
StatePtr state_after(const StatePtr& before, const storage::Change& change,
                     const filter::Filter* allocated = nullptr);

/// Holds what the layers of `state` need to apply the keys of `change` without allocating. Needs
/// the filter's gate, exclusively, and both arguments must outlive it.
class EditReservation {
 public:
  /// `answers` is as for filter::Layer::reserve_edit(). Throws std::bad_alloc.
  EditReservation(const FilterState& state, const storage::Change& change, filter::Answers answers);
  ~EditReservation();
  EditReservation(const EditReservation&) = delete;
  EditReservation& operator=(const EditReservation&) = delete;

 private:
  EditReservation(const FilterState& state, const storage::Change& change)
      : state_(&state), change_(&change) {}

  const FilterState* state_;
  const storage::Change* change_;
};

/// Something that reads a filter's layers for an unbounded time, and so can keep them in memory.
class ClearListener {
 public:
  virtual ~ClearListener() = default;
  /// Called after a clear, before the new layers are populated. It must either count the old layers
  /// against the memory budget or let go of them.
  virtual void on_clear() noexcept = 0;
};

/// One filter of the engine, from its creation to its deletion.
///
/// Bloom adds that fit the open layer hold `gate` shared, from their probe to their answer. Every
/// other change holds it exclusively. So all adds under way go to one layer, whose stripe locks
/// then decide who hears "new". Checks do not touch the gate.
class NamedFilter {
 public:
  NamedFilter(std::uint64_t id, const filter::Secret& secret, StatePtr state, Budget& budget);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const filter::Secret& secret() const { return secret_; }
  [[nodiscard]] StatePtr pin() const;

  // The rest needs the gate, or a filter that no other thread knows yet.

  [[nodiscard]] const StatePtr& state() const { return state_; }
  [[nodiscard]] bool is_deleted() const { return is_deleted_; }
  [[nodiscard]] Reservation& memory() { return memory_; }

  /// Sets room aside in the open layer for `count` keys, until release(). False if there is none.
  [[nodiscard]] bool try_claim(std::uint64_t count);
  void release(std::uint64_t count) { claimed_ -= count; }
  [[nodiscard]] std::uint32_t open_layer() const { return open_layer_; }
  /// Opens the first layer that has room. Needs the gate exclusively.
  void choose_open_layer();

  /// Carries out a logged change; `next` is its state_after(). Requests and recovery both come
  /// here. `answers` gets one for each digest. It allocates only for a cuckoo filter without an
  /// EditReservation, and may then throw std::bad_alloc with the change partly applied.
  void apply(const storage::Change& change, const StatePtr& next, filter::Answers answers);

  /// For a filter that was deleted or replaced.
  void retire() noexcept;

  filter::Gate gate;
  /// Needs the gate exclusively.
  std::vector<std::weak_ptr<ClearListener>> clear_listeners;
  /// Bytes of all its log records since the start, to tell when a snapshot is worth writing.
  std::atomic<std::uint64_t> logged_bytes{0};
  /// Counts clears and the delete, so that a snapshot can let go of layers that are no longer used.
  std::atomic<std::uint64_t> drops{0};
  /// Since the server started.
  std::atomic<std::uint64_t> removed_keys{0};
  /// An add found no room since the filter last changed shape.
  std::atomic<bool> has_refused{false};
  /// The memory that its smallest growth step would take; zero until someone works it out.
  std::atomic<std::uint64_t> growth_bytes{0};

 private:
  std::uint64_t id_;
  filter::Secret secret_;
  Reservation memory_;
  mutable std::mutex pin_mutex_;
  StatePtr state_;
  bool is_deleted_ = false;
  std::uint32_t open_layer_ = 0;
  std::atomic<std::uint64_t> claimed_{0};
};

using FilterPtr = std::shared_ptr<NamedFilter>;

}  // namespace bloomgate::engine
