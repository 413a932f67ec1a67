#include "service/engine/receipts.h"

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <utility>

#include <fmt/format.h>

#include "service/engine/error.h"
#include "service/engine/random.h"
#include "service/storage/file_names.h"

namespace bloomgate::engine {
namespace {

using storage::IdempotencyRun;
using storage::IdempotencyRunInfo;
using storage::Receipt;

// The request that finds the memtable full writes it out, so this also bounds that stall.
constexpr std::uint64_t kMaxMemtableBytes = std::uint64_t{4} << 20;
constexpr std::uint64_t kMinMemtableBytes = std::uint64_t{16} << 10;
// A run is deleted when its newest record expires, so its oldest stays on disk this much longer.
constexpr std::chrono::minutes kMaxRunTimeSpan{15};
// Nothing merges in the background during recovery, or while a node catches up. From this many runs
// on, the thread that adds one merges them, which bounds the open files and the cost of a lookup.
constexpr std::size_t kMaxUnmergedRunCount = 48;
// Runs leave a quarter of the space that they could use to the WAL and snapshots. On a full disk
// no manifest could be written, and then expired runs could not be deleted.
constexpr std::uint64_t kMaxRunBytesPerFreeByte = 3;

std::uint64_t get_record_memory(const Receipt& record) {
  // The tree node, and the allocator's headers for it and for the results.
  constexpr std::uint64_t kNodeBytes = 128;
  return kNodeBytes + record.answer_bits.size();
}

}  // namespace

void Receipts::load(const storage::Manifest& manifest) {
  for (const IdempotencyRunInfo& info : manifest.idempotency_runs) {
    runs_.push_back({std::make_shared<IdempotencyRun>(*folder_, info)});
    pinned_runs_.insert(info.number);
    max_sequence_ = std::max(max_sequence_, info.max_sequence);
  }
  needs_disk_check_ = !runs_.empty();
  update_index_cache();
  if (manifest.receipts.empty()) return;
  // The sequence numbers follow all the records, so a first pass finds where they start.
  filter::ByteReader records(manifest.receipts);
  const std::uint32_t record_count = records.get_count();
  filter::ByteReader sequences = records;
  for (std::uint32_t index = 0; index < record_count; ++index) Receipt::decode(sequences);
  for (std::uint32_t index = 0; index < record_count; ++index) {
    Receipt record = Receipt::decode(records);
    if (!sequences.is_at_end()) record.sequence = sequences.get<std::uint64_t>();
    replay(record);
  }
}

void Receipts::replay(const Receipt& record) {
  try {
    if (!has_replay_flush_failed_) flush_memtable_if_full();
  } catch (const storage::SyncError&) {
    throw;
  } catch (const storage::IoError&) {
    // A server on a full disk must still start and answer checks.
    has_replay_flush_failed_ = true;
  }
  insert(allocate_node(record));
}

void Receipts::remove_unknown_files() {
  const std::vector<std::string> names = folder_->list();
  {
    const std::scoped_lock lock(mutex_);
    for (const std::string& name : names) {
      if (const auto number = storage::parse_run_name(name)) obsolete_runs_.insert(*number);
    }
    for (const OpenRun& open : runs_) obsolete_runs_.erase(open.run->get_info().number);
  }
  remove_obsolete_files();
}

std::optional<Receipt> Receipts::find_newest(const filter::Digest& id,
                                             const auto& should_search) const {
  if (const auto found = memtable_.find(id); found != memtable_.end()) return *found;
  try {
    for (const OpenRun& open : runs_) {
      if (!should_search(open.run->get_info())) continue;
      if (auto record = open.run->find(id, open.cached_index)) return record;
    }
  } catch (const storage::CorruptRunError& error) {
    throw Error(Code::kDamaged,
                fmt::format("cannot tell whether this Idempotency-Key was used before, because {}; "
                            "that file expires within an hour, or run bloomgate verify --salvage",
                            error.what()));
  }
  return std::nullopt;
}

std::optional<Receipt> Receipts::find(const filter::Digest& id) const {
  const std::scoped_lock lock(mutex_);
  std::optional<Receipt> record = find_newest(
      id, [&](const IdempotencyRunInfo& run) { return run.max_time >= expiry_horizon_; });
  if (record && record->made_at < expiry_horizon_) return std::nullopt;
  return record;
}

bool Receipts::has_record_after(const filter::Digest& id, std::uint64_t sequence) const {
  const std::scoped_lock lock(mutex_);
  const std::optional<Receipt> record =
      find_newest(id, [&](const IdempotencyRunInfo& run) { return run.max_sequence > sequence; });
  return record && record->sequence > sequence;
}

void Receipts::require_disk_space() {
  const std::scoped_lock lock(mutex_);
  if (!needs_disk_check_) return;
  const std::uint64_t free_bytes = folder_->free_bytes();
  needs_disk_check_ = free_bytes < sum_run_bytes() / kMaxRunBytesPerFreeByte;
  if (!needs_disk_check_) return;
  throw storage::IoError(
      ENOSPC,
      fmt::format("cannot store more idempotency records: those of the last hour take {} of "
                  "the disk, and only {} is free",
                  config::format_size(sum_run_bytes()), config::format_size(free_bytes)));
}

Receipts::PreparedRecord Receipts::prepare(const Receipt& record) {
  if (record.sequence == 0) require_disk_space();
  flush_memtable_if_full();
  return allocate_node(record);
}

void Receipts::flush_memtable_if_full() {
  {
    const std::scoped_lock lock(mutex_);
    if (memtable_bytes_ < get_memtable_limit()) return;
    flush_memtable();
    if (runs_.size() < kMaxUnmergedRunCount) return;
  }
  try {
    compact({});
  } catch (const storage::SyncError&) {
    throw;
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    // The record can be stored without the merge. The background merge reports the error.
  }
}

Receipts::PreparedRecord Receipts::allocate_node(const Receipt& record) {
  Memtable owner;
  return owner.extract(owner.insert(record).first);
}

void Receipts::insert(PreparedRecord record) noexcept {
  const std::scoped_lock lock(mutex_);
  memtable_bytes_ += get_record_memory(record.value());
  memtable_min_time_ = std::min(memtable_min_time_, record.value().made_at);
  max_sequence_ = std::max(max_sequence_, record.value().sequence);
  auto result = memtable_.insert(std::move(record));
  if (result.inserted) return;
  memtable_bytes_ -= get_record_memory(*result.position);
  memtable_.insert(memtable_.erase(result.position), std::move(result.node));
}

std::uint64_t Receipts::get_memtable_limit() const {
  if (max_memory_bytes_ == kUnlimitedBytes) return kUnlimitedBytes;
  return std::clamp(max_memory_bytes_ / 2, kMinMemtableBytes, kMaxMemtableBytes);
}

std::uint64_t Receipts::sum_run_bytes() const {
  std::uint64_t bytes = 0;
  for (const OpenRun& open : runs_) bytes += open.run->get_info().file_bytes;
  return bytes;
}

void Receipts::flush_memtable() {
  const auto number = secure_random<std::uint64_t>();
  // Until the run is complete, so that the file of a failed write is deleted.
  obsolete_runs_.insert(number);
  storage::IdempotencyRunWriter writer(*folder_, number, memtable_.size(), memtable_bytes_);
  for (const Receipt& record : memtable_) writer.append(record);
  runs_.insert(runs_.begin(), {std::make_shared<IdempotencyRun>(*folder_, writer.finish())});
  obsolete_runs_.erase(number);
  memtable_.clear();
  memtable_bytes_ = 0;
  needs_disk_check_ = true;
  memtable_min_time_ = storage::Time::max();
  update_index_cache();
}

// Newest first: those runs are the smallest, so the memory saves the most reads there.
void Receipts::update_index_cache() {
  std::uint64_t free_bytes = max_memory_bytes_ - std::min(max_memory_bytes_, get_memtable_limit());
  for (OpenRun& open : runs_) {
    const std::uint64_t index_bytes = open.run->get_info().get_index_bytes();
    if (index_bytes > free_bytes) {
      std::string().swap(open.cached_index);
      continue;
    }
    free_bytes -= index_bytes;
    try {
      if (open.cached_index.empty()) open.cached_index = open.run->read_index();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // Lookups then read the file, and report the error if it persists.
    }
  }
}

void Receipts::limit_to(std::uint64_t max_memory_bytes) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(max_memory_bytes_, max_memory_bytes) != max_memory_bytes) update_index_cache();
}

bool Receipts::is_droppable(storage::Time made_at, std::uint64_t sequence) const {
  return made_at < expiry_horizon_ && (sequence == 0 || sequence + kSharedSpan <= max_sequence_);
}

void Receipts::expire(storage::Time now) {
  {
    const std::scoped_lock lock(mutex_);
    expiry_horizon_ = now - kRetention;
    if (memtable_min_time_ < expiry_horizon_) {
      memtable_min_time_ = storage::Time::max();
      std::erase_if(memtable_, [this](const Receipt& record) {
        const bool drops = is_droppable(record.made_at, record.sequence);
        if (drops) memtable_bytes_ -= get_record_memory(record);
        if (!drops) memtable_min_time_ = std::min(memtable_min_time_, record.made_at);
        return drops;
      });
    }
    const auto is_expired = [this](const OpenRun& open) {
      return is_droppable(open.run->get_info().max_time, open.run->get_info().max_sequence);
    };
    for (const OpenRun& open : runs_) {
      if (is_expired(open)) obsolete_runs_.insert(open.run->get_info().number);
    }
    if (std::erase_if(runs_, is_expired) > 0) update_index_cache();
  }
  remove_obsolete_files();
}

// Size-tiered: the longest sequence of newest runs whose oldest member is at most 2/7 of the total.
// Usually those are four runs of equal size.
std::vector<Receipts::RunPtr> Receipts::pick_runs_to_merge() const {
  std::vector<RunPtr> candidates;
  std::size_t picked_count = 0;
  std::uint64_t total_bytes = 0;
  for (const OpenRun& open : runs_) {
    const IdempotencyRunInfo& info = open.run->get_info();
    total_bytes += info.file_bytes;
    if (!open.is_mergeable || info.min_time < runs_[0].run->get_info().max_time - kMaxRunTimeSpan)
      break;
    candidates.push_back(open.run);
    if (7 * info.file_bytes <= 2 * total_bytes) picked_count = candidates.size();
  }
  candidates.resize(picked_count);
  return candidates;
}

void Receipts::compact(const std::stop_token& stop) {
  const std::unique_lock compaction(compaction_mutex_, std::try_to_lock);
  if (!compaction) return;
  std::unique_lock lock(mutex_);
  const std::vector<RunPtr> inputs = pick_runs_to_merge();
  lock.unlock();
  if (inputs.empty()) return;
  const auto number = secure_random<std::uint64_t>();
  try {
    if (const auto merged = storage::merge_runs(*folder_, inputs, number, stop)) {
      replace_runs(inputs, std::make_shared<IdempotencyRun>(*folder_, *merged));
      return remove_obsolete_files();
    }
  } catch (const std::exception& error) {
    const bool is_corrupt = dynamic_cast<const storage::CorruptRunError*>(&error) != nullptr;
    lock.lock();
    obsolete_runs_.insert(number);
    for (OpenRun& open : runs_) {
      if (is_corrupt && open.run == inputs.front()) open.is_mergeable = false;
    }
    throw;
  }
  lock.lock();
  obsolete_runs_.insert(number);
}

void Receipts::replace_runs(const std::vector<RunPtr>& inputs, RunPtr output) {
  const std::scoped_lock lock(mutex_);
  const auto is_input = [&](const OpenRun& open) {
    return std::ranges::count(inputs, open.run) > 0;
  };
  std::set<std::uint64_t> input_numbers;
  for (const RunPtr& input : inputs) input_numbers.insert(input->get_info().number);
  // If all inputs have expired meanwhile, the output goes to the end and expires next.
  runs_.insert(std::ranges::find_if(runs_, is_input), {std::move(output)});
  std::erase_if(runs_, is_input);
  obsolete_runs_.merge(input_numbers);
  update_index_cache();
}

void Receipts::remove_obsolete_files() {
  std::vector<std::uint64_t> numbers;
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::set_difference(obsolete_runs_, pinned_runs_, std::back_inserter(numbers));
  }
  for (const std::uint64_t number : numbers) {
    folder_->remove(storage::make_run_name(number));
    const std::scoped_lock lock(mutex_);
    obsolete_runs_.erase(number);
  }
}

bool Receipts::needs_checkpoint() const {
  const std::scoped_lock lock(mutex_);
  return runs_.size() != pinned_runs_.size() || std::ranges::any_of(runs_, [&](const auto& open) {
           return !pinned_runs_.contains(open.run->get_info().number);
         });
}

void Receipts::begin_checkpoint(storage::Manifest& manifest) {
  manifest.receipts.clear();
  manifest.idempotency_runs.clear();
  std::vector<RunPtr> runs;
  {
    const std::scoped_lock lock(mutex_);
    filter::ByteWriter out(manifest.receipts);
    out.put_count(memtable_.size());
    for (const Receipt& record : memtable_) record.encode(out);
    if (max_sequence_ > 0) {
      for (const Receipt& record : memtable_) out.put(record.sequence);
    }
    for (const OpenRun& open : runs_) {
      runs.push_back(open.run);
      manifest.idempotency_runs.push_back(open.run->get_info());
      pinned_runs_.insert(open.run->get_info().number);
    }
  }
  for (const RunPtr& run : runs) run->sync();
}

void Receipts::finish_checkpoint(const storage::Manifest& manifest) {
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(pinned_runs_, [&](std::uint64_t number) {
      return std::ranges::count(manifest.idempotency_runs, number, &IdempotencyRunInfo::number) ==
             0;
    });
  }
  remove_obsolete_files();
}

std::optional<storage::Time> Receipts::oldest() const {
  const std::scoped_lock lock(mutex_);
  if (memtable_.empty() && runs_.empty()) return std::nullopt;
  storage::Time min_time = memtable_min_time_;
  for (const OpenRun& open : runs_) min_time = std::min(min_time, open.run->get_info().min_time);
  return std::max(min_time, expiry_horizon_);
}

std::uint64_t Receipts::get_memory_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::uint64_t bytes = memtable_bytes_;
  for (const OpenRun& open : runs_) bytes += open.cached_index.size();
  return bytes;
}

std::uint64_t Receipts::get_disk_bytes() const {
  const std::scoped_lock lock(mutex_);
  return sum_run_bytes();
}

}  // namespace bloomgate::engine
