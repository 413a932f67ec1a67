bloomgate_test(filter_test LIBRARIES bloomgate_filter rapidcheck ${HIGHWAY_LIBRARY})
target_include_directories(filter_test SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
