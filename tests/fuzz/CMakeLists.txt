if(NOT (BLOOMGATE_SANITIZER STREQUAL address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang))
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz ${sources})
target_link_libraries(fuzz PRIVATE bloomgate_http bloomgate_resp nlohmann_json::nlohmann_json)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
bloomgate_reuse_precompiled_header(fuzz bloomgate_precompiled)
# For one file only, since the absolute path makes ccache miss in every other checkout.
set_property(SOURCE main.cpp PROPERTY COMPILE_DEFINITIONS
             BLOOMGATE_SEED_DIR="${CMAKE_CURRENT_BINARY_DIR}/seeds")

# Each takes a few seconds. For a longer run: fuzz --target=NAME -max_total_time=SECONDS
function(bloomgate_fuzz name runs)
  add_test(NAME Fuzz.${name}
           COMMAND fuzz --target=${name} -seed=1 -runs=${runs} -timeout=20 -verbosity=0)
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz COST 1 TIMEOUT ${BLOOMGATE_TEST_TIMEOUT})
endfunction()

bloomgate_fuzz(requests 60000)
bloomgate_fuzz(keys 80000)
bloomgate_fuzz(commands 60000)
bloomgate_fuzz(key_rules 100000)
bloomgate_fuzz(log 7000)
bloomgate_fuzz(snapshot 15000)
bloomgate_fuzz(manifest 100000)
bloomgate_fuzz(tokens 100000)
bloomgate_fuzz(settings 100000)
