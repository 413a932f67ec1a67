#include "service/storage/snapshot.h"

#include <algorithm>

#include "service/storage/paced_writer.h"

namespace bloomgate::storage {
namespace {

filter::ImageReader::Source open_source(Folder& folder, const std::string& name) {
  const std::shared_ptr<File> file = folder.open(name);
  if (!file) throw filter::ImageDamage(0, "it is missing");
  return [file, offset = std::uint64_t{0}](std::span<char> buffer) mutable {
    const std::size_t got = file->read(offset, buffer);
    offset += got;
    return got;
  };
}

bool describes(const config::FilterSettings& settings, const filter::ImageHeader& header) {
  const bool has_window = settings.window.count() > 0;
  return settings.kind == header.kind && settings.key_rules == header.key_rules &&
         settings.fpr == header.target_rate &&
         (has_window || settings.partitions > 0 || !header.layers.empty()) &&
         std::ranges::all_of(header.layers, [&](const filter::LayerShape& shape) {
           return (shape.expires_at != Time::max()) == has_window;
         });
}

Snapshot decode_header(const filter::ImageHeader& header) try {
  Snapshot snapshot;
  filter::ByteReader metadata(header.metadata);
  snapshot.store_id = metadata.get<std::uint64_t>();
  snapshot.id = metadata.get<SnapshotId>();
  snapshot.complete_through = metadata.get<std::uint64_t>();
  snapshot.description = Description::decode(metadata);
  if (!describes(snapshot.description.settings, header)) {
    throw filter::FormatError("its settings do not match its layers");
  }
  snapshot.secret = header.secret;
  snapshot.filter = filter::Filter(header.target_rate, header.kind);
  return snapshot;
} catch (const filter::FormatError& error) {
  throw filter::ImageDamage(0, error.what());
}

}  // namespace

filter::ImageWriter Snapshot::image() const {
  std::string metadata;
  filter::ByteWriter out(metadata);
  out.put(store_id);
  out.put(id);
  out.put(complete_through);
  description.encode(out);
  return {filter, secret, metadata, description.settings.key_rules};
}

bool stream_snapshot(const Snapshot& snapshot, const NextPiece& next_piece,
                     const std::function<void(std::string_view)>& append) {
  filter::ImageWriter image = snapshot.image();
  for (;;) {
    const std::optional<std::string_view> piece = next_piece(image);
    if (!piece || piece->empty()) return piece.has_value();
    append(*piece);
  }
}

bool write_snapshot(Folder& folder, const std::string& name, const Snapshot& snapshot,
                    const NextPiece& next_piece) {
  PacedWriter file(folder, name, snapshot.filter.bytes());
  if (!stream_snapshot(snapshot, next_piece, [&](auto piece) { file.append(piece); })) return false;
  file.sync();
  return true;
}

SnapshotFile::SnapshotFile(Folder& folder, const std::string& name)
    : SnapshotFile(open_source(folder, name), folder.path_of(name)) {}

SnapshotFile::SnapshotFile(filter::ImageReader::Source source, const std::string& path) try
    : image_(std::move(source)), snapshot_(decode_header(image_.header())) {
} catch (const filter::VersionError& error) {
  throw error.with_subject(path);
}

void SnapshotFile::expect(std::uint64_t store_id, SnapshotId id) const {
  if (snapshot_.store_id != store_id) throw filter::ImageDamage(0, "it is another folder's");
  if (snapshot_.id.filter_id != id.filter_id || snapshot_.id.number != id.number) {
    throw filter::ImageDamage(0, "it is a snapshot of another filter or another time");
  }
}

void SnapshotFile::read_layers(const filter::ImageReader::DamageHandler& keep_damaged) {
  snapshot_.filter = image_.read_filter(keep_damaged);
}

void SnapshotFile::outline_layers() {
  for (const filter::LayerShape& shape : image_.header().layers) snapshot_.filter.append(shape);
}

}  // namespace bloomgate::storage
