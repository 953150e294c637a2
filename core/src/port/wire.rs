//! Messages on a stream. Each is its length and then its postcard encoding.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::os::{Stream, prefer_huge_pages};

const PREFIX: usize = size_of::<u64>();
const MAX_LEN: u64 = 1 << 40;
/// How much to read at a time. A buffer keeps no more than this once it is empty.
const CHUNK: usize = 64 << 10;
/// A length is believed up to this many times what has arrived.
const GROWTH: usize = 16;

/// Makes room for `more` at once, which for much is far quicker than growing by steps.
fn make_room(buffer: &mut Vec<u8>, more: usize) -> io::Result<()> {
    if more > buffer.capacity() - buffer.len() {
        buffer.try_reserve(more).map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))?;
        prefer_huge_pages(buffer.spare_capacity_mut());
    }
    Ok(())
}

struct Frame(Vec<u8>);

impl io::Write for Frame {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() > CHUNK {
            // With room for what follows, or that would double it.
            let _ = make_room(&mut self.0, bytes.len() + CHUNK);
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::with_capacity(128);
    frame.extend([0; PREFIX]);
    let Frame(mut frame) = postcard::to_io(message, Frame(frame)).expect("every length is known");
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
        let claimed = self.0.first_chunk().map_or(0, |prefix| u64::from_le_bytes(*prefix) as usize);
        let missing =
            claimed.saturating_add(PREFIX).saturating_sub(self.0.len()).min(GROWTH * self.0.len());
        if self.0.capacity() - self.0.len() < CHUNK / 2 {
            make_room(&mut self.0, missing + CHUNK / 2)?;
        }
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
