#pragma once

#include "service/client/http_client.h"

namespace bloomgate::cli {

/// A client of the server that `bloomgate serve` without flags would run in this environment, for
/// its health endpoints only. Throws config::SettingError.
client::HttpClient client_of_own_server(client::Options options);

}  // namespace bloomgate::cli
