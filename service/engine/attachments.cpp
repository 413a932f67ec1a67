#include "service/engine/attachments.h"

#include <vector>

#include "service/engine/random.h"
#include "service/storage/file_names.h"

namespace bloomgate::engine {

Attachments::Attachments(storage::Folder& folder,
                         const std::map<std::uint64_t, AttachmentUse>& used)
    : folder_(&folder) {
  for (const auto& [number, use] : used) entries_[number].use = use;
}

Attachments::Handle Attachments::reserve() {
  // Random, so that no file of another time or folder can pass for it.
  auto handle = std::make_shared<const std::uint64_t>(secure_random<std::uint64_t>());
  const std::scoped_lock lock(mutex_);
  entries_[*handle].handle = handle;
  return handle;
}

void Attachments::note_use(std::uint64_t number, const AttachmentUse& use) {
  const std::scoped_lock lock(mutex_);
  entries_.at(number).use = use;
}

void Attachments::release(const std::function<bool(const AttachmentUse&)>& is_needed) {
  const std::scoped_lock lock(mutex_);
  for (auto& [number, entry] : entries_) {
    if (entry.use && !is_needed(*entry.use)) entry.use.reset();
  }
}

void Attachments::remove_unused() {
  std::vector<std::uint64_t> unused;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [number, entry] : entries_) {
      if (entry.handle.expired() && !entry.use) unused.push_back(number);
    }
  }
  for (const std::uint64_t number : unused) {
    folder_->remove(storage::attachment_name(number));
    const std::scoped_lock lock(mutex_);
    entries_.erase(number);
  }
}

void Attachments::remove_unknown() {
  for (const std::string& name : folder_->list()) {
    const std::optional<std::uint64_t> number = storage::parse_attachment_name(name);
    const std::scoped_lock lock(mutex_);
    if (number) entries_.try_emplace(*number);
  }
  remove_unused();
}

std::uint64_t Attachments::bytes() const {
  std::uint64_t total = 0;
  const std::scoped_lock lock(mutex_);
  for (const auto& [number, entry] : entries_) total += entry.use ? entry.use->bytes : 0;
  return total;
}

}  // namespace bloomgate::engine
