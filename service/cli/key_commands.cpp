#include <algorithm>
#include <cstdlib>
#include <fstream>

#include <fmt/format.h>

#include "filter/local_filter.h"
#include "service/cli/commands.h"
#include "service/cli/key_pump.h"
#include "service/cli/progress.h"
#include "service/cli/terminal.h"

namespace bloomgate::cli {
namespace {

using Effect = RemoteAnswerer::Effect;

LocalFilter load_filter(const std::string& path) {
  const Progress progress("Loading");
  std::ifstream file(path, std::ios::binary);
  try {
    return LocalFilter(file);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", config::quote(path), error.what()));
  }
}

class FileAnswerer final : public Answerer {
 public:
  explicit FileAnswerer(const std::string& path) : filter_(load_filter(path)) {}

  void ask(const KeyLines& batch) override {
    keys_.clear();
    for (std::size_t i = 0; i < batch.size(); ++i)
      keys_.emplace_back(batch.line(i)).remove_suffix(1);
  }

  KeyAnswers answers() override {
    KeyAnswers answers(keys_.size());
    filter_.may_contain(keys_, answers);
    return answers;
  }

 private:
  LocalFilter filter_;
  std::vector<std::string_view> keys_;
};

std::uint64_t count_of(const KeyAnswers& answers, bool wanted) {
  return static_cast<std::uint64_t>(std::ranges::count(answers, wanted ? 1 : 0));
}

struct EditWords {
  const char* label;
  const char* yes;
  const char* no;
};

int edit_keys(const Arguments& arguments, const std::string& action, const EditWords& words) {
  Remote remote(arguments);
  RemoteAnswerer filter(remote, filter_target(arguments.filter_name(), action), Effect::kChanges);
  KeyReader reader(arguments, arguments.all("KEY"));
  std::uint64_t keys = 0;
  std::uint64_t edited = 0;
  const auto count = [&](const KeyLines& batch, const KeyAnswers& answers) {
    keys += batch.size();
    edited += count_of(answers, true);
  };
  pump_keys(reader, filter, {words.label, count});
  print(arguments.has("--json")
            ? fmt::format("{{\"keys\":{},\"{}\":{}}}\n", keys, words.yes, edited)
            : fmt::format("{} {}, {} {}\n", format_count(edited), words.yes,
                          format_count(keys - edited), words.no));
  return EXIT_SUCCESS;
}

int check_keys(const Arguments& arguments, KeyReader& reader, Answerer& filter) {
  const bool wanted = !arguments.has("--absent");
  const bool is_quiet = arguments.has("--quiet");
  const bool counts = arguments.has("--count");
  std::uint64_t selected = 0;
  std::string lines;
  const auto take = [&](const KeyLines& batch, const KeyAnswers& answers) {
    selected += count_of(answers, wanted);
    if (is_quiet || counts) return;
    lines.clear();
    select_lines(batch, answers, wanted, lines);
    print(lines);
  };
  pump_keys(reader, filter, {.label = is_quiet ? "" : "Checking", .take = take, .has_enough = [&] {
                               return is_quiet && selected > 0;
                             }});
  if (counts && !is_quiet) print(fmt::format("{}\n", selected));
  return selected > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int run_add(const Arguments& arguments) {
  std::vector<std::string_view> switches;
  if (arguments.has("--no-create")) switches.emplace_back("create=false");
  if (arguments.has("--if-absent")) switches.emplace_back("if_absent=true");
  return edit_keys(arguments,
                   fmt::format("/add{}{}", switches.empty() ? "" : "?", fmt::join(switches, "&")),
                   {"Adding", "added", "seen before"});
}

int run_remove(const Arguments& arguments) {
  return edit_keys(arguments, "/remove", {"Removing", "removed", "absent"});
}

int run_check(const Arguments& arguments) {
  std::vector<std::string> keys = arguments.all("KEY");
  if (arguments.has("--from")) {
    if (arguments.has("NAME")) keys.insert(keys.begin(), arguments.text("NAME"));
    KeyReader reader(arguments, keys);
    FileAnswerer filter(arguments.text("--from"));
    return check_keys(arguments, reader, filter);
  }
  if (!arguments.has("NAME")) throw config::SettingError("name a filter, or a file with --from");
  Remote remote(arguments);
  RemoteAnswerer filter(remote, filter_target(arguments.filter_name(), "/check"), Effect::kReads);
  KeyReader reader(arguments, keys);
  return check_keys(arguments, reader, filter);
}

}  // namespace bloomgate::cli
