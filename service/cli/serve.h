#pragma once

#include "config/config.h"

namespace bloomgate::cli {

/// Runs the server until SIGTERM or SIGINT. Throws config::SettingError for a wrong setting, and
/// other exceptions for other failures to start.
void serve(const config::Config& config);

/// Throws what serve() would for the settings and declarations, but changes and binds nothing.
void check_config(const config::Config& config);

}  // namespace bloomgate::cli
