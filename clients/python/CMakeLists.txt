# The client's own tests; under TSan they would add nothing to the server's.
if(BLOOMGATE_SANITIZER STREQUAL thread)
  return()
endif()

find_program(PYTEST NAMES pytest-3 pytest REQUIRED)
file(GLOB files CONFIGURE_DEPENDS tests/test_*.py)
foreach(file ${files})
  cmake_path(GET file STEM name)
  add_test(NAME python.${name} COMMAND ${PYTEST} -q -p no:cacheprovider ${file}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.${name} PROPERTIES
    LABELS system COST 1 TIMEOUT ${BLOOMGATE_TEST_TIMEOUT} ENVIRONMENT
    "BLOOMGATE_BINARY_UNDER_TEST=$<TARGET_FILE:bloomgate>;SANITIZER=${BLOOMGATE_SANITIZER}")
endforeach()
