//! The queues of a function, and which of them come after which.

use crate::error::{Error, Result, suggestion};

/// The most queues that a function may have.
pub const MAX_PARTS: usize = 256;

/// As it was declared.
#[derive(Clone)]
pub struct Shape {
    /// Each queue with those that it comes after.
    queues: Vec<(String, Vec<String>)>,
}

impl Shape {
    pub fn new(queues: &[&str]) -> Result<Self> {
        if !(1..=MAX_PARTS).contains(&queues.len()) {
            let count = queues.len();
            return Err(Error::invalid(format_args!(
                "it must have 1 to {MAX_PARTS} queues, not {count}"
            )));
        }
        check_distinct(queues, "its queues")?;
        Ok(Self { queues: queues.iter().map(|name| (name.to_string(), Vec::new())).collect() })
    }

    /// Makes `queue` come after `earlier`, and no others.
    pub fn set_after(&mut self, queue: &str, earlier: &[&str]) -> Result<()> {
        let place = self.place_of(queue)?;
        earlier.iter().try_for_each(|name| self.place_of(name).map(drop))?;
        check_distinct(earlier, &format!("those that {queue:?} comes after"))?;
        let mut changed = self.clone();
        changed.queues[place].1 = earlier.iter().map(ToString::to_string).collect();
        changed.order()?;
        *self = changed;
        Ok(())
    }

    pub fn has(&self, queue: &str) -> bool {
        self.queues.iter().any(|(name, _)| name == queue)
    }

    /// The queues as they were declared, except that each follows those that it comes after.
    pub fn order(&self) -> Result<Vec<&(String, Vec<String>)>> {
        let (mut ordered, mut left) = (Vec::new(), Vec::from_iter(&self.queues));
        while !left.is_empty() {
            let is_left = |name: &String| left.iter().any(|(other, _)| other == name);
            let Some(next) = left.iter().position(|(_, earlier)| !earlier.iter().any(is_left))
            else {
                return Err(cycle(&left));
            };
            ordered.push(left.remove(next));
        }
        Ok(ordered)
    }

    fn place_of(&self, queue: &str) -> Result<usize> {
        self.queues.iter().position(|(name, _)| name == queue).ok_or_else(|| {
            let nearest = suggestion(queue, self.queues.iter().map(|(name, _)| name.as_str()));
            Error::invalid(format_args!(
                "after names {queue:?}, which is not among its queues{nearest}"
            ))
        })
    }
}

fn check_distinct(names: &[&str], among: &str) -> Result<()> {
    match names.iter().enumerate().find(|(place, name)| names[..*place].contains(name)) {
        Some((_, name)) => {
            Err(Error::invalid(format_args!("{name:?} is named twice among {among}")))
        }
        None => Ok(()),
    }
}

/// Each of `left` comes after another of them, so following that leads into a cycle.
fn cycle(left: &[&(String, Vec<String>)]) -> Error {
    let find = |name: &String| left.iter().find(|(other, _)| other == name);
    let (mut path, mut next) = (Vec::new(), left[0]);
    while !path.contains(&&next.0) {
        path.push(&next.0);
        next = next.1.iter().find_map(find).expect("it comes after one that is left");
    }
    let cycle = path.iter().skip_while(|name| ***name != next.0).copied().chain([&next.0]);
    let names: Vec<_> = cycle.map(|name| format!("{name:?}")).collect();
    Error::invalid(format_args!("after has a cycle: {}", names.join(" comes after ")))
}
