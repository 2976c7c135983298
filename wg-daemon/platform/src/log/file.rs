//! The log file, which is found again by its name after it has been rotated.
//!
//! The sandbox lets the packet process open nothing. So before entering it, that process starts
//! an opener: a process that passes it this one file, opened for appending, whenever it asks. The
//! opener reads no data, and ends with the packet process.

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// The flag, followed by the file's path, that makes the program an opener.
pub const OPENER_FLAG: &str = "open-log";
const OPENER_PATIENCE: Duration = Duration::from_secs(5);

pub struct LogFile {
    file: Mutex<File>,
    /// Absolute, and through no link. `None` for a pipe or a device, which nobody rotates.
    path: Option<PathBuf>,
    opener: OnceLock<UnixStream>,
}

impl LogFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        let is_regular = file.metadata()?.is_file();
        Ok(Self {
            file: Mutex::new(file),
            path: path.canonicalize().ok().filter(|_| is_regular),
            opener: OnceLock::new(),
        })
    }

    /// If the name cannot be opened again, the line goes to the old file.
    pub fn append(&self, line: &str) -> io::Result<()> {
        let mut file = self.file.lock();
        let identity = |of: io::Result<fs::Metadata>| of.ok().map(|it| (it.dev(), it.ino()));
        if let Some(path) = &self.path
            && identity(fs::metadata(path)) != identity(file.metadata())
            && let Ok(new) = self.opener.get().map_or_else(|| reopen(path), ask)
        {
            *file = new;
        }
        file.write_all(line.as_bytes())
    }

    pub fn start_opener(&self) -> io::Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(OPENER_PATIENCE))?;
        ours.set_write_timeout(Some(OPENER_PATIENCE))?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(format!("--{OPENER_FLAG}")).arg(path);
        // In a group of its own, it gets none of the terminal's signals.
        command.env_clear().current_dir("/").process_group(0);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command.stdin(OwnedFd::from(theirs)).spawn()?;
        drop(command);
        ask(self.opener.get_or_init(|| ours)).map(drop)
    }
}

/// Whoever can write to the directory must not be able to lead us to another file, or stall us.
fn reopen(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let mut options = File::options();
    let file = options.append(true).create(true).custom_flags(flags);
    let file = file.open(path)?;
    let metadata = file.metadata()?;
    match metadata.is_file() && metadata.nlink() == 1 {
        true => Ok(file),
        false => Err(io::Error::other("it is not a plain file with one name")),
    }
}

fn ask(opener: &UnixStream) -> io::Result<File> {
    (&*opener).write_all(&[0])?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
    let data = &mut [IoSliceMut::new(&mut byte)];
    recvmsg(opener, data, &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let passed = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let refusal = || io::Error::other("it cannot be opened again by its name");
    passed.map(File::from).ok_or_else(refusal)
}

/// The opener's whole life. Each byte on standard input, which is a socket, is a request.
pub fn run_opener(path: &Path) -> io::Result<()> {
    // Scripts find the daemon by its name.
    nix::sys::prctl::set_name(c"wg-daemon-log")?;
    for request in io::stdin().lock().bytes() {
        request?;
        let file = reopen(path);
        let files = Vec::from_iter(file.iter().map(File::as_fd));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        let data = &[IoSlice::new(&[0])];
        sendmsg(io::stdin(), data, &mut control, SendFlags::empty())?;
    }
    Ok(())
}
