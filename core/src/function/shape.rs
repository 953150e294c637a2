//! The queues of a function, and which of them come after which.

use std::collections::{HashMap, HashSet};

use crate::error::{Error, Result, suggestion};

/// The most queues that a function may have.
const MAX_PARTS: usize = 256;

/// As it was declared. A queue goes by its place in `queues`.
#[derive(Clone)]
pub struct Shape {
    pub queues: Vec<String>,
    /// For each queue, those that it comes after.
    pub earlier: Vec<Vec<usize>>,
    /// The queues as they were declared, except that each follows those that it comes after.
    pub order: Vec<usize>,
}

impl Shape {
    pub fn new(queues: &[&str]) -> Result<Self> {
        let count = queues.len();
        if !(1..=MAX_PARTS).contains(&count) {
            return Err(Error::invalid(format_args!(
                "it must have 1 to {MAX_PARTS} queues, not {count}"
            )));
        }
        check_distinct(queues, "its queues")?;
        let queues = queues.iter().map(ToString::to_string).collect();
        Ok(Self { queues, earlier: vec![Vec::new(); count], order: (0..count).collect() })
    }

    /// The same, with each queue of `after` coming after those beside it and no others.
    pub fn with_after(&self, after: &[(&str, Vec<&str>)]) -> Result<Self> {
        let places: HashMap<&str, usize> =
            self.queues.iter().map(String::as_str).zip(0..).collect();
        let place_of = |queue: &&str| {
            places.get(queue).copied().ok_or_else(|| {
                let nearest = suggestion(queue, self.queues.iter().map(String::as_str));
                Error::invalid(format_args!(
                    "after names {queue:?}, which is not among its queues{nearest}"
                ))
            })
        };
        let mut changed = Self { order: Vec::new(), ..self.clone() };
        for (queue, earlier) in after {
            changed.earlier[place_of(queue)?] =
                earlier.iter().map(place_of).collect::<Result<_>>()?;
            check_distinct(earlier, &format!("those that {queue:?} comes after"))?;
        }
        let mut is_placed = vec![false; self.queues.len()];
        for queue in 0..self.queues.len() {
            changed.place(queue, &mut is_placed, &mut Vec::new())?;
        }
        Ok(changed)
    }

    pub fn has(&self, queue: &str) -> bool {
        self.queues.iter().any(|name| name == queue)
    }

    /// Adds a queue to the order, behind those that it comes after. `path` is what led to it.
    fn place(&mut self, queue: usize, is_placed: &mut [bool], path: &mut Vec<usize>) -> Result<()> {
        if is_placed[queue] {
            return Ok(());
        }
        if let Some(start) = path.iter().position(|other| *other == queue) {
            let cycle = path[start..].iter().chain([&queue]);
            let names: Vec<_> = cycle.map(|it| format!("{:?}", self.queues[*it])).collect();
            return Err(Error::invalid(format_args!(
                "after has a cycle: {}",
                names.join(" comes after ")
            )));
        }
        path.push(queue);
        for earlier in self.earlier[queue].clone() {
            self.place(earlier, is_placed, path)?;
        }
        path.pop();
        is_placed[queue] = true;
        self.order.push(queue);
        Ok(())
    }
}

fn check_distinct(names: &[&str], among: &str) -> Result<()> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(**name)) {
        Some(name) => Err(Error::invalid(format_args!("{name:?} is named twice among {among}"))),
        None => Ok(()),
    }
}
