#include "config/toml_file.h"

#include <algorithm>

#include <fmt/format.h>
#include <toml++/toml.h>

#include "config/declaration.h"

namespace bloomgate::config {
namespace {

std::string text_of(const toml::node& node, std::string_view name) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  throw SettingError(fmt::format("{} must be a single text, number or boolean", quote(name)));
}

std::string list_of(const toml::array& items, std::string_view name) {
  std::string list;
  for (const toml::node& item : items) {
    list.append(list.empty() ? "" : ",").append(text_of(item, name));
  }
  return list;
}

const toml::table& table_of(const toml::node& node) {
  if (const auto* table = node.as_table()) return *table;
  throw SettingError("declare each filter in a table of its own, such as [filters.seen]");
}

class FileReader {
 public:
  FileReader(std::filesystem::path path, Config& config)
      : path_(std::move(path)), config_(&config) {}

  void read() {
    try {
      const toml::table file = toml::parse_file(path_.string());
      for (const auto& [key, node] : file) read_key(key.str(), node);
    } catch (const toml::parse_error& error) {
      line_ = error.source().begin.line;
      fail(error.description());
    } catch (const SettingError& error) {
      fail(error.what());
    }
  }

 private:
  void note_line(const toml::node& node) { line_ = node.source().begin.line; }

  [[noreturn]] void fail(std::string_view what) const {
    const std::string line = line_ > 0 ? fmt::format(", line {}", line_) : "";
    throw SettingError(fmt::format("{}{}: {}", path_.string(), line, what));
  }

  void read_key(std::string_view key, const toml::node& node) {
    note_line(node);
    if (key == "filters") {
      for (const auto& [name, table] : table_of(node)) declare(name.str(), table);
      return;
    }
    const Setting* setting = key == "config" ? nullptr : find_setting(std::string(key));
    if (setting == nullptr) throw SettingError(fmt::format("unknown setting {}", quote(key)));
    const bool is_list = node.is_array() && setting->value_name.ends_with("...");
    const std::string text = is_list ? list_of(*node.as_array(), key) : text_of(node, key);
    setting->set(*config_, {{std::string(key), text}, path_.parent_path()});
  }

  void declare(std::string_view name, const toml::node& table) {
    note_line(table);
    DeclarationBuilder builder(name);
    for (const auto& [key, node] : table_of(table)) {
      note_line(node);
      const bool is_list = node.is_array() && key == "drop_params";
      const std::string text =
          is_list ? list_of(*node.as_array(), key.str()) : text_of(node, key.str());
      builder.set(key.str(), {{fmt::format("{} of filter {}", key.str(), quote(name)), text},
                              path_.parent_path()});
    }
    note_line(table);
    config_->filters.push_back(builder.finish());
  }

  std::filesystem::path path_;
  Config* config_;
  std::uint32_t line_ = 0;
};

}  // namespace

const Setting* find_setting(std::string name) {
  std::ranges::replace(name, '_', '-');
  const auto found = std::ranges::find(settings(), name, &Setting::name);
  return found == settings().end() ? nullptr : &*found;
}

void read_toml_file(const std::filesystem::path& path, Config& config) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    throw SettingError(fmt::format("{} is a folder, not a TOML file", path.string()));
  }
  FileReader(path, config).read();
}

}  // namespace bloomgate::config
