#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "service/storage/folder.h"

namespace bloomgate::fuzz {

/// A folder whose calls never fail. Files must not be removed while they are open.
class MemoryFolder final : public storage::Folder {
 public:
  [[nodiscard]] std::string path_of(const std::string& name) const override { return name; }
  std::vector<std::string> list() override {
    std::vector<std::string> names;
    names.reserve(files.size());
    for (const auto& file : files) names.push_back(file.first);
    return names;
  }
  std::unique_ptr<storage::File> open(const std::string& name) override {
    return files.contains(name) ? std::make_unique<OpenFile>(files[name]) : nullptr;
  }
  std::optional<std::string> read_whole(const std::string& name) override {
    return files.contains(name) ? std::optional(files[name]) : std::nullopt;
  }
  std::unique_ptr<storage::File> create(const std::string& name) override {
    return std::make_unique<OpenFile>(files[name] = "");
  }
  void rename(const std::string& from, const std::string& to) override {
    files[to] = files.extract(from).mapped();
  }
  void remove(const std::string& name) override { files.erase(name); }
  void sync() override {}
  std::uint64_t free_bytes() override { return UINT64_MAX; }

  std::map<std::string, std::string> files;

 private:
  class OpenFile final : public storage::File {
   public:
    explicit OpenFile(std::string& bytes) : bytes_(&bytes) {}

    std::size_t read(std::uint64_t offset, std::span<char> buffer) override {
      return bytes_->copy(buffer.data(), buffer.size(), std::min(offset, bytes_->size()));
    }
    void write(std::uint64_t offset, std::span<const std::string_view> pieces) override {
      bytes_->resize(std::max(offset, bytes_->size()));
      for (const std::string_view piece : pieces) {
        bytes_->replace(offset, piece.size(), piece);
        offset += piece.size();
      }
    }
    void truncate(std::uint64_t size) override { bytes_->resize(size); }
    void sync() override {}
    void evict(std::uint64_t /*offset*/, std::uint64_t /*size*/) override {}

   private:
    std::string* bytes_;
  };
};

}  // namespace bloomgate::fuzz
