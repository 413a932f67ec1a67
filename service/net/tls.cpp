#include "service/net/tls.h"

#include <boost/asio/ssl/context.hpp>
#include <fmt/format.h>

#include "config/values.h"

namespace bloomgate::net {
namespace {

namespace ssl = boost::asio::ssl;

Tls::Context make_context(const std::string& certificate, const std::string& key) {
  auto context = std::make_shared<ssl::context>(ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  context->set_options(SSL_OP_NO_RENEGOTIATION);
  // Otherwise OpenSSL would ask at the terminal for the password of an encrypted key.
  context->set_password_callback([](std::size_t, auto) { return std::string(); });
  context->use_certificate_chain(boost::asio::buffer(certificate));
  context->use_private_key(boost::asio::buffer(key), ssl::context::pem);
  if (SSL_CTX_check_private_key(context->native_handle()) != 1) {
    throw std::runtime_error("the key is not the certificate's");
  }
  return context;
}

}  // namespace

Tls::Tls(const std::filesystem::path& certificate, const std::filesystem::path& key)
    : files_({certificate, key}, [=, this](const std::vector<std::string>& contents) {
        try {
          Context context = make_context(contents[0], contents[1]);
          const std::scoped_lock lock(mutex_);
          context_ = std::move(context);
        } catch (const std::runtime_error& error) {
          throw config::SettingError(fmt::format(
              "{} and {} must be a PEM certificate chain and its unencrypted PEM key: {}",
              certificate.string(), key.string(), error.what()));
        }
      }) {}

Tls::Context Tls::context() const {
  const std::scoped_lock lock(mutex_);
  return context_;
}

}  // namespace bloomgate::net
