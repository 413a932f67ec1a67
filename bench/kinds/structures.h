#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bloomgate::bench {

using Keys = std::span<const std::string_view>;

// A filter, or something that could be used in its place.
class Structure {
 public:
  virtual ~Structure() = default;

  virtual void add(Keys keys) = 0;
  // Returns how many of the keys are present.
  virtual std::size_t check(Keys keys) = 0;
  // Returns false if the structure does not offer it.
  virtual bool remove(Keys /*keys*/) { return false; }
  // Nothing if the allocator has to be asked.
  [[nodiscard]] virtual std::optional<std::uint64_t> bytes() const { return std::nullopt; }
};

struct Contender {
  std::string name;
  std::string rate;
  // An empty structure with room for the keys.
  std::function<std::unique_ptr<Structure>()> make;
  // A check reads every key, so only a few can be afforded.
  bool scans = false;
};

// The rows of the table, for `size` keys.
std::vector<Contender> contenders(std::size_t size);

}  // namespace bloomgate::bench
