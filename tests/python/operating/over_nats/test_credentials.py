"""Passwords, tokens and TLS."""

import base64
import json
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


def test_a_credentials_file_lets_in(start_broker, serve, name, tmp_path):
    import nkeys

    def claim(issuer, subject, **claims):
        def encoded(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        body = {"iss": public[issuer], "sub": public[subject], "nats": {"version": 2, **claims}}
        parts = {"typ": "JWT", "alg": "ed25519-nkey"}, body
        text = b".".join(encoded(json.dumps(it).encode()) for it in parts)
        return (text + b"." + encoded(nkeys.from_seed(issuer).sign(text))).decode()

    kinds = nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER
    operator, account, user = seeds = [bytes(nkeys.encode_seed(bytes(32), it)) for it in kinds]
    public = {it: nkeys.from_seed(it).public_key.decode() for it in seeds}
    limits = dict.fromkeys(["subs", "data", "payload", "conn"], -1)
    broker = start_broker(
        f"operator: {claim(operator, operator, type='operator')}\n"
        "resolver: MEMORY\nresolver_preload: "
        f"{{ {public[account]}: {claim(operator, account, type='account', limits=limits)} }}"
    )
    block = "-----BEGIN {0}-----\n{1}\n------END {0}------\n".format
    (tmp_path / "creds").write_text(
        block("NATS USER JWT", claim(account, user, type="user", **limits))
        + block("USER NKEY SEED", user.decode())
    )
    url = f"{broker.url}?creds={tmp_path / 'creds'}"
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
