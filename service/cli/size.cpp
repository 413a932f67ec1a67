#include <cstdlib>

#include <fmt/format.h>

#include "service/cli/commands.h"
#include "service/cli/terminal.h"
#include "service/engine/sizing.h"

namespace bloomgate::cli {

int run_size(const Arguments& arguments) {
  config::NamedSettings named;
  for (const auto& [name, value] : arguments.filter_settings()) named.set(name, value);
  const engine::Size size(named.resolve_defaults());
  if (arguments.has("--json")) {
    print(size.to_json() + '\n');
  } else {
    print(format_table(
        {{"kind", std::string(config::to_string(size.settings.kind))},
         {"capacity", format_count(size.settings.capacity)},
         {"fpr", fmt::format("{:g}", size.settings.fpr)},
         {"memory", fmt::format("{} ({:.1f} bits a key)", config::format_size(size.memory_bytes),
                                size.bits_per_key())},
         {"disk", config::format_size(size.disk_bytes()) + " (for two snapshots and the log)"}},
        "<<"));
  }
  return EXIT_SUCCESS;
}

}  // namespace bloomgate::cli
