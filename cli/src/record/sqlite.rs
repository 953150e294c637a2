//! The database. `add.sql` takes a snapshot's JSON apart, so the columns are named in SQL alone.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection, TransactionBehavior};
use tymeac_core::stats::Snapshot;

/// As `schema.sql` sets them.
const APPLICATION: i32 = 0x5479_6d63;
const VERSION: i32 = 1;
const PATIENCE: Duration = Duration::from_secs(30);

pub fn open(path: &Path) -> Result<Connection, Box<dyn Error>> {
    let mut database = Connection::open(path)?;
    database.busy_timeout(PATIENCE)?;
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let number = |query| transaction.query_one(query, [], |row| row.get::<_, i32>(0));
    let objects = number("SELECT count(*) FROM sqlite_schema")?;
    match (objects, number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (0, 0, _) => transaction.execute_batch(include_str!("schema.sql"))?,
        (_, APPLICATION, VERSION) => {}
        (_, APPLICATION, other) => {
            Err(format!("its schema is version {other}, and this knows {VERSION}"))?
        }
        _ => Err("it is another program's database")?,
    }
    transaction.commit()?;
    Ok(database)
}

pub fn add(database: &mut Connection, snapshot: &Snapshot) -> rusqlite::Result<()> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let json = snapshot.to_json();
    let mut statements = Batch::new(&transaction, include_str!("add.sql"));
    while let Some(mut statement) = statements.next()? {
        statement.execute([&json])?;
    }
    transaction.commit()
}
