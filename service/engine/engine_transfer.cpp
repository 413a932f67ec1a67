// Export, import, seed and merge. The last three are logged as a reference to a file that never
// changes.
#include <tuple>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "service/engine/engine.h"
#include "service/storage/snapshot.h"

namespace bloomgate::engine {
namespace {

using config::format_size;
using config::quote;

// Reads an export into memory that `memory` accounts for.
storage::Snapshot load_file(storage::Folder& folder, const std::string& name, Reservation& memory) {
  storage::SnapshotFile file(folder, name);
  const std::uint64_t bytes = file.image().header().bytes();
  if (!memory.try_reclaim_and_resize(bytes)) {
    throw Error(Code::kOutOfMemory,
                fmt::format("this needs {} beside the filters that exist, and {} of the server's "
                            "memory budget is free; raise --max-memory",
                            format_size(bytes), format_size(memory.budget().available())));
  }
  file.read_layers();
  return file.snapshot();
}

storage::Snapshot load_attachment(storage::Folder& folder, std::uint64_t number,
                                  Reservation& memory) {
  return load_file(folder, storage::attachment_name(number), memory);
}

storage::Snapshot load_seed(const config::Declaration& declaration, Reservation& memory) {
  const std::filesystem::path path = absolute(declaration.seed);
  try {
    const auto folder = storage::open_folder(path.parent_path(), storage::OpenMode::kReadBeside);
    return load_file(*folder, path.filename(), memory);
  } catch (const std::runtime_error& error) {
    throw Error(Code::kInvalid, fmt::format("the seed of filter {}, {}, cannot be imported: {}",
                                            quote(declaration.name), path.string(), error.what()));
  }
}

void upload_file(const std::filesystem::path& path, Upload& upload, const std::stop_token& stop) {
  const auto folder = storage::open_folder(path.parent_path(), storage::OpenMode::kReadBeside);
  const auto file = folder->open(path.filename());
  if (!file) throw Error(Code::kInvalid, path.string() + " is gone");
  std::string piece(std::size_t{1} << 20, '\0');
  for (std::uint64_t offset = 0; const std::size_t bytes = file->read(offset, piece);
       offset += bytes) {
    if (stop.stop_requested()) throw Stopped();
    upload.append({piece.data(), bytes});
  }
}

storage::Snapshot load_upload(storage::Folder& folder, std::uint64_t number, Reservation& memory) {
  try {
    return load_attachment(folder, number, memory);
  } catch (const filter::ImageDamage& damage) {
    throw Error(Code::kInvalid, fmt::format("the body is not an intact export: at offset {}, {}; "
                                            "if curl sent it, use -T FILE and not -d",
                                            damage.offset(), damage.what()));
  } catch (const filter::VersionError& error) {
    throw Error(Code::kInvalid, error.with_subject("the body").what());
  }
}

}  // namespace

std::unique_ptr<Export> Engine::begin_export(std::string_view name) {
  require_ready();
  copies_.require_fresh(name);
  const FilterPtr filter = find_sound(name);
  filter->pin()->require_whole("be exported");
  const std::scoped_lock gate(filter->gate);
  return std::make_unique<Export>(filter, process_id_, applier_.budget);
}

FilterPtr Engine::filter_to_replace(const std::string& name, bool may_replace) const {
  FilterPtr existing = applier_.catalog.find(name);
  if (existing && !may_replace) {
    throw Error(Code::kConflict,
                fmt::format("a filter named {} exists; import with ?replace=true to replace it",
                            quote(name)));
  }
  admit_name(name);
  return existing;
}

std::unique_ptr<Upload> Engine::begin_import(const std::string& name, bool may_replace,
                                             std::uint64_t expected_bytes) {
  require_ready();
  copies_.require_local(name);
  std::ignore = filter_to_replace(name, may_replace);
  return std::make_unique<Upload>(store(), expected_bytes, applier_.budget.available());
}

Engine::Created Engine::import(const std::string& name, bool may_replace, Upload& upload) {
  copies_.require_local(name);
  return import_upload(name, may_replace, upload);
}

std::unique_ptr<Upload> Engine::begin_copy() {
  require_ready();
  return std::make_unique<Upload>(store(), 0, applier_.budget.available());
}

void Engine::replace_copy(const std::string& name, Upload& upload) {
  import_upload(name, true, upload);
}

Engine::Created Engine::import_upload(const std::string& name, bool may_replace, Upload& upload) {
  Reservation loading(applier_.budget);
  const std::uint64_t number = upload.finish();
  const storage::Snapshot imported = load_upload(store().folder(), number, loading);

  return publish_import(name, may_replace, imported, number, loading);
}

// A rehearsal reads the file where it is. The real thing follows one, so the file is sound.
void Engine::seed(const config::Declaration& declaration, const std::stop_token& stop) {
  Reservation loading(applier_.budget);
  if (!applier_.store) {
    publish_import(declaration.name, false, load_seed(declaration, loading), 0, loading);
    return;
  }
  Upload upload(store(), file_size(declaration.seed), UINT64_MAX);
  upload_file(absolute(declaration.seed), upload, stop);
  const std::uint64_t number = upload.finish();
  const storage::Snapshot imported = load_upload(store().folder(), number, loading);
  publish_import(declaration.name, false, imported, number, loading);
  spdlog::warn("filter {} was not stored, so it starts from {}, with {} keys",
               quote(declaration.name), declaration.seed.string(), imported.filter.items());
}

Engine::Created Engine::publish_import(const std::string& name, bool may_replace,
                                       const storage::Snapshot& imported, std::uint64_t attachment,
                                       Reservation& loading) {
  FilterState{imported.description}.require_whole("be imported");
  config::FilterSettings settings = imported.description.settings;
  // When a followed filter ends is for the central server to say.
  if (copies_.contains(name)) settings.ttl = {};
  const Decision done = log_->decide([&](Decision& decision) {
    lock_names(decision);
    decision.replaced = filter_to_replace(name, may_replace);
    storage::Change change = plan_import(name, settings, imported.secret, now());
    change.attachment = attachment;
    change.attached = &imported.filter;
    admit_creation(decision, std::move(change));
    loading.resize(0);
  });
  return {done.filter->pin(), done.replaced == nullptr};
}

StatePtr Engine::merge(const std::string& name, const std::string& source_name) {
  require_ready();
  copies_.require_local(name);
  copies_.require_fresh(source_name);
  const FilterPtr target = find_sound(name);
  const FilterPtr source = find_sound(source_name);
  StatePtr source_state = source->pin();
  check_mergeable(*target, *target->pin(), *source, *source_state);
  if (source == target) return source_state;

  // From a copy that stands still: a bit that is not in the file would be lost in a restart, and
  // with it the keys that were answered "seen" on its account.
  const Attachments::Handle number = store().attachments().reserve();
  store().halting_on_failed_sync([&] {
    storage::write_snapshot(store().folder(), storage::attachment_name(*number),
                            {.description = source_state->description,
                             .secret = source->secret(),
                             .filter = source_state->filter});
    store().folder().sync();
  });
  Reservation copy_memory(applier_.budget);
  const storage::Snapshot copy = load_attachment(store().folder(), *number, copy_memory);

  log_->decide([&](Decision& decision) {
    decision.aim_at(target);
    decision.change = plan_merge(*target->state(), copy.filter);
    decision.change->attachment = *number;
    decision.change->attached = &copy.filter;
  });
  return target->pin();
}

}  // namespace bloomgate::engine
