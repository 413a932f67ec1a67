// From a data folder and the declared filters to a ready engine.
#include <algorithm>

#include <spdlog/spdlog.h>

#include "service/engine/engine.h"

namespace bloomgate::engine {
namespace {

// What a declaration asks of a filter that is already stored.
Patch patch_for(config::NamedSettings declared, const config::FilterSettings& stored) {
  declared.like.reset();
  // Or every restart would put the end off.
  if (declared.ttl == stored.ttl) declared.ttl.reset();
  return {.name = std::nullopt, .settings = declared};
}

std::uint64_t checksum_of(const config::Declaration& declaration) {
  std::string bytes;
  filter::ByteWriter out(bytes);
  // Over two bases that differ in everything, so that naming a default is not like leaving it out.
  const std::chrono::seconds second(1);
  const config::FilterSettings other{1,      0.5,    config::WhenFull::kReject,
                                     1,      second, filter::Kind::kCuckoo,
                                     second, true,   {filter::Normalize::kUrl, true, "*"}};
  for (const config::FilterSettings& base : {config::FilterSettings(), other}) {
    storage::Description{declaration.name, declaration.settings.applied_to(base)}.encode(out);
  }
  return filter::checksum(bytes);
}

Error missing(const std::string& name) {
  return {
      Code::kNotFound,
      fmt::format("filter {} has must_exist, and is not in the data folder; mount or restore "
                  "the folder, give a seed, or start once without must_exist to create it empty",
                  config::quote(name))};
}

}  // namespace

void Engine::load(storage::Folder& folder, const std::stop_token& stop) {
  recover_from(folder, stop);
  become_ready(stop);
}

void Engine::recover_from(storage::Folder& folder, const std::stop_token& stop) {
  const Recovered recovered =
      recover(folder, RecoveryMode::kStrict, applier_.budget, stop, options_.max_receipt_bytes);
  for (const storage::Finding& finding : recovered.findings) {
    spdlog::error("{}", finding.to_string());
  }
  if (log_ == &embedded_log_) {
    rehearse_on(recovered);
  } else if (!recovered.findings.empty()) {
    // A node needs no salvage: the cluster has what it lacks.
    throw ManifestDamage(recovered.findings.front());
  }
  applier_.store = std::make_unique<Store>(folder, recovered, options_.on_halt);
  adopt(recovered);
}

void Engine::become_ready(const std::stop_token& stop) {
  if (applier_.budget.used() > applier_.budget.limit()) {
    spdlog::warn("the filters take {}, more than the memory budget of {}; none can grow",
                 config::format_size(applier_.budget.used()),
                 config::format_size(applier_.budget.limit()));
  }
  try {
    expire();
  } catch (const storage::IoError&) {  // NOLINT(bugprone-empty-catch)
    // The store has reported it. Checks can be served from a full disk, and upkeep tries again.
  }
  apply_declarations(stop);
  // Also the layers that were replayed from the log, or declared.
  for (const FilterPtr& filter : applier_.catalog.list()) applier_.populated(filter->pin());
  store().sync();
  is_ready_.store(true, std::memory_order_release);
}

void Engine::rehearse(const EngineOptions& options, storage::Folder* folder) {
  Engine engine(options);
  engine.rehearse_on(folder == nullptr
                         ? Recovered()
                         : recover(*folder, RecoveryMode::kOutline, engine.own_budget_));
}

// Applies the declarations to stand-ins that share the filters' layers and have no log.
void Engine::rehearse_on(const Recovered& recovered) const {
  if (options_.declarations.empty()) return;
  Engine rehearsal(options_);
  Recovered stand_ins;
  stand_ins.catalog_damage = recovered.catalog_damage;
  for (const FilterPtr& filter : recovered.filters) {
    stand_ins.filters.push_back(std::make_shared<NamedFilter>(
        filter->id(), filter->secret(), filter->state(), rehearsal.own_budget_));
    stand_ins.filters.back()->memory().resize(filter->memory().bytes());
  }
  rehearsal.adopt(stand_ins);
  rehearsal.expire();
  try {
    rehearsal.apply_declarations();
  } catch (const Error& error) {
    throw config::SettingError(std::string("a declared filter cannot be set up: ") + error.what());
  }
}

void Engine::adopt(const Recovered& recovered) {
  catalog_damage_ = recovered.catalog_damage;
  applier_.next_filter_id = recovered.manifest.next_filter_id;
  for (const FilterPtr& filter : recovered.filters) {
    applier_.catalog.rebind({}, filter->state()->name(), filter);
  }
}

void Engine::apply_declarations(const std::stop_token& stop) {
  std::vector<config::Declaration> declarations = options_.declarations;
  // Those that are like another come after it.
  std::ranges::partition(declarations, [](const auto& one) { return !one.settings.like; });
  for (const config::Declaration& declaration : declarations) {
    if (declaration.follow) continue;
    if (declaration.seed.empty() || applier_.catalog.find(declaration.name) ||
        !catalog_damage_.empty()) {
      apply_declaration(declaration);
      continue;
    }
    seed(declaration, stop);
    const config::FilterSettings seeded = find_sound(declaration.name)->pin()->settings();
    if (declaration.settings.applied_to(seeded) != seeded) {
      patch_filter(declaration.name, patch_for(declaration.settings, seeded));
    }
  }
}

void Engine::apply_declaration(const config::Declaration& declaration) {
  const std::string& name = declaration.name;
  const config::NamedSettings& settings = declaration.settings;
  const FilterPtr filter = applier_.catalog.find(name);
  // Damage is for the operator to settle, and must not keep the sound filters from serving.
  if (!filter) {
    if (!catalog_damage_.empty()) return;
    if (declaration.must_exist) throw missing(name);
    create_filter(name, settings);
    return;
  }
  const StatePtr state = filter->pin();
  if (!state->damage.empty() || settings.applied_to(state->settings()) == state->settings()) return;
  try {
    patch_filter(name, patch_for(settings, state->settings()));
  } catch (const std::runtime_error& error) {
    // What the API accepted under this very declaration must not keep the server from starting.
    if (state->description.declaration_checksum != checksum_of(declaration)) throw;
    if (applier_.store)
      spdlog::warn("a declaration is left unapplied, since its filter was changed later: {}",
                   error.what());
  }
}

const config::Declaration* Engine::declaration_of(std::string_view name) const {
  const auto found = std::ranges::find(options_.declarations, name, &config::Declaration::name);
  return found == options_.declarations.end() ? nullptr : &*found;
}

bool Engine::may_auto_create(std::string_view name) const {
  const config::Declaration* declaration = declaration_of(name);
  return options_.auto_create && (declaration == nullptr || !declaration->must_exist);
}

config::FilterSettings Engine::defaults_for(std::string_view name) const {
  const config::Declaration* declaration = declaration_of(name);
  if (declaration == nullptr) return options_.defaults;
  const config::NamedSettings& settings = declaration->settings;
  const StatePtr model = settings.like ? find_sound(*settings.like)->pin() : nullptr;
  return settings.resolve_defaults(options_.defaults, options_.is_default_fpr_explicit,
                                   model ? &model->settings() : nullptr);
}

void Engine::note_declaration(storage::Description& description) const {
  const config::Declaration* declaration = declaration_of(description.name);
  description.declaration_checksum = declaration != nullptr ? checksum_of(*declaration) : 0;
}

}  // namespace bloomgate::engine
