#include "service/storage/sync_mark.h"

#include <algorithm>
#include <array>

#include "filter/bytes.h"
#include "service/storage/file_names.h"
#include "service/storage/sealed.h"

namespace bloomgate::storage {
namespace {

constexpr std::string_view kMagic = "BGSYNCED";
// A page apart, so that a torn write of one cannot touch the other.
constexpr std::uint64_t kSlotSpacing = 4096;

struct Slot {
  std::uint64_t store_id;
  SyncMark mark;
};

std::array<std::optional<SyncMark>, 2> read_slots(File* file, const std::string& path,
                                                  std::uint64_t store_id) {
  std::array<std::optional<SyncMark>, 2> marks;
  for (unsigned index = 0; file != nullptr && index < marks.size(); ++index) {
    std::string block(kSealBytes + sizeof(Slot), '\0');
    file->read(index * kSlotSpacing, block);
    if (const auto body = unseal(kMagic, block, path)) {
      const auto slot = filter::ByteReader(*body).get<Slot>();
      if (slot.store_id == store_id) marks[index] = slot.mark;
    }
  }
  return marks;
}

}  // namespace

std::optional<SyncMark> read_sync_mark(Folder& folder, std::uint64_t store_id) {
  const auto marks =
      read_slots(folder.open(kSyncMarkName).get(), folder.path_of(kSyncMarkName), store_id);
  return std::max(marks[0], marks[1]);
}

SyncMarkWriter::SyncMarkWriter(Folder& folder, std::uint64_t store_id, SyncMark mark)
    : file_(folder.open(kSyncMarkName)), store_id_(store_id) {
  if (!file_) file_ = folder.create(kSyncMarkName);
  // The last process may have left one slot unsynced, or torn: start with the older one.
  const auto marks = read_slots(file_.get(), folder.path_of(kSyncMarkName), store_id);
  file_->sync();
  slot_ = marks[1] < marks[0] ? 1 : 0;
  for (int slot = 0; slot < 2; ++slot) {
    write_slot(mark);
    sync();
  }
}

void SyncMarkWriter::write(SyncMark mark) {
  try {
    write_slot(mark);
  } catch (const IoError&) {
    slot_is_fresh_ = false;
  }
}

void SyncMarkWriter::write_slot(SyncMark mark) {
  file_->write(slot_ * kSlotSpacing, seal(kMagic, filter::bytes_of(Slot{store_id_, mark})));
  slot_is_fresh_ = true;
}

void SyncMarkWriter::sync() {
  if (!slot_is_fresh_) return;
  file_->sync();
  slot_ ^= 1;
  slot_is_fresh_ = false;
}

}  // namespace bloomgate::storage
