#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "service/engine/clock.h"
#include "service/engine/cluster.h"
#include "service/engine/copies.h"
#include "service/engine/embedded_log.h"
#include "service/engine/error.h"
#include "service/engine/expirer.h"
#include "service/engine/planning.h"
#include "service/engine/transfer.h"
#include "service/storage/snapshot.h"

namespace bloomgate::engine {

struct EngineOptions {
  std::uint64_t max_memory = UINT64_MAX / 2;
  /// In place of `max_memory`, for engines that share one budget.
  Budget* shared_memory = nullptr;
  std::uint64_t max_receipt_bytes = Receipts::kUsualBytes;
  config::FilterSettings defaults;
  /// If false, `defaults.fpr` is only the default of `defaults.kind`, and other kinds get theirs.
  bool is_default_fpr_explicit = true;
  bool auto_create = true;
  std::vector<config::Declaration> declarations;
  std::function<storage::Time()> clock = get_process_time;
  Store::HaltHandler on_halt = [](const storage::SyncError&) {};
};

/// What a batch is opened for.
enum class Intent : bool { kRead, kEdit };

/// The named filters and all that can be done to them: the one door for every interface.
///
/// Any thread may call anything. A call that throws has changed nothing, unless Error::current()
/// has the code kUnconfirmed. A call that returns has handed its change to the Log. Only open(),
/// try_edit() and the check() of an unpartitioned filter are quick enough for a network thread. The
/// engine has no threads of its own: see Housekeeper.
class Engine {
 public:
  explicit Engine(EngineOptions options);

  /// Recovers the folder, which must outlive the engine, and applies the declarations. Until this
  /// has returned, all calls on filters are refused.
  void load(storage::Folder& folder, const std::stop_token& stop = {});
  /// For a node of a cluster, before all else. `cluster` is null for the engine of a partition.
  void join(Log& log, Cluster* cluster);
  /// The two halves of load(). Between them, a node catches up with its cluster.
  void recover_from(storage::Folder& folder, const std::stop_token& stop);
  void become_ready(const std::stop_token& stop);
  /// Null for a single server.
  [[nodiscard]] Cluster* cluster() const { return cluster_; }
  /// For the Log.
  [[nodiscard]] Applier& applier() { return applier_; }
  /// Throws what load() would for the declarations, and changes nothing. `folder` may be null.
  static void rehearse(const EngineOptions& options, storage::Folder* folder);
  [[nodiscard]] bool is_ready() const { return is_ready_.load(std::memory_order_acquire); }
  void require_ready() const;
  /// In a cluster, throws if this node has fallen behind in any of its logs.
  void require_in_step() const;

  // Keys.

  /// Aims `batch` at the named filter. False if there is none. A followed filter is refused for
  /// edits, and for reads unless it is fresh.
  [[nodiscard]] bool open(std::string_view name, KeyBatch& batch,
                          Intent intent = Intent::kRead) const;
  /// Rises when any filter is created, changed, grown, cleared or deleted. A batch that was opened
  /// before that must take no keys from later requests.
  [[nodiscard]] std::uint64_t version() const { return applier_.version.load(); }
  void check(KeyBatch& batch) const;
  /// Adds or removes the keys of one batch after another, as long as that takes no waiting and no
  /// growth and is not refused. Returns how many batches it has done; call edit() for the others.
  [[nodiscard]] std::size_t try_edit(std::span<KeyBatch> batches, const KeyEdit& edit = {}) {
    return log_->try_edit(batches, edit);
  }
  void edit(KeyBatch& batch, const KeyEdit& edit = {});
  /// Like edit(), but a batch that does not fit is stored as far as it does. From the first key
  /// that finds no room on, nothing changes and the answer is kNoRoom, or 0 where `if_absent` finds
  /// a key.
  void edit_while_there_is_room(KeyBatch& batch, const KeyEdit& edit);
  /// Opens `batch`, has `fill` push the keys, and does what that returns. If `may_create` and the
  /// options allow it, an unknown filter is created first, and `fill` may be called
  /// again.
  void edit_by_name(const std::string& name, KeyBatch& batch, bool may_create,
                    const std::function<KeyEdit()>& fill);
  /// Whether an add may create a filter of this name.
  [[nodiscard]] bool may_auto_create(std::string_view name) const;
  /// The refusal for a name that open() did not find.
  [[nodiscard]] Error not_found(std::string_view name) const;

  // Filters.

  struct Created {
    StatePtr state;
    /// False if one of its name existed.
    bool is_new = false;
  };
  Created create(const std::string& name, const config::NamedSettings& settings);
  /// False if a filter of that name exists, whatever its settings.
  bool create_if_absent(const std::string& name, const config::FilterSettings& settings);
  StatePtr patch(const std::string& name, const Patch& patch);
  StatePtr clear(const std::string& name);
  void erase(const std::string& name);
  [[nodiscard]] StatePtr info(std::string_view name) const;
  [[nodiscard]] std::vector<FilterPtr> list(const Page& page = {}) const;
  [[nodiscard]] std::size_t get_filter_count() const {
    require_ready();
    return applier_.catalog.size();
  }
  /// See Catalog::list_by_id().
  [[nodiscard]] std::vector<FilterPtr> list_by_id(std::uint64_t first_id, std::size_t limit) const;
  /// Null if there is none.
  [[nodiscard]] FilterPtr find_by_id(std::uint64_t id) const {
    return find_filter_by_id(applier_.catalog, id);
  }
  /// The filter's state. That of a partitioned one gets what was last heard of its partitions.
  [[nodiscard]] StatePtr report(const NamedFilter& filter) const {
    return with_usage(filter.pin(), Freshness::kRecent);
  }
  /// Whether the filter would grow if it were full.
  [[nodiscard]] bool can_grow(NamedFilter& filter) const;

  // Whole filters. All of these can take long.

  std::unique_ptr<Export> begin_export(std::string_view name);
  /// Refuses what it can before the file is sent.
  std::unique_ptr<Upload> begin_import(const std::string& name, bool may_replace,
                                       std::uint64_t expected_bytes);
  /// A filter that is replaced answers until the new one does.
  Created import(const std::string& name, bool may_replace, Upload& upload);
  StatePtr merge(const std::string& name, const std::string& source_name);

  // Followed filters. All calls above refuse to change them.

  /// begin_import() and import() for the follower, which then confirms the copy.
  std::unique_ptr<Upload> begin_copy();
  void replace_copy(const std::string& name, Upload& upload);
  [[nodiscard]] Copies& copies() { return copies_; }
  [[nodiscard]] const Copies& copies() const { return copies_; }

  // Upkeep.

  [[nodiscard]] storage::Time now() const { return options_.clock(); }
  /// Deletes the filters whose time to live is over, and frees the layers that have left their
  /// window. Checks ignore such layers without waiting for this.
  /// Handles up to `max_filters`, and returns when to call again. See Expirer::run().
  storage::Time expire_due_filters(std::size_t max_filters);
  /// The same for all filters, however recently they changed, and for the receipts.
  void expire();
  /// Changes with every logged change but those of expiry. For an edit of keys, it does so shortly
  /// before the edit is applied. Needs is_ready().
  [[nodiscard]] std::uint64_t get_activity_count() const;
  std::size_t snapshot(SnapshotScope scope, const std::stop_token& stop = {});
  /// What users mean by a snapshot: of all that has changed, and in a cluster for all nodes.
  std::size_t save(const std::stop_token& stop);
  /// Needs is_ready().
  [[nodiscard]] Store& store() const { return *applier_.store; }
  [[nodiscard]] const Budget& memory() const { return applier_.budget; }
  /// If not empty, why an unknown name might be a lost filter. Needs is_ready().
  [[nodiscard]] const std::string& catalog_damage() const { return catalog_damage_; }

 private:
  void adopt(const Recovered& recovered);
  void rehearse_on(const Recovered& recovered) const;
  void apply_declarations(const std::stop_token& stop = {});
  void apply_declaration(const config::Declaration& declaration);
  [[nodiscard]] const config::Declaration* declaration_of(std::string_view name) const;
  [[nodiscard]] config::FilterSettings defaults_for(std::string_view name) const;
  void note_declaration(storage::Description& description) const;
  [[nodiscard]] FilterPtr find_sound(std::string_view name) const;
  void admit_name(const std::string& name) const;
  [[nodiscard]] StatePtr with_usage(StatePtr state, Freshness freshness) const;
  /// What a change to a filter answers with.
  [[nodiscard]] StatePtr outcome_of(const Decision& decision) const;
  void lock_names(Decision& decision) { decision.names = std::unique_lock(applier_.names_mutex); }
  void admit_creation(Decision& decision, storage::Change creation) const;
  // These three work before the engine is ready.
  Decision create_filter(const std::string& name, const config::NamedSettings& settings);
  Decision patch_filter(const std::string& name, const Patch& patch);
  void seed(const config::Declaration& declaration, const std::stop_token& stop);
  Created import_upload(const std::string& name, bool may_replace, Upload& upload);
  [[nodiscard]] FilterPtr filter_to_replace(const std::string& name, bool may_replace) const;
  /// `attachment` is the number of its file, and `loading` holds its memory until the filter does.
  Created publish_import(const std::string& name, bool may_replace,
                         const storage::Snapshot& imported, std::uint64_t attachment,
                         Reservation& loading);

  EngineOptions options_;
  std::uint64_t process_id_;
  Budget own_budget_;
  Applier applier_;
  EmbeddedLog embedded_log_{applier_};
  Log* log_ = &embedded_log_;
  Cluster* cluster_ = nullptr;
  Expirer expirer_{applier_};
  Copies copies_;
  std::string catalog_damage_;
  std::atomic<bool> is_ready_{false};
};

}  // namespace bloomgate::engine
