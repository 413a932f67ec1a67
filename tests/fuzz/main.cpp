// All fuzzers in one program: fuzz --target=NAME [LIBFUZZER FLAGS] [CORPUS FOLDER OR INPUT FILES]
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "config/values.h"
#include "tests/fuzz/targets.h"

namespace bloomgate::fuzz {
namespace {

const Target* chosen = nullptr;

const Target& find_target(std::string_view flag) {
  std::string names;
  for (const Target* target : {&kRequests, &kKeys, &kCommands, &kKeyRules, &kLog, &kSnapshot,
                               &kManifest, &kTokens, &kSettings}) {
    if (flag == "--target=" + std::string(target->name)) return *target;
    names.append(" ").append(target->name);
  }
  std::fprintf(stderr, "start with --target=NAME, one of:%s\n", names.c_str());
  std::exit(2);
}

// Returns the flag that makes libFuzzer read them.
std::string write_seeds(const Target& target) {
  const std::filesystem::path folder = std::filesystem::path(BLOOMGATE_SEED_DIR) / target.name;
  std::filesystem::create_directories(folder);
  std::string flag = "-seed_inputs=";
  int number = 0;
  for (const std::string& seed : target.seeds()) {
    const std::string path = folder / std::to_string(++number);
    std::ofstream(path) << seed;
    flag.append(number > 1 ? "," : "").append(path);
  }
  return flag;
}

}  // namespace

void require(bool holds, std::source_location where) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: a requirement fails\n", where.file_name(), where.line());
  std::abort();
}

void require_printable(std::string_view message) {
  require(config::is_utf8(message) && message.find_first_of("\r\n\x1b") == std::string_view::npos);
}

}  // namespace bloomgate::fuzz

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace bloomgate::fuzz;
  chosen = &find_target(*argc > 1 ? (*argv)[1] : "");
  static std::string seeds_flag = write_seeds(*chosen);
  (*argv)[1] = seeds_flag.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  bloomgate::fuzz::chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
