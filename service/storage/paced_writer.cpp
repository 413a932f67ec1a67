#include "service/storage/paced_writer.h"

#include <cerrno>

#include "config/values.h"

namespace bloomgate::storage {
namespace {

constexpr std::uint64_t kEvictStep = std::uint64_t{8} << 20;

}  // namespace

PacedWriter::PacedWriter(Folder& folder, const std::string& name, std::uint64_t expected_bytes) {
  if (expected_bytes > folder.free_bytes()) {
    throw IoError(ENOSPC, "cannot write " + config::format_size(expected_bytes) + " to " +
                              folder.path_of(name));
  }
  file_ = folder.create(name);
}

void PacedWriter::append(std::string_view bytes) {
  file_->write(written_, bytes);
  written_ += bytes.size();
  for (; written_ - evicted_ >= kEvictStep; evicted_ += kEvictStep)
    file_->evict(evicted_, kEvictStep);
}

}  // namespace bloomgate::storage
