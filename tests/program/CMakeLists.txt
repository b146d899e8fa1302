tenon_add_test(program
  fake_manager_test.cpp function_test.cpp manager_test.cpp patterns.cpp patterns_test.cpp
  random_test.cpp threads_test.cpp twin.cpp)
