#include "service/cli/serve.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <list>
#include <optional>

#include <spdlog/spdlog.h>

#include "service/cli/follower.h"
#include "service/cli/signals.h"
#include "service/cluster/node.h"
#include "service/engine/housekeeper.h"
#include "service/engine/memory_reclaimer.h"
#include "service/http/session.h"
#include "service/net/server.h"
#include "service/resp/session.h"

namespace bloomgate::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kDrainPatience = 10s;
const std::string kGeneratedTokenName = "admin-token";

[[noreturn]] void exit_after_failed_sync(const storage::SyncError& error) {
  spdlog::critical(
      "{}. The disk may have dropped acknowledged writes, so the server exits; it "
      "recovers from what is on disk when it is started again",
      error.what());
  std::_Exit(EXIT_FAILURE);
}

engine::EngineOptions engine_options(const config::Config& config) {
  engine::EngineOptions options;
  options.max_memory = config.max_memory;
  options.defaults = config.defaults.resolve_defaults();
  options.is_default_fpr_explicit = config.defaults.fpr.has_value();
  options.max_receipt_bytes = config.max_receipts;
  options.auto_create = !config.no_auto_create;
  options.declarations = config.filters;
  options.on_halt = exit_after_failed_sync;
  return options;
}

// With the port, since one machine may run several servers.
std::string instance_name(const config::Config& config) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), host.size() - 1);
  const std::uint16_t port = config.listen.empty() ? 0 : config.listen.front().port;
  return port == 0 ? host.data() : fmt::format("{}:{}", host.data(), port);
}

// What the settings refer to outside themselves. Making it is the test that they can work.
struct Resources {
  explicit Resources(const config::Config& config)
      : endpoints(net::resolve(config.listen)),
        ops_endpoints(net::resolve(config.ops_listen)),
        redis_endpoints(net::resolve(config.redis_listen)) {
    if (!config.token_file.empty()) tokens.emplace(config.token_file);
    if (!config.tls_cert.empty()) tls.emplace(config.tls_cert, config.tls_key);
    if (!config.cluster.urls.empty()) cluster::Node::check(config.cluster);
    if (!config.alert_webhook.empty()) {
      webhook = client::Url::parse("--alert-webhook", config.alert_webhook);
    }
    if (!config.alertmanager.empty()) {
      alertmanager = client::Url::parse("--alertmanager", config.alertmanager);
    }
    for (const config::Declaration& declaration : config.filters) {
      if (declaration.follow) sources.emplace_back(declaration);
    }
  }

  void reload_if_changed() {
    if (tokens) tokens->reload_if_changed();
    if (tls) tls->reload_if_changed();
  }

  std::vector<net::Endpoint> endpoints;
  std::vector<net::Endpoint> ops_endpoints;
  std::vector<net::Endpoint> redis_endpoints;
  std::optional<net::Tokens> tokens;
  std::optional<net::Tls> tls;
  std::optional<client::Url> webhook;
  std::optional<client::Url> alertmanager;
  std::vector<Source> sources;
};

void guard_open_listeners(const config::Config& config, storage::Folder& folder,
                          Resources& resources) {
  const auto are_local = [](const auto& all) {
    return std::ranges::all_of(all, &net::Endpoint::is_local);
  };
  if (resources.tokens || (are_local(resources.endpoints) && are_local(resources.redis_endpoints)))
    return;
  if (config.no_auth) {
    return spdlog::warn(
        "--no-auth: anyone who reaches this server can read and delete its filters");
  }
  if (!folder.open(kGeneratedTokenName)) {
    folder.replace(kGeneratedTokenName, net::generate_token() + "\n");
  }
  resources.tokens.emplace(folder.path_of(kGeneratedTokenName));
  spdlog::info("requests need a token, since the server listens beyond loopback; it is in {}",
               folder.path_of(kGeneratedTokenName));
}

// Either mistake would start with no filters, and answer "absent" for all their keys.
void require_matching_folder(const config::Config& config) {
  const std::string path = config::quote(config.data_dir.string());
  if (config.cluster.urls.empty() && exists(config.data_dir / "cluster")) {
    throw config::SettingError(
        path + " belongs to a node of a cluster; give --nats, or another --data-dir");
  }
  if (!config.cluster.urls.empty() && exists(config.data_dir / storage::kManifestName)) {
    throw config::SettingError(
        path +
        " holds a single server's filters, which --nats would not serve; give "
        "the node another --data-dir, and move the filters by export and import");
  }
}

// The running parts, in the order in which they depend on each other.
class Service {
 public:
  Service(const config::Config& config, Resources& resources)
      : engine_(engine_options(config)),
        node_(config.cluster.urls.empty()
                  ? nullptr
                  : cluster::Node::make(config, engine_, engine_options(config))),
        webhook_(resources.webhook ? std::make_unique<monitor::Webhook>(*resources.webhook)
                                   : nullptr),
        alertmanager_(resources.alertmanager ? std::make_unique<monitor::Alertmanager>(
                                                   *resources.alertmanager, instance_name(config))
                                             : nullptr),
        alerts_(engine_,
                [this](const monitor::Alert& alert, bool is_firing) {
                  if (webhook_) webhook_->send(alert.to_json(is_firing ? "firing" : "resolved"));
                  if (alertmanager_) alertmanager_->update(alert, is_firing);
                }),
        server_(server_options(config, resources), engine_),
        housekeeper_(engine_, config.snapshot_interval),
        alerter_("alerts", 1s,
                 [this](auto&) { alerts_.evaluate(std::chrono::steady_clock::now()); }) {
    services_ = {.engine = &engine_,
                 .metrics = {&engine_, &alerts_, webhook_.get(), &server_.connections(),
                             &server_.buffers(), alertmanager_.get()},
                 .tokens = resources.tokens ? &*resources.tokens : nullptr,
                 .allowed_hosts = config.allow_host,
                 .stopping = stopping_.get_token()};
    redis_services_.engine = &engine_;
    redis_services_.tokens = services_.tokens;
    redis_services_.defaults = config.defaults;
    redis_services_.declarations = config.filters;
    redis_services_.fsync_always = config.fsync_always;
    redis_services_.connections = &server_.connections();
    redis_services_.stopping = services_.stopping;
    listen(resources);
    server_.start();
  }

  ~Service() {
    stopping_.request_stop();
    if (node_) node_->stop();
    server_.stop();
  }
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  void run(storage::Folder& folder, const std::vector<Source>& sources, const Signals& signals) {
    engine_.load(folder, signals.termination());
    announce(sources.empty() ? "ready" : "loaded");
    std::list<Follower> followers;
    for (const Source& source : sources) followers.emplace_back(engine_, source);
    signals.wait_for_termination();
    spdlog::info("stopping");
    followers.clear();
    finish();
  }

  // Returns on a signal, or when the node has to join its cluster anew.
  void run_as_node(const Signals& signals) {
    node_->start();
    for (bool was_ready = false; !node_->needs_restart();) {
      if (signals.wait_for_termination(was_ready ? 250ms : 10ms)) break;
      if (!was_ready && !engine_.cluster()->progress().front().trouble) {
        was_ready = true;
        announce("ready");
      }
    }
    const bool is_rejoining = !signals.termination().stop_requested();
    spdlog::info(is_rejoining ? "joining the cluster anew" : "stopping");
    if (is_rejoining) node_->stop();
    finish();
  }

 private:
  void announce(const char* state) {
    alerter_.wake();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start_;
    spdlog::info("{} after {:.2f} s, with {} filters in {} of a memory budget of {}", state,
                 took.count(), engine_.list().size(), config::format_size(engine_.memory().used()),
                 config::format_size(engine_.memory().limit()));
  }

  void finish() {
    server_.drain(kDrainPatience);
    if (!engine_.is_ready()) return;
    engine_.store().sync();
    engine_.store().sync_mark();
  }

  net::ServerOptions server_options(const config::Config& config, const Resources& resources) {
    net::ServerOptions options{.threads = config.threads,
                               .max_connections = config.max_connections,
                               .max_buffered = config.max_buffered,
                               .idle_timeout = config.idle_timeout,
                               .read_timeout = config.read_timeout,
                               .write_timeout = config.write_timeout,
                               .tls = resources.tls ? &*resources.tls : nullptr};
    if (config.fsync_always) {
      options.after_sync = [this](auto done) { housekeeper_.after_sync(std::move(done)); };
    }
    return options;
  }

  void listen(const Resources& resources) {
    using enum net::ListenerKind;
    const auto tell = [&](const char* what, const char* scheme, const net::Endpoint& bound) {
      const std::string prefix = fmt::format("{}{}://", scheme, resources.tls ? "s" : "");
      spdlog::info("{} on {}{}", what, bound.is_unix() ? "" : prefix, bound.to_string());
    };
    for (const net::Endpoint& at : resources.ops_endpoints) {
      tell("health and metrics", "http",
           server_.listen(at, kOps, http::session_factory(services_, {true, at.is_unix()})));
    }
    for (const net::Endpoint& at : resources.redis_endpoints) {
      tell("Redis protocol", "redis",
           server_.listen(at, kData, resp::session_factory(redis_services_)));
    }
    for (const net::Endpoint& at : resources.endpoints) {
      tell("listening", "http",
           server_.listen(at, kData, http::session_factory(services_, {false, at.is_unix()})));
    }
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  engine::Engine engine_;
  engine::MemoryReclaimer memory_reclaimer_{engine_.applier().budget};
  engine::Periodic heap_trimmer_{"trim", 1s, [this](auto&) { memory_reclaimer_.trim_if_due(); }};
  std::unique_ptr<cluster::Node> node_;
  std::unique_ptr<monitor::Webhook> webhook_;
  std::unique_ptr<monitor::Alertmanager> alertmanager_;
  monitor::Alerts alerts_;
  std::stop_source stopping_;
  http::Services services_;
  resp::Services redis_services_;
  net::Server server_;
  engine::Housekeeper housekeeper_;
  engine::Periodic alerter_;
};

}  // namespace

void serve(const config::Config& config) {
  Signals::block_in_all_threads();
  engine::configure_allocator();

  Resources resources(config);
  require_matching_folder(config);
  const auto folder = storage::open_folder(config.data_dir, storage::OpenMode::kReadWrite);
  spdlog::info("bloomgate {} keeps its data in {}", BLOOMGATE_VERSION,
               absolute(config.data_dir).string());
  guard_open_listeners(config, *folder, resources);

  engine::Periodic reloader("reload", 1s, [&](auto&) { resources.reload_if_changed(); });
  const Signals signals([&] { reloader.wake(); });
  try {
    if (config.cluster.urls.empty())
      return Service(config, resources).run(*folder, resources.sources, signals);
    while (!signals.termination().stop_requested()) Service(config, resources).run_as_node(signals);
  } catch (const engine::Stopped&) {
    spdlog::info("stopped while loading");
  } catch (const engine::ManifestDamage& damage) {
    throw std::runtime_error(std::string(damage.what()) +
                             "; restore the data folder or run bloomgate verify --salvage");
  }
}

void check_config(const config::Config& config) {
  const Resources resources(config);
  require_matching_folder(config);
  // What the declarations come to depends on the cluster.
  if (!config.cluster.urls.empty()) return;
  const auto folder = exists(config.data_dir)
                          ? storage::open_folder(config.data_dir, storage::OpenMode::kReadBeside)
                          : nullptr;
  engine::Engine::rehearse(engine_options(config), folder.get());
}

}  // namespace bloomgate::cli
