// Proposing changes. Applying them is in replicated_apply.cpp.
#include "service/cluster/replicated_log.h"

#include <algorithm>
#include <shared_mutex>

#include "service/storage/file_names.h"

namespace bloomgate::cluster {
namespace {

using engine::Decision;
using engine::KeyBatch;
using engine::KeyEdit;

constexpr std::chrono::seconds kPatience{15};

// Its keys were hashed for that filter, so they cannot go to a successor.
void require_alive(const engine::NamedFilter& filter) {
  if (!filter.is_deleted()) return;
  throw unavailable(fmt::format("filter {} was deleted or replaced during this request; try again",
                                config::quote(filter.state()->name())));
}

}  // namespace

bool ReplicatedLog::commit(Decision& decision) { return propose(prepare(decision), decision); }

Proposal ReplicatedLog::prepare(Decision& decision) const {
  applier_->admit(decision);
  Proposal proposal{.shape = 0, .change = decision.change.value()};
  if (decision.replaced) proposal.change.replaces = decision.replaced->id();
  if (proposal.change.secret) {
    proposal.name = proposal.change.description.value().name;
  } else {
    require_alive(*decision.filter);
    proposal.name = decision.filter->state()->name();
    proposal.filter_id = decision.filter->id();
    proposal.shape = shape_of(*decision.filter->state());
  }
  // The thread that applies the log needs them.
  decision.unlock();
  return proposal;
}

bool ReplicatedLog::propose(const Proposal& proposal, Decision& decision) {
  Blob attachment;
  std::shared_ptr<void> offered;
  if (proposal.change.attachment) {
    const std::string name = storage::attachment_name(*proposal.change.attachment);
    const auto file = applier_->store->folder().open(name);
    if (!file) throw storage::IoError(ENOENT, "cannot open " + name);
    read_in_pieces(*file, [&](std::string_view piece) { attachment.append(*stream_, piece); });
    offered = {nullptr, [this, id = attachment.id](void*) {
                 const std::scoped_lock lock(loaded_mutex_);
                 loaded_.erase(id);
               }};
    const std::scoped_lock lock(loaded_mutex_);
    loaded_.emplace(attachment.id, *proposal.change.attached);
  }
  const Outcome outcome = submit(proposal, attachment);
  if (outcome.is_applied) decision.filter = outcome.filter;
  return outcome.is_applied;
}

Outcome ReplicatedLog::submit(const Proposal& proposal, const Blob& attachment) {
  const std::string encoded = proposal.encode();
  Envelope envelope{.attachment = attachment};
  if (encoded.size() <= kPieceBytes) {
    envelope.proposal = encoded;
  } else {
    for (std::size_t start = 0; start < encoded.size(); start += kPieceBytes) {
      envelope.large_proposal.append(*stream_,
                                     std::string_view(encoded).substr(start, kPieceBytes));
    }
  }
  return sequencer_->propose(envelope.encode());
}

bool ReplicatedLog::create_for_keys(Decision& creation, KeyBatch& batch,
                                    const std::function<KeyEdit()>& fill) {
  rehearse(creation.change.value(), batch, fill);
  commit(creation);
  return false;
}

// So that an add which would be refused leaves no filter behind.
void ReplicatedLog::rehearse(const storage::Change& creation, KeyBatch& batch,
                             const std::function<KeyEdit()>& fill) const {
  const engine::Terms terms{applier_->fill_before_creation(creation, batch, fill),
                            applier_->clock()};
  Decision rehearsal{.change = creation};
  applier_->admit(rehearsal);
  // Nothing writes to these layers, so large ones never become resident.
  const engine::StatePtr state = state_after(batch.filter().state(), creation);
  if (!state->is_partitioned()) plan_for(batch, *state, terms);
  batch.close();
}

engine::AddPlan ReplicatedLog::plan_for(KeyBatch& batch, const engine::FilterState& state,
                                        const engine::Terms& terms) const {
  if (terms.edit.edit == filter::Edit::kRemove) return {};
  select_for_bloom(batch, state, terms.edit, terms.now);
  try {
    engine::AddPlan plan =
        plan_add(state, batch.drop_repeats().size(), applier_->budget.available(), terms.now);
    applier_->admit_copies(batch, state, terms.edit,
                           plan.new_layer ? plan.new_layer->memory_bytes() : 0);
    return plan;
  } catch (const Error& error) {
    if (error.code() == Code::kFilterFull) batch.filter().has_refused = true;
    throw;
  }
}

void ReplicatedLog::edit(KeyBatch& batch, const KeyEdit& edit) {
  for (const Clock::time_point deadline = Clock::now() + kPatience; !try_once(batch, edit);) {
    if (Clock::now() > deadline)
      throw unavailable("other changes kept overtaking this one; try again");
  }
}

// One at a time, so that each plan sees the memory that the last one has taken.
void ReplicatedLog::grow(KeyBatch& batch, const engine::Terms& terms) {
  const std::scoped_lock one_at_a_time(growth_mutex_);
  const engine::StatePtr state = batch.filter().pin();
  const engine::AddPlan plan = plan_for(batch, *state, terms);
  if (!plan.new_layer) return;
  applier_->budget.reclaim_memory(plan.new_layer->memory_bytes());
  // For creations, and for the partitions that share the budget.
  engine::Reservation memory(applier_->budget);
  memory.resize(std::min(plan.new_layer->memory_bytes(), applier_->budget.available()));
  submit({.name = state->name(),
          .filter_id = batch.filter().id(),
          .shape = shape_of(*state),
          .change = {.expired_layers = plan.expired_layers, .new_layers = {*plan.new_layer}}});
}

// False if the filter had to grow first, or another change has overtaken this one.
bool ReplicatedLog::try_once(KeyBatch& batch, const KeyEdit& edit) {
  engine::NamedFilter& filter = batch.filter();
  const engine::Terms terms = terms_of(batch, edit, applier_->clock());
  Proposal proposal{.filter_id = filter.id(),
                    .based_on = sequencer_->position().sequence,
                    .now = terms.now,
                    .renew = edit.renew};
  std::shared_lock gate(filter.gate);
  require_alive(filter);
  const engine::StatePtr state = filter.state();
  if (terms.receipt) {
    const auto first = applier_->store->receipts().find(terms.receipt->id);
    if (first) answer_from(*first, terms, batch);
    if (first) return true;
    applier_->store->receipts().require_disk_space();
  }
  gate.unlock();

  proposal.name = state->name();
  if (plan_for(batch, *state, terms).new_layer) {
    grow(batch, terms);
    return false;
  }
  // Present keys need not travel, unless a receipt must answer for them or they are counted.
  const bool sends_all = state->can_remove() || terms.receipt;
  proposal.change.digests = sends_all ? batch.digests() : batch.selected();
  if (!sends_all && proposal.change.digests.empty()) return true;
  const storage::Placement all{0, static_cast<std::uint32_t>(proposal.change.digests.size())};
  proposal.change.placements = std::span(&all, 1);
  proposal.change.edit = edit.edit;
  proposal.change.receipt = terms.receipt;

  const filter::Answers selected_answers = batch.selected_answers();
  Outcome outcome = submit(proposal);
  if (!outcome.is_applied) return false;
  if (sends_all) {
    batch.set_answers(std::move(outcome.answers));
  } else {
    std::ranges::copy(outcome.answers, selected_answers.begin());
    batch.take_answers(edit.edit);
  }
  return true;
}

}  // namespace bloomgate::cluster
