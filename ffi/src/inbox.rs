//! Where tagged requests wait, once they have ended, for an event loop to take them.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tymeac_core::{Mailbox, Request, Result, Status, fork_epoch};

use crate::arguments::UserData;

/// A scheduler's mailbox. It is made when first needed, and anew in a forked copy of the host,
/// which must not ring the original's descriptor.
#[derive(Default)]
pub(crate) struct Inbox(ArcSwapOption<(u32, Arc<Mailbox<Request>>)>);

/// Attached to a tagged request.
struct Tagged {
    tag: UserData,
    mailbox: Weak<Mailbox<Request>>,
    epoch: u32,
    delivery: Mutex<Delivery>,
}

enum Delivery {
    Expected,
    Made { receipt: u64 },
    Unwanted,
}

impl Inbox {
    pub fn mailbox(&self) -> Result<Arc<Mailbox<Request>>> {
        loop {
            let current = self.0.load();
            match current.as_deref() {
                Some((epoch, mailbox)) if *epoch == fork_epoch() => return Ok(mailbox.clone()),
                _ => {
                    let new = Arc::new((fork_epoch(), Arc::new(Mailbox::new()?)));
                    self.0.compare_and_swap(current, Some(new));
                }
            }
        }
    }

    pub fn close(&self) {
        self.0.store(None);
    }

    /// Gives C the request that `begin` makes, and has it delivered at its end if it has a tag.
    #[inline]
    pub fn hand_out<Handle>(
        &self,
        tag: *mut c_void,
        out: &mut *mut Handle,
        begin: impl FnOnce() -> Result<Request>,
    ) -> Result<Status> {
        let mailbox = (!tag.is_null()).then(|| self.mailbox()).transpose()?;
        let request = begin()?;
        // An event loop on another thread may free the request as soon as it is delivered.
        let tagged = mailbox.map(|mailbox| (mailbox, request.clone()));
        *out = request.into_raw().cast();
        if let Some((mailbox, request)) = tagged {
            Self::expect(&mailbox, &request, UserData::new(tag))?;
        }
        Ok(Status::Ok)
    }

    fn expect(mailbox: &Arc<Mailbox<Request>>, request: &Request, tag: UserData) -> Result<()> {
        let (mailbox, delivery) = (Arc::downgrade(mailbox), Mutex::new(Delivery::Expected));
        request.attach(Tagged { tag, mailbox, epoch: fork_epoch(), delivery });
        request.when_ended(|request| {
            let Some(tagged) = request.attachment::<Tagged>() else { return };
            let mut delivery = tagged.delivery.lock();
            if let (Delivery::Expected, Some(mailbox)) = (&*delivery, tagged.mailbox.upgrade()) {
                *delivery = Delivery::Made { receipt: mailbox.deliver(request.clone()) };
            }
        })
    }

    /// Null if it has none.
    pub fn tag_of(request: &Request) -> *mut c_void {
        request.attachment::<Tagged>().map_or(ptr::null_mut(), |tagged| tagged.tag.get())
    }

    /// Keeps a request that is being freed from coming out of `tymeac_next`.
    #[inline]
    pub fn forget(request: &Request) {
        let Some(tagged) = request.attachment::<Tagged>() else { return };
        if tagged.epoch == fork_epoch() {
            let before = std::mem::replace(&mut *tagged.delivery.lock(), Delivery::Unwanted);
            if let (Delivery::Made { receipt }, Some(mailbox)) = (before, tagged.mailbox.upgrade())
            {
                mailbox.retract(receipt);
            }
        }
    }
}
