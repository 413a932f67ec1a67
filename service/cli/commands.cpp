#include "service/cli/commands.h"

namespace bloomgate::cli {
namespace {

constexpr Parameter kName{"NAME", "TEXT", "The filter", true};
constexpr Parameter kKeys{"KEY", "TEXT", "Keys; without any, they are read from the input"};
constexpr Parameter kJson{"--json", "", "Print JSON, for scripts"};

constexpr Parameter kCapacity{"--capacity", "COUNT",
                              "Keys that fit before it is full, such as 1e9"};
constexpr Parameter kFpr{"--fpr", "RATE", "False-positive rate, such as 1% or 1e-6"};
constexpr Parameter kKind{"--kind", "bloom|counting|cuckoo", "The last two can remove keys"};
constexpr Parameter kWhenFull{"--when-full", "grow|reject|degrade", "What a full filter does"};
constexpr Parameter kWindow{"--window", "TIME", "Forget each key after this long, such as 24h"};

constexpr Parameter kNormalize{"--normalize", "none|url|text", "Which spellings are one key"};
constexpr Parameter kSortQuery{"--sort-query", "", "For URLs: ignore the order of parameters"};
constexpr Parameter kDropParams{"--drop-params", "NAMES",
                                "For URLs: parameters to ignore, such as 'utm_*,fbclid'"};

constexpr Parameter kUrl{"--url", "URL",
                         "The server: http://..., https://... or unix:PATH\n"
                         "(default: $BLOOMGATE_URL, or http://127.0.0.1:7420)"};
constexpr Parameter kCaFile{"--ca-file", "FILE",
                            "Certificates to trust for https\n"
                            "(default: $BLOOMGATE_CA_FILE, or the system's)"};
constexpr Parameter kTimeout{"--timeout", "TIME", "Longest wait for the server (default: 30s)"};

Parameters server() {
  return {kUrl,
          {"--token-file", "FILE",
           "A file that holds the token\n"
           "(default: $BLOOMGATE_TOKEN, or $BLOOMGATE_TOKEN_FILE)"},
          kCaFile,
          kTimeout};
}

Parameters key_input() {
  return {{"--file", "FILE", "Read a key from each line (default: standard input)"},
          {"--encoding", "NAME", "Of the input, such as windows-1252 (default: UTF-8)"},
          {"--exact", "", "Keep the spaces around each key"},
          {"--retry-for", "TIME", "How long to wait out a lost server (default: 60s)"}};
}

std::vector<Command> key_commands() {
  return {{"add",
           "Add keys to a filter",
           {{kName,
             kKeys,
             {"--no-create", "", "Fail if the filter does not exist"},
             {"--if-absent", "", "Count no further copies, and renew no key in a window"},
             kJson},
            key_input(),
            server()},
           R"(An unknown name gets a filter with the server's default settings.

Examples:
  bloomgate add users alice bob
  bloomgate add users --file names.txt)",
           run_add},
          {"check",
           "Print the keys that a filter holds",
           {{{"NAME", "TEXT", "The filter; left out with --from"},
             kKeys,
             {"--absent", "", "Print the keys that it does not hold"},
             {"--count", "", "Print only their number"},
             {"--quiet", "", "Print nothing, and stop at the first one"},
             {"--from", "FILE", "Ask this exported filter, not a server"}},
            key_input(),
            server()},
           R"(Exits as grep does: 0 if a key was selected, 1 if none was, 2 after an error.

Examples:
  bloomgate check users alice --quiet && echo taken
  bloomgate check seen --absent < links.txt
  bloomgate check --from blocked.bgf 203.0.113.9)",
           run_check},
          {"remove",
           "Remove keys from a counting or cuckoo filter",
           {{kName, kKeys, kJson}, key_input(), server()},
           R"(Remove only keys that were added: a false positive takes another key with it.

Example:
  bloomgate remove sessions --file expired.txt)",
           run_remove},
          {"dedupe",
           "Copy the lines that a filter has not seen, and add them to it",
           {{kName, kCapacity, kFpr, kNormalize, kSortQuery, kDropParams}, key_input(), server()},
           R"(Each false positive is a new line that is dropped. So a filter that dedupe creates
has --fpr 1e-9, which loses at most one new line in a billion and takes 6 bytes a
line. Its --capacity is the lines of the input file (at least 1e6), or 1e7 for a
pipe, and it grows past that. A filter that exists keeps its settings.

Lines are added first and written then. If the output closes early, as with head,
up to 2 MiB of lines are added but never written, and later runs take them as seen:
dedupe says which, and exits with 2. After Ctrl-C it writes all that it has added.

Examples:
  bloomgate dedupe seen < urls.txt > new.txt
  tail -f links.log | bloomgate dedupe seen --normalize url)",
           run_dedupe}};
}

std::vector<Command> filter_commands() {
  return {{"create",
           "Create a filter",
           {{kName}, setting_parameters(), {kJson}, server()},
           R"(It is no error if the filter exists with just these settings. Unless the server
is configured otherwise, --fpr is 1%, or 1e-9 for the kinds that can remove keys.

Examples:
  bloomgate create seen --capacity 1e8 --fpr 1e-6 --normalize url
  bloomgate create sessions --kind cuckoo)",
           run_create},
          {"list",
           "List the filters",
           {{kJson}, server()},
           "Example:\n  bloomgate list --json | jq -r '.filters[].name'",
           run_list},
          {"info",
           "Show a filter's settings and state",
           {{kName, kJson}, server()},
           "Example:\n  bloomgate info seen --json | jq .items",
           run_info},
          {"clear",
           "Forget all keys of a filter",
           {{kName, kJson}, server()},
           "Example:\n  bloomgate clear seen",
           run_clear},
          {"delete",
           "Delete a filter",
           {{kName, kJson}, server()},
           "Example:\n  bloomgate delete seen",
           run_delete},
          {"merge",
           "Add the keys of one filter to another",
           {{kName, {"SOURCE", "TEXT", "The filter whose keys it gets", true}, kJson}, server()},
           R"(One of the two must have been created --like the other.

Example:
  bloomgate create today --like seen
  bloomgate merge seen today)",
           run_merge},
          {"export",
           "Save a filter as a file",
           {{kName, {"FILE", "FILE", "The file, or - for standard output", true}, kJson}, server()},
           R"(The file appears whole or not at all. Only you can read it, since it holds the
filter's secret.

Example:
  bloomgate export blocked blocked.bgf)",
           run_export},
          {"import",
           "Make a filter from an exported file",
           {{kName,
             {"FILE", "FILE", "The file, or - for standard input", true},
             {"--replace", "", "Replace a filter of that name"},
             kJson},
            server()},
           R"(Examples:
  bloomgate import blocked blocked.bgf --replace
  bloomgate export seen - | bloomgate import seen - --url https://other:7420)",
           run_import}};
}

std::vector<Command> other_commands() {
  return {{"snapshot",
           "Write every changed filter to the server's disk",
           {{kJson}, server()},
           "Example:\n  bloomgate snapshot --url unix:/run/bloomgate.sock",
           run_snapshot},
          {"health",
           "Ask whether the server is ready",
           {{{"--live", "", "Ask only whether it runs"}, kUrl, kCaFile, kTimeout}},
           R"(Exits with 0 if it is and with 1 if not. It needs no token.
Without --url and BLOOMGATE_URL it finds the server by BLOOMGATE_OPS_LISTEN,
BLOOMGATE_LISTEN and BLOOMGATE_CONFIG.

Example, in a Dockerfile:
  HEALTHCHECK CMD ["bloomgate", "health"])",
           run_health},
          {"size",
           "Work out the memory and disk that a filter needs, without a server",
           {{kCapacity, kFpr, kKind, kWhenFull, kWindow, kJson}},
           "--fpr defaults to 1%, or to 1e-9 for the kinds that can remove keys.\n\n"
           "Example:\n  bloomgate size --capacity 1e9 --fpr 1%",
           run_size}};
}

}  // namespace

Parameters setting_parameters() {
  return {kCapacity,
          kFpr,
          kKind,
          kWhenFull,
          kWindow,
          {"--partitions", "N", "In a cluster, spread it over the nodes in this many parts"},
          {"--renew", "", "In a window, adding a key again restarts its time"},
          kNormalize,
          kSortQuery,
          kDropParams,
          {"--max-memory", "SIZE", "Most memory for this filter, such as 512MiB"},
          {"--ttl", "TIME", "Delete the whole filter after this long"},
          {"--like", "NAME", "Take another filter's settings and secret"}};
}

std::vector<Command> commands() {
  std::vector<Command> all;
  for (const auto& group : {key_commands(), filter_commands(), other_commands()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

}  // namespace bloomgate::cli
