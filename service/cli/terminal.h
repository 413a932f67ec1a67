#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Text for people.
namespace bloomgate::cli {

/// `text` itself, or quoted if a terminal might take some of it for a command.
std::string printable(std::string_view text);

/// Such as "1,200,000".
std::string format_count(std::uint64_t count);
/// Such as "1 key" or "2 keys".
std::string format_count(std::uint64_t count, std::string_view noun);

/// `alignments` has '<' or '>' for each column. The last cell of a short row takes any width.
std::string format_table(const std::vector<std::vector<std::string>>& rows,
                         std::string_view alignments);

/// Writes to standard output. Throws std::system_error.
void print(std::string_view text);
/// Writes a line to standard error, after the program's name.
void complain(std::string_view message);

}  // namespace bloomgate::cli
