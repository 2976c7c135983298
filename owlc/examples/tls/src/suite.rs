// Included once for each cipher suite, whose generated code is `model`.

pub use model::{Opening, Record, Sealing};
use owl_runtime::{Counter, Fault, Output, Secret};

/// The keys of one direction, and the sequence number under them.
#[derive(Debug)]
struct Epoch {
    keys: Option<model::Keys>,
    number: Counter,
}

impl Epoch {
    fn new(keys: model::Keys) -> Self {
        Self {
            keys: Some(keys),
            number: Counter::new(0),
        }
    }

    fn first(secret: &[u8; 32]) -> Self {
        Self::new(model::party::install(&Secret::from_bytes(secret)))
    }

    fn update(&mut self) -> Result<(), Fault> {
        *self = Self::new(model::party::update(&mut self.keys)?);
        Ok(())
    }
}

/// Protects the records of one direction.
#[derive(Debug)]
pub struct Sender(Epoch);

impl Sender {
    /// Starts at sequence number zero. No other sender may ever have this traffic secret.
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(Epoch::first(secret))
    }

    /// Writes a record of the content type `kind` to the start of `record`, and gives its
    /// length, which is zero unless the outcome is `Sealed`.
    pub fn seal(
        &mut self,
        kind: u8,
        content: &[u8],
        padding: u16,
        record: &mut [u8],
    ) -> Result<(Sealing, usize), Fault> {
        let keys = self.0.keys.as_ref().ok_or(Fault::Spent)?;
        let (padding, mut output) = (padding.to_be_bytes(), Output::new(record));
        let outcome = model::party::seal(
            keys,
            &[kind],
            content,
            &padding,
            &mut self.0.number,
            &mut output,
        )?;
        Ok((outcome, output.len()))
    }

    /// Moves to the next traffic secret. Call it after sealing a KeyUpdate message.
    pub fn update(&mut self) -> Result<(), Fault> {
        self.0.update()
    }
}

/// Opens the records of one direction, in order.
#[derive(Debug)]
pub struct Receiver(Epoch);

impl Receiver {
    /// Starts at sequence number zero.
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(Epoch::first(secret))
    }

    /// Opens the record at the start of `stream`. Only `Opened` writes to `content`.
    ///
    /// After any outcome but that or `Incomplete`, TLS requires that the connection end.
    /// So must it after [`Fault::NoRoom`], which loses the record: 2^14 bytes are always enough.
    pub fn open(&mut self, stream: &[u8], content: &mut [u8]) -> Result<Opening, Fault> {
        let keys = self.0.keys.as_ref().ok_or(Fault::Spent)?;
        model::party::open(keys, &mut self.0.number, stream, content)
    }

    /// Moves to the next traffic secret. Call it after opening a KeyUpdate message.
    pub fn update(&mut self) -> Result<(), Fault> {
        self.0.update()
    }
}
