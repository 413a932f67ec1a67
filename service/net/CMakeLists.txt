file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_net ${sources})
target_link_libraries(bloomgate_net
  PUBLIC bloomgate_monitor
  PRIVATE Boost::headers OpenSSL::SSL spdlog::spdlog)
