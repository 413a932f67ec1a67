// check_keys EXPORTED_FILE < KEYS: prints 1 for each key that may be in the filter, else 0.
#include <fstream>
#include <iostream>
#include <string>

#include "filter/local_filter.h"

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: check_keys EXPORTED_FILE < KEYS");
  std::ifstream file(argv[1], std::ios::binary);
  const bloomgate::LocalFilter filter(file);
  for (std::string key; std::getline(std::cin, key);) std::cout << filter.may_contain(key) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
