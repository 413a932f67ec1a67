// Checks, and the way from a request's edit to the log.
#include <algorithm>
#include <utility>

#include "service/engine/engine.h"
#include "service/engine/random.h"

namespace bloomgate::engine {

bool Engine::open(std::string_view name, KeyBatch& batch, Intent intent) const {
  require_ready();
  // Before the look-up, so that the copy which is found is at least as fresh as was tested.
  intent == Intent::kEdit ? copies_.require_local(name) : copies_.require_fresh(name);
  FilterPtr filter = applier_.catalog.find(name);
  if (!filter) return false;
  StatePtr state = filter->pin();
  state->require_sound();
  if (state->is_partitioned() && cluster_ == nullptr) throw partitions_need_cluster();
  batch.open(std::move(filter), std::move(state));
  return true;
}

void Engine::check(KeyBatch& batch) const {
  if (batch.state().is_partitioned()) return cluster_->check(batch);
  batch.check(batch.state().filter, applier_.time_for(batch.state()));
}

void Engine::edit(KeyBatch& batch, const KeyEdit& edit) {
  check_edit(batch.state(), edit);
  log_->edit(batch, edit);
}

void Engine::edit_while_there_is_room(KeyBatch& batch, const KeyEdit& edit) {
  // Each partition would stop at another key.
  if (batch.state().is_partitioned()) return this->edit(batch, edit);
  std::vector<std::uint8_t> answers;
  answers.reserve(batch.size());
  // Each refusal halves the number of keys tried, until one key alone is refused.
  for (std::size_t step = batch.size(); step > 0 && answers.size() < batch.size();) {
    const std::size_t count = std::min(step, batch.size() - answers.size());
    // Once keys are stored, their answers have to get out whatever refused the rest.
    try {
      KeyBatch part = batch.slice(answers.size(), count);
      this->edit(part, edit);
      answers.insert(answers.end(), part.answers().begin(), part.answers().end());
      continue;
    } catch (const Error& error) {
      const Code code = error.code();
      if ((answers.empty() && code != Code::kFilterFull) || code == Code::kUnconfirmed) throw;
    } catch (const std::exception&) {
      if (answers.empty()) throw;
    }
    step = count / 2;
  }
  const std::size_t edited_count = answers.size();
  answers.resize(batch.size());
  const filter::Answers rest = std::span(answers).subspan(edited_count);
  batch.filter().pin()->filter.find(batch.digests().subspan(edited_count), rest,
                                    applier_.time_for(batch.state()));
  for (std::uint8_t& answer : rest) {
    answer = answer != 0 && edit.edit == filter::Edit::kInsertIfAbsent ? 0 : kNoRoom;
  }
  batch.set_answers(std::move(answers));
}

void Engine::edit_by_name(const std::string& name, KeyBatch& batch, bool may_create,
                          const std::function<KeyEdit()>& fill) {
  while (!open(name, batch, Intent::kEdit)) {
    if (!may_create || !may_auto_create(name)) throw not_found(name);
    try {
      Decision creation;
      admit_creation(creation, plan_creation(name, defaults_for(name),
                                             secure_random<filter::Secret>(), now()));
      if (log_->create_for_keys(creation, batch, fill)) return;
    } catch (const Error& error) {
      // A concurrent creation of the same filter may have taken the last of the budget.
      if (error.code() != Code::kOutOfMemory || !applier_.catalog.find(name)) throw;
    }
  }
  edit(batch, fill());
}

}  // namespace bloomgate::engine
