file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_monitor ${sources})
target_link_libraries(bloomgate_monitor
  PUBLIC bloomgate_client bloomgate_engine
  PRIVATE nlohmann_json::nlohmann_json prometheus-cpp::core spdlog::spdlog)
target_compile_definitions(bloomgate_monitor PRIVATE BLOOMGATE_VERSION="${PROJECT_VERSION}")
