//! How much memory a process has, and may have.

use std::fmt::Display;
use std::fs;
use std::path::Path;

/// The machine's memory, or the lowest limit of this process's control groups.
pub fn usable_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (root, file) = match line.split(':').nth(1)? {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| {
            fs::read_to_string(format!("{root}{}/{file}", group.display()))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        Path::new(line.splitn(3, ':').nth(2)?).ancestors().filter_map(read).min()
    });
    limits.fold(machine.totalram as u64 * u64::from(machine.mem_unit), u64::min)
}

/// The anonymous memory that a process has resident: not files, shared memory or untouched pages.
pub fn private_memory(pid: impl Display) -> Option<u64> {
    let pages = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let mut pages = pages.split(' ').skip(1).map(|count| count.parse::<u64>().ok());
    let (resident, shared) = (pages.next()??, pages.next()??);
    Some(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
}
