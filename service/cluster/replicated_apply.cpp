// Applying proposals. Every node must come to the same verdict, so nothing here may depend on a
// clock, on chance, on this node's settings or on the messages that it skipped by a snapshot.
#include "service/cluster/replicated_log.h"
#include "service/storage/snapshot.h"

namespace bloomgate::cluster {
namespace {

std::uint64_t id_of(const engine::FilterPtr& filter) { return filter ? filter->id() : 0; }

}  // namespace

void ReplicatedLog::remember(const storage::Position& position) {
  applier_->store->log_position(position);
}

void ReplicatedLog::discard() { applier_->store->folder().replace(kMisledMarkName, ""); }

Outcome ReplicatedLog::apply(std::string_view message, const storage::Position& position) {
  const Envelope envelope = Envelope::decode(message);
  for (const Blob& blob : {envelope.large_proposal, envelope.attachment}) {
    if (blob.pieces > 0 && blob.first < position.floor) return {};
  }
  std::string encoded(envelope.proposal);
  read(envelope.large_proposal, [&](std::string_view piece) { encoded += piece; });
  Proposal proposal = Proposal::decode(encoded);
  proposal.change.position = position;
  if (!proposal.shape) return apply_edit(proposal);
  if (!proposal.change.attachment) return apply_change(proposal);

  engine::Upload upload(*applier_->store, 0, UINT64_MAX);
  const filter::Filter attached = receive(envelope.attachment, upload, proposal.change);
  proposal.change.attached = &attached;
  return apply_change(proposal);
}

void ReplicatedLog::read(const Blob& blob, const std::function<void(std::string_view)>& take) {
  if (blob.pieces == 0) return;
  const std::optional<std::string> kept = sequencer_->blobs().close(blob);
  kept ? take(*kept) : blob.read(*stream_, take);
}

// Each node keeps the file, under a number of its own, to recover from.
filter::Filter ReplicatedLog::receive(const Blob& attachment, engine::Upload& upload,
                                      storage::Change& change) {
  read(attachment, [&](std::string_view piece) { upload.append(piece); });
  change.attachment = upload.finish();
  if (const std::scoped_lock lock(loaded_mutex_); loaded_.contains(attachment.id)) {
    return loaded_.at(attachment.id);
  }
  storage::SnapshotFile file(applier_->store->folder(),
                             storage::attachment_name(*change.attachment));
  applier_->budget.reclaim_memory(file.image().header().bytes());
  file.read_layers();
  return file.snapshot().filter;
}

Outcome ReplicatedLog::apply_change(Proposal& proposal) {
  const storage::Change& change = proposal.change;
  engine::Decision decision{.change = change};
  // Every node has to apply the change, so the result does not matter.
  if (!change.new_layers.empty()) applier_->budget.reclaim_memory(change.get_new_layer_bytes());
  decision.names = std::unique_lock(applier_->names_mutex);
  if (!change.secret) {
    engine::FilterPtr filter = applier_->catalog.find(proposal.name);
    if (id_of(filter) != proposal.filter_id || shape_of(*filter->pin()) != proposal.shape)
      return {};
    decision.aim_at(std::move(filter));
  }
  if (change.secret || (change.description && change.description->name != proposal.name)) {
    decision.replaced = applier_->catalog.find(change.description.value().name);
  }
  if (id_of(decision.replaced) != change.replaces.value_or(0)) return {};
  engine::Prefaulter::Task prefault = engine::Prefaulter::make_task();
  applier_->enact(decision);
  decision.unlock();
  if (!change.deletes_filter) prefaulter_.submit(std::move(prefault), decision.filter);
  return {.is_applied = true, .filter = decision.filter};
}

Outcome ReplicatedLog::apply_edit(const Proposal& proposal) {
  const storage::Change& change = proposal.change;
  const engine::FilterPtr filter = applier_->catalog.find(proposal.name);
  if (id_of(filter) != proposal.filter_id) return {};
  const engine::Terms terms{{change.edit, proposal.renew}, proposal.now, change.receipt};
  if (terms.receipt) {
    // The proposer knew of no receipt. One that came since then is still on every node.
    if (proposal.based_on + engine::Receipts::kSharedSpan < change.position->sequence) return {};
    // The proposer finds it when it tries again.
    if (applier_->store->receipts().has_record_after(terms.receipt->id, proposal.based_on))
      return {};
  }
  const std::scoped_lock alone(filter->gate);
  applying_.open(filter, filter->state());
  applying_.assign(change.digests);
  Outcome outcome;
  outcome.answers.reserve(change.digests.size());
  outcome.is_applied = applier_->edit_alone(applying_, terms, {.position = change.position}, false);
  if (outcome.is_applied) {
    outcome.answers.assign(applying_.answers().begin(), applying_.answers().end());
  }
  applying_.close(kPieceBytes / sizeof(filter::Digest));
  return outcome;
}

}  // namespace bloomgate::cluster
