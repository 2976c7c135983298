//! A WireGuard tunnel on tokio and tun-rs. Usage, as root: `tunnel 10.0.0.1 < CONFIGURATION`.
//! The link gets that address in a /24. The configuration is lines of the control protocol, such
//! as `listen_port=51820`, with keys in hex. Endpoints must be IPv4, and `fwmark` is not applied.

#![allow(
    clippy::disallowed_macros,
    clippy::disallowed_methods,
    clippy::disallowed_types
)]

use std::io::{read_to_string, stdin};
use std::net::Ipv4Addr;
use std::time::{Duration, UNIX_EPOCH};

use wg_engine::{Arrival, Context, Device, Entropy, Instant, Now, uapi};

struct Random;

impl Entropy for Random {
    fn fill(&mut self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("the system's random source failed");
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).and_then(|it| it.parse().ok());
    let address: Ipv4Addr = address.ok_or("give an address, such as 10.0.0.1")?;
    let (mut settings, text) = (uapi::Settings::default(), read_to_string(stdin())?);
    let lines = (1..).zip(text.lines().map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty()) {
        let parsed = settings.parse_line(line.as_bytes(), |_| None);
        parsed.map_err(|error| format!("line {number}: {error}"))?;
    }
    let port = settings.listen_port.unwrap_or(0);
    let socket = tokio::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)).await?;
    let builder = tun_rs::DeviceBuilder::new().ipv4(address, 24, None);
    let tun = builder.mtu(1420).build_async()?;

    let start = std::time::Instant::now();
    let now = || Now {
        instant: Instant::from_boot(start.elapsed()),
        unix: UNIX_EPOCH.elapsed().unwrap_or_default(),
    };
    let (device, rng, out) = (Device::new(), &mut Random, &mut Vec::new());
    device.configure(settings.device, &mut Context::new(now(), rng, out))?;
    device.set_up(true, &mut Context::new(now(), rng, out));

    let (mut packet, mut datagram) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        let deadline = device.service(&mut Context::new(now(), rng, out));
        std::iter::from_fn(|| device.poll_event()).for_each(|event| eprintln!("{event}"));
        for (to, bytes) in out.drain(..) {
            if let Err(error) = socket.send_to(&bytes, to).await {
                eprintln!("cannot send to {to}: {error}");
            }
        }
        tokio::select! {
            len = tun.recv(&mut packet) => {
                let _ = device.send(&packet[..len?], &mut Context::new(now(), rng, out));
            }
            Ok((len, from)) = socket.recv_from(&mut datagram) => {
                let (from, cx) = (Arrival::new(from, 0), &mut Context::new(now(), rng, out));
                if let Ok(Some(packet)) = device.receive(&datagram[..len], &from, &mut packet, cx) {
                    let _ = tun.send(packet).await;
                }
            }
            () = tokio::time::sleep(deadline.map_or(Duration::MAX, |due| due - now().instant)) => {}
        }
    }
}
