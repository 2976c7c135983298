//! The quantities that experiments read and targets judge.

/// A name and a unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric(pub &'static str, pub &'static str);

pub const THROUGHPUT: Metric = Metric("throughput", "Gbit/s");
pub const PACKET_RATE: Metric = Metric("delivered", "thousand packets/s");
pub const SENDER_CPU: Metric = Metric("sender's CPU", "s/GB");
pub const RECEIVER_CPU: Metric = Metric("receiver's CPU", "s/GB");
pub const PEAK_MEMORY: Metric = Metric("peak memory", "MB");
pub const FORWARDER_MEMORY: Metric = Metric("peak memory of its processes", "MB");
pub const ROUND_TRIP: Metric = Metric("round trip", "µs");
pub const SLOW_ROUND_TRIP: Metric = Metric("99th percentile round trip", "µs");
pub const CPU: Metric = Metric("CPU", "% of a core");
pub const HANDSHAKE_RATE: Metric = Metric("completed", "a second");
pub const CALL_TIME: Metric = Metric("time", "ns");

pub const PINGS_ANSWERED: Metric = Metric("pings answered", "%");
pub const OFFERED: Metric = Metric("offered", "thousand packets/s");
pub const CONNECT_TIME: Metric = Metric("new client's wait", "s");
pub const COOKIES: Metric = Metric("cookies sent to it", "replies");
pub const MEMORY_GROWTH: Metric = Metric("memory growth", "MB");
pub const TIME_FOR_FEW: Metric = Metric("time for 10,000 peers", "s");
pub const MEMORY_FOR_FEW: Metric = Metric("memory a peer at 10,000", "bytes");
pub const TIME_FOR_MANY: Metric = Metric("time for 100,000 peers", "s");
pub const MEMORY_FOR_MANY: Metric = Metric("memory a peer at 100,000", "bytes");
pub const IDLE_CPU: Metric = Metric("idle CPU at 100,000", "% of a core");
pub const READ_BACK: Metric = Metric("read back", "prefixes");
pub const SET_AND_READ_TIME: Metric = Metric("time to set and read", "s");
pub const LONGEST_ADDITION: Metric = Metric("longest of ten", "s");
pub const OUTAGE: Metric = Metric("longest silence", "s");

pub const PEAK_RATE: Metric = Metric("delivered at its peak", "thousand packets/s");
pub const OVERLOAD: Metric = Metric("offered", "times that peak");
pub const HUB_CPU: Metric = Metric("hub's CPU", "s/GB");
pub const ALL_UP_TIME: Metric = Metric("time until all are up", "s");
pub const UP_EARLY: Metric = Metric("up after 4 s", "%");
pub const LONGEST_PAUSE: Metric = Metric("longest round trip", "ms");

pub const START_TIME: Metric = Metric("time", "ms");
pub const IDLE_MEMORY: Metric = Metric("resident memory of both processes", "MB");
pub const IDLE_SHARE: Metric = Metric("the same with shared pages divided", "MB");
