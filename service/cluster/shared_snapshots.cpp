#include "service/cluster/shared_snapshots.h"

#include <optional>
#include <vector>

#include "service/cluster/blob.h"

namespace bloomgate::cluster {
namespace {

constexpr std::string_view kIndexTopic = "index";
const std::string kIncomingPrefix = "incoming-";

// Follows a snapshot's last piece.
struct Index {
  Blob files;
  /// The snapshot stands at this position or a later one.
  storage::Position position;
};

bool is_data_file(const std::string& name) {
  return name == storage::kManifestName || name == storage::kSyncMarkName ||
         storage::parse_segment_name(name) || storage::parse_snapshot_name(name) ||
         storage::parse_attachment_name(name) || storage::parse_pack_name(name) ||
         storage::parse_run_name(name);
}

// The one that was begun last: no other node trims that, or the log past it.
std::optional<Index> newest_index(const Stream& snapshots) {
  std::optional<Index> newest;
  snapshots.read_topic(kIndexTopic, {}, [&](std::uint64_t /*sequence*/, std::string_view data) {
    const auto index = filter::ByteReader(Message::decode(data).body).get<Index>();
    if (!newest || index.files.first > newest->files.first) newest = index;
    return true;
  });
  return newest;
}

// Returns the files' names, with the manifest last.
std::vector<std::string> download(storage::Folder& folder, const Stream& snapshots,
                                  const Blob& files, const std::stop_token& stop) {
  std::vector<std::string> names;
  std::optional<storage::PacedWriter> file;
  files.read(snapshots, [&](std::string_view piece) {
    if (stop.stop_requested()) throw engine::Stopped();
    if (piece.empty()) return;
    filter::ByteReader in(piece);
    const std::string name(in.get_text());
    if (!is_data_file(name)) throw filter::FormatError("a snapshot names an unknown kind of file");
    if (names.empty() || name != names.back()) {
      if (file) file->sync();
      file.emplace(folder, kIncomingPrefix + names.emplace_back(name), 0);
    }
    file->append(in.get_text());
  });
  if (file) file->sync();
  std::erase(names, storage::kManifestName);
  names.push_back(storage::kManifestName);
  return names;
}

void upload(engine::Store& store, const Stream& snapshots, Blob& files,
            const std::stop_token& stop) {
  std::vector<std::uint64_t> stored;
  const auto upload_file = [&](const std::string& name, storage::File& file) {
    read_in_pieces(file, [&](std::string_view bytes) {
      if (stop.stop_requested()) throw engine::Stopped();
      std::string piece;
      filter::ByteWriter out(piece);
      out.put_text(name);
      out.put_text(bytes);
      files.append(snapshots, piece);
      stored.push_back(files.last);
    });
  };
  try {
    store.copy_files(upload_file);
  } catch (const std::exception&) {
    // They may have filled JetStream's store, and then the log stands still too.
    for (const std::uint64_t sequence : stored) {
      if (!stop.stop_requested()) snapshots.remove(sequence);
    }
    throw;
  }
}

}  // namespace

// The order of these steps makes it safe for nodes to overlap. Of two snapshots, the one whose
// first piece comes later was taken behind the other's floor, and only it can trim the other away.
std::size_t share_snapshot(engine::Engine& engine, Sequencer& sequencer, const Stream& log,
                           const Stream& snapshots, std::uint64_t floor,
                           const std::stop_token& stop) {
  sequencer.fence(floor);
  Index index;
  index.files.append(snapshots, {});
  sequencer.fence(0);
  index.position = engine.store().position().value();

  // All anew, from memory: an old file that has gone bad must not replace a good snapshot.
  const std::size_t written = engine.snapshot(engine::SnapshotScope::kAll, stop);
  upload(engine.store(), snapshots, index.files, stop);
  const Message whole{.type = MessageType::kSnapshot, .body = filter::bytes_of(index)};
  std::ignore = snapshots.append(whole.encode(), kIndexTopic);
  snapshots.trim_before(index.files.first);
  log.trim_before(floor);
  return written;
}

void install_snapshot(storage::Folder& folder, const Stream& snapshots, std::uint64_t log_first,
                      std::optional<std::uint64_t> cluster_id, const std::stop_token& stop) {
  const std::optional<Index> index = newest_index(snapshots);
  if (!index || index->position.sequence < log_first) {
    throw unavailable(fmt::format(
        "there is a gap: the log begins at message {}, and no snapshot in the stream {} reaches "
        "that far; POST /v1/snapshot to a node that is in step",
        log_first, snapshots.name()));
  }
  if (cluster_id && *cluster_id != index->position.cluster_id) {
    throw unavailable("the log went backwards or was replaced: its snapshot is another cluster's");
  }
  for (const std::string& name : folder.list()) {
    if (name.starts_with(kIncomingPrefix)) folder.remove(name);
  }
  const std::vector<std::string> names = download(folder, snapshots, index->files, stop);
  remove_data(folder);
  for (const std::string& name : names) {
    if (name == storage::kManifestName) folder.sync();
    folder.rename(kIncomingPrefix + name, name);
  }
  folder.sync();
}

// Without its manifest, a folder that a crash leaves half done counts as damaged.
void remove_data(storage::Folder& folder) {
  folder.remove(storage::kManifestName);
  folder.sync();
  for (const std::string& name : folder.list()) {
    if (is_data_file(name)) folder.remove(name);
  }
}

}  // namespace bloomgate::cluster
