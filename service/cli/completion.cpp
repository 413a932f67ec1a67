#include "service/cli/completion.h"

#include <algorithm>

#include <fmt/format.h>

#include "config/values.h"

namespace bloomgate::cli {
namespace {

bool is_flag(const Completable& parameter) { return parameter.name.starts_with("--"); }

bool takes_path(const Completable& parameter) {
  return parameter.value_name == "FILE" || parameter.value_name == "DIR";
}

// Separated by spaces; empty if it takes other values.
std::string choices_of(const Completable& parameter) {
  std::string choices = parameter.value_name;
  if (choices.find('|') == std::string::npos) return "";
  std::ranges::replace(choices, '|', ' ');
  return choices;
}

// Its first line, without the characters that a shell would read in quotes.
std::string hint_of(const Completable& item) {
  std::string hint;
  for (const char c : item.help.substr(0, item.help.find('\n'))) {
    if (c == '\'') {
      hint += "'\\''";
    } else if (c != '[' && c != ']' && c != '\\') {
      hint += c;
    }
  }
  return hint;
}

std::string bash_script(const std::vector<Completable>& commands) {
  std::string names;
  std::string cases;
  for (const Completable& command : commands) {
    names += command.name + ' ';
    std::string words;
    for (const Completable& parameter : command.parameters) {
      words += (is_flag(parameter) ? parameter.name : choices_of(parameter)) + ' ';
      if (!is_flag(parameter) || parameter.value_name.empty()) continue;
      cases += fmt::format("    '{} {}') words='{}' ;;\n", command.name, parameter.name,
                           choices_of(parameter));
    }
    const bool has_choices = std::ranges::any_of(command.parameters, [](const Completable& each) {
      return !is_flag(each) && !choices_of(each).empty();
    });
    cases += fmt::format("    '{} '*) {}words='{}' ;;\n", command.name,
                         has_choices ? "" : "[[ $2 == -* ]] && ", words);
  }
  return fmt::format(R"(_bloomgate() {{
  local words=
  case "${{COMP_WORDS[1]}} $3" in
{}  esac
  ((COMP_CWORD == 1)) && words='{}--help --version'
  COMPREPLY=($(compgen -W "$words" -- "$2"))
}}
complete -o default -F _bloomgate bloomgate
)",
                     cases, names);
}

std::string zsh_spec(const Completable& parameter) {
  const std::string choices = choices_of(parameter);
  const std::string action = takes_path(parameter) ? "_files"
                             : choices.empty()     ? " "
                                                   : "(" + choices + ")";
  if (!is_flag(parameter)) {
    return fmt::format("{}:{}:{}", parameter.name == "KEY" ? "*" : "", parameter.name, action);
  }
  if (parameter.value_name.empty())
    return fmt::format("{}[{}]", parameter.name, hint_of(parameter));
  return fmt::format("{}=[{}]:value:{}", parameter.name, hint_of(parameter), action);
}

std::string zsh_script(const std::vector<Completable>& commands) {
  std::string names;
  std::string cases;
  for (const Completable& command : commands) {
    names += fmt::format("\n    '{}:{}'", command.name, hint_of(command));
    cases += fmt::format("    {}) _arguments", command.name);
    for (const Completable& each : command.parameters)
      cases += " \\\n      '" + zsh_spec(each) + "'";
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef bloomgate
_bloomgate() {{
  local -a subcommands=({})
  if ((CURRENT == 2)); then
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _bloomgate ]]; then _bloomgate "$@"; else compdef _bloomgate bloomgate; fi
)",
                     names, cases);
}

std::string fish_options(const Completable& parameter) {
  std::string options;
  if (is_flag(parameter)) {
    options = fmt::format(" -l {} -d '{}'", parameter.name.substr(2), hint_of(parameter));
    if (!parameter.value_name.empty()) options += takes_path(parameter) ? " -r" : " -x";
  }
  if (takes_path(parameter)) options += " -F";
  if (!choices_of(parameter).empty()) options += " -a '" + choices_of(parameter) + "'";
  return options;
}

std::string fish_script(const std::vector<Completable>& commands) {
  std::string script = "complete -c bloomgate -f\n";
  for (const Completable& command : commands) {
    script += fmt::format("complete -c bloomgate -n __fish_use_subcommand -a {} -d '{}'\n",
                          command.name, hint_of(command));
    for (const Completable& parameter : command.parameters) {
      if (fish_options(parameter).empty()) continue;
      script += fmt::format("complete -c bloomgate -n '__fish_seen_subcommand_from {}'{}\n",
                            command.name, fish_options(parameter));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const std::string& shell, const std::vector<Completable>& commands) {
  if (shell == "bash") return bash_script(commands);
  if (shell == "zsh") return zsh_script(commands);
  if (shell == "fish") return fish_script(commands);
  config::Value{"SHELL", shell}.refuse("bash, zsh or fish");
}

}  // namespace bloomgate::cli
