//! The headers of a message.

use async_nats::{HeaderMap, HeaderName, Message};

macro_rules! headers {
    ($($(#[$doc:meta])* $constant:ident = $name:literal;)*) => {
        $($(#[$doc])* pub const $constant: HeaderName = HeaderName::from_static($name);)*
    };
}

headers! {
    PRIORITY = "Tymeac-Priority";
    TIMEOUT = "Tymeac-Timeout";
    KEY = "Tymeac-Key";
    /// Where to say each second that the request is still in hand.
    PULSE = "Tymeac-Pulse";
    /// Where in the body each part is.
    PARTS = "Tymeac-Parts";
    STATUS = "Tymeac-Status";
    ERROR = "Nats-Service-Error";
    ERROR_CODE = "Nats-Service-Error-Code";
    /// These go only from one server to another.
    REPLY_TO = "Tymeac-Reply-To";
    DELIVERY = "Tymeac-Delivery";
    MOVES = "Tymeac-Moves";
}

/// Clients differ in what they do to the case of a name.
pub fn get<'a>(message: &'a Message, name: &HeaderName) -> Option<&'a str> {
    let is_wanted = |it: &HeaderName| AsRef::<str>::as_ref(it).eq_ignore_ascii_case(name.as_ref());
    let (_, values) = message.headers.as_ref()?.iter().find(|(it, _)| is_wanted(it))?;
    values.first().map(|value| value.as_str())
}

/// Those of a message that say something of its request, but for the time that it has.
pub fn lasting(message: &Message) -> HeaderMap {
    let mut copy = HeaderMap::new();
    for name in [PRIORITY, KEY, PULSE, PARTS] {
        get(message, &name).into_iter().for_each(|value| copy.insert(name.clone(), value));
    }
    copy
}
