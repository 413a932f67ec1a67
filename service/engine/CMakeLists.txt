file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_engine ${sources})
target_link_libraries(bloomgate_engine PUBLIC bloomgate_storage Boost::headers PRIVATE spdlog::spdlog)
