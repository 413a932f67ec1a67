#include "bench/no_work_target.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <span>

#include <fmt/core.h>

namespace bloomgate::bench {
namespace {

std::string fixed_reply(Transport transport, Operation operation) {
  if (transport == Transport::kRedis) return ":1\r\n";
  const std::string_view body =
      operation == Operation::kAdd ? R"({"added":true})" : R"({"present":true})";
  // With the same headers as the real server's reply, so that the client parses as many bytes.
  return fmt::format(
      "HTTP/1.1 200 OK\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\n"
      "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      body.size(), body);
}

void watch(int epoll, int fd) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  checked(::epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

// A request is small and sent with one call, so one read gets it whole.
void answer(int fd, std::string_view reply) {
  std::array<char, 4096> request;
  if (::recv(fd, request.data(), request.size(), 0) <= 0 ||
      ::send(fd, reply.data(), reply.size(), MSG_NOSIGNAL) < 0) {
    ::close(fd);
  }
}

[[noreturn]] void serve(int listener, std::string_view reply) {
  const int epoll = checked(::epoll_create1(0), "epoll_create1");
  watch(epoll, listener);
  for (std::array<epoll_event, 128> events{};;) {
    const int count = ::epoll_wait(epoll, events.data(), events.size(), -1);
    if (count < 0) continue;
    for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(count))) {
      if (event.data.fd == listener) {
        watch(epoll, checked(::accept(listener, nullptr, nullptr), "accept"));
      } else {
        answer(event.data.fd, reply);
      }
    }
  }
}

}  // namespace

NoWorkTarget::NoWorkTarget(const Workload& workload, Operation operation, unsigned core)
    : listener_(workload.transport == Transport::kUnix ? listen_on_path(folder_.path() / "socket")
                                                       : listen_on_loopback()),
      child_(core, [&] { serve(listener_.fd.get(), fixed_reply(workload.transport, operation)); }) {
}

std::unique_ptr<Codec> NoWorkTarget::codec(const Workload& workload, Operation operation) const {
  // As long as the names on the real servers.
  return make_codec(workload, operation, std::array{std::string("bench-00000000")});
}

}  // namespace bloomgate::bench
