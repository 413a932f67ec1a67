#pragma once

#include "service/http/routes.h"

// One function for each route that carries no keys (docs/api.md). They refuse by throwing.
namespace bloomgate::http {

Response create_filter(const Call& call);
Response show_filter(const Call& call);
Response list_filters(const Call& call);
Response patch_filter(const Call& call);
Response clear_filter(const Call& call);
Response delete_filter(const Call& call);
Response normalize_keys(const Call& call);
Response forecast_filter(const Call& call);
Response size_filter(const Call& call);

Response export_filter(const Call& call);
std::unique_ptr<BodyReceiver> import_filter(const Call& call);
Response merge_filter(const Call& call);

Response take_snapshot(const Call& call);
Response list_alerts(const Call& call);
Response show_health(const Call& call);
Response show_readiness(const Call& call);
Response show_metrics(const Call& call);
Response show_openapi(const Call& call);
Response show_server(const Call& call);
Response show_page_file(const Call& call);

}  // namespace bloomgate::http
