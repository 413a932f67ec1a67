#include "service/engine/error.h"
#include "service/resp/command.h"
#include "tests/fuzz/targets.h"

namespace bloomgate::fuzz {
namespace {

using resp::CommandReader;
using Words = std::vector<std::string>;

struct Reading {
  std::vector<Words> commands;
  /// Why nothing more may be read; empty if the bytes just ran out.
  std::string end;

  bool operator==(const Reading&) const = default;
};

Words take_command(CommandReader& reader, std::vector<char>& buffer) {
  const resp::Command command = reader.command(buffer);
  Words words;
  for (std::size_t index = 0; index < command.size(); ++index) {
    words.emplace_back(command[index]);
    if (const auto value = command.integer(index)) require(std::to_string(*value) == words.back());
  }
  const std::size_t length = reader.finish();
  require(length > 0 && length <= buffer.size());
  buffer.erase(buffer.begin(), buffer.begin() + static_cast<std::ptrdiff_t>(length));
  return words;
}

Reading read_in_pieces(std::string_view bytes, std::size_t piece_bytes, std::size_t most_bytes) {
  Reading reading;
  CommandReader reader;
  std::vector<char> buffer;
  try {
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, piece_bytes);
      bytes.remove_prefix(piece.size());
      buffer.insert(buffer.end(), piece.begin(), piece.end());
      // The buffer moves and has no slack, so that a stale view or a read past its end shows.
      buffer = std::vector<char>(buffer);
      for (auto progress = reader.read(buffer, most_bytes);
           progress != CommandReader::Progress::kNeedsMore;
           progress = reader.read(buffer, most_bytes)) {
        if (progress == CommandReader::Progress::kIsHttp) return {reading.commands, "HTTP"};
        // A session that has to wait reads its command again.
        require(reader.read(buffer, most_bytes) == progress);
        reading.commands.push_back(take_command(reader, buffer));
      }
    }
  } catch (const engine::Error& error) {
    require_printable(error.what());
    reading.end = error.what();
  }
  return reading;
}

std::string encode(const std::vector<Words>& commands) {
  std::string bytes;
  for (const Words& words : commands) {
    bytes.append("*").append(std::to_string(words.size())).append("\r\n");
    for (const std::string& word : words) {
      bytes.append("$").append(std::to_string(word.size())).append("\r\n");
      bytes.append(word).append("\r\n");
    }
  }
  return bytes;
}

// The first byte picks the size of the pieces and of the largest command.
void run_commands(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<std::uint8_t>(input[0]);
  const std::size_t most_bytes = choice < 128 ? resp::kMaxCommandBytes : 40;
  input.remove_prefix(1);
  const Reading whole = read_in_pieces(input, input.size(), most_bytes);
  require(read_in_pieces(input, 1 + choice % 32U, most_bytes) == whole);
  const std::string encoded = encode(whole.commands);
  require(read_in_pieces(encoded, encoded.size(), resp::kMaxCommandBytes) ==
          Reading{whole.commands, ""});
}

std::vector<std::string> command_seeds() {
  std::vector<std::string> seeds;
  for (const char choice : {'\x00', '\x06', '\x80'}) {
    seeds.push_back(choice + encode({{"BF.MADD", "f", "a\r\nb", ""}, {}, {"SELECT", "-10"}}));
    seeds.push_back(choice + std::string("PING\r\n\n ECHO \"a\\x41\\n\" 'it\\'s' b\"c\"\n"));
    seeds.push_back(choice + std::string("POST / HTTP/1.1\r\nHost: a\r\n\r\nFLUSHALL\r\n"));
  }
  return seeds;
}

}  // namespace

const Target kCommands{"commands", run_commands, command_seeds};

}  // namespace bloomgate::fuzz
