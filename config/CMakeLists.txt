file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_config ${sources})
target_include_directories(bloomgate_config PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(bloomgate_config
  PUBLIC bloomgate_filter fmt::fmt
  PRIVATE simdjson::simdjson tomlplusplus::tomlplusplus)
