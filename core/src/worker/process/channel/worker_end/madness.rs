//! What the fuzzer has a worker do to its channel.

use super::*;
use crate::script::Script;

const STATES: [State; 5] =
    [State::Answered, State::Claimed, State::Doomed, State::Revoked, State::Offered];

impl WorkerEnd {
    /// On both sides of each limit on where a payload goes.
    pub const SIZES: [usize; 8] = [0, 4, 33, INLINE, INLINE + 1, SPILL, SPILL + 1, 5 * SPILL];

    /// That of the claimed message.
    pub fn serial(&self) -> Serial {
        Serial(self.control.slot(self.number).serial.load(Relaxed))
    }

    /// Returns true if it has forged an offer, which voids the promise that a job starts once.
    pub fn scribble(&mut self, script: &mut Script<'_>) -> bool {
        let number = self.number.wrapping_add_signed(script.pick(&[0, -1, 1, -2, 2, 7, 255, 256]));
        let (header, slot) = (self.control.header(), self.control.slot(number));
        let before = (slot.tag.load(Relaxed), slot.serial.load(Relaxed));
        let forge = |state| slot.tag.store(tag(self.secret, number, state), Relaxed);
        match script.below(12) {
            0 => forge(script.pick(&STATES)),
            1 => slot.tag.store(script.number(), Relaxed),
            2 => slot.len.store(script.number(), Relaxed),
            3 => slot.flags.store(script.number() as u16, Relaxed),
            4 => slot.began.store(script.number(), Relaxed),
            5 => slot.took.store(script.number() as u32, Relaxed),
            6 => {
                header.idle_since.store(script.number(), Relaxed);
                header.asleep.store(script.number() as u32, Relaxed);
            }
            7 => self.make_room(script.number()),
            8 => self.number = number.min(self.number + 2),
            9 => {
                let bytes = script.bytes();
                self.bulk.write(&self.control, number, &bytes.to_vec().into()).unwrap();
                slot.flags.store(script.byte().into(), Relaxed);
                forge(State::Answered);
                self.number += u64::from(number == self.number);
            }
            10 => {
                let len = script.number();
                self.make_room(if script.flag() { len } else { 0 });
                slot.len.store(len, Relaxed);
                slot.flags.store(script.byte().into(), Relaxed);
                forge(State::Answered);
                self.number += u64::from(number == self.number);
            }
            _ => {
                let (start, size) = script.pick(&[
                    (self.control.area(SLOTS_AT, SLOT_SIZE, number), SLOT_SIZE),
                    (self.control.area(SPILLS_AT, SPILL, number), SPILL),
                    (self.control.0.start(), size_of::<Header>()),
                ]);
                let offset = script.number() as usize % size;
                let bytes = script.bytes();
                let len = bytes.len().min(size - offset);
                // SAFETY: the range is inside its area, and no other thread is using that.
                unsafe { start.add(offset).copy_from_nonoverlapping(bytes.as_ptr(), len) };
            }
        }
        let after = (slot.tag.load(Relaxed), slot.serial.load(Relaxed));
        after.1 != before.1 || (after.0 != before.0 && after.0 % 8 == State::Offered as u64)
    }

    /// The file is sparse, so this costs nothing. It is no fault if the system refuses.
    fn make_room(&self, len: u64) {
        let _ = self.bulk.file.grow(BULK_AT.saturating_add(Bulk::room_for(len as usize)));
    }
}
