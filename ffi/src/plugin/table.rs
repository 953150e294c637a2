//! The functions that a plugin reaches through its job. `include/tymeac_plugin.h` is generated from
//! this list. Its order is part of the ABI: add only at the end.

#[repr(C)]
pub(crate) struct Table {
    size: usize,
    functions: [*const (); TABLE_NAMES.len()],
}

// SAFETY: it holds only the addresses of functions.
unsafe impl Sync for Table {}

macro_rules! table {
    ($($module:ident::$name:ident)*) => {
        pub const TABLE_NAMES: &[&str] = &[$(stringify!($name)),*];

        pub(crate) static TABLE: Table =
            Table { size: size_of::<Table>(), functions: [$(crate::$module::$name as *const ()),*] };
    };
}

table! {
    scheduler::tymeac_set
    scheduler::tymeac_lookup
    scheduler::tymeac_stats
    function::tymeac_call
    function::tymeac_submit
    function::tymeac_post
    request::tymeac_wait
    request::tymeac_on_done
    request::tymeac_cancel
    request::tymeac_output
    request::tymeac_error
    request::tymeac_error_code
    request::tymeac_error_signal
    request::tymeac_error_exit_code
    request::tymeac_request_id
    request::tymeac_part
    request::tymeac_part_at
    request::tymeac_part_queue
    request::tymeac_request_free
    event_loop::tymeac_fd
    event_loop::tymeac_next
    event_loop::tymeac_tag
    job::tymeac_job_input
    job::tymeac_job_state
    job::tymeac_job_reply
    job::tymeac_job_fail
    job::tymeac_job_cancelled
    job::tymeac_job_retire
    job::tymeac_job_id
    job::tymeac_job_attempt
    job::tymeac_job_scheduler
    job::tymeac_job_part
    job::tymeac_job_part_at
    job::tymeac_job_defer
    job::tymeac_job_finish
    storage::tymeac_storage_get
    storage::tymeac_storage_set
    storage::tymeac_storage_remove
    storage::tymeac_storage_add
    storage::tymeac_storage_compare_and_set
    storage::tymeac_storage_keys
    notifications::tymeac_notify
    notifications::tymeac_wait_for
    stalled::tymeac_stalled
    stalled::tymeac_stalled_retry
    stalled::tymeac_stalled_purge
    status::tymeac_last_error
    status::tymeac_last_status
    status::tymeac_status_name
    request::tymeac_error_stack
    request::tymeac_error_stderr
    operating::tymeac_pause
    operating::tymeac_resume
    operating::tymeac_kill
    registry::tymeac_get
    delegating::tymeac_delegate
    delegating::tymeac_fetch
    delegating::tymeac_exists
    delegating::tymeac_eta_ms
    delegating::tymeac_is_duplicate
    operating::tymeac_snapshot
    operating::tymeac_cancel_id
}
