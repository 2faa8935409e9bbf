"""Redis as people run it: it works, or the start is refused with the cause."""

import ipaddress
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import redis
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kombu.exceptions import OperationalError

from midflight_shared.bus import broker, preflight
from midflight_shared.bus.address import RedisAddress
from midflight_shared.bus.broker import make_celery
from midflight_shared.bus.preflight import check_redis
from midflight_shared.errors import StartupError
from midflight_shared.settings import Settings
from tests.support.cluster import clean_environment, run_midflight
from tests.support.rig import Rig
from tests.support.servers import Redis, free_port
from tests.support.waiting import DEADLINE, eventually

LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
DOCUMENTED_RULES = ["~*", "&*", "+@all", "-@dangerous"]


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A Redis that is slow to answer would be taken for one that is away."""
    monkeypatch.setattr(preflight, "_TIMEOUT_SECONDS", DEADLINE)
    monkeypatch.setattr(broker, "SEND_TIMEOUT_SECONDS", DEADLINE)


def self_signed(folder, name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    builder = builder.add_extension(x509.SubjectAlternativeName([name]), critical=False)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path = folder / "redis.pem"
    path.write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, form, serialization.NoEncryption())
    )
    return path


def with_user(*rules):
    return ["--user", "default", "off", "--user", "app", "on", ">p@ss;word", *rules]


def as_user(url):
    return url.replace("://", "://app:p%40ss%3Bword@")


def connect_as_celery(url):
    with make_celery(Settings(redis_url=url)).connection_for_read() as connection:
        return connection.ensure_connection(max_retries=0).default_channel.client.ping()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:hush@127.0.0.1:port/0", "a port or an option"),
        ("redis://:hush/hush@127.0.0.1/0", "a port or an option"),
        ("redis://:hush@127.0.0.1/zero", "a database's number"),
        ("redis://:hush@127.0.0.1?helth_check_interval=3", "unknown option helth_check_interval"),
        ("redis://:hush@127.0.0.1?ssl_cert_reqs=required", "rediss://"),
        ("rediss://:hush@127.0.0.1?ssl_cert_reqs=maybe", "required or none"),
        ("rediss://:hush@127.0.0.1?ssl_ca_certs=/no/such.pem", "/no/such.pem"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, cause):
    with pytest.raises(StartupError, match=cause) as refusal:
        RedisAddress.parse(url)
    assert "hush" not in str(refusal.value)


def test_celery_reads_the_url_as_redis_py_does():
    url = "redis://me:a%2Fb;c@[::1]:7000?db=3&socket_timeout=9"
    connection = make_celery(Settings(redis_url=url)).connection_for_write()
    assert (connection.userid, connection.password) == ("me", "a/b;c")
    assert (connection.hostname, connection.port, connection.virtual_host) == ("::1", 7000, "3")


def test_a_redis_that_is_away_is_no_reason_to_refuse():
    assert "refused" in check_redis(f"redis://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("name", "trusted", "cause"),
    [(LOOPBACK, False, "self.signed"), (x509.DNSName("other.test"), True, "mismatch")],
)
def test_no_connection_accepts_a_strangers_certificate(tmp_path, name, trusted, cause):
    certificate = self_signed(tmp_path, name)
    with Redis(tmp_path, tls=certificate) as server:
        url = server.url + (f"?ssl_ca_certs={certificate}" if trusted else "")
        with pytest.raises(StartupError, match=cause):
            check_redis(url)
        with pytest.raises((OperationalError, redis.ConnectionError), match=cause):
            connect_as_celery(url)
        assert connect_as_celery(f"{server.url}?ssl_cert_reqs=CERT_NONE")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (with_user("~*", "resetchannels", "+@all"), "channels.*ACL"),
        (with_user("~*", "&midflight.*", "+@all"), "channels.*ACL"),
        (with_user("~session.*", "&*", "+@all"), "keys.*ACL"),
        (with_user(*DOCUMENTED_RULES, "-brpop"), "brpop.*ACL"),
        (["--requirepass", "another"], "the user and the password"),
        ([*with_user(*DOCUMENTED_RULES), "--cluster-enabled", "yes"], "Redis Cluster"),
    ],
)
def test_a_redis_that_would_refuse_our_commands_is_refused(tmp_path, options, cause):
    cluster_port = ["--cluster-port", free_port()]
    with (
        Redis(tmp_path, *options, *cluster_port) as server,
        pytest.raises(StartupError, match=cause),
    ):
        check_redis(as_user(server.url))


def test_a_replica_and_a_missing_database_are_refused(tmp_path):
    with Redis(tmp_path, "--replicaof", "127.0.0.1", free_port()) as server:
        with pytest.raises(StartupError, match="primary"):
            check_redis(server.url)
        with pytest.raises(StartupError, match="out of range"):
            check_redis(f"{server.url}?db=99")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["api", "worker", "flower", "up"])
def test_every_role_refuses_a_working_redis_cluster_in_one_line(tmp_path, command):
    with Redis(tmp_path, "--cluster-enabled", "yes", "--cluster-port", free_port()) as server:
        with server.client() as client:
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        env = clean_environment(tmp_path / "home", {"REDIS_URL": server.url})
        port = [] if command == "worker" else ["--port", free_port()]
        result = run_midflight(command, *port, env=env)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "Redis Cluster is not supported" in line


@pytest.mark.slow
def test_a_private_ca_an_acl_user_url_options_and_a_strangers_celery_variables_work(tmp_path):
    certificate = self_signed(tmp_path, LOOPBACK)
    (tmp_path / "other").mkdir()
    with (
        Redis(tmp_path, *with_user(*DOCUMENTED_RULES), tls=certificate) as server,
        Redis(tmp_path / "other") as other,
    ):
        url = f"{as_user(server.url)}?ssl_ca_certs={certificate}&health_check_interval=30"
        env = {
            **{f"CELERY_BROKER{kind}_URL": other.url for kind in ("", "_READ", "_WRITE")},
            "CELERY_RESULT_BACKEND": "no-such-backend://",
            "CELERY_CONFIG_MODULE": "no_such_module",
            "CELERY_LOADER": "no_such_loader",
        }
        with Rig(tmp_path, settings={"REDIS_URL": url}, env=env) as rig:
            flower = rig.add_flower()
            rig.wait_for_problems()  # the worker has answered a message on its own queue
            session = rig.session()

            def ask_flower(path):
                address = f"http://127.0.0.1:{flower.port}/api/{path}"
                reply = httpx.get(address, auth=("admin", rig.token), trust_env=False, timeout=30)
                return reply.raise_for_status().json()

            eventually(lambda: session.run("echo safe") and ask_flower("tasks"))
            assert set(session.agent.texts()) == {"echo safe"}
            assert ask_flower("queues/length")["active_queues"]
        with other.client() as client:
            assert client.info("stats")["total_net_input_bytes"] < 500  # our own greeting
