#include "service/cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "config/values.h"
#include "service/cli/files.h"
#include "service/cli/progress.h"

namespace bloomgate::cli {
namespace {

// Of UTF-8 text: C0 but for the tab, DEL, and C1.
bool has_controls(std::string_view text) {
  unsigned char previous = 0;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte < 0x20 && c != '\t') || byte == 0x7f || (previous == 0xc2 && byte < 0xa0))
      return true;
    previous = byte;
  }
  return false;
}

// fmt knows which characters are wide, and shows it by how much it pads.
std::size_t columns_of(const std::string& text) {
  return 2 * text.size() - fmt::formatted_size("{:{}}", text, text.size());
}

}  // namespace

std::string printable(std::string_view text) {
  return config::is_utf8(text) && !has_controls(text) ? std::string(text) : config::quote(text);
}

std::string format_count(std::uint64_t count) { return fmt::to_string(fmt::group_digits(count)); }

std::string format_count(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_table(const std::vector<std::vector<std::string>>& rows,
                         std::string_view alignments) {
  std::vector<std::size_t> widths(alignments.size());
  for (const auto& row : rows) {
    const std::size_t measured = row.size() == widths.size() ? row.size() : row.size() - 1;
    for (std::size_t i = 0; i < measured; ++i) widths[i] = std::max(widths[i], columns_of(row[i]));
  }
  std::string table;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], columns_of(row[i])), ' ');
      const bool is_last = i + 1 == row.size();
      table += alignments[i] == '>' ? padding + row[i] : row[i] + (is_last ? "" : padding);
      table += is_last ? "\n" : "  ";
    }
  }
  return table;
}

void print(std::string_view text) {
  const Progress::Pause pause(STDOUT_FILENO);
  if (const std::error_code error = write_all(STDOUT_FILENO, text)) {
    throw std::system_error(error, "cannot write the output");
  }
}

void complain(std::string_view message) {
  const Progress::Pause pause(STDERR_FILENO);
  const std::string line = fmt::format("bloomgate: {}\n", message);
  std::string_view rest = line;
  std::ignore = write_all(STDERR_FILENO, rest);
}

}  // namespace bloomgate::cli
