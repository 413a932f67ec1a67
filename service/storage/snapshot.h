#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "filter/image.h"
#include "service/storage/change.h"
#include "service/storage/file_names.h"
#include "service/storage/folder.h"

namespace bloomgate::storage {

/// A filter with all that is needed to go on using it (docs/formats/snapshot.md). In exports and
/// attachments, the first three fields are zero.
struct Snapshot {
  std::uint64_t store_id = 0;
  SnapshotId id;
  /// It holds every record of the filter up to this number, and perhaps parts of later ones.
  std::uint64_t complete_through = 0;
  Description description;
  filter::Secret secret{};
  filter::Filter filter;

  [[nodiscard]] filter::ImageWriter image() const;
};

/// Takes the next piece from an image, or gives the writing up by returning nothing.
using NextPiece = std::function<std::optional<std::string_view>(filter::ImageWriter&)>;

inline std::optional<std::string_view> read_next_piece(filter::ImageWriter& image) {
  return image.next();
}

/// Passes the image of `snapshot` to `append`. Returns false if it was given up.
bool stream_snapshot(const Snapshot& snapshot, const NextPiece& next_piece,
                     const std::function<void(std::string_view)>& append);

/// Streams `snapshot` to a synced file; the folder still has to be synced. Returns false if it was
/// given up. Throws IoError, at once if the file cannot fit.
bool write_snapshot(Folder& folder, const std::string& name, const Snapshot& snapshot,
                    const NextPiece& next_piece = read_next_piece);

/// A file in the snapshot format, with its header read. All calls throw filter::ImageDamage, also
/// for a file that is missing.
class SnapshotFile {
 public:
  SnapshotFile(Folder& folder, const std::string& name);
  /// `path` is for error messages.
  SnapshotFile(filter::ImageReader::Source source, const std::string& path);

  /// Its `filter` has no layers until one of the calls below.
  [[nodiscard]] const Snapshot& snapshot() const { return snapshot_; }
  [[nodiscard]] const filter::ImageReader& image() const { return image_; }
  /// Throws unless it is this snapshot of this store.
  void expect(std::uint64_t store_id, SnapshotId id) const;

  /// See filter::ImageReader for `keep_damaged`.
  void read_layers(const filter::ImageReader::DamageHandler& keep_damaged = {});
  /// Layers that have their shapes but are empty, and so take no memory if they are large.
  void outline_layers();

 private:
  filter::ImageReader image_;
  Snapshot snapshot_;
};

}  // namespace bloomgate::storage
