#include "filter/query_parameters.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace bloomgate::filter {
namespace {

// The patterns of KeyRules::drop_params as a trie, whose nodes are the slots of a hash table keyed
// by parent node and byte.
class PatternTrie {
 public:
  /// Rebuilds the trie, unless it already holds `patterns`.
  void assign(const std::string& patterns) {
    if (patterns == patterns_ && !nodes_.empty()) return;
    nodes_.clear();
    patterns_ = patterns;
    nodes_.resize(std::bit_ceil(2 * patterns.size() + 2));
    nodes_[kRoot].edge = kRootEdge;
    for (std::string_view rest = patterns; !rest.empty();) {
      const std::string_view pattern = rest.substr(0, rest.find(','));
      if (!pattern.empty()) insert(pattern);
      rest.remove_prefix(std::min(pattern.size() + 1, rest.size()));
    }
  }

  [[nodiscard]] bool matches(std::string_view name) const {
    std::size_t node = kRoot;
    for (const char c : name) {
      if (nodes_[node].ends_prefix) return true;
      node = find_slot(make_edge(node, c));
      if (nodes_[node].edge == kNoEdge) return false;
    }
    return nodes_[node].ends_prefix || nodes_[node].ends_name;
  }

 private:
  static constexpr std::size_t kRoot = 0;
  static constexpr std::uint64_t kNoEdge = UINT64_MAX;
  static constexpr std::uint64_t kRootEdge = UINT64_MAX - 1;

  struct Node {
    std::uint64_t edge = kNoEdge;
    bool ends_name = false;
    bool ends_prefix = false;
  };

  static std::uint64_t make_edge(std::size_t parent, char c) {
    return std::uint64_t{parent} << 8 | static_cast<unsigned char>(c);
  }

  // The slot that holds `edge`, or else the empty one where it belongs.
  [[nodiscard]] std::size_t find_slot(std::uint64_t edge) const {
    for (std::size_t hash = edge * 0x9e3779b97f4a7c15 >> 32;; ++hash) {
      const std::size_t slot = hash & (nodes_.size() - 1);
      if (nodes_[slot].edge == edge || nodes_[slot].edge == kNoEdge) return slot;
    }
  }

  void insert(std::string_view pattern) {
    const bool is_prefix = pattern.ends_with('*');
    if (is_prefix) pattern.remove_suffix(1);
    std::size_t node = kRoot;
    for (const char c : pattern) {
      const std::uint64_t edge = make_edge(node, c);
      node = find_slot(edge);
      nodes_[node].edge = edge;
    }
    (is_prefix ? nodes_[node].ends_prefix : nodes_[node].ends_name) = true;
  }

  std::string patterns_;
  std::vector<Node> nodes_;
};

// A view of `name=value`.
struct Parameter {
  const char* data;
  std::uint32_t size;
  std::uint32_t name_size;

  [[nodiscard]] std::string_view get_name() const { return {data, name_size}; }
};

// Returns the parameter at the start of `query`.
Parameter parse_parameter(std::string_view query) {
  std::size_t name_size = 0;
  while (name_size < query.size() && query[name_size] != '&' && query[name_size] != '=') {
    ++name_size;
  }
  const bool has_value = name_size < query.size() && query[name_size] == '=';
  const std::size_t size =
      has_value ? std::min(query.find('&', name_size), query.size()) : name_size;
  return {std::to_address(query.begin()), static_cast<std::uint32_t>(size),
          static_cast<std::uint32_t>(name_size)};
}

// Parameters whose names are equal in their first `depth` bytes.
struct Bucket {
  std::span<Parameter> parameters;
  std::size_t depth;
};

void sort_by_insertion(const Bucket& bucket) {
  const auto precedes = [&](const Parameter& left, const Parameter& right) {
    const std::size_t common_size = std::min(left.name_size, right.name_size);
    std::size_t at = bucket.depth;
    while (at < common_size && left.data[at] == right.data[at]) ++at;
    return at < common_size ? left.data[at] < right.data[at] : left.name_size < right.name_size;
  };
  const std::span<Parameter> parameters = bucket.parameters;
  for (std::size_t next = 1; next < parameters.size(); ++next) {
    const Parameter parameter = parameters[next];
    std::size_t index = next;
    for (; index > 0 && precedes(parameter, parameters[index - 1]); --index) {
      parameters[index] = parameters[index - 1];
    }
    parameters[index] = parameter;
  }
}

// A counting sort by the first byte in which the names differ. Appends the buckets that need
// further sorting to `pending`. A normalised name is ASCII without NUL, so 0 stands for its end.
void split_bucket(Bucket bucket, std::vector<Parameter>& scratch, std::vector<Bucket>& pending) {
  const auto get_byte = [&](const Parameter& parameter) {
    return static_cast<std::size_t>(
        bucket.depth < parameter.name_size ? parameter.data[bucket.depth] : 0);
  };
  const auto is_common_byte = [&](std::size_t byte) {
    return byte != 0 && std::ranges::all_of(bucket.parameters, [&](const Parameter& parameter) {
             return get_byte(parameter) == byte;
           });
  };
  while (is_common_byte(get_byte(bucket.parameters.front()))) ++bucket.depth;
  std::array<std::uint32_t, 128> offsets{};
  for (const Parameter& parameter : bucket.parameters) ++offsets[get_byte(parameter)];
  std::uint32_t offset = offsets[0];
  offsets[0] = 0;
  for (std::uint32_t& entry : std::span(offsets).subspan(1)) {
    const std::uint32_t count = entry;
    if (count > 1) pending.push_back({bucket.parameters.subspan(offset, count), bucket.depth + 1});
    entry = offset;
    offset += count;
  }
  scratch.assign(bucket.parameters.begin(), bucket.parameters.end());
  for (const Parameter& parameter : scratch) {
    bucket.parameters[offsets[get_byte(parameter)]++] = parameter;
  }
}

// A most-significant-digit radix sort. It is stable, since the order of parameters of one name
// often matters.
void sort_by_name(std::span<Parameter> parameters) {
  constexpr std::size_t kMaxInsertionSortSize = 16;
  std::vector<Parameter> scratch;
  std::vector<Bucket> pending;
  for (Bucket bucket{parameters, 0};; pending.pop_back()) {
    if (bucket.parameters.size() <= kMaxInsertionSortSize) {
      sort_by_insertion(bucket);
    } else {
      split_bucket(bucket, scratch, pending);
    }
    if (pending.empty()) return;
    bucket = pending.back();
  }
}

}  // namespace

void edit_query_parameters(std::string& url, std::size_t query_start, const KeyRules& rules) {
  thread_local PatternTrie cached_trie;
  thread_local std::string query_buffer;
  thread_local std::vector<Parameter> parameter_buffer;
  // Each access to a thread_local variable tests whether it is initialised.
  PatternTrie& dropped = cached_trie;
  std::vector<Parameter>& parameters = parameter_buffer;

  dropped.assign(rules.drop_params);
  parameters.clear();
  for (std::string_view rest = query_buffer.assign(url, query_start); !rest.empty();) {
    const Parameter parameter = parse_parameter(rest.substr(1));
    if (!dropped.matches(parameter.get_name())) parameters.push_back(parameter);
    rest.remove_prefix(1 + parameter.size);
  }
  if (rules.sort_query) sort_by_name(parameters);

  char* end = &url[query_start];
  for (const Parameter& parameter : parameters) {
    *end++ = '&';
    end = std::copy_n(parameter.data, parameter.size, end);
  }
  url[query_start] = '?';
  url.resize(static_cast<std::size_t>(end - url.data()));
}

}  // namespace bloomgate::filter
