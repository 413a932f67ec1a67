file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_storage ${sources})
target_link_libraries(bloomgate_storage PUBLIC bloomgate_config bloomgate_filter)
