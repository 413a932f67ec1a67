#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "service/engine/key_batch.h"

namespace bloomgate::engine {

/// A change to a whole filter, with the locks under which it was planned.
struct Decision {
  /// Takes the filter's gate, exclusively.
  void aim_at(FilterPtr target) {
    filter = std::move(target);
    gate = std::unique_lock(filter->gate);
  }
  void unlock() {
    gate = {};
    names = {};
    previous_state.reset();
  }

  /// For a creation, null until it is committed. Both outlive the locks, since freeing a large
  /// filter takes time.
  FilterPtr filter;
  /// The filter whose name it takes.
  FilterPtr replaced;
  /// The filter's state before the change, so that dropped layers are freed after the locks.
  StatePtr previous_state;
  /// None if there is nothing to do.
  std::optional<storage::Change> change;
  /// Sets its memory aside while other nodes are asked.
  std::unique_ptr<Reservation> memory;
  /// Held if the change gives or takes a name.
  std::unique_lock<std::mutex> names;
  std::unique_lock<filter::Gate> gate;
};

/// Puts changes into one order, makes them last, and hands them to the Applier: in this process
/// alone (EmbeddedLog), or in every node of a cluster. Any thread may call anything. A call that
/// throws has changed nothing, unless its Code is kUnconfirmed.
class Log {
 public:
  virtual ~Log() = default;

  /// Has `plan` fill in a decision, and commits that. Returns it without its locks.
  Decision decide(const std::function<void(Decision&)>& plan) {
    for (;;) {
      Decision decision;
      plan(decision);
      if (decision.change && !commit(decision)) continue;
      decision.unlock();
      decision.memory.reset();
      return decision;
    }
  }

  /// False if another node's change came first, so that this one has to be planned again.
  virtual bool commit(Decision& decision) = 0;
  /// As in Engine.
  virtual std::size_t try_edit(std::span<KeyBatch> batches, const KeyEdit& edit) = 0;
  virtual void edit(KeyBatch& batch, const KeyEdit& edit) = 0;
  /// Commits a creation, unless the keys that `fill` pushes would be refused. Returns whether it
  /// has stored them too; if not, the caller starts over. `creation` holds no lock, and none is
  /// held during `fill`.
  virtual bool create_for_keys(Decision& creation, KeyBatch& batch,
                               const std::function<KeyEdit()>& fill) = 0;
};

}  // namespace bloomgate::engine
