#include "service/engine/embedded_log.h"

#include <utility>

namespace bloomgate::engine {
namespace {

// About as long as another thread's batch takes. Waiting that out beats a trip to another thread.
constexpr std::chrono::microseconds kPatienceAtGate{500};

}  // namespace

bool EmbeddedLog::commit(Decision& decision) {
  applier_->enact(decision);
  decision.unlock();
  if (!decision.change->deletes_filter) applier_->populated(decision.filter->pin());
  return true;
}

std::size_t EmbeddedLog::try_edit(std::span<KeyBatch> batches, const KeyEdit& edit) {
  std::size_t done = 0;
  try {
    while (done < batches.size() && edit.idempotency_key.empty()) {
      const std::size_t more =
          batches[done].state().can_remove()
              ? (try_edit_in_order(batches[done], edit) ? 1 : 0)
              : applier_->add_to_open_layers(batches.subspan(done), edit, false);
      if (more == 0) break;
      done += more;
    }
  } catch (const std::exception&) {
    // What threw has changed nothing, and edit() will say why.
    return done;
  }
  return done;
}

bool EmbeddedLog::try_edit_in_order(KeyBatch& batch, const KeyEdit& edit) {
  check_edit(batch.state(), edit);
  if (!batch.filter().gate.try_lock_for(kPatienceAtGate)) return false;
  const std::scoped_lock alone(std::adopt_lock, batch.filter().gate);
  return applier_->edit_alone(batch, {.edit = edit}, {}, false);
}

void EmbeddedLog::edit(KeyBatch& batch, const KeyEdit& edit) {
  if (edit.idempotency_key.empty() && applier_->add_to_open_layers({&batch, 1}, edit, true) == 1) {
    return;
  }
  std::unique_lock gate(batch.filter().gate);
  StatePtr previous_state = batch.filter().state();
  DeferredGrowth deferred;
  if (!edit_alone(batch, terms_of(batch, edit, applier_->clock()), {}, &deferred)) {
    gate.unlock();
    edit_with_large_growth(batch, edit, deferred, gate);
  }
  const StatePtr state = batch.filter().state();
  gate.unlock();
  if (state == previous_state) return;
  // The filter has grown. Its expired layers are freed before the new one is populated.
  previous_state.reset();
  batch.retarget(batch.shared_filter(), state);
  applier_->populated(state);
}

void EmbeddedLog::edit_with_large_growth(KeyBatch& batch, const KeyEdit& edit,
                                         DeferredGrowth& deferred,
                                         std::unique_lock<filter::Gate>& gate) {
  const std::scoped_lock one_at_a_time(growth_mutex_);
  // This can wait for dropped layers, so it runs before the gate is taken. admit() repeats it.
  applier_->budget.reclaim_memory(deferred.change.get_new_layer_bytes());
  gate.lock();
  // The same time for both attempts, because the shape of a window's layer depends on it.
  const Terms terms = terms_of(batch, edit, applier_->clock());
  if (edit_alone(batch, terms, {}, &deferred)) return;
  Decision growth{.filter = batch.shared_filter(), .change = deferred.change};
  applier_->admit(growth);
  gate.unlock();
  deferred.layer = filter::Layer::make(deferred.change.new_layers.front());
  deferred.layer->populate();
  gate.lock();
  growth.memory.reset();
  edit_alone(batch, terms, {}, &deferred);
}

// The creation and the keys are one change, so a refused add leaves no filter behind.
bool EmbeddedLog::create_for_keys(Decision& creation, KeyBatch& batch,
                                  const std::function<KeyEdit()>& fill) {
  const storage::Change& change = creation.change.value();
  const std::string& name = change.description.value().name;
  const KeyEdit edit = applier_->fill_before_creation(change, batch, fill);
  creation.names = std::unique_lock(applier_->names_mutex);
  if (applier_->catalog.find(name) || applier_->catalog.size() >= kMaxFilters) return false;
  const FilterPtr filter = applier_->draft(change);
  batch.retarget(filter, state_after(filter->state(), change));
  {
    Catalog::Rebinding rebinding(applier_->catalog, {}, name, filter);
    edit_alone(batch, terms_of(batch, edit, applier_->clock()), change);
    rebinding.commit();
  }
  creation.unlock();
  applier_->populated(filter->pin());
  return true;
}

bool EmbeddedLog::edit_alone(KeyBatch& batch, const Terms& terms, storage::Change change,
                             DeferredGrowth* deferred) {
  if (terms.receipt) {
    const auto first = applier_->store->receipts().find(terms.receipt->id);
    if (first) answer_from(*first, terms, batch);
    if (first) return true;
  }
  try {
    return applier_->edit_alone(batch, terms, std::move(change), true, deferred);
  } catch (const Error& error) {
    if (error.code() == Code::kFilterFull) batch.filter().has_refused = true;
    throw;
  }
}

}  // namespace bloomgate::engine
