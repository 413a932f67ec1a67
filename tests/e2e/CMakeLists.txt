find_program(PYTEST NAMES pytest-3 pytest REQUIRED)

# The files that feed bytes to the HTTP, RESP and TLS codecs, without "test_" and ".py". They get the
# label `protocol`, and CI runs them under ASan too. All other files get the label `system`.
set(protocol_patterns access bad_input connection_limits http.* idle_connections keys openapi
                      redis_.* request_limits runs tls transfer)
list(JOIN protocol_patterns | protocol_regex)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  cmake_path(GET file STEM name)
  set(selection "")
  if(BLOOMGATE_SANITIZER STREQUAL thread)
    file(READ ${file} text)
    if(NOT text MATCHES "mark\\.concurrent")
      continue()
    endif()
    set(selection -m concurrent)
    set(label concurrent)
  elseif(name MATCHES "^test_(${protocol_regex})$")
    set(label protocol)
  else()
    set(label system)
  endif()

  add_test(NAME e2e.${name} COMMAND ${PYTEST} -q -p no:cacheprovider ${selection} ${file}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST e2e.${name} PROPERTY ENVIRONMENT
    BLOOMGATE_BINARY_UNDER_TEST=$<TARGET_FILE:bloomgate> SANITIZER=${BLOOMGATE_SANITIZER}
    CXX=${CMAKE_CXX_COMPILER})
  # COST starts these before the unit tests, which are shorter and so keep all cores busy at the end.
  set_tests_properties(e2e.${name} PROPERTIES
                       LABELS ${label} COST 1 TIMEOUT ${BLOOMGATE_TEST_TIMEOUT})
  # They expect no 503, which a node gives as soon as it is starved for two seconds.
  if(name MATCHES "^test_cluster(_limits|_partitions)?$")
    set_tests_properties(e2e.${name} PROPERTIES RUN_SERIAL ON)
  endif()
endforeach()
