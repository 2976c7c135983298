//! The experiments by name.

use serde::{Deserialize, Serialize};

/// One line of the tables, or one plot.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Row {
    Stream,
    EightStreams,
    SmallSegments,
    Udp,
    IdleLatency,
    LoadedLatency,
    OtherPeers,
    GoPackage,
    Handshake,
    Seal,
    Open,
    Delay,
    Mss,
    Flood,
    Malformed,
    Unreachable,
    Setconf,
    AllowedIps,
    PeerAdd,
    Restart,
    Crash,
    NetworkChange,
    HubUdp,
    HubTcp,
    FullLink,
    DeadLink,
    Reconnect,
    Dial,
    Syncconf,
    ReleaseStream,
    ReleaseEightStreams,
    ReleaseIdle,
    StartUp,
    RunUp,
    RunDown,
    RunStart,
    ProxyUp,
    ProxyDown,
    ProxyLossyUp,
    ProxyLossyDown,
    ProxyCrowd,
}

impl Row {
    pub fn title(self) -> &'static str {
        match self {
            Self::Stream => "One TCP stream",
            Self::EightStreams => "Eight TCP streams",
            Self::SmallSegments => "TCP at MSS 200",
            Self::Udp => "64-byte UDP",
            Self::IdleLatency => "Idle",
            Self::LoadedLatency => "Beside a bulk transfer",
            Self::OtherPeers => "One stream among other peers",
            Self::GoPackage => "One stream through the Go package",
            Self::Handshake => "Handshakes",
            Self::Seal => "Sealing a message",
            Self::Open => "Opening a message",
            Self::Delay => "Throughput against delay",
            Self::Mss => "Throughput against MSS",
            Self::Flood => "Flood of initiations",
            Self::Malformed => "200,000 malformed datagrams",
            Self::Unreachable => "1,000 unreachable peers",
            Self::Setconf => "wg setconf",
            Self::AllowedIps => "130,560 allowed IPs",
            Self::PeerAdd => "peer add among 10,000 peers",
            Self::Restart => "systemctl restart",
            Self::Crash => "SIGKILL under systemd",
            Self::NetworkChange => "Change of network",
            Self::HubUdp => "Hub, 100-byte UDP in excess",
            Self::HubTcp => "Hub, TCP from spoke to spoke",
            Self::FullLink => "Beside a peer whose link is full",
            Self::DeadLink => "Beside a peer whose link is gone",
            Self::Reconnect => "5,000 peers reconnect",
            Self::Dial => "3,000 peers are dialled",
            Self::Syncconf => "wg syncconf of 100,000 peers",
            Self::ReleaseStream => "One stream",
            Self::ReleaseEightStreams => "Eight streams",
            Self::ReleaseIdle => "Idle tunnel",
            Self::StartUp => "wg-daemon up",
            Self::RunUp => "run, one stream up",
            Self::RunDown => "run, one stream down",
            Self::RunStart => "run, start to first reply",
            Self::ProxyUp => "proxy, one stream up",
            Self::ProxyDown => "proxy, one stream down",
            Self::ProxyLossyUp => "proxy, up with delay and loss",
            Self::ProxyLossyDown => "proxy, down with delay and loss",
            Self::ProxyCrowd => "proxy, 1,000 connections",
        }
    }

    /// For a sweep, the name of its plot and what is varied.
    pub fn axis(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Seal => Some(("seal", "Payload, bytes")),
            Self::Open => Some(("open", "Payload, bytes")),
            Self::Delay => Some(("delay", "Delay each way, ms")),
            Self::Mss => Some(("mss", "MSS, bytes")),
            _ => None,
        }
    }

    pub fn is_criterion(self) -> bool {
        matches!(self, Self::Handshake | Self::Seal | Self::Open)
    }

    /// Whether it compares this build with our last release, and not with other implementations.
    pub fn is_against_release(self) -> bool {
        matches!(
            self,
            Self::ReleaseStream | Self::ReleaseEightStreams | Self::ReleaseIdle | Self::StartUp
        )
    }

    /// Whether it measures `run` or `proxy`.
    pub fn is_rootless(self) -> bool {
        use Row::*;
        matches!(
            self,
            RunUp
                | RunDown
                | RunStart
                | ProxyUp
                | ProxyDown
                | ProxyLossyUp
                | ProxyLossyDown
                | ProxyCrowd
        )
    }

    /// Whether it is about holding up under abuse or scale, and not about speed.
    pub fn is_load(self) -> bool {
        matches!(
            self,
            Self::Flood
                | Self::Malformed
                | Self::Unreachable
                | Self::Setconf
                | Self::AllowedIps
                | Self::PeerAdd
                | Self::Restart
                | Self::Crash
                | Self::NetworkChange
                | Self::HubUdp
                | Self::HubTcp
                | Self::FullLink
                | Self::DeadLink
                | Self::Reconnect
                | Self::Dial
                | Self::Syncconf
        )
    }
}
