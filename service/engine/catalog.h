#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "service/engine/named_filter.h"
#include "service/engine/random.h"

namespace bloomgate::engine {

/// Which filters to list: those whose names start with `prefix` and sort behind `after`.
struct Page {
  std::string_view prefix;
  std::string_view after;
  std::size_t limit = SIZE_MAX;
};

/// The filters by name. Any thread may call anything; no call waits for more than another call.
class Catalog {
  using FiltersByName = std::map<std::string, FilterPtr, std::less<>>;
  using FiltersById = std::map<std::uint64_t, FilterPtr>;

 public:
  /// Null if there is none.
  [[nodiscard]] FilterPtr find(std::string_view name) const;
  [[nodiscard]] std::vector<FilterPtr> list(const Page& page = {}) const;
  /// Up to `limit` filters with an ID of at least `first_id`, in ID order.
  [[nodiscard]] std::vector<FilterPtr> list_by_id(std::uint64_t first_id, std::size_t limit) const;
  [[nodiscard]] std::size_t size() const;

  /// A rebind() in two steps, of which only the constructor can fail. Until commit(), readers see
  /// no change. At most one may exist at a time, and the names must outlive it.
  class Rebinding {
   public:
    /// Throws std::bad_alloc.
    Rebinding(Catalog& catalog, std::string_view old_name, std::string_view new_name,
              FilterPtr filter);
    ~Rebinding();
    Rebinding(const Rebinding&) = delete;
    Rebinding& operator=(const Rebinding&) = delete;

    void commit() noexcept;

   private:
    Catalog* catalog_;
    std::string_view old_name_;
    std::string_view new_name_;
    FilterPtr filter_;
    /// Empty if the new name is in use. Otherwise `index_` has an entry without a filter for it.
    FiltersByName::node_type name_node_;
    FiltersById::node_type id_node_;
  };

  /// In one step, takes `old_name` from its filter and gives `new_name` to `filter`. The names
  /// differ, and either may be empty. If it throws, it has changed nothing.
  void rebind(const std::string& old_name, const std::string& new_name, const FilterPtr& filter) {
    Rebinding(*this, old_name, new_name, filter).commit();
  }

 private:
  /// Keyed, because clients choose the names.
  struct NameHash {
    using is_transparent = void;

    std::uint64_t seed = secure_random<std::uint64_t>();
    std::size_t operator()(std::string_view name) const { return filter::checksum(name, seed); }
  };

  struct Indexed {
    FilterPtr filter;
    /// Where its state lay when it got its name. Never read, only fetched along with the filter.
    const void* likely_state;
  };

  mutable filter::Gate gate_;
  FiltersByName filters_;
  /// The same, because a walk down the tree takes a cache miss at every level.
  boost::unordered_flat_map<std::string, Indexed, NameHash, std::equal_to<>> index_;
  FiltersById filters_by_id_;
};

}  // namespace bloomgate::engine
