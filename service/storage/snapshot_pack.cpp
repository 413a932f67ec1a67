#include "service/storage/snapshot_pack.h"

#include <utility>

#include "service/storage/paced_writer.h"

namespace bloomgate::storage {
namespace {

// Up to here a file for each filter costs little, and confines corruption to one filter.
constexpr std::size_t kMaxFiltersWithoutPacks = 64;
// Writing a larger snapshot takes about as long as syncing it.
constexpr std::uint64_t kMaxPackedFilterBytes = std::uint64_t{256} << 10;
// A pack is assembled in memory.
constexpr std::size_t kTargetPackBytes = std::size_t{4} << 20;

// `Bytes` is a string, or a view that outlives the result.
template <typename Bytes>
SnapshotFile open_image(Bytes image, const std::string& path) {
  return SnapshotFile(
      [image = std::move(image), offset = std::size_t{0}](std::span<char> buffer) mutable {
        const std::size_t size = image.copy(buffer.data(), buffer.size(), offset);
        offset += size;
        return size;
      },
      path);
}

}  // namespace

SnapshotWriter::SnapshotWriter(Folder& folder, std::size_t filter_count,
                               std::uint64_t first_pack_number)
    : folder_(&folder),
      uses_packs_(filter_count > kMaxFiltersWithoutPacks),
      pack_number_(first_pack_number) {}

std::optional<PackExtent> SnapshotWriter::write(const Snapshot& snapshot,
                                                const NextPiece& next_piece) {
  if (!uses_packs_ || snapshot.filter.bytes() > kMaxPackedFilterBytes) {
    const bool is_written =
        write_snapshot(*folder_, snapshot_name(snapshot.id), snapshot, next_piece);
    return is_written ? std::optional(PackExtent()) : std::nullopt;
  }
  if (pack_.size() >= kTargetPackBytes) flush_pack();
  pack_.reserve(kTargetPackBytes + 2 * kMaxPackedFilterBytes);
  const std::size_t offset = pack_.size();
  if (!stream_snapshot(snapshot, next_piece, [&](std::string_view piece) { pack_ += piece; })) {
    pack_.resize(offset);
    return std::nullopt;
  }
  return PackExtent{pack_number_, offset, pack_.size() - offset};
}

std::map<std::uint64_t, std::uint64_t> SnapshotWriter::finish() {
  if (!pack_.empty()) flush_pack();
  return std::move(pack_sizes_);
}

void SnapshotWriter::flush_pack() {
  PacedWriter file(*folder_, make_pack_name(pack_number_), pack_.size());
  file.append(pack_);
  file.sync();
  pack_sizes_[pack_number_++] = pack_.size();
  pack_.clear();
}

SnapshotFile SnapshotOpener::open(SnapshotId id, const PackExtent& extent) {
  if (extent.pack_number == 0) return {*folder_, snapshot_name(id)};
  if (!pack_ || pack_number_ != extent.pack_number) {
    const std::string name = make_pack_name(extent.pack_number);
    pack_ = folder_->open(name);
    pack_path_ = folder_->path_of(name);
    pack_number_ = extent.pack_number;
  }
  if (!pack_) throw filter::ImageDamage(0, "it is missing");
  // One read for the complete snapshot, which the image reader then takes in small parts.
  std::string image(extent.size, '\0');
  image.resize(pack_->read(extent.offset, image));
  return open_image(std::move(image), pack_path_);
}

std::string get_snapshot_file_name(SnapshotId id, const PackExtent& extent) {
  return extent.pack_number == 0 ? snapshot_name(id) : make_pack_name(extent.pack_number);
}

std::vector<PackedSnapshot> scan_pack(Folder& folder, std::uint64_t pack_number) {
  constexpr std::string_view kImageMagic = "BGFILTER";
  const std::string name = make_pack_name(pack_number);
  const std::string pack = folder.read_whole(name).value_or("");
  std::vector<PackedSnapshot> found;
  for (std::size_t offset = pack.find(kImageMagic); offset != std::string::npos;
       offset = pack.find(kImageMagic, offset + 1)) {
    try {
      const Snapshot header =
          open_image(std::string_view(pack).substr(offset), folder.path_of(name)).snapshot();
      // The bits of an imported filter can contain a valid header, but not this store's ID.
      if (!found.empty() && header.store_id != found.front().store_id) continue;
      if (!found.empty()) found.back().extent.size = offset - found.back().extent.offset;
      found.push_back({header.store_id, header.id, {pack_number, offset, pack.size() - offset}});
    } catch (const filter::ImageDamage&) {
      continue;
    }
  }
  return found;
}

}  // namespace bloomgate::storage
