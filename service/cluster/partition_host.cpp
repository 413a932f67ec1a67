#include "service/cluster/partition_host.h"

#include <ranges>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "service/engine/first_failure.h"
#include "service/engine/housekeeper.h"
#include "service/engine/random.h"

namespace bloomgate::cluster {
namespace {

using Verb = PartitionCall::Verb;

// They spend their time waiting for quorums.
constexpr std::size_t kWorkers = 64;
// Parts are made before their filter is. One that no filter claims in this time is left over.
constexpr std::chrono::minutes kUnclaimedTime{10};

engine::Usage usage_of(const engine::Engine& engine, engine::NamedFilter& filter) {
  const engine::StatePtr state = filter.pin();
  return {state->items(),         state->capacity(),       state->room(engine.now()),
          state->layer_count(),   state->bytes(),          state->estimated_rate(),
          state->is_overfilled(), engine.can_grow(filter), filter.has_refused};
}

PartitionReply carry_out(engine::Engine& engine, const PartitionCall& call) {
  const std::string name = part_name(call.partitions_id);
  const config::FilterSettings& settings = call.settings;
  if (call.verb == Verb::kCreate) engine.create_if_absent(name, settings);
  engine::KeyBatch batch;
  // Never "absent": its stream may have been lost and made anew.
  if (!engine.open(name, batch)) {
    throw Error(Code::kNotFound, "its part of the filter has been deleted or lost");
  }
  batch.assign(call.digests);
  switch (call.verb) {
    case Verb::kCreate:
      break;
    case Verb::kPatch:
      engine.patch(
          name,
          {.settings = {.capacity = std::max(settings.capacity, batch.state().settings().capacity),
                        .when_full = settings.when_full,
                        .max_memory = settings.max_memory,
                        .renew = settings.renew}});
      break;
    case Verb::kClear:
      // Or the old layers would stay in memory beside the new.
      batch.close();
      engine.clear(name);
      break;
    case Verb::kErase:
      engine.erase(name);
      break;
    case Verb::kUsage:
      return {.usage = usage_of(engine, batch.filter())};
    case Verb::kCheck:
      engine.check(batch);
      break;
    case Verb::kEdit:
      engine.edit(batch, {call.edit, call.renew, call.idempotency_key});
      break;
  }
  return {.answers = {batch.answers().begin(), batch.answers().end()}};
}

}  // namespace

class PartitionHost::Workers : public boost::asio::thread_pool {
 public:
  Workers() : thread_pool(kWorkers) {}
};

class PartitionHost::Partition {
 public:
  Partition(const Surroundings& surroundings, std::uint32_t index,
            const engine::EngineOptions& options)
      : engine(options),
        replica(surroundings, fmt::format("p{}", index), engine),
        housekeeper_(engine, surroundings.config.snapshot_interval) {
    engine.join(replica.log(), nullptr);
    replica.start([] {});
  }
  ~Partition() { replica.stop(); }
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;

  engine::Engine engine;
  Replica replica;

 private:
  engine::Housekeeper housekeeper_;
};

std::string locate_subject(const config::Cluster& settings) { return settings.name + ".locate"; }

PartitionHost::PartitionHost(const Surroundings& surroundings, engine::EngineOptions options)
    : surroundings_(&surroundings),
      options_(std::move(options)),
      own_subject_(fmt::format("{}.node.{:016x}", surroundings.config.cluster.name,
                               engine::secure_random<std::uint64_t>())) {}

PartitionHost::~PartitionHost() { stop(); }

void PartitionHost::listen() {
  const std::scoped_lock listening(listening_mutex_);
  if (calls_ || is_stopped_ || surroundings_->config.cluster.partition_copies == 0) return;
  Nats& nats = surroundings_->nats;
  locating_.emplace(nats, locate_subject(surroundings_->config.cluster),
                    [this, &nats](const NatsMessage& question) {
                      const auto partition =
                          filter::ByteReader(question.data()).get<std::uint32_t>();
                      if (partition < config::kMostPartitions)
                        open(partition, config::kMostPartitions);
                      if (serves(partition)) nats.publish(question.reply_subject(), own_subject_);
                    });
  calls_.emplace(nats, own_subject_, [this, &nats](const NatsMessage& call) {
    const std::scoped_lock lock(mutex_);
    if (!workers_) return;
    boost::asio::post(*workers_, [this, &nats, call] {
      const PartitionReply reply = answer([&] { return PartitionCall::decode(call.data()); });
      nats.publish(call.reply_subject(), reply.encode());
    });
  });
}

void PartitionHost::stop() {
  const std::scoped_lock listening(listening_mutex_);
  locating_.reset();
  calls_.reset();
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  const std::unique_ptr<Workers> workers = std::move(workers_);
  lock.unlock();
  for (const auto& partition : all()) partition->replica.stop();
  if (workers) workers->join();
}

void PartitionHost::open(std::uint32_t partition, std::uint32_t count) {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_ || partitions_.contains(partition) ||
      !surroundings_->config.cluster.holds(partition)) {
    return;
  }
  if (!workers_) workers_ = std::make_unique<Workers>();
  // The limit applies during replay too. share_out_receipts() corrects it afterwards.
  engine::EngineOptions options = options_;
  options.max_receipt_bytes /= count;
  partitions_.emplace(partition, std::make_shared<Partition>(*surroundings_, partition, options));
}

void PartitionHost::open_below(std::uint32_t count) {
  engine::FirstFailure failure;
  for (std::uint32_t index = 0; index < config::kMostPartitions; ++index) {
    failure.try_run([&] {
      if (const auto partition = find(index); partition && partition->replica.is_lost()) {
        const std::scoped_lock lock(mutex_);
        partitions_.erase(index);
      } else if (partition) {
        partition->replica.rethrow_failure();
      }
      // This throws while a call still holds the lost one, and its folder. It is tried again.
      if (index < count) open(index, count);
    });
  }
  share_out_receipts();
  failure.rethrow_if_any();
}

void PartitionHost::share_out_receipts() const {
  const auto held = all();
  for (const auto& partition : held) {
    if (!partition->engine.is_ready()) continue;
    partition->engine.store().receipts().limit_to(options_.max_receipt_bytes / held.size());
  }
}

void PartitionHost::sweep(const std::set<std::uint64_t>& alive) {
  std::set<std::string> claimed;
  for (const std::uint64_t id : alive) claimed.insert(part_name(id));
  const Clock::time_point now = Clock::now();
  std::map<std::string, Clock::time_point> next;
  engine::FirstFailure failure;
  for (const auto& partition : all()) {
    if (partition->replica.progress().trouble) continue;
    for (const engine::FilterPtr& part : partition->engine.list()) {
      const std::string name = part->pin()->name();
      const auto known = unclaimed_.find(name);
      // Once a filter has claimed it, it goes as soon as that filter does.
      next[name] = claimed.contains(name)      ? now
                   : known != unclaimed_.end() ? known->second
                                               : now + kUnclaimedTime;
      // While the log is unavailable, each attempt would wait for its timeout.
      if (next[name] < now && !partition->replica.progress().trouble) {
        failure.try_run([&] { partition->engine.erase(name); });
      }
    }
  }
  unclaimed_ = std::move(next);
  failure.rethrow_if_any();
}

std::shared_ptr<PartitionHost::Partition> PartitionHost::find(std::uint32_t partition) const {
  const std::scoped_lock lock(mutex_);
  const auto found = partitions_.find(partition);
  return found == partitions_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<PartitionHost::Partition>> PartitionHost::all() const {
  const std::scoped_lock lock(mutex_);
  const auto held = std::views::values(partitions_);
  return {held.begin(), held.end()};
}

bool PartitionHost::serves(std::uint32_t partition) const {
  const auto held = find(partition);
  return held && !held->replica.progress().trouble;
}

PartitionReply PartitionHost::answer(const std::function<PartitionCall()>& read_call) const {
  try {
    const PartitionCall call = read_call();
    const auto held = find(call.partition);
    if (!held || !held->engine.is_ready()) throw unavailable("its holder is loading it");
    held->replica.barriers().catch_up();
    return carry_out(held->engine, call);
  } catch (const std::exception&) {
    const Error refusal = Error::current();
    // With a text of its own, since it goes to another thread.
    return {Error(refusal.code(), refusal.what())};
  }
}

std::future<PartitionReply> PartitionHost::run(PartitionCall call) {
  std::packaged_task task(
      [this, call = std::move(call)]() mutable { return answer([&] { return std::move(call); }); });
  std::future<PartitionReply> reply = task.get_future();
  const std::scoped_lock lock(mutex_);
  if (!workers_) throw unavailable("this node is stopping");
  boost::asio::post(*workers_, [task = std::move(task)]() mutable { task(); });
  return reply;
}

std::vector<engine::Cluster::Progress> PartitionHost::progress() const {
  std::vector<engine::Cluster::Progress> logs;
  for (const auto& partition : all()) logs.push_back(partition->replica.progress());
  return logs;
}

std::size_t PartitionHost::snapshot(const std::stop_token& stop) {
  std::size_t written = 0;
  for (const auto& partition : all()) written += partition->replica.snapshot(stop);
  return written;
}

}  // namespace bloomgate::cluster
