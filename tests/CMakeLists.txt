find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# The unit tests' precompiled header and compile options. CMake requires a source file for it.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(bloomgate_test_precompiled STATIC ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(bloomgate_test_precompiled PUBLIC bloomgate_precompiled GTest::gmock)
target_precompile_headers(bloomgate_test_precompiled PRIVATE <precompiled/common.h> <gmock/gmock.h>)
# -O1 compiles faster than -O3. -O0 would triple the run time of the slowest tests under ASan.
# UBSan checks in the test files themselves would take a third of their compile time.
target_compile_options(bloomgate_test_precompiled
  PUBLIC -O1 $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=fuzzer-no-link,undefined>)

# Removes from the list `sources_variable` each file that has tests but no "Concurrent" suite.
function(bloomgate_remove_sequential_tests sources_variable)
  foreach(source ${${sources_variable}})
    file(READ ${source} text)
    if(text MATCHES "\nTEST" AND NOT text MATCHES Concurrent)
      list(REMOVE_ITEM ${sources_variable} ${source})
    endif()
  endforeach()
  return(PROPAGATE ${sources_variable})
endfunction()

# bloomgate_test(NAME LIBRARIES ...) builds every source file of the calling directory.
# Suites whose names start with "Concurrent" get the label that picks the tests for TSan, and the
# TSan build compiles no other test files.
function(bloomgate_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "" "LIBRARIES")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  if(BLOOMGATE_SANITIZER STREQUAL thread)
    bloomgate_remove_sequential_tests(sources)
    if(NOT sources)
      return()
    endif()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${TEST_LIBRARIES} GTest::gtest_main)
  bloomgate_reuse_precompiled_header(${name} bloomgate_test_precompiled)
  # Tests run in the repository's root: an absolute path here would make ccache miss in every other
  # checkout.
  target_compile_definitions(${name} PRIVATE
    BLOOMGATE_SOURCE_DIR="." BLOOMGATE_SANITIZED=$<IF:$<BOOL:${BLOOMGATE_SANITIZER}>,true,false>)
  set(options DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
              WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES TIMEOUT ${BLOOMGATE_TEST_TIMEOUT})
  gtest_discover_tests(${name} TEST_FILTER "-*Concurrent*" ${options})
  gtest_discover_tests(${name} TEST_FILTER "*Concurrent*" ${options} LABELS concurrent)
endfunction()

foreach(folder filter config engine cluster http fuzz e2e)
  add_subdirectory(${folder})
endforeach()
