file(READ openapi.json OPENAPI)
file(CONFIGURE OUTPUT openapi.inc CONTENT "R\"json(@OPENAPI@)json\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)

# The files of the status page, as rows of the table in page_handlers.cpp.
set(type.html text/html)
set(type.css text/css)
set(type.js text/javascript)
set(PAGE "")
foreach(name index.html style.css api.js filters.js format.js forms.js main.js plot.js)
  file(READ page/${name} text)
  cmake_path(GET name EXTENSION extension)
  string(REPLACE /page/index.html / path /page/${name})
  string(APPEND PAGE
    "{\"${path}\", \"${type${extension}}; charset=utf-8\", R\"page(${text})page\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
endforeach()
file(CONFIGURE OUTPUT page.inc CONTENT "@PAGE@" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_http ${sources})
target_include_directories(bloomgate_http PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(bloomgate_http
  PUBLIC bloomgate_net
  PRIVATE Boost::url nlohmann_json::nlohmann_json OpenSSL::Crypto simdjson::simdjson spdlog::spdlog
          ${HIGHWAY_LIBRARY})
target_compile_definitions(bloomgate_http PRIVATE BLOOMGATE_VERSION="${PROJECT_VERSION}")
