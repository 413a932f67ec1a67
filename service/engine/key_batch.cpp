#include "service/engine/key_batch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "filter/line_layer.h"

namespace bloomgate::engine {

void KeyBatch::open(FilterPtr filter, StatePtr state) {
  filter_ = std::move(filter);
  state_ = std::move(state);
  normalizes_ = state_->settings().key_rules.normalize != filter::Normalize::kNone;
  shown_keys_ = nullptr;
  unhashed_.clear();
  digests_.clear();
}

void KeyBatch::push(std::string_view key) {
  if (!unhashed_.empty()) finish_pushing();
  digests_.push_back(filter::digest_of(normalizes_ ? normalize(key) : key, filter_->secret()));
}

void KeyBatch::finish_pushing() {
  const std::size_t hashed = digests_.size();
  digests_.resize(size());
  filter::digests_of(unhashed_, filter_->secret(), std::span(digests_).subspan(hashed));
  unhashed_.clear();
}

void KeyBatch::show_keys_in(std::vector<std::string>& keys) {
  normalizes_ = true;
  shown_keys_ = &keys;
}

std::string_view KeyBatch::normalize(std::string_view key) {
  key = state_->settings().key_rules.apply(key, scratch_);
  if (shown_keys_ != nullptr) shown_keys_->emplace_back(key);
  return key;
}

void KeyBatch::truncate(std::size_t size) {
  digests_.resize(std::min(size, digests_.size()));
  unhashed_.resize(size - digests_.size());
  if (shown_keys_ != nullptr) shown_keys_->resize(size);
}

void KeyBatch::close(std::size_t kept_keys) {
  if (digests_.capacity() > kept_keys) *this = {};
  filter_.reset();
  state_.reset();
}

KeyBatch KeyBatch::slice(std::size_t first, std::size_t count) const {
  KeyBatch part;
  part.open(filter_, state_);
  part.assign(std::span(digests_).subspan(first, count));
  return part;
}

void KeyBatch::check(const filter::Filter& layers, filter::Time now) {
  answers_.resize(size());
  layers.find(digests_, answers_, now);
  for (std::uint8_t& answer : answers_) answer = answer != 0 ? 1 : 0;
}

void KeyBatch::probe(const filter::Filter& layers, filter::Time now) {
  holders_.resize(size());
  layers.find(digests_, holders_, now);
  answers_.assign(size(), 0);
  if (selected_.size() >= size()) return;
  selected_places_.resize(size());
  selected_.resize(size());
}

std::span<const filter::Digest> KeyBatch::select_absent(std::size_t first_layer) {
  // Without a branch, since present and absent keys come in no order.
  std::size_t count = 0;
  for (std::uint32_t key = 0; key < digests_.size(); ++key) {
    selected_[count] = digests_[key];
    selected_places_[count] = key;
    count += holders_[key] <= first_layer ? 1U : 0U;
  }
  selected_count_ = count;
  return std::span(selected_).first(count);
}

void KeyBatch::start_sightings(std::size_t keys) {
  sightings_.assign(std::bit_ceil(keys + keys / 2 + 1), 0);
}

bool KeyBatch::is_first(std::uint32_t place) {
  const filter::Digest digest = digests_[place];
  for (std::size_t slot = digest.low;; ++slot) {
    std::uint32_t& seen = sightings_[slot & (sightings_.size() - 1)];
    if (seen == 0) seen = place + 1;
    if (digests_[seen - 1] == digest) return seen == place + 1;
  }
}

std::span<const filter::Digest> KeyBatch::drop_repeats() {
  start_sightings(selected_count_);
  std::size_t count = 0;
  for (std::size_t i = 0; i < selected_count_; ++i) {
    if (!is_first(selected_places_[i])) continue;
    selected_[count] = selected_[i];
    selected_places_[count++] = selected_places_[i];
  }
  selected_count_ = count;
  return std::span(selected_).first(count);
}

std::span<const filter::Digest> KeyBatch::select_by_layer(
    bool present, std::optional<std::uint32_t> layer_for_absent) {
  // A counting sort, which keeps each layer's keys in order. Keys left out go to a last group.
  constexpr std::uint32_t kLeftOut = filter::kMaxLayers;
  const auto group_of = [&, absent = layer_for_absent.value_or(kLeftOut)](std::uint32_t holder) {
    const std::uint32_t held = present ? holder - 1 : kLeftOut;
    return holder == 0 ? absent : held;
  };
  std::array<std::uint32_t, kLeftOut + 1> next{};
  for (const std::uint8_t holder : holders_) ++next[group_of(holder)];
  selected_count_ = size() - next[kLeftOut];
  placements_.clear();
  for (std::uint32_t group = 0, start = 0; group <= kLeftOut; ++group) {
    if (next[group] > 0 && group != kLeftOut) placements_.push_back({group, next[group]});
    start += std::exchange(next[group], start);
  }
  for (std::uint32_t key = 0; key < digests_.size(); ++key) {
    const std::uint32_t place = next[group_of(holders_[key])]++;
    selected_[place] = digests_[key];
    selected_places_[place] = key;
  }
  return std::span(selected_).first(selected_count_);
}

std::uint64_t KeyBatch::bytes_for_copies(const filter::Filter& layers) {
  select_absent(filter::kMaxLayers);
  const auto places = std::span(selected_places_).first(selected_count_);
  std::ranges::sort(places, {}, [&](auto place) { return digests_[place]; });
  std::uint64_t bytes = 0;
  for (std::size_t first = 0, end = 0; first < places.size(); first = end) {
    const filter::Digest digest = digests_[places[first]];
    while (end < places.size() && digests_[places[end]] == digest) ++end;
    if (const std::size_t holder = holders_[places[first]]; holder > 0) {
      bytes += layers.layers()[holder - 1]->extra_bytes_for_copy(digest);
    } else if (end - first > 1) {
      bytes += filter::kMostBytesPerCopy;
    }
  }
  return bytes;
}

filter::Answers KeyBatch::selected_answers() {
  selected_answers_.resize(selected_count_);
  return selected_answers_;
}

filter::Answers KeyBatch::mark_selected_presence() {
  const filter::Answers is_present = selected_answers();
  std::ranges::transform(std::span(selected_places_).first(selected_count_), is_present.begin(),
                         [holders = holders_.data()](auto index) { return holders[index] != 0; });
  return is_present;
}

void KeyBatch::take_answers(filter::Edit edit) {
  // A renewed key is new to the layer that took it, but not to the filter.
  const bool may_be_held = edit == filter::Edit::kRemove;
  // Copies, which stay in registers: a store of a byte could change any member.
  const std::span holders(holders_);
  const std::span answers(answers_);
  const std::uint8_t* selected_answer = selected_answers_.data();
  for (const std::uint32_t place : std::span(selected_places_).first(selected_count_)) {
    const std::uint8_t answer = *selected_answer++;
    answers[place] = may_be_held || holders[place] == 0 ? answer : 0;
  }
}

void KeyBatch::foresee_answers(filter::Edit edit) {
  start_sightings(size());
  for (std::uint32_t key = 0; key < size(); ++key) {
    const bool is_held = holders_[key] != 0;
    answers_[key] = (edit == filter::Edit::kRemove ? is_held : !is_held && is_first(key)) ? 1 : 0;
  }
}

void KeyBatch::pack_answers(std::string& bits) const {
  bits.assign((size() + 7) / 8, '\0');
  for (std::size_t key = 0; key < size(); ++key) {
    bits[key / 8] = static_cast<char>(bits[key / 8] | answers_[key] << key % 8);
  }
}

void KeyBatch::unpack_answers(std::string_view bits) {
  answers_.resize(size());
  for (std::size_t key = 0; key < size(); ++key) answers_[key] = bits.at(key / 8) >> key % 8 & 1;
}

// Each loop reads what the one before has asked for.
void prefetch(std::span<const KeyBatch> batches) {
  // A larger batch overlaps its own misses.
  constexpr std::size_t kMostKeys = 16;
  for (const KeyBatch& batch : batches) __builtin_prefetch(batch.state().filter.layers().data());
  for (const KeyBatch& batch : batches) {
    for (const auto& layer : batch.state().filter.layers()) {
      filter::prefetch_bytes(layer.get(), sizeof(filter::LineLayer));
    }
  }
  for (const KeyBatch& batch : batches) {
    if (batch.size() > kMostKeys) continue;
    for (const auto& layer : batch.state().filter.layers()) layer->prefetch(batch.digests());
  }
}

}  // namespace bloomgate::engine
