#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace bloomgate::filter {

static_assert(std::endian::native == std::endian::little,
              "stored formats are little-endian and are copied as they lie in memory");

/// Stored bytes do not follow their format.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Stored bytes are intact, but have a format version, an enumerator or a flag that this build does
/// not know. Not a FormatError: such data must never be treated as corrupt.
class VersionError : public std::runtime_error {
 public:
  /// `subject` names the data, such as a file's path.
  VersionError(std::string_view subject, std::uint32_t version)
      : VersionError(subject, " has format version " + std::to_string(version)) {}
  VersionError(std::string_view subject, std::string_view field, std::uint32_t value)
      : VersionError(subject,
                     " has an unknown value " + std::string(field) + "=" + std::to_string(value)) {}

  /// The same error, for a caller that can name the data more precisely.
  [[nodiscard]] VersionError with_subject(std::string_view subject) const {
    return {subject, predicate_};
  }

 private:
  VersionError(std::string_view subject, const std::string& predicate)
      : std::runtime_error(std::string(subject) + predicate + "; it needs a newer bloomgate"),
        predicate_(predicate) {}

  std::string predicate_;
};

/// A type whose bytes are its stored form: no pointers and no padding.
template <typename T>
concept Plain = std::has_unique_object_representations_v<T> || std::is_same_v<T, double>;

template <Plain T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <Plain T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

/// Appends stored fields to a string.
class ByteWriter {
 public:
  explicit ByteWriter(std::string& out) : out_(&out) {}

  template <Plain T>
  void put(const T& value) {
    out_->append(bytes_of(value));
  }
  void put_count(std::size_t count) { put(static_cast<std::uint32_t>(count)); }
  void put_text(std::string_view text) {
    put_count(text.size());
    out_->append(text);
  }

 private:
  std::string* out_;
};

/// Reads what a ByteWriter wrote. Throws FormatError rather than read past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view in) : in_(in) {}

  template <Plain T>
  T get() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  [[nodiscard]] bool is_at_end() const { return in_.empty(); }
  /// Reads an unsigned integer or enumerator. Throws VersionError, naming `subject` and `field`, if
  /// it is above `max_known`.
  template <Plain T>
  T get_known(T max_known, std::string_view subject, std::string_view field) {
    const T value = get<T>();
    if (value > max_known) throw VersionError(subject, field, static_cast<std::uint32_t>(value));
    return value;
  }
  std::uint32_t get_count() { return get<std::uint32_t>(); }
  std::string_view get_text() { return take(get_count()); }

  std::string_view take(std::size_t size) {
    if (size > in_.size()) throw FormatError("a field runs past the end of its block");
    const std::string_view taken = in_.substr(0, size);
    in_.remove_prefix(size);
    return taken;
  }

 private:
  std::string_view in_;
};

}  // namespace bloomgate::filter
