"""TLS on the TCP listeners, and new certificates without a restart."""

import signal
import ssl

import pytest

from client import Api, encode_request
from support import Certificate, make_keys, replace_file, run_program, wait_until


@pytest.fixture
def serve_tls(serve, certificate):
    return lambda *flags: serve(*certificate.flags, *flags, tls=certificate.trust())


def presents(server, certificate):
    try:
        Api(server.address, certificate.trust()).get("/healthz")
    except ssl.SSLCertVerificationError:
        return False
    return True


@pytest.mark.concurrent
def test_large_and_pipelined_requests_work_over_tls(serve_tls, connect):
    server = serve_tls()
    assert "listening on https://" in server.log
    keys = make_keys(50000, "k" * 30)
    server.add("f", keys)
    assert all(server.check("f", keys))
    connection = connect(server)
    connection.send(b"".join(
        encode_request("POST", "/v1/filters/f/check", {"key": key}) for key in keys[:300]))
    assert all(connection.read_reply().expect()["present"] for _ in range(300))


def test_curl_verifies_the_certificate(serve_tls, certificate, home):
    url = "https://%s:%d/healthz" % serve_tls().address
    result = run_program(home, "curl", "-fsS", "--cacert", certificate.cert, url)
    assert (result.returncode, result.stdout.strip()) == (0, '{"status":"ok"}'), result


def test_every_tcp_listener_speaks_only_tls_and_unix_sockets_stay_plain(serve_tls, home):
    server = serve_tls("--ops-listen", "127.0.0.1:0", "--listen", f"127.0.0.1:0,unix:{home}/sock")
    for listener in [server, server.ops()]:
        with Api(listener.address).connect() as plain:
            plain.send(encode_request("GET", "/healthz"))
            assert b" 200 " not in plain.read_to_end()
        listener.get("/healthz")
    Api(f"{home}/sock").get("/healthz")


def test_tls_1_2_is_the_oldest_version(serve_tls, home):
    address = "%s:%d" % serve_tls().address

    def handshake(version):
        return run_program(home, "openssl", "s_client", "-connect", address, version,
                           "-cipher", "DEFAULT:@SECLEVEL=0")

    assert handshake("-tls1_3").returncode == handshake("-tls1_2").returncode == 0
    assert "alert protocol version" in handshake("-tls1_1").stderr


def test_a_stalled_handshake_is_closed_at_the_read_timeout(serve_tls, connect):
    server = serve_tls("--read-timeout", "500ms")
    silent, partial = connect(Api(server.address)), connect(Api(server.address))
    partial.send(b"\x16\x03\x01")
    assert silent.read_to_end() == partial.read_to_end() == b""


def test_a_connection_past_the_limit_is_just_closed(serve_tls, connect):
    server = serve_tls("--max-connections", 8)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        for _ in range(9):
            connect(server).request("GET", "/healthz").expect()


@pytest.mark.concurrent
def test_a_new_certificate_is_picked_up_and_open_connections_go_on(
        serve_tls, certificate, connect, home):
    server = serve_tls()
    connection = connect(server)
    second = Certificate(home, "second")
    assert not presents(server, second)
    replace_file(certificate.key, second.key.read_text())
    replace_file(certificate.cert, second.cert.read_text())
    wait_until(lambda: presents(server, second), "the new certificate")
    connection.request("GET", "/healthz").expect()


def test_a_certificate_that_does_not_match_the_key_is_logged_and_ignored(
        serve_tls, certificate, home):
    server = serve_tls()
    logged = len(server.log)
    replace_file(certificate.cert, Certificate(home, "second").cert.read_text())
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "first." in server.log[logged:], "the complaint")
    server.get("/healthz")


def test_half_of_a_pair_or_a_foreign_key_stops_the_start(make_server, certificate, home):
    foreign_key = Certificate(home, "second").key
    for flags, cause in [(["--tls-cert", certificate.cert], "tls-key"),
                         (["--tls-key", certificate.key], "tls-cert"),
                         (["--tls-cert", certificate.cert, "--tls-key", foreign_key], "key")]:
        result = make_server(*flags).run_to_exit()
        assert result.returncode == 2 and cause in result.stderr, result
