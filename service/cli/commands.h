#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "service/cli/arguments.h"

// The commands beside `serve` and `verify` (docs/cli.md), as a table that main.cpp hands to CLI11.
namespace bloomgate::cli {

/// The exit status of a command that threw.
inline constexpr int kTrouble = 2;

struct Parameter {
  /// "--flag", or capitals for a positional one. "KEY" takes any number of values.
  std::string_view name;
  /// For the help and completion: FILE, choices such as "a|b", or any other word. Empty for a
  /// switch.
  std::string_view value_name;
  std::string_view help;
  bool is_required = false;
};

using Parameters = std::vector<Parameter>;

struct Command {
  std::string_view name;
  std::string_view summary;
  std::vector<Parameters> parameters;
  /// Ends the help.
  std::string_view notes;
  /// Returns the exit status.
  std::function<int(const Arguments&)> run;
};

std::vector<Command> commands();
/// The flags of `create` that are settings of the filter.
Parameters setting_parameters();

// filter_commands.cpp
int run_create(const Arguments& arguments);
int run_list(const Arguments& arguments);
int run_info(const Arguments& arguments);
int run_delete(const Arguments& arguments);
int run_clear(const Arguments& arguments);
int run_merge(const Arguments& arguments);
int run_export(const Arguments& arguments);
int run_import(const Arguments& arguments);
int run_snapshot(const Arguments& arguments);
int run_health(const Arguments& arguments);

// key_commands.cpp
int run_add(const Arguments& arguments);
int run_remove(const Arguments& arguments);
int run_check(const Arguments& arguments);

// dedupe.cpp
int run_dedupe(const Arguments& arguments);

// size.cpp
int run_size(const Arguments& arguments);

}  // namespace bloomgate::cli
