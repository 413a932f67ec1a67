#include "tests/engine/sim_disk.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace bloomgate::test {
namespace {

// Without bytes, a truncation to `offset`.
struct Write {
  std::uint64_t offset = 0;
  std::optional<std::string> bytes;

  void apply(std::string& contents) const {
    if (!bytes) return contents.resize(offset);
    if (bytes->empty()) return;
    contents.resize(std::max<std::uint64_t>(contents.size(), offset + bytes->size()));
    contents.replace(offset, bytes->size(), *bytes);
  }
};

}  // namespace

struct SimDisk::Inode {
  std::string cached;
  std::string durable;
  std::vector<Write> unsynced;

  void change(Write write) {
    write.apply(cached);
    unsynced.push_back(std::move(write));
  }
};

class SimDisk::Handle final : public storage::File {
 public:
  Handle(SimDisk& disk, const std::string& name)
      : disk_(&disk), name_(name), inode_(disk.names_.at(name)) {}

  std::size_t read(std::uint64_t offset, std::span<char> buffer) override {
    const auto lock = disk_->enter("read", name_);
    if (offset >= inode_->cached.size()) return 0;
    return inode_->cached.copy(buffer.data(), buffer.size(), offset);
  }

  void write(std::uint64_t offset, std::span<const std::string_view> pieces) override {
    std::string bytes;
    for (const std::string_view piece : pieces) bytes += piece;
    const auto lock = disk_->enter("write", name_, [&] {
      const std::size_t part = disk_->fault_->written.value_or(disk_->random_() % bytes.size());
      inode_->change({offset, bytes.substr(0, std::min(part, bytes.size() - 1))});
    });
    const std::uint64_t others = disk_->used_bytes() - inode_->cached.size();
    const std::uint64_t most =
        std::max(inode_->cached.size(), disk_->capacity - std::min(disk_->capacity, others));
    inode_->change({offset, bytes.substr(0, most - std::min(most, offset))});
    if (offset + bytes.size() > most) throw storage::IoError(ENOSPC, "cannot write to " + name_);
  }

  void truncate(std::uint64_t size) override {
    const auto lock = disk_->enter("truncate", name_);
    inode_->change({size, std::nullopt});
  }

  void sync() override {
    const auto lock = enter_sync("sync");
    for (const Write& write : std::exchange(inode_->unsynced, {})) write.apply(inode_->durable);
  }

  void evict(std::uint64_t /*offset*/, std::uint64_t /*size*/) override {
    const auto lock = enter_sync("evict");
    inode_->cached = inode_->durable;
    for (const Write& write : inode_->unsynced) write.apply(inode_->cached);
  }

 private:
  std::unique_lock<std::recursive_mutex> enter_sync(std::string_view verb) {
    return disk_->enter(verb, name_, [&] {
      if (disk_->fault_->kind >= Fault::kKill) return;
      std::erase_if(inode_->unsynced, [](const Write& write) { return write.bytes.has_value(); });
      ++disk_->losses_;
    });
  }

  SimDisk* disk_;
  std::string name_;
  std::shared_ptr<Inode> inode_;
};

void SimDisk::Relink::apply(Names& names) const {
  names.erase(from);
  if (!to.empty()) names[to] = inode;
}

SimDisk::SimDisk(const Files& files, std::uint64_t seed) : random_(seed) {
  for (const auto& [name, bytes] : files) {
    names_[name] = std::make_shared<Inode>(Inode{bytes, bytes, {}});
  }
  durable_names_ = names_;
}

Files SimDisk::files() const {
  const std::scoped_lock lock(mutex_);
  Files files;
  for (const auto& [name, inode] : names_) files[name] = inode->cached;
  return files;
}

std::uint64_t SimDisk::used_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::uint64_t total = 0;
  for (const auto& [name, inode] : names_) total += inode->cached.size();
  return total;
}

void SimDisk::cut_power() {
  ++losses_;
  for (const Relink& change : std::exchange(unsynced_, {})) {
    if (random_() % 2 == 0) change.apply(durable_names_);
  }
  names_ = durable_names_;
  for (const auto& [name, inode] : names_) {
    for (Write& write : std::exchange(inode->unsynced, {})) {
      const std::uint64_t fate = random_() % 6;
      if (fate < 2) continue;
      if (write.bytes && !write.bytes->empty()) {
        const std::size_t place = random_() % write.bytes->size();
        if (fate == 2) write.bytes->resize(place);
        if (fate == 3) (*write.bytes)[place] ^= 0x55;
      }
      write.apply(inode->durable);
    }
    inode->cached = inode->durable;
  }
}

void SimDisk::inject(std::optional<Fault> fault) {
  const std::scoped_lock lock(mutex_);
  fault_ = fault;
  has_struck_ = false;
}

std::unique_lock<std::recursive_mutex> SimDisk::enter(std::string_view verb,
                                                      const std::string& name,
                                                      const std::function<void()>& leave_behind) {
  if (before_call) before_call(verb, name);
  std::unique_lock lock(mutex_);
  if (!fault_ || (has_struck_ && fault_->kind != Fault::kFailForGood)) return lock;
  if (!has_struck_ && fault_->after-- > 0) return lock;
  has_struck_ = true;
  if (leave_behind) leave_behind();
  if (fault_->kind == Fault::kPowerCut) cut_power();
  if (fault_->kind >= Fault::kKill) throw Crash();
  const std::string what = "cannot " + std::string(verb) + " " + name;
  if (verb == "sync" || verb == "evict") throw storage::SyncError(EIO, what);
  throw storage::IoError(EIO, what);
}

void SimDisk::relink(Relink change) {
  change.apply(names_);
  unsynced_.push_back(std::move(change));
}

std::vector<std::string> SimDisk::list() {
  const auto lock = enter("list", "");
  std::vector<std::string> names;
  names.reserve(names_.size());
  for (const auto& [name, inode] : names_) names.push_back(name);
  std::shuffle(names.begin(), names.end(), random_);
  return names;
}

std::unique_ptr<storage::File> SimDisk::open(const std::string& name) {
  const auto lock = enter("open", name);
  return names_.contains(name) ? std::make_unique<Handle>(*this, name) : nullptr;
}

std::optional<std::string> SimDisk::read_whole(const std::string& name) {
  const auto lock = enter("read", name);
  return names_.contains(name) ? std::optional(names_[name]->cached) : std::nullopt;
}

std::unique_ptr<storage::File> SimDisk::create(const std::string& name) {
  const auto lock = enter("create", name);
  if (!names_.contains(name)) relink({"", name, std::make_shared<Inode>()});
  names_[name]->change({0, std::nullopt});
  return std::make_unique<Handle>(*this, name);
}

void SimDisk::rename(const std::string& from, const std::string& to) {
  const auto lock = enter("rename", from);
  relink({from, to, names_.at(from)});
}

void SimDisk::remove(const std::string& name) {
  const auto lock = enter("remove", name);
  if (names_.contains(name)) relink({name, "", nullptr});
}

void SimDisk::sync() {
  const auto lock = enter("sync", "");
  durable_names_ = names_;
  unsynced_.clear();
}

std::uint64_t SimDisk::free_bytes() {
  const auto lock = enter("measure", "");
  return capacity - std::min(capacity, used_bytes());
}

}  // namespace bloomgate::test
