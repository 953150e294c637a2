//! The places in a wait list that have been given up out of turn, by a withdrawal or a back-out.

use std::collections::BTreeMap;

/// Past this many words the oldest are forgotten, which can only make an old part look nearer to
/// the front than it is.
const MAX_WORDS: usize = 1 << 16;

/// A bit for each arrival.
#[derive(Default)]
pub struct Gaps {
    words: BTreeMap<u64, u64>,
    count: u64,
}

impl Gaps {
    /// `departures` are all that the list has had, this one included.
    pub fn add(&mut self, arrival: u64, departures: u64) {
        *self.words.entry(arrival / 64).or_default() |= 1 << (arrival % 64);
        self.count += 1;
        while let Some((&number, &word)) = self.words.first_key_value() {
            let later = self.count - u64::from(word.count_ones());
            let is_passed = departures.saturating_sub(later) >= (number + 1) * 64;
            if !is_passed && self.words.len() <= MAX_WORDS {
                break;
            }
            self.words.pop_first();
            self.count = later;
        }
    }

    /// How many of them are at `arrival` or behind it.
    pub fn from(&self, arrival: u64) -> u64 {
        let behind = |(number, word): (&u64, &u64)| match *number == arrival / 64 {
            true => word >> (arrival % 64),
            false => *word,
        };
        self.words.range(arrival / 64..).map(|it| u64::from(behind(it).count_ones())).sum()
    }
}
