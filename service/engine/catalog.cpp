#include "service/engine/catalog.h"

#include <algorithm>
#include <mutex>
#include <shared_mutex>
#include <utility>

namespace bloomgate::engine {
namespace {

// A smaller index is not worth shrinking.
constexpr std::size_t kMinShrunkBucketCount = 4096;

template <typename Map>
Map::node_type make_node(typename Map::key_type key, const FilterPtr& filter) {
  Map map;
  return map.extract(map.emplace(std::move(key), filter).first);
}

}  // namespace

FilterPtr Catalog::find(std::string_view name) const {
  const std::shared_lock lock(gate_);
  const auto found = index_.find(name);
  // An entry without a filter is reserved by an uncommitted Rebinding.
  if (found == index_.end() || !found->second.filter) return nullptr;
  const auto& [filter, likely_state] = found->second;
  filter::prefetch_bytes(filter.get(), sizeof(NamedFilter));
  filter::prefetch_bytes(likely_state, sizeof(FilterState));
  return filter;
}

std::vector<FilterPtr> Catalog::list(const Page& page) const {
  std::vector<FilterPtr> listed;
  const std::shared_lock lock(gate_);
  auto next = page.after < page.prefix ? filters_.lower_bound(page.prefix)
                                       : filters_.upper_bound(page.after);
  for (; next != filters_.end() && listed.size() < page.limit; ++next) {
    if (!next->first.starts_with(page.prefix)) break;
    listed.push_back(next->second);
  }
  return listed;
}

std::vector<FilterPtr> Catalog::list_by_id(std::uint64_t first_id, std::size_t limit) const {
  std::vector<FilterPtr> listed;
  const std::shared_lock lock(gate_);
  for (auto next = filters_by_id_.lower_bound(first_id);
       next != filters_by_id_.end() && listed.size() < limit; ++next) {
    listed.push_back(next->second);
  }
  return listed;
}

std::size_t Catalog::size() const {
  const std::shared_lock lock(gate_);
  return filters_.size();
}

Catalog::Rebinding::Rebinding(Catalog& catalog, std::string_view old_name,
                              std::string_view new_name, FilterPtr filter)
    : catalog_(&catalog), old_name_(old_name), new_name_(new_name), filter_(std::move(filter)) {
  const std::scoped_lock lock(catalog.gate_);
  auto& index = catalog.index_;
  if (index.bucket_count() > std::max(kMinShrunkBucketCount, 8 * index.size())) index.rehash(0);
  if (new_name.empty()) return;
  id_node_ = make_node<FiltersById>(filter_->id(), filter_);
  if (index.contains(new_name)) return;
  name_node_ = make_node<FiltersByName>(std::string(new_name), filter_);
  // Not reserve(): after erases, the table may rehash at any insert.
  index.try_emplace(name_node_.key());
}

Catalog::Rebinding::~Rebinding() {
  if (name_node_.empty()) return;
  const std::scoped_lock lock(catalog_->gate_);
  catalog_->index_.erase(new_name_);
}

void Catalog::Rebinding::commit() noexcept {
  const std::scoped_lock lock(catalog_->gate_);
  auto& index = catalog_->index_;
  auto& filters = catalog_->filters_;
  if (const auto found = index.find(old_name_); !old_name_.empty() && found != index.end()) {
    catalog_->filters_by_id_.erase(found->second.filter->id());
    index.erase(found);
    filters.erase(filters.find(old_name_));
  }
  if (new_name_.empty()) return;
  Indexed& indexed = index.find(new_name_)->second;
  if (name_node_.empty()) {
    catalog_->filters_by_id_.erase(indexed.filter->id());
    filters.find(new_name_)->second = filter_;
  } else {
    filters.insert(std::exchange(name_node_, {}));
  }
  catalog_->filters_by_id_.insert(std::move(id_node_));
  indexed = {filter_, filter_->pin().get()};
}

}  // namespace bloomgate::engine
