bloomgate_test(engine_test LIBRARIES bloomgate_engine bloomgate_net spdlog::spdlog)
