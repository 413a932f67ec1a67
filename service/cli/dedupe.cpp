#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <tuple>

#include <fmt/format.h>

#include "config/filter_settings.h"
#include "service/cli/commands.h"
#include "service/cli/interrupt.h"
#include "service/cli/key_pump.h"
#include "service/cli/progress.h"
#include "service/cli/replies.h"
#include "service/cli/terminal.h"

namespace bloomgate::cli {
namespace {

using config::quote;

// The help in commands.cpp states these three.
constexpr const char* kNewFilterFpr = "1e-9";
constexpr std::uint64_t kLeastCapacity = 1'000'000;
constexpr std::uint64_t kCapacityForPipe = 10'000'000;

constexpr double kMostUnremarkedFpr = 1e-6;

std::optional<std::string> find_filter(Remote& remote, const std::string& name) {
  try {
    remote.begin({.target = filter_target(name)});
    return remote.finish().body;
  } catch (const Refusal& refusal) {
    if (refusal.status() != 404) throw;
    return std::nullopt;
  }
}

std::string create_filter(Remote& remote, const std::string& name, const Arguments& arguments,
                          KeyReader& reader) {
  // Each layer that growth adds slows every line, so the first one should hold them all.
  const std::optional<std::uint64_t> lines = reader.estimate_lines();
  const std::uint64_t capacity =
      lines ? std::max(*lines + *lines / 8, kLeastCapacity) : kCapacityForPipe;
  auto settings = arguments.filter_settings();
  settings.try_emplace("capacity", "", std::to_string(capacity));
  settings.try_emplace("fpr", "", kNewFilterFpr);
  settings.try_emplace("kind", "", "bloom");
  settings.try_emplace("when_full", "", "grow");
  const std::string body = settings_json(settings);
  try {
    remote.begin({.method = "PUT", .target = filter_target(name), .body = body});
    return remote.finish().body;
  } catch (const Refusal& refusal) {
    // Another dedupe may have been quicker.
    if (const auto info = find_filter(remote, name)) return *info;
    throw std::runtime_error(fmt::format("cannot create {}: {}", quote(name), refusal.what()));
  }
}

// Flags that the filter does not honour would change which lines come out.
void compare_with_flags(const std::string& info, const Arguments& arguments) {
  const std::string filter = "filter " + quote(arguments.text("NAME"));
  config::NamedSettings wanted;
  for (const auto& [name, value] : arguments.filter_settings()) {
    wanted.set(name, value);
    if (name == "capacity" || name == "fpr") continue;
    const std::string actual = read_field(info, name.c_str());
    if (actual == (name == "drop_params" ? wanted.drop_params : value.text)) continue;
    throw std::runtime_error(fmt::format("{} exists with {} {}; leave out {} or use another name",
                                         filter, name, quote(actual), value.name));
  }
  const double fpr = std::stod(read_field(info, "fpr"));
  if (fpr > wanted.fpr.value_or(1)) {
    throw std::runtime_error(
        fmt::format("{} exists with fpr {}; raise --fpr or use another name", filter, fpr));
  }
  if (!wanted.fpr && fpr > kMostUnremarkedFpr) {
    complain(fmt::format("{} may drop one new line in {}; --fpr {} accepts that", filter,
                         format_count(static_cast<std::uint64_t>(std::llround(1 / fpr))), fpr));
  }
}

// Writes the new lines, and keeps account of those that it could not.
class Output {
 public:
  // Looks ahead, so that no more lines are added for a reader that has gone.
  bool is_open() {
    pollfd entry{.fd = STDOUT_FILENO};
    if (!error_ && ::poll(&entry, 1, 0) > 0) error_ = std::make_error_code(std::errc::broken_pipe);
    return !error_;
  }

  void write(const KeyLines& batch, const KeyAnswers& answers) {
    lines_.clear();
    select_lines(batch, answers, true, lines_);
    std::string_view rest = lines_;
    const Progress::Pause pause(STDOUT_FILENO);
    if (!error_) error_ = write_all(STDOUT_FILENO, rest);
    if (rest.empty()) return;
    if (unwritten_ == 0) first_line_ = batch.first_line;
    last_line_ = batch.last_line;
    unwritten_ += static_cast<std::uint64_t>(std::ranges::count(rest, '\n'));
  }

  // False after a failure.
  [[nodiscard]] bool report() const {
    if (!error_) return true;
    std::string message = "cannot write the output: " + error_.message();
    if (unwritten_ > 0) {
      message += fmt::format(". Added but not written: {} among input lines {} to {}",
                             format_count(unwritten_, "new line"), first_line_, last_line_);
    }
    complain(message + ". Later runs take every added line as seen, whether or not it was read");
    return false;
  }

 private:
  std::string lines_;
  std::error_code error_;
  std::uint64_t unwritten_ = 0;
  std::uint64_t first_line_ = 0;
  std::uint64_t last_line_ = 0;
};

}  // namespace

int run_dedupe(const Arguments& arguments) {
  const std::string name = arguments.filter_name();
  KeyReader reader(arguments, {});
  Remote remote(arguments);
  std::optional<std::string> info = find_filter(remote, name);
  if (!info) info = create_filter(remote, name, arguments, reader);
  compare_with_flags(*info, arguments);

  // A filter that is deleted meanwhile must not come back with the server's default rate.
  std::string target = filter_target(name, "/add?create=false");
  if (read_field(*info, "kind") != "bloom") target += "&if_absent=true";
  RemoteAnswerer filter(remote, target, RemoteAnswerer::Effect::kChanges);

  for (const int number : {SIGPIPE, SIGXFSZ}) std::ignore = std::signal(number, SIG_IGN);
  defer_interrupts();
  Output output;
  try {
    pump_keys(reader, filter,
              {.label = "Deduplicating",
               .take = std::bind_front(&Output::write, &output),
               .wants_more = [&] { return output.is_open(); }});
  } catch (const std::exception&) {
    std::ignore = output.report();
    throw;
  }
  return output.report() ? EXIT_SUCCESS : kTrouble;
}

}  // namespace bloomgate::cli
