#pragma once

#include "service/engine/applier.h"

namespace bloomgate::engine {

/// The log of a single server. The filters' gates order the changes, and the thread that asks for
/// one applies it.
class EmbeddedLog final : public Log {
 public:
  explicit EmbeddedLog(Applier& applier) : applier_(&applier) {}

  bool commit(Decision& decision) override;
  std::size_t try_edit(std::span<KeyBatch> batches, const KeyEdit& edit) override;
  void edit(KeyBatch& batch, const KeyEdit& edit) override;
  bool create_for_keys(Decision& creation, KeyBatch& batch,
                       const std::function<KeyEdit()>& fill) override;

 private:
  bool try_edit_in_order(KeyBatch& batch, const KeyEdit& edit);
  bool edit_alone(KeyBatch& batch, const Terms& terms, storage::Change change,
                  DeferredGrowth* deferred = nullptr);
  /// Acquires `gate`, which is not held, and returns with it held.
  void edit_with_large_growth(KeyBatch& batch, const KeyEdit& edit, DeferredGrowth& deferred,
                              std::unique_lock<filter::Gate>& gate);

  Applier* applier_;
  /// Held while a large layer is populated, so that adds which need the same growth wait for that
  /// layer instead of allocating their own. It comes before any filter's gate.
  std::mutex growth_mutex_;
};

}  // namespace bloomgate::engine
