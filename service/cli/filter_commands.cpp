// The commands that make one call about a whole filter, or about the server.
#include <cstdlib>

#include <fmt/format.h>

#include "service/cli/commands.h"
#include "service/cli/files.h"
#include "service/cli/interrupt.h"
#include "service/cli/progress.h"
#include "service/cli/remote.h"
#include "service/cli/replies.h"
#include "service/cli/terminal.h"

namespace bloomgate::cli {
namespace {

using config::quote;

constexpr std::size_t kUploadPieceBytes = std::size_t{1} << 20;

int show_info(const Arguments& arguments, const client::Response& response) {
  print(format_info(response.body, arguments.has("--json")));
  return EXIT_SUCCESS;
}

int show(const Arguments& arguments, const std::string& sentence, std::string_view json) {
  print(arguments.has("--json") ? format_json(json) : sentence + '\n');
  return EXIT_SUCCESS;
}

client::Response wait_for(const char* label, const Arguments& arguments, client::Request request) {
  const Progress progress(label);
  return Remote(arguments).call_slow(std::move(request));
}

}  // namespace

int run_create(const Arguments& arguments) {
  const std::string target = filter_target(arguments.filter_name());
  const std::string body = settings_json(arguments.filter_settings());
  return show_info(arguments, wait_for("Creating", arguments,
                                       {.method = "PUT", .target = target, .body = body}));
}

int run_list(const Arguments& arguments) {
  Remote remote(arguments);
  FilterList list;
  for (std::optional<std::string> after = ""; after;) {
    const std::string target = "/v1/filters?limit=1000&after=" + client::percent_encode(*after);
    after = list.add_page(remote.call({.target = target}).body);
  }
  print(list.format(arguments.has("--json")));
  return EXIT_SUCCESS;
}

int run_info(const Arguments& arguments) {
  const std::string target = filter_target(arguments.filter_name());
  return show_info(arguments, Remote(arguments).call({.target = target}));
}

int run_delete(const Arguments& arguments) {
  const std::string name = arguments.filter_name();
  Remote(arguments).call({.method = "DELETE", .target = filter_target(name)});
  return show(arguments, fmt::format("Deleted {}.", quote(name)),
              settings_json({{"deleted", {"NAME", name}}}));
}

int run_clear(const Arguments& arguments) {
  const std::string target = filter_target(arguments.filter_name(), "/clear");
  return show_info(arguments,
                   wait_for("Clearing", arguments, {.method = "POST", .target = target}));
}

int run_merge(const Arguments& arguments) {
  const std::string target = filter_target(arguments.filter_name(), "/merge");
  const std::string body = settings_json({{"from", {"SOURCE", arguments.filter_name("SOURCE")}}});
  return show_info(arguments, wait_for("Merging", arguments,
                                       {.method = "POST", .target = target, .body = body}));
}

int run_export(const Arguments& arguments) {
  const std::string name = arguments.filter_name();
  const std::string path = arguments.find("FILE")->as_text();
  Remote remote(arguments);
  const std::string info = remote.call({.target = filter_target(name)}).body;

  PrivateOutput file(path);
  if (file.is_terminal()) throw std::runtime_error("an export is not text; name a file for it");
  defer_interrupts();
  std::uint64_t bytes = 0;
  {
    // The file has little besides the filter's memory.
    Progress progress("Exporting", std::stoull(read_field(info, "memory_bytes")));
    const auto save = [&](std::string_view piece) {
      if (is_interrupted()) throw std::runtime_error("the export was interrupted");
      file.write(piece);
      progress.update(bytes += piece.size());
    };
    remote.call({.target = filter_target(name, "/export"), .download = save});
    file.commit();
  }
  if (file.is_standard_output()) return EXIT_SUCCESS;
  return show(
      arguments,
      fmt::format("Exported {} to {} ({}).", quote(name), quote(path), config::format_size(bytes)),
      fmt::format(R"({{"bytes":{}}})", bytes));
}

int run_import(const Arguments& arguments) {
  const bool replaces = arguments.has("--replace");
  const std::string target =
      filter_target(arguments.filter_name(), replaces ? "/import?replace=true" : "/import");
  InputFile file(arguments.text("FILE"));
  std::vector<char> buffer(kUploadPieceBytes);
  std::uint64_t bytes = 0;
  std::optional<Progress> progress(std::in_place, "Importing", file.size());
  const auto load = [&] {
    const std::string_view piece = file.read(buffer);
    progress->update(bytes += piece.size());
    return piece;
  };
  try {
    client::Request request{.method = "PUT", .target = target};
    if (file.size() != 0) request.upload = load;
    request.upload_bytes = file.size();
    const client::Response response = Remote(arguments).call_slow(request);
    progress.reset();
    return show_info(arguments, response);
  } catch (const Refusal& refusal) {
    if (refusal.status() != 409 || replaces) throw;
    throw std::runtime_error(std::string(refusal.what()) + " (use --replace)");
  }
}

int run_snapshot(const Arguments& arguments) {
  const std::string reply =
      wait_for("Writing", arguments, {.method = "POST", .target = "/v1/snapshot"}).body;
  const std::uint64_t written = std::stoull(read_field(reply, "filters_written"));
  return show(arguments, fmt::format("Wrote {}.", format_count(written, "changed filter")), reply);
}

int run_health(const Arguments& arguments) {
  const bool is_live = arguments.has("--live");
  try {
    Remote remote(arguments, Remote::Purpose::kProbe);
    const unsigned status = remote.call({.target = is_live ? "/healthz" : "/readyz"}).status;
    if (status != 200) throw Refusal(status, fmt::format("the answer has status {}", status));
  } catch (const std::runtime_error& error) {
    // Not kTrouble, which Docker reserves.
    complain(error.what());
    return EXIT_FAILURE;
  }
  print(is_live ? "live\n" : "ready\n");
  return EXIT_SUCCESS;
}

}  // namespace bloomgate::cli
