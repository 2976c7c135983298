// Included once for each cipher suite, whose generated code is `model`.

pub use model::party::{initial_secret, inspect};
pub use model::{LongHeader, Packet, Sealing};
use owl_runtime::{Counter, Fault, Output, Secret};

use crate::Header;

/// The source of the keys of each phase in turn.
#[derive(Debug)]
struct Phases(Option<model::Chain>);

impl Phases {
    fn start(secret: &[u8; 32]) -> (model::HeaderKey, Self) {
        let installed = model::party::install(&Secret::from_bytes(secret));
        (installed.header, Self(Some(installed.start)))
    }

    fn next(&mut self) -> Result<model::Keys, Fault> {
        let advanced = model::party::advance(&mut self.0)?;
        self.0 = Some(advanced.rest);
        Ok(advanced.derived)
    }
}

/// Protects the packets that one endpoint sends at one encryption level.
#[derive(Debug)]
pub struct Sender {
    header: model::HeaderKey,
    phases: Phases,
    keys: model::Keys,
    number: Counter,
}

impl Sender {
    /// Starts at the packet number `first`. No other sender may ever have this secret.
    pub fn new(secret: &[u8; 32], first: u64) -> Result<Self, Fault> {
        let (header, mut phases) = Phases::start(secret);
        let (keys, number) = (phases.next()?, Counter::new(first));
        Ok(Self {
            header,
            phases,
            keys,
            number,
        })
    }

    /// Writes the next packet, with `width` bytes of its number, to the start of `packet`.
    /// Gives its length, which is zero unless the outcome is `Sealed`.
    pub fn seal(
        &mut self,
        header: Header<'_>,
        width: u8,
        payload: &[u8],
        packet: &mut [u8],
    ) -> Result<(Sealing, usize), Fault> {
        let (mask, keys, number) = (&self.header, &self.keys, &mut self.number);
        let mut output = Output::new(packet);
        let outcome = match header {
            Header::Long(long) => model::party::seal_long(
                mask,
                keys,
                &[long.kind],
                long.destination,
                long.source,
                long.token,
                &[width],
                payload,
                number,
                &mut output,
            ),
            Header::Short { spin, destination } => model::party::seal_short(
                mask,
                keys,
                spin,
                destination,
                &[width],
                payload,
                number,
                &mut output,
            ),
        }?;
        Ok((outcome, output.len()))
    }

    /// Moves to the next key phase.
    pub fn update(&mut self) -> Result<(), Fault> {
        self.keys = self.phases.next()?;
        Ok(())
    }
}

/// Opens the packets of one sender, in any order.
#[derive(Debug)]
pub struct Receiver {
    header: model::HeaderKey,
    phases: Phases,
    previous: Option<model::Keys>,
    current: model::Keys,
    next: model::Keys,
    since: [u8; 8],
    expected: [u8; 8],
}

impl Receiver {
    /// Starts by expecting the packet number `first`.
    pub fn new(secret: &[u8; 32], first: u64) -> Result<Self, Fault> {
        let (header, mut phases) = Phases::start(secret);
        let (current, next) = (phases.next()?, phases.next()?);
        Ok(Self {
            header,
            phases,
            previous: None,
            current,
            next,
            since: [0; 8],
            expected: first.to_be_bytes(),
        })
    }

    /// Opens the packet at the start of `datagram`, if it has a long header and is genuine.
    /// Only then is `payload` written to.
    pub fn open_long(
        &mut self,
        datagram: &[u8],
        payload: &mut [u8],
    ) -> Result<Option<Packet>, Fault> {
        let packet = model::party::open_long(
            &self.header,
            &self.current,
            &self.expected,
            datagram,
            payload,
        )?;
        self.keep(packet)
    }

    /// The same for a short header, whose connection ID has `id_length` bytes.
    /// Follows the sender to its next key phase.
    pub fn open_short(
        &mut self,
        id_length: u8,
        datagram: &[u8],
        payload: &mut [u8],
    ) -> Result<Option<Packet>, Fault> {
        let packet = model::party::open_short(
            &self.header,
            self.previous.as_ref(),
            &self.current,
            &self.next,
            &self.since,
            &self.expected,
            &[id_length],
            datagram,
            payload,
        )?;
        self.keep(packet)
    }

    /// Erases the keys of the phase before this one, when its packets are no longer awaited.
    pub fn forget_previous(&mut self) {
        self.previous = None;
    }

    fn keep(&mut self, packet: Option<Packet>) -> Result<Option<Packet>, Fault> {
        if let Some(packet) = &packet {
            self.expected = packet.expected;
            if packet.is_update {
                let current = std::mem::replace(&mut self.next, self.phases.next()?);
                self.previous = Some(std::mem::replace(&mut self.current, current));
                self.since.copy_from_slice(&packet.number[4..]);
            }
        }
        Ok(packet)
    }
}
