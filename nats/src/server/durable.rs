//! Durable posts. JetStream keeps each until a server says that it is done with it.

use std::rc::Rc;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::stream::{Config, RetentionPolicy, Stream};
use async_nats::jetstream::{self, AckKind};
use async_nats::{Subject, connection::State};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tymeac_core::{Error, Result, Status};

use super::log;
use super::order::Order;
use super::station::Station;
use crate::headers;
use crate::outcome::mark_as_failed;
use crate::subjects::Subjects;

const CONSUMER: &str = "tymeac";
/// A post goes to another server when its own has said nothing of it for this long.
const ACK_WAIT: Duration = Duration::from_secs(5);
const PULL: Duration = Duration::from_secs(1);
/// Room may come with no request of this station's ending.
const LOOK: Duration = Duration::from_millis(20);
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

/// Streams that are there are used as they are, so that an operator can give them replicas and limits.
pub async fn consumer(station: &Station) -> Result<PullConsumer> {
    let context = jetstream::new(station.client.clone());
    let stream = async |subject: &Subject, retention| -> Result<Stream, async_nats::Error> {
        let (name, subjects) = (Subjects::stream(subject), vec![subject.to_string()]);
        let config = Config { name, subjects: subjects.clone(), retention, ..Config::default() };
        let stream = context.get_or_create_stream(config).await?;
        match &stream.cached_info().config {
            found if found.subjects == subjects => Ok(stream),
            found => {
                Err(format!("the stream {} has other subjects than {subject}", found.name).into())
            }
        }
    };
    let make = async {
        stream(&station.subjects.dead, RetentionPolicy::Limits).await?;
        let config = pull::Config {
            durable_name: Some(CONSUMER.into()),
            ack_policy: AckPolicy::Explicit,
            ack_wait: ACK_WAIT,
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        let posts = stream(&station.subjects.posts, RetentionPolicy::WorkQueue).await?;
        Ok::<_, async_nats::Error>(posts.get_or_create_consumer(CONSUMER, config).await?)
    };
    make.await.map_err(|cause| {
        let target = &station.subjects.target;
        Error::new(
            Status::Startup,
            format_args!("{target} is durable, which needs JetStream: {cause}"),
        )
    })
}

/// It sees its last pull out, for a post that is sent and not taken has used up a delivery.
pub async fn pull(station: Rc<Station>, mut source: PullConsumer) {
    while !station.peers.is_leaving.get() {
        let room = station.spare_room();
        if room == 0 || station.client.connection_state() != State::Connected {
            let _ = timeout(LOOK, station.freed.notified()).await;
        } else if pull_up_to(room, &station, &source).await.is_err() {
            // The broker may have come back without its files.
            sleep(PULL).await;
            match consumer(&station).await {
                Ok(new) => source = new,
                Err(cause) => log(cause),
            }
        }
    }
}

async fn pull_up_to(
    room: usize,
    station: &Rc<Station>,
    source: &PullConsumer,
) -> Result<(), async_nats::Error> {
    let mut batch = source.batch().max_messages(room).expires(PULL).messages().await?;
    while let Some(post) = timeout(2 * PULL, batch.next()).await?.transpose()? {
        let delivery = post.info()?.delivered as u32;
        let order = Order { delivery: Some(delivery), ..Order::called(post.message) };
        if delivery > max_deliveries(station) {
            fail(
                station,
                order,
                &Error::new(Status::ConnectionLost, "its last server fell silent"),
            );
        } else {
            station.receive(order);
        }
    }
    Ok(())
}

fn max_deliveries(station: &Station) -> u32 {
    station.function.options().map_or(u32::MAX, |options| options.max_deliveries as u32)
}

pub fn fail(station: &Rc<Station>, order: Order, error: &Error) {
    let (delivery, error) = (order.delivery.unwrap_or(1), error.clone());
    let Some(stream) = order.message.reply.clone() else { return };
    if error.status() == Status::Shutdown {
        return station.tell(stream, AckKind::Nak(None));
    }
    if delivery < max_deliveries(station) {
        let delay = FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(delivery.saturating_sub(1)));
        return station.tell(stream, AckKind::Nak(Some(delay.min(LONGEST_BACK_OFF))));
    }
    station.run_errand(async move |station| match bury(station, &order, &error).await {
        Ok(()) => {
            station.tell(stream, AckKind::Ack);
            log(format_args!("a post has gone to {}: {error}", station.subjects.dead));
        }
        // It will be delivered again, and come straight here.
        Err(cause) => log(format_args!("cannot move a post to {}: {cause}", station.subjects.dead)),
    });
}

async fn bury(station: &Station, order: &Order, error: &Error) -> Result<(), async_nats::Error> {
    let (context, own) = (jetstream::new(station.client.clone()), headers::lasting(&order.message));
    let publish = |headers| {
        context.publish_with_headers(
            station.subjects.dead.clone(),
            headers,
            order.message.payload.clone(),
        )
    };
    let mut with_cause = own.clone();
    mark_as_failed(&mut with_cause, error);
    let sent = match publish(with_cause).await {
        Err(cause) if cause.kind() == PublishErrorKind::MaxPayloadExceeded => publish(own).await,
        other => other,
    };
    Ok(sent?.await.map(drop)?)
}
