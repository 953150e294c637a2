//! Messages on a stream. Each is its length and then its postcard encoding.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::os::Stream;

const PREFIX: usize = size_of::<u64>();
const MAX_LEN: u64 = 1 << 40;
/// How much to read at a time. A buffer keeps no more than this once it is empty.
const CHUNK: usize = 64 << 10;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::with_capacity(128);
    frame.extend([0; PREFIX]);
    postcard::to_io(message, &mut frame).expect("every length is known");
    let len = (frame.len() - PREFIX) as u64;
    frame[..PREFIX].copy_from_slice(&len.to_le_bytes());
    frame
}

/// What has arrived of the next message. It grows with what arrives, whatever a length claims.
#[derive(Default)]
pub struct Inbox(Vec<u8>);

impl Inbox {
    /// Reads once, without waiting, and hands over each message that is now whole. Returns whether
    /// more may have arrived. Nonsense is `InvalidData`.
    pub fn read<T: DeserializeOwned>(
        &mut self,
        stream: &Stream,
        mut deliver: impl FnMut(T),
    ) -> io::Result<bool> {
        self.0
            .try_reserve(CHUNK / 2)
            .map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))?;
        if stream.receive(&mut self.0)? == 0 {
            return Ok(false);
        }
        let is_full = self.0.len() == self.0.capacity();
        let mut rest = &self.0[..];
        while let Some((prefix, after)) = rest.split_first_chunk()
            && let Some((message, after)) =
                after.split_at_checked(u64::from_le_bytes(*prefix) as usize)
        {
            let message = postcard::from_bytes(message);
            deliver(message.map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))?);
            rest = after;
        }
        // Whatever a job writes to the wrong descriptor reads as a length, and then as its body.
        if rest.first_chunk().is_some_and(|prefix| u64::from_le_bytes(*prefix) > MAX_LEN) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "no message is that long"));
        }
        let used = self.0.len() - rest.len();
        if used > 0 {
            self.0.drain(..used);
            self.0.shrink_to(CHUNK);
        }
        Ok(is_full)
    }
}
