// Looking filters up and changing them. The rest of Engine is in the other engine_*.cpp.
#include "service/engine/engine.h"

#include <utility>

#include <fmt/format.h>

#include "service/engine/random.h"

namespace bloomgate::engine {
namespace {

using config::quote;

std::string differences(const config::FilterSettings& has, const config::FilterSettings& asked) {
  std::string list;
  const auto compare = [&](std::string_view name, const auto& present, const auto& wanted) {
    if (present == wanted) return;
    list += fmt::format("{}{} is {}, not {}", list.empty() ? "" : "; ", name, present, wanted);
  };
  compare("capacity", has.capacity, asked.capacity);
  compare("fpr", has.fpr, asked.fpr);
  compare("when_full", to_string(has.when_full), to_string(asked.when_full));
  compare("max_memory", has.max_memory, asked.max_memory);
  compare("ttl", std::chrono::duration<double>(has.ttl).count(),
          std::chrono::duration<double>(asked.ttl).count());
  compare("kind", config::to_string(has.kind), config::to_string(asked.kind));
  compare("window", std::chrono::duration<double>(has.window).count(),
          std::chrono::duration<double>(asked.window).count());
  compare("partitions", has.partitions, asked.partitions);
  compare("renew", has.renew, asked.renew);
  compare("normalize", config::to_string(has.key_rules.normalize),
          config::to_string(asked.key_rules.normalize));
  compare("sort_query", has.key_rules.sort_query, asked.key_rules.sort_query);
  compare("drop_params", quote(has.key_rules.drop_params), quote(asked.key_rules.drop_params));
  return list;
}

// The rate that a request without `fpr` got when the default did not depend on the kind. Repeating
// the request that created such a filter must not become a conflict.
double get_legacy_default_fpr(const EngineOptions& options, const FilterState* model) {
  if (model != nullptr) return model->settings().fpr;
  return options.is_default_fpr_explicit ? options.defaults.fpr : config::kDefaultBloomFpr;
}

}  // namespace

Engine::Engine(EngineOptions options)
    : options_(std::move(options)),
      process_id_(secure_random<std::uint64_t>()),
      own_budget_(options_.max_memory),
      applier_(options_.shared_memory != nullptr ? *options_.shared_memory : own_budget_,
               options_.clock),
      copies_(options_.declarations) {}

void Engine::join(Log& log, Cluster* cluster) {
  log_ = &log;
  cluster_ = cluster;
}

void Engine::require_ready() const {
  if (!is_ready()) throw Error(Code::kLoading, "the filters are still loading; try again shortly");
}

void Engine::require_in_step() const {
  if (cluster_ == nullptr) return;
  for (const Cluster::Progress& log : cluster_->progress()) {
    if (log.trouble) throw Error(*log.trouble);
  }
}

Error Engine::not_found(std::string_view name) const {
  if (!catalog_damage_.empty()) {
    return {Code::kDamaged,
            fmt::format("cannot tell whether a filter named {} exists, because {}; restore the "
                        "data folder or run bloomgate verify --salvage",
                        quote(name), catalog_damage_)};
  }
  if (copies_.contains(name)) return Copies::unfetched(name);
  return {Code::kNotFound,
          fmt::format("there is no filter named {}; create it with PUT{}", quote(name),
                      may_auto_create(name) ? ", or add a key to it" : "")};
}

FilterPtr Engine::find_sound(std::string_view name) const {
  FilterPtr filter = applier_.catalog.find(name);
  if (!filter) throw not_found(name);
  filter->pin()->require_sound();
  return filter;
}

// An empty filter under the name of a lost one would answer "absent" for all of its keys.
void Engine::admit_name(const std::string& name) const {
  if (!catalog_damage_.empty()) throw not_found(name);
}

StatePtr Engine::info(std::string_view name) const {
  require_ready();
  StatePtr state = with_usage(find_sound(name)->pin(), Freshness::kExact);
  if (!state->damage.empty()) throw Error(Code::kUnavailable, state->damage);
  return state;
}

StatePtr Engine::with_usage(StatePtr state, Freshness freshness) const {
  if (!state->is_partitioned()) return state;
  auto whole = std::make_shared<FilterState>(*state);
  try {
    if (cluster_ == nullptr) throw partitions_need_cluster();
    whole->gathered = cluster_->usage(*state, freshness);
  } catch (const Error& error) {
    whole->damage = error.what();
  }
  return whole;
}

StatePtr Engine::outcome_of(const Decision& decision) const {
  return with_usage(applier_.populated(decision.filter->pin()), Freshness::kExact);
}

std::vector<FilterPtr> Engine::list(const Page& page) const {
  require_ready();
  return applier_.catalog.list(page);
}

std::vector<FilterPtr> Engine::list_by_id(std::uint64_t first_id, std::size_t limit) const {
  require_ready();
  return applier_.catalog.list_by_id(first_id, limit);
}

bool Engine::can_grow(NamedFilter& filter) const {
  const StatePtr state = report(filter);
  if (state->is_partitioned()) return state->gathered && state->gathered->can_grow;
  if (state->settings().when_full != config::WhenFull::kGrow ||
      state->filter.layers().size() == filter::kMaxLayers) {
    return false;
  }
  if (filter.growth_bytes == 0) filter.growth_bytes = smallest_growth_bytes(*state, now());
  return filter.growth_bytes <= memory_allowance(*state, applier_.budget.available());
}

Engine::Created Engine::create(const std::string& name, const config::NamedSettings& settings) {
  require_ready();
  copies_.require_local(name);
  const Decision done = create_filter(name, settings);
  return {outcome_of(done), done.change.has_value()};
}

Decision Engine::create_filter(const std::string& name, const config::NamedSettings& settings) {
  return log_->decide([&](Decision& decision) {
    lock_names(decision);
    const FilterPtr model = settings.like ? find_sound(*settings.like) : nullptr;
    const StatePtr model_state = model ? model->pin() : nullptr;
    config::FilterSettings wanted =
        settings.resolve_defaults(options_.defaults, options_.is_default_fpr_explicit,
                                  model ? &model_state->settings() : nullptr);
    if (!applier_.catalog.find(name)) {
      const filter::Secret secret = model ? model->secret() : secure_random<filter::Secret>();
      return admit_creation(decision,
                            plan_creation(name, wanted, secret, now(), model_state.get()));
    }
    decision.filter = find_sound(name);
    const config::FilterSettings stored = decision.filter->pin()->settings();
    if (!settings.fpr && stored.fpr == get_legacy_default_fpr(options_, model_state.get())) {
      wanted.fpr = stored.fpr;
    }
    std::string unlike = differences(stored, wanted);
    if (unlike.empty() && model && model->secret() != decision.filter->secret()) {
      unlike = "it does not share the secret of " + quote(*settings.like);
    }
    if (unlike.empty()) return;
    throw Error(
        Code::kConflict,
        fmt::format("filter {} exists with other settings ({}); PATCH it, or delete it first",
                    quote(name), unlike));
  });
}

bool Engine::create_if_absent(const std::string& name, const config::FilterSettings& settings) {
  require_ready();
  copies_.require_local(name);
  const Decision done = log_->decide([&](Decision& decision) {
    lock_names(decision);
    if (applier_.catalog.find(name)) return;
    admit_creation(decision, plan_creation(name, settings, secure_random<filter::Secret>(), now()));
  });
  if (done.change) applier_.populated(done.filter->pin());
  return done.change.has_value();
}

void Engine::admit_creation(Decision& decision, storage::Change creation) const {
  storage::Description& description = creation.description.value();
  note_declaration(description);
  admit_name(description.name);
  if (applier_.catalog.size() >= kMaxFilters) {
    throw Error(Code::kOutOfMemory,
                fmt::format("the server holds the most filters possible, {}", kMaxFilters));
  }
  if (description.settings.partitions > 0) {
    if (cluster_ == nullptr && applier_.store) throw partitions_need_cluster();
    description.partitions_id = secure_random<std::uint64_t>();
  }
  decision.change = std::move(creation);
}

StatePtr Engine::patch(const std::string& name, const Patch& patch) {
  require_ready();
  copies_.require_local(name);
  if (patch.name) copies_.require_local(*patch.name);
  return outcome_of(patch_filter(name, patch));
}

Decision Engine::patch_filter(const std::string& name, const Patch& patch) {
  return log_->decide([&](Decision& decision) {
    lock_names(decision);
    decision.aim_at(find_sound(name));
    if (patch.name && *patch.name != name) {
      admit_name(*patch.name);
      decision.replaced = applier_.catalog.find(*patch.name);
    }
    if (decision.replaced && !patch.may_replace) {
      throw Error(Code::kConflict,
                  fmt::format("a filter named {} exists; delete it first", quote(*patch.name)));
    }
    decision.change =
        plan_patch(*decision.filter->state(), patch, applier_.budget.available(), now());
    note_declaration(decision.change->description.value());
  });
}

StatePtr Engine::clear(const std::string& name) {
  require_ready();
  copies_.require_local(name);
  return outcome_of(log_->decide([&](Decision& decision) {
    decision.aim_at(find_sound(name));
    decision.change = plan_clear(*decision.filter->state(), applier_.budget.available());
  }));
}

void Engine::erase(const std::string& name) {
  require_ready();
  copies_.require_local(name);
  log_->decide([&](Decision& decision) {
    lock_names(decision);
    FilterPtr filter = applier_.catalog.find(name);
    if (!filter) throw not_found(name);
    decision.aim_at(std::move(filter));
    decision.change = {.deletes_filter = true};
  });
}

storage::Time Engine::expire_due_filters(std::size_t max_filters) {
  return expirer_.run({*log_, log_ != &embedded_log_}, max_filters);
}

void Engine::expire() {
  if (applier_.store) store().receipts().expire(now());
  expirer_.invalidate_deadlines();
  expire_due_filters(SIZE_MAX);
}

std::uint64_t Engine::get_activity_count() const {
  return store().last_record() - expirer_.get_change_count() + expirer_.get_external_version();
}

std::size_t Engine::snapshot(SnapshotScope scope, const std::stop_token& stop) {
  require_ready();
  // A new manifest would claim to know every filter.
  if (!catalog_damage_.empty()) {
    throw Error(Code::kDamaged, "no snapshot is taken, because " + catalog_damage_);
  }
  const auto list_filters = [this] {
    const std::scoped_lock lock(applier_.names_mutex);
    const std::vector<FilterPtr> filters = applier_.catalog.list();
    return Listing{{filters.begin(), filters.end()},
                   applier_.next_filter_id,
                   store().last_record(),
                   store().position()};
  };
  return store().snapshot(list_filters, scope, stop);
}

std::size_t Engine::save(const std::stop_token& stop) {
  require_ready();
  return cluster_ != nullptr ? cluster_->snapshot(stop)
                             : snapshot(SnapshotScope::kAllChanged, stop);
}

}  // namespace bloomgate::engine
