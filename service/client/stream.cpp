#include "service/client/stream.h"

#include <poll.h>
#include <sys/un.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/ssl.hpp>

#include "config/values.h"

namespace bloomgate::client {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Protocol = asio::generic::stream_protocol;

[[noreturn]] void fail(const std::string& what, const error_code& error) {
  throw TransportError("cannot " + what + ": " + error.message());
}

asio::ssl::context tls_context(const std::string& ca_file) {
  asio::ssl::context context(asio::ssl::context::tls_client);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.set_verify_mode(asio::ssl::verify_peer);
  if (ca_file.empty()) {
    context.set_default_verify_paths();
  } else if (SSL_CTX_load_verify_file(context.native_handle(), ca_file.c_str()) != 1) {
    throw config::SettingError("cannot read PEM certificates from " + config::quote(ca_file));
  }
  return context;
}

std::chrono::steady_clock::time_point end_of_wait(const Options& options) {
  return std::min(options.deadline, std::chrono::steady_clock::now() + options.timeout);
}

// Nothing interrupts getaddrinfo(), so it runs on a thread that can be left behind.
tcp::resolver::results_type look_up(const Url& url, const Options& options) {
  struct Lookup {
    asio::io_context io;
    tcp::resolver resolver{io};
    std::mutex mutex;
    std::condition_variable_any finished;
    std::optional<tcp::resolver::results_type> entries;
    error_code error;
  };
  const auto lookup = std::make_shared<Lookup>();
  std::thread thread([lookup, host = url.host, port = url.port] {
    auto entries = lookup->resolver.resolve(host, port, lookup->error);
    const std::scoped_lock lock(lookup->mutex);
    lookup->entries = std::move(entries);
    lookup->finished.notify_one();
  });
  std::unique_lock lock(lookup->mutex);
  if (!lookup->finished.wait_until(lock, options.stop, end_of_wait(options),
                                   [&] { return lookup->entries.has_value(); })) {
    thread.detach();
    fail("find the host", asio::error::timed_out);
  }
  thread.join();
  if (lookup->error) fail("find the host", lookup->error);
  return *lookup->entries;
}

}  // namespace

void check_ca_file(const std::string& path) { tls_context(path); }

// Asio's blocking calls cannot time out, so each step is an asynchronous one that is waited for.
class Stream::Socket {
 public:
  explicit Socket(const Options& options)
      : options_(options), on_stop_(options.stop, [this] { io_.stop(); }) {}

  void set_timeout(std::chrono::milliseconds timeout) { options_.timeout = timeout; }
  int descriptor() { return plain_.native_handle(); }

  void connect_unix(const std::string& path) {
    if (path.size() >= sizeof sockaddr_un::sun_path) fail("connect", asio::error::name_too_long);
    plain_.async_connect(asio::local::stream_protocol::endpoint(path), Done{this});
    if (const error_code error = wait("connect")) fail("connect", error);
  }

  void connect_tcp(const Url& url) {
    error_code error;
    for (const auto& entry : look_up(url, options_)) {
      plain_.close();
      plain_.async_connect(entry.endpoint(), Done{this});
      error = wait("connect");
      if (!error) return plain_.set_option(tcp::no_delay(true));
    }
    fail("connect", error);
  }

  void start_tls(std::string host) {
    asio::ssl::context context = tls_context(options_.ca_file);
    SSL* ssl = tls_.emplace(plain_, context).native_handle();
    if (options_.is_pinned) {
      X509_VERIFY_PARAM_set_flags(SSL_get0_param(ssl), X509_V_FLAG_PARTIAL_CHAIN);
    } else if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) != 1) {
      if (SSL_set1_host(ssl, host.c_str()) != 1) fail("set up TLS", asio::error::invalid_argument);
      SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data());
    }
    tls_->async_handshake(asio::ssl::stream_base::client, Done{this});
    const error_code error = wait("set up TLS");
    if (const auto verdict = SSL_get_verify_result(ssl); verdict != X509_V_OK) {
      throw TransportError(std::string("cannot trust the certificate: ") +
                           X509_verify_cert_error_string(verdict));
    }
    if (error) fail("set up TLS", error);
  }

  bool write(std::string_view bytes) {
    for (; !bytes.empty(); bytes.remove_prefix(transferred_)) {
      const asio::const_buffer buffer(bytes.data(), bytes.size());
      tls_ ? tls_->async_write_some(buffer, Done{this})
           : plain_.async_write_some(buffer, Done{this});
      if (wait("send")) return false;
    }
    return true;
  }

  std::size_t read(std::span<char> space) {
    const asio::mutable_buffer buffer(space.data(), space.size());
    tls_ ? tls_->async_read_some(buffer, Done{this}) : plain_.async_read_some(buffer, Done{this});
    const error_code error = wait("get a reply");
    if (error && error != asio::error::eof && error != asio::ssl::error::stream_truncated) {
      fail("get a reply", error);
    }
    return transferred_;
  }

 private:
  struct Done {
    void operator()(const error_code& error, std::size_t bytes = 0) const {
      socket->result_ = error;
      socket->transferred_ = bytes;
    }
    Socket* socket;
  };

  // The result of the step that was started. Throws if it has none in time.
  error_code wait(const char* what) {
    result_.reset();
    io_.restart();
    if (!options_.stop.stop_requested()) io_.run_until(end_of_wait(options_));
    if (!result_) fail(what, asio::error::timed_out);
    return *result_;
  }

  Options options_;
  asio::io_context io_;
  std::stop_callback<std::function<void()>> on_stop_;
  Protocol::socket plain_{io_};
  std::optional<asio::ssl::stream<Protocol::socket&>> tls_;
  std::optional<error_code> result_;
  std::size_t transferred_ = 0;
};

Stream::Stream(const Url& url, const Options& options)
    : socket_(std::make_unique<Socket>(options)) {
  url.unix_path.empty() ? socket_->connect_tcp(url) : socket_->connect_unix(url.unix_path);
  if (url.is_tls) socket_->start_tls(url.host);
}

Stream::~Stream() = default;

bool Stream::write(std::string_view bytes) { return socket_->write(bytes); }

std::size_t Stream::read(std::span<char> buffer) { return socket_->read(buffer); }

bool Stream::is_quiet() const {
  pollfd entry{.fd = socket_->descriptor(), .events = POLLIN};
  return ::poll(&entry, 1, 0) == 0;
}

void Stream::set_timeout(std::chrono::milliseconds timeout) { socket_->set_timeout(timeout); }

}  // namespace bloomgate::client
