#include <fmt/format.h>

#include "service/http/filter_json.h"
#include "service/http/handlers.h"
#include "service/http/url.h"

namespace bloomgate::http {
namespace {

class ImportReceiver final : public BodyReceiver {
 public:
  ImportReceiver(const Call& call, bool may_replace)
      : engine_(call.services.engine),
        name_(call.name),
        may_replace_(may_replace),
        upload_(engine_->begin_import(name_, may_replace, call.request.announced_bytes)) {}

  void take(std::string_view bytes) override { upload_->append(bytes); }

  Response finish() override {
    const auto [state, is_new] = engine_->import(name_, may_replace_, *upload_);
    return info_response(*state, is_new ? 201 : 200);
  }

 private:
  engine::Engine* engine_;
  std::string name_;
  bool may_replace_;
  std::unique_ptr<engine::Upload> upload_;
};

}  // namespace

Response export_filter(const Call& call) {
  const std::shared_ptr<engine::Export> file = call.services.engine->begin_export(call.name);
  const std::string tag = fmt::format("\"{}\"", file->version());
  // Weak, because an export may also hold adds that came while it was sent.
  Response response{.content_type = "application/octet-stream",
                    .headers = fmt::format("ETag: W/{}\r\n", tag)};
  const std::string_view known = call.request.if_none_match;
  if (known == "*" || known.find(tag) != std::string_view::npos) {
    response.status = 304;
  } else {
    response.stream = [file] { return file->next(); };
  }
  return response;
}

std::unique_ptr<BodyReceiver> import_filter(const Call& call) {
  Query query = parse_query(call.query, {"replace"});
  const bool may_replace =
      query.contains("replace") && config::Value{"replace", query["replace"]}.as_switch();
  return std::make_unique<ImportReceiver>(call, may_replace);
}

Response merge_filter(const Call& call) {
  const std::vector<config::Value> fields = read_fields(call.request.body);
  if (fields.size() != 1 || fields[0].name != "from") {
    throw engine::Error(engine::Code::kInvalid,
                        R"(name the filter to merge in, and nothing else, as in {"from":"OTHER"})");
  }
  const std::string& source = fields[0].as_text();
  call.grant.require_filter(source);
  return info_response(*call.services.engine->merge(call.name, source));
}

}  // namespace bloomgate::http
