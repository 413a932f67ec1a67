# cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=WHERE_THE_LIBRARY_IS_INSTALLED
cmake_minimum_required(VERSION 3.25)
project(bloomgate_examples LANGUAGES CXX)

# Inside bloomgate's own build the target is already there.
if(NOT TARGET bloomgate::filter)
  find_package(bloomgate 0.1 REQUIRED)
endif()
find_package(SQLite3 REQUIRED)

add_executable(check_keys check_keys.cpp)
target_link_libraries(check_keys PRIVATE bloomgate::filter)

add_executable(gatekeeper gatekeeper.cpp)
target_link_libraries(gatekeeper PRIVATE bloomgate::filter SQLite::SQLite3)
