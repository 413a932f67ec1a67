#include "service/storage/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace bloomgate::storage {
namespace {

namespace fs = std::filesystem;

// Runs a system call again while a signal interrupts it, and throws if it fails.
template <typename Error = IoError, typename Call>
auto checked(const char* verb, const std::string& path, Call call) {
  for (;;) {
    const auto result = call();
    if (result >= 0) return result;
    if (const int error = errno; error != EINTR) {
      throw Error(error, std::string("cannot ") + verb + " " + path);
    }
  }
}

class PosixFile final : public File {
 public:
  PosixFile(std::string path, int flags)
      : path_(std::move(path)), descriptor_(checked("open", path_, [&] {
          return ::open(path_.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
        })) {}
  ~PosixFile() override { ::close(descriptor_); }
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }

  std::size_t read(std::uint64_t offset, std::span<char> buffer) override {
    std::size_t done = 0;
    while (done < buffer.size()) {
      const ssize_t got = checked("read", path_, [&] {
        return ::pread(descriptor_, &buffer[done], buffer.size() - done,
                       static_cast<off_t>(offset + done));
      });
      if (got == 0) break;
      done += static_cast<std::size_t>(got);
    }
    return done;
  }

  std::string read_to_end() {
    std::string contents;
    std::array<char, 1 << 16> buffer;
    while (const ssize_t got = checked(
               "read", path_, [&] { return ::read(descriptor_, buffer.data(), buffer.size()); })) {
      contents.append(buffer.data(), static_cast<std::size_t>(got));
    }
    return contents;
  }

  void write(std::uint64_t offset, std::span<const std::string_view> pieces) override {
    std::array<iovec, 4> vectors{};
    std::size_t left = 0;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      vectors.at(i) = {const_cast<char*>(pieces[i].data()), pieces[i].size()};
      left += pieces[i].size();
    }
    while (left > 0) {
      auto written = static_cast<std::size_t>(checked("write to", path_, [&] {
        return ::pwritev(descriptor_, vectors.data(), static_cast<int>(pieces.size()),
                         static_cast<off_t>(offset));
      }));
      offset += written;
      left -= written;
      for (iovec& vector : vectors) {
        const std::size_t step = std::min(written, vector.iov_len);
        vector = {static_cast<char*>(vector.iov_base) + step, vector.iov_len - step};
        written -= step;
      }
    }
  }

  void truncate(std::uint64_t size) override {
    checked("truncate", path_, [&] { return ::ftruncate(descriptor_, static_cast<off_t>(size)); });
  }

  void sync() override {
    checked<SyncError>("sync", path_, [&] { return ::fdatasync(descriptor_); });
  }

  void evict(std::uint64_t offset, std::uint64_t size) override {
    const auto start = static_cast<off_t>(offset);
    const auto length = static_cast<off_t>(size);
    checked<SyncError>("write out", path_, [&] {
      const int result = ::sync_file_range(descriptor_, start, length,
                                           SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
      // Sandboxed kernels may lack the call, which is only there to pace the writing.
      return result < 0 && (errno == ENOSYS || errno == EINVAL) ? 0 : result;
    });
    ::posix_fadvise(descriptor_, start, length, POSIX_FADV_DONTNEED);
  }

 private:
  std::string path_;
  int descriptor_;
};

class PosixFolder final : public Folder {
 public:
  PosixFolder(const fs::path& path, OpenMode mode)
      : path_(path),
        directory_(path, O_RDONLY | O_DIRECTORY),
        access_(mode == OpenMode::kReadWrite ? O_RDWR : O_RDONLY) {
    if (mode == OpenMode::kReadBeside) return;
    lock_ = try_open("lock", mode == OpenMode::kReadWrite ? O_RDWR | O_CREAT : O_RDONLY);
    if (!lock_ || ::flock(lock_->descriptor(), LOCK_EX | LOCK_NB) == 0) return;
    if (errno != EWOULDBLOCK) throw IoError(errno, "cannot lock " + path_.string());
    throw std::runtime_error(path_.string() + " is in use by another bloomgate");
  }

  [[nodiscard]] std::string path_of(const std::string& name) const override { return path_ / name; }

  std::vector<std::string> list() override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(path_, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) throw IoError(error.value(), "cannot list " + path_.string());
    return names;
  }

  std::unique_ptr<File> open(const std::string& name) override { return try_open(name, access_); }

  std::optional<std::string> read_whole(const std::string& name) override {
    const auto file = try_open(name, O_RDONLY);
    return file ? std::optional(file->read_to_end()) : std::nullopt;
  }

  std::unique_ptr<File> create(const std::string& name) override {
    return std::make_unique<PosixFile>(path_of(name), O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW);
  }

  void rename(const std::string& from, const std::string& to) override {
    checked("rename", path_of(from),
            [&] { return ::rename(path_of(from).c_str(), path_of(to).c_str()); });
  }

  void remove(const std::string& name) override {
    const std::string path = path_of(name);
    checked("remove", path,
            [&] { return ::unlink(path.c_str()) == 0 || errno == ENOENT ? 0 : -1; });
  }

  void sync() override {
    checked<SyncError>("sync", path_, [&] { return ::fsync(directory_.descriptor()); });
  }

  std::uint64_t free_bytes() override {
    struct statvfs volume{};
    checked("measure", path_, [&] { return ::fstatvfs(directory_.descriptor(), &volume); });
    // Some virtual file systems report no size at all.
    return volume.f_blocks == 0 ? UINT64_MAX : std::uint64_t{volume.f_bavail} * volume.f_frsize;
  }

 private:
  [[nodiscard]] std::unique_ptr<PosixFile> try_open(const std::string& name, int flags) const {
    try {
      return std::make_unique<PosixFile>(path_of(name), flags);
    } catch (const IoError& error) {
      if (error.code().value() == ENOENT) return nullptr;
      throw;
    }
  }

  fs::path path_;
  PosixFile directory_;
  int access_;
  std::unique_ptr<PosixFile> lock_;
};

// Each new folder is synced into its parent, or a power cut could take all that is in it.
void create_private_folders(const fs::path& path) {
  fs::path folder;
  for (const fs::path& part : fs::absolute(path)) {
    const fs::path parent = std::exchange(folder, folder / part);
    if (::access(folder.c_str(), F_OK) == 0) continue;
    checked("create", folder,
            [&] { return ::mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST ? 0 : -1; });
    PosixFolder(parent, OpenMode::kReadBeside).sync();
  }
}

}  // namespace

bool IoError::is_disk_full() const { return code().value() == ENOSPC || code().value() == EDQUOT; }

void Folder::replace(const std::string& name, std::string_view contents) {
  const std::string draft = name + ".new";
  const auto file = create(draft);
  file->write(0, contents);
  file->sync();
  rename(draft, name);
  sync();
}

std::unique_ptr<Folder> open_folder(const fs::path& path, OpenMode mode) {
  if (mode == OpenMode::kReadWrite) create_private_folders(path);
  return std::make_unique<PosixFolder>(path, mode);
}

}  // namespace bloomgate::storage
