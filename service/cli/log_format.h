#pragma once

namespace bloomgate::cli {

/// Has the default logger write lines of text, or a JSON object on each line.
void set_log_format(bool is_json);

}  // namespace bloomgate::cli
