file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_client ${sources})
target_link_libraries(bloomgate_client PUBLIC bloomgate_config PRIVATE Boost::url OpenSSL::SSL)
target_compile_definitions(bloomgate_client PRIVATE BLOOMGATE_VERSION="${PROJECT_VERSION}")
