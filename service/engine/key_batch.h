#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "service/engine/named_filter.h"

namespace bloomgate::engine {

inline constexpr std::size_t kMaxKeyBytes = std::size_t{64} << 10;
inline constexpr std::size_t kMaxKeysPerRequest = 1'000'000;

/// The answer for a key that Engine::edit_while_there_is_room() did not get to.
inline constexpr std::uint8_t kNoRoom = 2;

/// What an add or a remove asks for.
struct KeyEdit {
  filter::Edit edit = filter::Edit::kInsert;
  /// In place of the filter's own setting.
  std::optional<bool> renew;
  /// If not empty, a repeat of this request gets the first answers and changes nothing.
  std::string_view idempotency_key;

  friend bool operator==(const KeyEdit&, const KeyEdit&) = default;
};

/// Keys on their way to one filter, and then their answers. Only digests are kept. A batch that
/// is reused allocates nothing.
class KeyBatch {
 public:
  /// Its working memory for each key.
  static constexpr std::size_t kBytesPerKey = 2 * sizeof(filter::Digest) + 23;

  /// Empties the batch and aims it at `filter`.
  void open(FilterPtr filter, StatePtr state);
  /// Keeps the keys. `filter` has the same secret and key rules as the present one.
  void retarget(FilterPtr filter, StatePtr state) {
    filter_ = std::move(filter);
    state_ = std::move(state);
  }
  /// Lets go of the filter, and of its own memory if that has room for more keys than this.
  void close(std::size_t kept_keys = SIZE_MAX);

  void push(std::string_view key);
  /// Faster, for a key that stays where it is until the next finish_pushing() or truncate().
  void push_lasting(std::string_view key) {
    if (normalizes_) return push(key);
    unhashed_.push_back(key);
    if (unhashed_.size() == kMostUnhashed) finish_pushing();
  }
  /// Needed after push_lasting(), before the batch is used.
  void finish_pushing();
  /// Until the batch is opened again, also appends each key to `keys`, in its normal form.
  void show_keys_in(std::vector<std::string>& keys);
  /// In place of its keys.
  void assign(std::span<const filter::Digest> digests) {
    digests_.assign(digests.begin(), digests.end());
  }
  void reserve(std::size_t keys) { digests_.reserve(keys); }
  void truncate(std::size_t size);
  /// A batch of its own, with some of these keys.
  [[nodiscard]] KeyBatch slice(std::size_t first, std::size_t count) const;

  [[nodiscard]] std::size_t size() const { return digests_.size() + unhashed_.size(); }
  /// 1 for each key that a check or a remove found present, or an add found new.
  [[nodiscard]] std::span<const std::uint8_t> answers() const { return answers_; }

  // For the engine: probe, select the keys to be edited, edit them, and put their answers back.

  [[nodiscard]] const FilterPtr& shared_filter() const { return filter_; }
  [[nodiscard]] NamedFilter& filter() const { return *filter_; }
  [[nodiscard]] std::span<const filter::Digest> digests() const { return digests_; }
  /// As of open() or retarget().
  [[nodiscard]] const FilterState& state() const { return *state_; }

  /// Answers whether `layers` hold each key.
  void check(const filter::Filter& layers, filter::Time now);
  /// Finds out which layer holds each key, and answers 0 for all.
  void probe(const filter::Filter& layers, filter::Time now);

  /// Selects the keys that no layer from `first_layer` on holds.
  std::span<const filter::Digest> select_absent(std::size_t first_layer = 0);
  [[nodiscard]] std::span<const filter::Digest> selected() const {
    return std::span(selected_).first(selected_count_);
  }
  /// Keeps only the first of equal selected keys.
  std::span<const filter::Digest> drop_repeats();
  /// Selects keys layer by layer: present ones, if `present`, for the layer that holds them, and
  /// absent ones for `layer_for_absent`, if there is one.
  std::span<const filter::Digest> select_by_layer(bool present,
                                                  std::optional<std::uint32_t> layer_for_absent);
  /// After select_by_layer().
  [[nodiscard]] std::span<const storage::Placement> placements() const { return placements_; }
  /// The memory that `layers` would take to count further copies of these keys. Slow.
  std::uint64_t bytes_for_copies(const filter::Filter& layers);

  filter::Answers selected_answers();
  /// The same array, set to whether the probe found each selected key.
  filter::Answers mark_selected_presence();
  void take_answers(filter::Edit edit);

  /// After probe(): the answers, but for keys of the batch that collide or are removed too often.
  void foresee_answers(filter::Edit edit);
  /// As in a storage::Receipt. Does not allocate if `bits` already has the right size.
  void pack_answers(std::string& bits) const;
  void unpack_answers(std::string_view bits);
  void set_answers(std::vector<std::uint8_t> answers) { answers_ = std::move(answers); }

 private:
  static constexpr std::size_t kMostUnhashed = 256;

  std::string_view normalize(std::string_view key);
  /// is_first() says whether no key with the same digest was given to it since start_sightings().
  void start_sightings(std::size_t keys);
  bool is_first(std::uint32_t place);

  FilterPtr filter_;
  StatePtr state_;
  bool normalizes_ = false;
  std::string scratch_;
  std::vector<std::string>* shown_keys_ = nullptr;
  /// They come behind `digests_`.
  std::vector<std::string_view> unhashed_;
  std::vector<filter::Digest> digests_;
  /// As filter::Filter::find() sets them.
  std::vector<std::uint8_t> holders_;
  std::vector<std::uint8_t> answers_;
  /// The first `selected_count_` of these two are in use; they never shrink, to save clearing them.
  std::vector<filter::Digest> selected_;
  std::vector<std::uint32_t> selected_places_;
  std::size_t selected_count_ = 0;
  std::vector<std::uint8_t> selected_answers_;
  std::vector<storage::Placement> placements_;
  /// An open-addressed set of places, each plus one.
  std::vector<std::uint32_t> sightings_;
};

/// For batches of different filters: has their cache misses overlap, which would otherwise come one
/// after another.
void prefetch(std::span<const KeyBatch> batches);

}  // namespace bloomgate::engine
