#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "service/storage/folder.h"

namespace bloomgate::engine {

/// A log record that refers to an attachment.
struct AttachmentUse {
  std::uint64_t filter_id = 0;
  std::uint64_t record = 0;
  std::uint64_t bytes = 0;
};

/// The files that imports and merges are replayed from. Each is kept while a request or a record
/// that is still needed refers to it. Any thread may call anything.
class Attachments {
 public:
  /// The number of a file that is kept for as long as this pointer is.
  using Handle = std::shared_ptr<const std::uint64_t>;

  /// Keeps the files that `used` names.
  Attachments(storage::Folder& folder, const std::map<std::uint64_t, AttachmentUse>& used);

  /// A number for a new file.
  Handle reserve();
  void note_use(std::uint64_t number, const AttachmentUse& use);
  /// Forgets the uses for which `is_needed` says no.
  void release(const std::function<bool(const AttachmentUse&)>& is_needed);
  /// Deletes the files that nothing refers to. This, not a Handle, does the slow work.
  void remove_unused();
  /// Deletes the files that an earlier process left unused.
  void remove_unknown();

  /// Of the files that records refer to.
  [[nodiscard]] std::uint64_t bytes() const;

 private:
  struct Entry {
    std::weak_ptr<const std::uint64_t> handle;
    std::optional<AttachmentUse> use;
  };

  storage::Folder* folder_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace bloomgate::engine
