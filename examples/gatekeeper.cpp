// gatekeeper EXPORTED_FILE DATABASE < KEYS: prints the keys that are on a blocklist.
//
// The filter settles most keys, and the database is asked only about the rest. The result is exact
// as long as the filter holds every key of the table `blocked (key TEXT PRIMARY KEY)`.
#include <sqlite3.h>

#include <cstdint>
#include <fstream>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>

#include "filter/local_filter.h"

namespace {

class Blocklist {
 public:
  explicit Blocklist(const char* path) {
    sqlite3* database = nullptr;
    const int status = sqlite3_open_v2(path, &database, SQLITE_OPEN_READONLY, nullptr);
    database_.reset(database);
    require(status == SQLITE_OK);
    sqlite3_stmt* query = nullptr;
    require(sqlite3_prepare_v2(database, "SELECT 1 FROM blocked WHERE key = ?", -1, &query,
                               nullptr) == SQLITE_OK);
    query_.reset(query);
  }

  bool contains(const std::string& key) {
    require(sqlite3_bind_text64(query_.get(), 1, key.data(), key.size(), SQLITE_STATIC,
                                SQLITE_UTF8) == SQLITE_OK);
    const int status = sqlite3_step(query_.get());
    require(status == SQLITE_ROW || status == SQLITE_DONE);
    sqlite3_reset(query_.get());
    return status == SQLITE_ROW;
  }

 private:
  void require(bool succeeded) const {
    if (!succeeded) throw std::runtime_error(sqlite3_errmsg(database_.get()));
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, sqlite3_close};
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> query_{nullptr, sqlite3_finalize};
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: gatekeeper EXPORTED_FILE DATABASE < KEYS");
  std::ifstream file(argv[1], std::ios::binary);
  const bloomgate::LocalFilter filter(file);
  Blocklist blocklist(argv[2]);

  std::uint64_t keys = 0;
  std::uint64_t saved = 0;
  for (std::string key; std::getline(std::cin, key); ++keys) {
    if (!filter.may_contain(key)) {
      ++saved;
    } else if (blocklist.contains(key)) {
      std::cout << key << '\n';
    }
  }
  std::cerr << "the filter saved " << saved << " of " << keys << " look-ups\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
