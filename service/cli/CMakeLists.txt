file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bloomgate ${sources})
target_link_libraries(bloomgate
  PRIVATE bloomgate_client bloomgate_cluster bloomgate_http bloomgate_resp
          CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog)
target_compile_definitions(bloomgate PRIVATE BLOOMGATE_VERSION="${PROJECT_VERSION}")
