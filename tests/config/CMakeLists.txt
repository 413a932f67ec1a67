bloomgate_test(config_test SOURCES sources_test.cpp values_test.cpp LIBRARIES bloomgate_config)
