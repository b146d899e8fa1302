tenon_add_test(limits limits_test.cpp)
