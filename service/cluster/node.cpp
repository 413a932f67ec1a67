#include "service/cluster/node.h"

#include <algorithm>
#include <variant>

#include "service/cluster/partition_client.h"

namespace bloomgate::cluster {
namespace {

using namespace std::chrono_literals;
using engine::Decision;
using engine::KeyBatch;
using engine::KeyEdit;
using Verb = PartitionCall::Verb;
// What a filter's partitions said of their usage, or why they did not.
using Heard = std::variant<engine::Usage, std::string>;

engine::EngineOptions partition_options(const engine::EngineOptions& main, engine::Budget& memory) {
  return {.shared_memory = &memory,
          .max_receipt_bytes = main.max_receipt_bytes,
          .auto_create = false,
          .on_halt = main.on_halt};
}

// The main log holds whole filters, and of partitioned ones only the description. As the engine's
// Log, this sends each change to where it belongs.
class MainNode final : public Node, public engine::Log, public engine::Cluster {
 public:
  MainNode(const config::Config& config, engine::Engine& engine,
           const engine::EngineOptions& options)
      : engine_(&engine),
        nats_(config.cluster),
        surroundings_{config, nats_},
        main_(surroundings_, "main", engine),
        host_(surroundings_, partition_options(options, engine.applier().budget)),
        partitions_(surroundings_, host_) {
    engine.join(*this, this);
  }
  ~MainNode() override { MainNode::stop(); }
  MainNode(const MainNode&) = delete;
  MainNode& operator=(const MainNode&) = delete;

  void start() override {
    surveyor_ = std::make_unique<engine::Periodic>(
        "partitions", std::vector<engine::Periodic::Job>{
                          {"open partitions", 1s, [this](auto&) { survey(); }},
                          {"sweep partitions", 1s, [this](auto&) { sweep_partitions(); }}});
    poller_ = std::make_unique<engine::Periodic>("usage", 1s, [this](auto& stop) { poll(stop); });
    main_.start([this] { surveyor_->wake(); });
  }

  void stop() override {
    main_.stop();
    surveyor_.reset();
    host_.stop();
    poller_.reset();
  }

  [[nodiscard]] bool needs_restart() const override {
    main_.rethrow_failure();
    return main_.is_lost() || nats_.is_closed();
  }

  bool commit(Decision& decision) override {
    const engine::StatePtr before = decision.filter ? decision.filter->state() : nullptr;
    const Proposal proposal = main_.log().prepare(decision);
    const storage::Change& change = proposal.change;
    // Declarations need the partitions before the engine is ready.
    host_.listen();
    if (change.secret && change.description->settings.partitions > 0)
      return create(proposal, decision);
    if (!before || !before->is_partitioned()) return main_.log().propose(proposal, decision);
    if (change.clears) {
      partitions_.tell_all(Verb::kClear, before->description);
      return true;
    }
    if (change.description &&
        part_settings(change.description->settings) != part_settings(before->settings())) {
      partitions_.tell_all(Verb::kPatch, *change.description);
    }
    if (!main_.log().propose(proposal, decision)) return false;
    if (change.deletes_filter) erase_parts(before->description);
    return true;
  }

  std::size_t try_edit(std::span<KeyBatch> batches, const KeyEdit& edit) override {
    return main_.log().try_edit(batches, edit);
  }

  void edit(KeyBatch& batch, const KeyEdit& edit) override {
    batch.state().is_partitioned() ? partitions_.run(batch, edit) : main_.log().edit(batch, edit);
  }

  bool create_for_keys(Decision& creation, KeyBatch& batch,
                       const std::function<KeyEdit()>& fill) override {
    main_.log().rehearse(creation.change.value(), batch, fill);
    commit(creation);
    return false;
  }

  void after_catch_up(CaughtUp done) override { main_.barriers().after_catch_up(std::move(done)); }

  [[nodiscard]] std::vector<Progress> progress() const override {
    const bool has_surveyed = has_surveyed_;
    std::vector<Progress> logs = host_.progress();
    Progress& main = *logs.insert(logs.begin(), main_.progress());
    if (!main.trouble && !has_surveyed) main.trouble = opening_.refusal();
    return logs;
  }

  std::size_t snapshot(const std::stop_token& stop) override {
    const std::size_t written = main_.snapshot(stop);
    return written + host_.snapshot(stop);
  }

  void check(KeyBatch& batch) override { partitions_.run(batch, std::nullopt); }

  engine::Usage usage(const engine::FilterState& state, engine::Freshness freshness) override {
    std::unique_lock lock(usage_mutex_);
    const auto known = usage_.find(state.description.partitions_id);
    const bool may_recall = freshness == engine::Freshness::kRecent && known != usage_.end();
    Heard heard = may_recall ? known->second : Heard();
    lock.unlock();
    if (!may_recall) heard = gather(state.description);
    if (const auto* why = std::get_if<std::string>(&heard)) throw unavailable(*why);
    return std::get<engine::Usage>(heard);
  }

 private:
  // The parts come first, so that a filter which exists has them all.
  bool create(const Proposal& proposal, Decision& decision) {
    const storage::Description& filter = proposal.change.description.value();
    try {
      partitions_.tell_all(Verb::kCreate, filter);
      if (main_.log().propose(proposal, decision)) return true;
    } catch (const Error& error) {
      if (error.code() != Code::kUnconfirmed) erase_parts(filter);
      throw;
    }
    erase_parts(filter);
    return false;
  }

  // What this misses, the holders' sweep finds.
  void erase_parts(const storage::Description& filter) {
    try {
      partitions_.tell_all(Verb::kErase, filter);
    } catch (const Error& error) {
      spdlog::debug("{}", error.what());
    }
  }

  // Scans the catalog only after a change.
  [[nodiscard]] std::vector<storage::Description> partitioned_filters() {
    const std::scoped_lock lock(partitioned_mutex_);
    const std::uint64_t version = engine_->version();
    if (partitioned_version_ == version) return partitioned_;
    partitioned_.clear();
    for (const engine::FilterPtr& filter : engine_->list()) {
      const engine::StatePtr state = filter->pin();
      if (state->is_partitioned()) partitioned_.push_back(state->description);
    }
    partitioned_version_ = version;
    return partitioned_;
  }

  void survey() {
    if (!engine_->is_ready()) return;
    std::uint32_t most_partitions = 0;
    for (const storage::Description& filter : partitioned_filters()) {
      most_partitions = std::max(most_partitions, filter.settings.partitions);
    }
    try {
      host_.listen();
      host_.open_below(most_partitions);
      opening_.clear();
    } catch (const std::exception& error) {
      has_surveyed_ = false;
      return opening_.note(error.what());
    }
    has_surveyed_ = true;
  }

  void sweep_partitions() {
    if (!engine_->is_ready()) return;
    // Asked first, so that the list is at least that fresh.
    const bool is_in_step = main_.barriers().is_in_step();
    std::set<std::uint64_t> alive;
    for (const storage::Description& filter : partitioned_filters()) {
      alive.insert(filter.partitions_id);
    }
    {
      const std::scoped_lock lock(usage_mutex_);
      std::erase_if(usage_, [&](const auto& heard) { return !alive.contains(heard.first); });
    }
    if (is_in_step) host_.sweep(alive);
  }

  void poll(const std::stop_token& stop) {
    if (!has_surveyed_) return;
    for (const storage::Description& filter : partitioned_filters()) {
      if (!stop.stop_requested()) gather(filter);
    }
  }

  Heard gather(const storage::Description& filter) {
    Heard heard;
    try {
      heard = partitions_.usage(filter);
    } catch (const std::exception& error) {
      heard = error.what();
    }
    const std::scoped_lock lock(usage_mutex_);
    return usage_[filter.partitions_id] = std::move(heard);
  }

  engine::Engine* engine_;
  Nats nats_;
  Surroundings surroundings_;
  Replica main_;
  PartitionHost host_;
  PartitionClient partitions_;
  std::atomic<bool> has_surveyed_{false};
  Trouble opening_{"of its partitions"};

  std::mutex partitioned_mutex_;
  /// The partitioned filters as of Engine::version() `partitioned_version_`.
  std::vector<storage::Description> partitioned_;
  std::optional<std::uint64_t> partitioned_version_;

  std::mutex usage_mutex_;
  /// By `partitions_id`.
  std::map<std::uint64_t, Heard> usage_;

  std::unique_ptr<engine::Periodic> surveyor_;
  std::unique_ptr<engine::Periodic> poller_;
};

}  // namespace

std::unique_ptr<Node> Node::make(const config::Config& config, engine::Engine& engine,
                                 const engine::EngineOptions& options) {
  return std::make_unique<MainNode>(config, engine, options);
}

void Node::check(const config::Cluster& settings) { const Nats unconnected(settings); }

}  // namespace bloomgate::cluster
