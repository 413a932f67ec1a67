file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_resp ${sources})
target_link_libraries(bloomgate_resp PUBLIC bloomgate_net)
target_compile_definitions(bloomgate_resp PRIVATE BLOOMGATE_VERSION="${PROJECT_VERSION}")
