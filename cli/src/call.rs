//! `call`: one request, from standard input to standard output.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use tymeac_core::{
    CallOptions, Error, Isolation, Remote, Request, Result, Scheduler, Status, Time,
};
use tymeac_ffi::CBinding;
use tymeac_nats::Courier;

use crate::action::connect;
use crate::arguments::Call;
use crate::failure::Outcome;
use crate::interrupts::Interrupts;

pub fn call(call: &Call) -> Outcome {
    let mut options = CallOptions::default();
    for (option, value) in [("priority", &call.priority), ("timeout", &call.timeout)] {
        if let Some(value) = value {
            options.set(option, value)?;
        }
    }
    options.set_key(call.key.as_deref())?;
    let scheduler = match &call.nats {
        Some(url) => with_remote_queue(call, url)?,
        None => connect(&call.name)?,
    };
    let function = scheduler.lookup(&call.function)?;
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let input = |_| Ok(input.into());
    let interrupts = Interrupts::catch()?;
    if call.post {
        return Ok(function.post(input, &options, &interrupts)?);
    }
    let request = function.submit(input, &options, &interrupts)?;
    let wanted = call.part.as_ref().map_or(Ok(&request), |queue| part(&request, queue));
    let outcome = wanted.and_then(|it| it.wait(Time::NEVER, &interrupts));
    // Nobody is left to hear of it.
    let outcome =
        outcome.inspect_err(|_| _ = request.cancel(true))?.expect("there was no deadline");
    let output = outcome.as_ref().map_err(Error::clone)?;
    if output.is_encoded() {
        Err(Error::invalid("the result is a Python object; set the queue's codec to json"))?;
    }
    Ok(io::stdout().write_all(&output.gather())?)
}

fn with_remote_queue(call: &Call, url: &str) -> Result<Scheduler> {
    let remote = Remote::new(url, &Remote::target(&call.name, &call.function)?, Path::new(""))?;
    let scheduler = Scheduler::new(None, None, CBinding::default())?;
    let courier = Isolation::Thread(Arc::new(Courier::new(remote)));
    scheduler.add_queue(&call.function, courier, &[("durable", "true")])?;
    scheduler.start().map(|()| scheduler)
}

fn part<'a>(request: &'a Request, queue: &str) -> Result<&'a Request> {
    let found = request.parts().iter().find(|(name, _)| **name == *queue).map(|(_, part)| part);
    let own = Some(request).filter(|it| it.queue().is_some_and(|name| **name == *queue));
    found
        .or(own)
        .ok_or_else(|| Error::new(Status::NotFound, format_args!("it has no part {queue:?}")))
}
