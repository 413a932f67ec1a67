#pragma once

#include "service/http/admission.h"
#include "service/net/session.h"

namespace bloomgate::http {

/// Makes the sessions that speak HTTP on one listener.
net::SessionFactory session_factory(const Services& services, ListenerTraits listener);

}  // namespace bloomgate::http
