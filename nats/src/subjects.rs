//! The names that a function has in NATS.

use async_nats::Subject;

pub struct Subjects {
    /// `NAME.FUNCTION`.
    pub target: String,
    pub calls: Subject,
    /// Those of the two streams.
    pub posts: Subject,
    pub dead: Subject,
    /// Every server hears these two.
    pub cancels: Subject,
    pub backlogs: Subject,
}

impl Subjects {
    pub fn of(target: &str) -> Self {
        let [calls, posts, dead, cancels, backlogs] = ["", ".post", ".dead", ".cancel", ".backlog"]
            .map(|it| format!("tymeac.{target}{it}").into());
        Self { target: target.to_owned(), calls, posts, dead, cancels, backlogs }
    }

    /// A stream's name cannot have a dot.
    pub fn stream(subject: &Subject) -> String {
        subject.replace('.', "--")
    }
}
