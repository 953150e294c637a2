//! Connecting, with the credentials and certificates that a URL names.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use async_nats::client::{PublishError, PublishErrorKind};
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use percent_encoding::percent_decode_str;
use tokio::runtime::{Builder, Runtime};
use tymeac_core::{Error, Result, Status};

const FILES: [&str; 7] = ["ca", "cert", "key", "creds", "nkey", "password", "token"];
/// Three that go unanswered end a connection.
const PING: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
/// The client drops what a subscription has no room for.
const NO_LIMIT: usize = usize::MAX >> 4;

pub fn runtime() -> Result<Runtime> {
    Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|it| Error::exhausted("a runtime", it))
}

pub fn spawn_thread(life: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name("tymeac-nats".into());
    thread.spawn(life).map_err(|cause| Error::exhausted("a thread", cause))
}

/// `urls` are separated by commas, and their files are relative to `folder`.
pub async fn connect(
    urls: &str,
    folder: &Path,
    name: String,
    hear: impl Fn(Event) + Send + Sync + 'static,
) -> Result<Client> {
    let invalid = |cause| Error::invalid(format_args!("cannot use the NATS URL: {cause}"));
    let servers = urls.split(',').map(|url| url.trim().parse::<ServerAddr>());
    let servers = servers.collect::<io::Result<Vec<_>>>().map_err(invalid)?;
    let options = credentials(&servers, folder)
        .map_err(invalid)?
        .name(name)
        .ping_interval(PING)
        .subscription_capacity(NO_LIMIT)
        .reconnect_delay_callback(|tries| {
            LONGEST_RETRY.min(LONGEST_RETRY / 20 * tries.min(20) as u32)
        })
        .event_callback(move |event| {
            hear(event);
            async {}
        });
    let hosts: Vec<_> = servers.iter().map(|it| format!("{}:{}", it.host(), it.port())).collect();
    let failed =
        |cause| lost(format_args!("cannot connect to NATS at {}", hosts.join(", ")), cause);
    options.connect(servers).await.map_err(failed)
}

fn credentials(servers: &[ServerAddr], folder: &Path) -> io::Result<ConnectOptions> {
    let mut files = [const { None::<PathBuf> }; FILES.len()];
    for url in servers.iter().cloned().map(ServerAddr::into_inner) {
        for (name, file) in url.query_pairs() {
            let unknown = || io::Error::other(format!("{name:?} is none of {FILES:?}"));
            files[FILES.iter().position(|it| *it == name).ok_or_else(unknown)?] =
                Some(folder.join(&*file));
        }
    }
    let [ca, cert, key, creds, nkey, password, token] = files;
    // What was given may be the secret itself, so it is not repeated.
    let read = |name, file: Option<PathBuf>| {
        let unreadable = |cause| io::Error::other(format!("{name}= must name a file: {cause}"));
        let text = file.map(fs::read_to_string).transpose().map_err(unreadable)?;
        io::Result::Ok(text.map(|text| text.trim().to_owned()))
    };
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = servers.iter().find_map(ServerAddr::username).map(decoded);
    let password =
        read("password", password)?.or(servers.iter().find_map(ServerAddr::password).map(decoded));

    let mut options = match (read("token", token)?, user, password) {
        (Some(token), ..) | (None, Some(token), None) => ConnectOptions::with_token(token),
        (None, Some(user), Some(password)) => {
            ConnectOptions::with_user_and_password(user, password)
        }
        (None, None, _) => ConnectOptions::new(),
    };
    if let Some(creds) = read("creds", creds)? {
        // Its parser needs the last line's end.
        options = options.credentials(&(creds + "\n"))?;
    }
    if let Some(seed) = read("nkey", nkey)? {
        options = options.nkey(seed);
    }
    options = options.require_tls(ca.is_some() || cert.is_some());
    if let Some(ca) = ca {
        options = options.add_root_certificates(ca);
    }
    match (cert, key) {
        (Some(cert), Some(key)) => Ok(options.add_client_certificate(cert, key)),
        (None, None) => Ok(options),
        _ => Err(io::Error::other("cert= and key= go together")),
    }
}

pub fn lost(what: impl Display, cause: impl Display) -> Error {
    Error::new(Status::ConnectionLost, format_args!("{what}: {cause}"))
}

/// `what` could not be sent.
pub fn unsent(client: &Client, what: &str, size: usize, cause: &PublishError) -> Error {
    if cause.kind() != PublishErrorKind::MaxPayloadExceeded {
        return lost(format_args!("cannot send the {what}"), cause);
    }
    let limit = client.max_payload();
    let message = format_args!(
        "the {what} of {size} bytes, with its headers, is larger than the NATS server's \
         max_payload ({limit} bytes)"
    );
    Error::new(Status::TooLarge, message)
}

/// Returns once the broker has acted on all that was sent before, or has had its time to.
pub async fn synchronise(client: &Client) {
    // Nobody listens there, and the broker says so.
    let _ = client.request(client.new_inbox(), Default::default()).await;
}
