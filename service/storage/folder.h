#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

// The one seam between storage and the operating system. Tests put a disk behind it that fails
// calls and loses power.
namespace bloomgate::storage {

/// A file call failed. What was written before it is as it was.
class IoError : public std::system_error {
 public:
  IoError(int error_number, const std::string& what)
      : std::system_error(error_number, std::generic_category(), what) {}

  [[nodiscard]] bool is_disk_full() const;
};

/// A sync failed. The kernel may have dropped the unsynced bytes, and a second try would report
/// success without them, so the process must acknowledge nothing more.
class SyncError : public IoError {
 public:
  using IoError::IoError;
};

/// An open file. One thread may write while another syncs. Calls throw IoError.
class File {
 public:
  virtual ~File() = default;

  /// Returns the number of bytes read: fewer than asked only at the end of the file.
  virtual std::size_t read(std::uint64_t offset, std::span<char> buffer) = 0;
  /// Writes up to four pieces, back to back. After a failure, any leading part may be in the file.
  virtual void write(std::uint64_t offset, std::span<const std::string_view> pieces) = 0;
  virtual void truncate(std::uint64_t size) = 0;
  /// Throws SyncError.
  virtual void sync() = 0;
  /// Writes a range out and drops it from the page cache, without making it durable. Throws
  /// SyncError, because it may consume the error that a later sync() would have reported.
  virtual void evict(std::uint64_t offset, std::uint64_t size) = 0;

  void write(std::uint64_t offset, std::string_view bytes) { write(offset, std::span(&bytes, 1)); }
};

/// A flat folder. Creating, renaming and removing are durable only after sync().
class Folder {
 public:
  virtual ~Folder() = default;

  /// For messages.
  [[nodiscard]] virtual std::string path_of(const std::string& name) const = 0;
  virtual std::vector<std::string> list() = 0;
  /// Null if there is no such file.
  virtual std::unique_ptr<File> open(const std::string& name) = 0;
  virtual std::optional<std::string> read_whole(const std::string& name) = 0;
  /// An empty file that only its owner can read, in place of any with that name.
  virtual std::unique_ptr<File> create(const std::string& name) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// A missing file is no error.
  virtual void remove(const std::string& name) = 0;
  /// Throws SyncError.
  virtual void sync() = 0;
  virtual std::uint64_t free_bytes() = 0;

  /// Replaces a small file so that a crash leaves the old contents or the new.
  void replace(const std::string& name, std::string_view contents);
};

enum class OpenMode : std::uint8_t {
  /// Creates the folder if need be, and keeps other processes out while the Folder lives.
  kReadWrite,
  /// Keeps a server out, but changes nothing.
  kReadAlone,
  /// Takes no lock, so a running server may change the files meanwhile.
  kReadBeside,
};

std::unique_ptr<Folder> open_folder(const std::filesystem::path& path, OpenMode mode);

}  // namespace bloomgate::storage
