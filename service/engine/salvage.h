#pragma once

#include <string>
#include <vector>

#include "service/storage/folder.h"

// Checking and repairing a data folder that no server is using. Both load every filter.
namespace bloomgate::engine {

struct Report {
  bool found_damage = false;
  /// For people: each piece of damage, then each filter.
  std::vector<std::string> lines;
};

/// Says what a server would find. Changes nothing.
Report verify(storage::Folder& folder);

/// Rewrites a damaged folder from whatever can be read, and says what was lost. Damaged files are
/// kept, with ".damaged" added to their names. It can be run again after an interruption.
Report salvage(storage::Folder& folder);

}  // namespace bloomgate::engine
