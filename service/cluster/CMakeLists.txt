file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_cluster ${sources})
target_link_libraries(bloomgate_cluster
  PUBLIC bloomgate_engine spdlog::spdlog
  PRIVATE ${NATS_LIBRARY} nlohmann_json::nlohmann_json OpenSSL::Crypto simdjson::simdjson)
