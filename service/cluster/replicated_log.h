#pragma once

#include <map>
#include <mutex>

#include "service/cluster/proposal.h"
#include "service/cluster/sequencer.h"
#include "service/engine/applier.h"
#include "service/engine/prefaulter.h"
#include "service/engine/transfer.h"

namespace bloomgate::cluster {

/// A file in a node's folder that says not to use the rest.
inline const std::string kMisledMarkName = "misled";

/// The Log of a node in a cluster. The node that gets a request plans the change, with its clock,
/// its memory budget and its sizing, and proposes it. Every node then tests whether the plan still
/// fits the filter, and applies it if so; if not, the proposer plans again.
class ReplicatedLog final : public engine::Log, public Machine {
 public:
  ReplicatedLog(engine::Applier& applier, Sequencer& sequencer, const Stream& stream)
      : applier_(&applier), sequencer_(&sequencer), stream_(&stream), prefaulter_(applier) {}

  bool commit(engine::Decision& decision) override;
  /// None, since each has to wait for a quorum.
  std::size_t try_edit(std::span<engine::KeyBatch> /*batches*/,
                       const engine::KeyEdit& /*edit*/) override {
    return 0;
  }
  void edit(engine::KeyBatch& batch, const engine::KeyEdit& edit) override;
  void rehearse(const storage::Change& creation, engine::KeyBatch& batch,
                const std::function<engine::KeyEdit()>& fill) const;
  bool create_for_keys(engine::Decision& creation, engine::KeyBatch& batch,
                       const std::function<engine::KeyEdit()>& fill) override;

  /// The two halves of commit(). The first lets go of the decision's locks.
  Proposal prepare(engine::Decision& decision) const;
  bool propose(const Proposal& proposal, engine::Decision& decision);

  Outcome apply(std::string_view message, const storage::Position& position) override;
  void remember(const storage::Position& position) override;
  void discard() override;

 private:
  bool try_once(engine::KeyBatch& batch, const engine::KeyEdit& edit);
  void grow(engine::KeyBatch& batch, const engine::Terms& terms);
  /// Probes the batch and plans for its new keys. Throws what a single server would refuse it with.
  engine::AddPlan plan_for(engine::KeyBatch& batch, const engine::FilterState& state,
                           const engine::Terms& terms) const;
  Outcome submit(const Proposal& proposal, const Blob& attachment = {});

  Outcome apply_edit(const Proposal& proposal);
  Outcome apply_change(Proposal& proposal);
  void read(const Blob& blob, const std::function<void(std::string_view)>& take);
  filter::Filter receive(const Blob& attachment, engine::Upload& upload, storage::Change& change);

  engine::Applier* applier_;
  Sequencer* sequencer_;
  const Stream* stream_;

  std::mutex growth_mutex_;
  std::mutex loaded_mutex_;
  /// By blob, the attachments that this node is proposing, so that it need not load them twice.
  std::map<std::uint64_t, filter::Filter> loaded_;

  /// Kept for its memory.
  engine::KeyBatch applying_;
  /// All changes wait for the thread that applies the log, so it must not populate layers.
  engine::Prefaulter prefaulter_;
};

}  // namespace bloomgate::cluster
