#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "service/storage/folder.h"

namespace bloomgate::test {

/// Contents by file name.
using Files = std::map<std::string, std::string>;

/// Ends the simulated process. It is no std::exception, so the product cannot handle it.
struct Crash {};

struct Fault {
  enum Kind : std::uint8_t { kFailOnce, kFailForGood, kKill, kPowerCut };

  Kind kind = kFailOnce;
  /// This many calls succeed first.
  std::uint64_t after = 0;
  /// How much of a failing write reaches the file; by default a random part. Never all of it.
  std::optional<std::size_t> written;
};

/// A folder in memory that keeps no more promises than POSIX makes. As on Linux, a failed sync
/// drops the unsynced bytes while reads still show them, and the next sync succeeds.
class SimDisk final : public storage::Folder {
 public:
  /// `files` are durable.
  explicit SimDisk(const Files& files = {}, std::uint64_t seed = 0);

  /// As a running process sees them.
  [[nodiscard]] Files files() const;
  [[nodiscard]] std::uint64_t used_bytes() const;
  /// Each unsynced write is kept, dropped, torn or garbled, and each unsynced change to the folder
  /// is kept or dropped, whatever their order.
  void cut_power();

  void inject(std::optional<Fault> fault);
  [[nodiscard]] bool fault_has_struck() const { return has_struck_; }
  /// Counts the power cuts and failed syncs: all that may cost unsynced bytes.
  [[nodiscard]] std::uint64_t losses() const { return losses_; }

  std::uint64_t capacity = UINT64_MAX;
  /// Runs before each call, and may make calls itself. The folder's own name is empty.
  std::function<void(std::string_view verb, const std::string& name)> before_call;

  [[nodiscard]] std::string path_of(const std::string& name) const override { return name; }
  std::vector<std::string> list() override;
  std::unique_ptr<storage::File> open(const std::string& name) override;
  std::optional<std::string> read_whole(const std::string& name) override;
  std::unique_ptr<storage::File> create(const std::string& name) override;
  void rename(const std::string& from, const std::string& to) override;
  void remove(const std::string& name) override;
  void sync() override;
  std::uint64_t free_bytes() override;

 private:
  struct Inode;
  class Handle;
  using Names = std::map<std::string, std::shared_ptr<Inode>>;
  /// Takes the name `from` away and gives the name `to`, in one step. Either may be empty.
  struct Relink {
    std::string from;
    std::string to;
    std::shared_ptr<Inode> inode;

    void apply(Names& names) const;
  };

  /// Starts a call. If the fault strikes it, runs `leave_behind` and throws.
  std::unique_lock<std::recursive_mutex> enter(std::string_view verb, const std::string& name,
                                               const std::function<void()>& leave_behind = {});
  void relink(Relink change);

  mutable std::recursive_mutex mutex_;
  std::mt19937_64 random_;
  Names names_;
  Names durable_names_;
  std::vector<Relink> unsynced_;
  std::optional<Fault> fault_;
  bool has_struck_ = false;
  std::uint64_t losses_ = 0;
};

}  // namespace bloomgate::test
