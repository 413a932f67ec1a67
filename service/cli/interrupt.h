#pragma once

// For commands that must tidy up before a signal ends them.
namespace bloomgate::cli {

/// From now on the first SIGINT, SIGTERM or SIGHUP is only noted. A second one ends the process.
void defer_interrupts();
bool is_interrupted();
/// Ends the process by the signal that was noted, if there was one.
void deliver_interrupt();

}  // namespace bloomgate::cli
