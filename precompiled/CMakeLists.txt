add_library(bloomgate_precompiled STATIC fmt_instantiation.cpp)
target_include_directories(bloomgate_precompiled PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(bloomgate_precompiled PUBLIC Boost::headers fmt::fmt spdlog::spdlog)
# Angle brackets keep the checkout's path out of the header that CMake generates, which ccache hashes.
target_precompile_headers(bloomgate_precompiled PRIVATE <precompiled/common.h>)

# Compiles `target` with the precompiled header of the library `provider`. Linking to `provider`
# gives `target` the macro definitions and options that the header was compiled with.
function(bloomgate_reuse_precompiled_header target provider)
  target_link_libraries(${target} PRIVATE ${provider})
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM ${provider})
  endif()
endfunction()
