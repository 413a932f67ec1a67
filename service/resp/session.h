#pragma once

#include "service/resp/call.h"

namespace bloomgate::resp {

/// Makes the sessions that speak the Redis protocol.
net::SessionFactory session_factory(Services& services);

}  // namespace bloomgate::resp
