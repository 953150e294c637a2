"""Passwords, tokens and TLS."""

import subprocess

import pytest
from nats_kit import table

import tymeac


def double(url, name):
    with tymeac.Scheduler() as scheduler:
        return scheduler.add_remote_queue("work", url, f"{name}.work", codec="json")(2)


@pytest.mark.parametrize(
    ("rule", "right", "wrong"),
    [
        ('user: me, password: "s3cret@/"', "me:s3cret%40%2F@{}", "me:s3cret@{}"),
        ('user: me, password: "s3cret@/"', "me@{}?password=file", "me@{}?password=s3cret"),
        ('token: "s3cret@/"', "{}?token=file", "s3cret@{}"),
    ],
)
def test_a_secret_lets_in_and_is_never_repeated(
    start_broker, serve, name, tmp_path, monkeypatch, rule, right, wrong
):
    address = f"127.0.0.1:{start_broker(f'authorization {{ {rule} }}').port}"
    (tmp_path / "file").write_text("s3cret@/\n"), monkeypatch.chdir(tmp_path)
    serve(table(handler="double", isolation="process"), "--nats", right.format(address))
    assert double(right.format(address), name) == 4
    with pytest.raises(tymeac.StartupError, match=r"authorization|must name a file") as caught:
        double(wrong.format(address), name)
    assert "s3cret" not in str(caught.value)


def test_an_nkey_lets_in(start_broker, serve, name, tmp_path):
    import nkeys

    seed = nkeys.encode_seed(bytes(range(32)), nkeys.PREFIX_BYTE_USER)
    (tmp_path / "seed").write_bytes(seed)
    broker = start_broker(
        f"authorization {{ users: [{{nkey: {nkeys.from_seed(seed).public_key.decode()}}}] }}"
    )
    url = f"{broker.url}?nkey={tmp_path / 'seed'}"
    serve(table(handler="double", isolation="process"), "--nats", url)
    assert double(url, name) == 4


def test_tls_checks_both_sides(start_broker, serve, name, tmp_path, monkeypatch):
    def certify(who, *options):
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"
        files = "-keyout", f"{who}.key", "-out", f"{who}.pem", "-subj", f"/CN={who}"
        subprocess.run(
            ["openssl", "req", "-x509", *key, *files, *options], check=True, capture_output=True
        )

    monkeypatch.chdir(tmp_path)
    leaf = "-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"
    certify("ca"), certify("other"), certify("leaf", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
    files = 'cert_file: "../leaf.pem", key_file: "../leaf.key", ca_file: "../ca.pem"'
    address = f"tls://127.0.0.1:{start_broker(f'tls {{ {files}, verify: true }}').port}"
    url = f"{address}?ca=ca.pem&cert=leaf.pem&key=leaf.key"
    serve(table(handler="double", isolation="process"), "--nats", url)
    assert double(url, name) == 4
    for wrong in (
        url.replace("ca.pem", "other.pem"),
        f"{address}?ca=ca.pem",
        f"{address}?cq=ca.pem",
    ):
        with pytest.raises(tymeac.StartupError, match="NATS"):
            double(wrong, name)
