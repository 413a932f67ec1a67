#include "service/cli/follower.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include <spdlog/spdlog.h>

#include "service/cli/replies.h"
#include "service/cli/terminal.h"
#include "service/client/http_client.h"
#include "service/client/token.h"

namespace bloomgate::cli {
namespace {

using config::quote;
using config::SettingError;

constexpr unsigned kOk = 200;
constexpr unsigned kNotModified = 304;
constexpr std::chrono::milliseconds kFirstPause{250};
constexpr std::size_t kMostDetailBytes = 500;

// Behind a proxy, the API may lie under a path.
bool is_path_of_filter(std::string_view target) {
  const std::size_t name = target.rfind('/') + 1;
  return target.substr(0, name).ends_with("/v1/filters/") && name < target.size() &&
         target.find('?') == std::string_view::npos;
}

std::runtime_error unexpected(const client::Response& response) {
  const std::string detail = read_problem(response.body).detail.substr(0, kMostDetailBytes);
  return std::runtime_error(fmt::format("the central server answered with status {}{}{}",
                                        response.status, detail.empty() ? "" : ": ",
                                        printable(detail)));
}

}  // namespace

Source::Source(const config::Declaration& declaration)
    : name(declaration.name), upstream(declaration.follow.value()) {
  const client::Url url = export_url();
  if (upstream.ca_file.empty()) return;
  if (!url.is_tls) {
    throw SettingError(fmt::format("follow_ca_file of filter {} needs an https URL", quote(name)));
  }
  client::check_ca_file(upstream.ca_file);
}

client::Url Source::export_url() const {
  const std::string setting = "follow of filter " + quote(name);
  client::Url url = client::Url::parse(setting, upstream.url);
  if (!is_path_of_filter(url.target)) throw SettingError(setting + " must end in /v1/filters/NAME");
  url.target += "/export";
  if (upstream.token_file.empty()) return url;

  const std::string source = "the follow_token_file " + upstream.token_file.string();
  std::ifstream file(upstream.token_file);
  if (!file) throw SettingError("cannot read " + source);
  url.authorization = "Bearer " + client::first_token(file, source);
  return url;
}

Follower::Follower(engine::Engine& engine, Source source)
    : engine_(&engine),
      source_(std::move(source)),
      thread_("follow", source_.upstream.interval, [this](const auto& stop) { poll(stop); }) {}

void Follower::poll(const std::stop_token& stop) {
  try {
    fetch(stop);
    if (!failure_.empty()) spdlog::info("filter {} is in step again", quote(source_.name));
    failure_.clear();
    pause_ = {};
  } catch (const std::exception& error) {
    if (stop.stop_requested()) return;
    if (std::exchange(failure_, error.what()) != error.what()) {
      spdlog::warn("cannot follow filter {}: {}; will try again", quote(source_.name), failure_);
    }
    // Sooner than usual, so that a pod which started before the central server is soon ready.
    pause_ = std::min(std::max(2 * pause_, kFirstPause), source_.upstream.interval);
    thread_.run_again_in(pause_);
  }
}

void Follower::fetch(const std::stop_token& stop) {
  // An export holds all that was acknowledged before it began, and perhaps nothing later.
  const auto start = engine::Copies::Clock::now();
  // What takes longer than max_staleness would be stale on arrival.
  client::HttpClient central(source_.export_url(),
                             {.ca_file = source_.upstream.ca_file,
                              .deadline = start + source_.upstream.max_staleness,
                              .stop = stop});
  client::Request request{.target = central.url().target};
  if (!etag_.empty()) request.headers = "If-None-Match: " + etag_ + "\r\n";
  std::unique_ptr<engine::Upload> upload;
  request.download = [&](std::string_view piece) {
    if (!upload) upload = engine_->begin_copy();
    upload->append(piece);
  };
  const client::Response response = central.call(request);

  if (response.status == kOk && upload) {
    engine_->replace_copy(source_.name, *upload);
    spdlog::log(etag_.empty() ? spdlog::level::info : spdlog::level::debug,
                "fetched filter {} from {}", quote(source_.name), central.url().origin());
    etag_ = response.etag;
  } else if (response.status != kNotModified || etag_.empty()) {
    throw unexpected(response);
  }
  engine_->copies().confirm(source_.name, start);
}

}  // namespace bloomgate::cli
