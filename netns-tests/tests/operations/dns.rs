//! A name server for one site.

use std::collections::HashMap;
use std::net::{IpAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::site::Site;

const HEADER_LEN: usize = 12;
const A: u8 = 1;
const AAAA: u8 = 28;

#[derive(Default)]
struct Zone {
    records: HashMap<String, Vec<IpAddr>>,
    queries: usize,
    delay: Duration,
}

/// Ends soon after it is dropped. It never answers for a name under `slow`.
pub struct NameServer(Arc<Mutex<Zone>>);

impl NameServer {
    pub fn start(site: &Site) -> Self {
        let socket = site.server.namespace.udp(([198, 19, 0, 1], 53));
        socket
            .set_read_timeout(Some(Duration::from_millis(200)))
            .unwrap();
        let zone = Arc::new(Mutex::default());
        let shared = zone.clone();
        std::thread::spawn(move || {
            while Arc::strong_count(&shared) > 1 {
                answer(&socket, &shared);
            }
        });
        Self(zone)
    }

    pub fn set(&self, name: &str, addresses: &[&str]) {
        let addresses = addresses.iter().map(|ip| ip.parse().unwrap()).collect();
        self.0
            .lock()
            .unwrap()
            .records
            .insert(name.into(), addresses);
    }

    /// Holds each answer back for this long.
    pub fn delay(&self, delay: Duration) {
        self.0.lock().unwrap().delay = delay;
    }

    /// Passes the queries for 127.0.0.1 on the site to this server, for as long as that runs.
    pub fn forward_from(&self, site: &Site) {
        let [near, far] = [([127, 0, 0, 1], 53), ([0; 4], 0)].map(|at| site.namespace.udp(at));
        for socket in [&near, &far] {
            socket
                .set_read_timeout(Some(Duration::from_millis(200)))
                .unwrap();
        }
        let zone = Arc::downgrade(&self.0);
        let forward = move |message: &mut [u8]| {
            let (len, asker) = near.recv_from(message)?;
            far.send_to(&message[..len], ("198.19.0.1", 53))?;
            let len = far.recv(message)?;
            near.send_to(&message[..len], asker)
        };
        std::thread::spawn(move || {
            while zone.strong_count() > 0 {
                let _ = forward(&mut [0; 512]);
            }
        });
    }

    pub fn queries(&self) -> usize {
        self.0.lock().unwrap().queries
    }
}

fn answer(socket: &UdpSocket, zone: &Mutex<Zone>) -> Option<()> {
    let mut query = [0; 512];
    let (_, asker) = socket.recv_from(&mut query).ok()?;
    let (mut labels, mut at) = (Vec::new(), HEADER_LEN);
    while let len @ 1.. = usize::from(query[at]) {
        labels.push(str::from_utf8(&query[at + 1..][..len]).ok()?);
        at += 1 + len;
    }
    let (name, kind) = (labels.join("."), query[at + 2]);
    let mut zone = zone.lock().unwrap();
    zone.queries += 1;
    let records = zone.records.get(&name);

    let mut reply = query[..at + 5].to_vec();
    let no_such_name = if records.is_some() { 0 } else { 3 };
    reply[2..HEADER_LEN].copy_from_slice(&[0x81, 0x80 | no_such_name, 0, 1, 0, 0, 0, 0, 0, 0]);
    for address in records.into_iter().flatten() {
        let data = match (address, kind) {
            (IpAddr::V4(ip), A) => ip.octets().to_vec(),
            (IpAddr::V6(ip), AAAA) => ip.octets().to_vec(),
            _ => continue,
        };
        reply[7] += 1;
        reply.extend([
            0xc0,
            HEADER_LEN as u8,
            0,
            kind,
            0,
            1,
            0,
            0,
            0,
            0,
            0,
            data.len() as u8,
        ]);
        reply.extend(data);
    }
    let (socket, delay) = (socket.try_clone().ok()?, zone.delay);
    let send = move || {
        std::thread::sleep(delay);
        let _ = socket.send_to(&reply, asker);
    };
    (!labels.contains(&"slow")).then(|| drop(std::thread::spawn(send)))
}
