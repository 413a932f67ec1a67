bloomgate_test(http_test LIBRARIES bloomgate_http nlohmann_json::nlohmann_json rapidcheck ${HIGHWAY_LIBRARY})
